site_name: Tidepool
copyright: Made at the harbour office
theme:
  name: material
  font: false
  features:
    - content.code.copy
    - navigation.footer
    - navigation.path
    - navigation.tabs
    - navigation.top
markdown_extensions:
  - admonition
  - def_list
  - tables
  - pymdownx.details
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - pymdownx.tabbed: {alternate_style: true}
  - toc: {permalink: true}
# These labels are on no page but in its navigation.
nav:
  - Menu home: index.md
  - Menu guide:
      - Menu install: guide/install.md
      - Menu usage: guide/usage.md
      - Menu options: guide/options.md
  - Menu licence: licence.md
