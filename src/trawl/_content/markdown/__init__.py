"""HTML to GitHub-flavoured Markdown.

`converter` walks the tree, `inline` writes each paragraph, and `blocks` lays the paragraphs out in
lists and quotes. A Markdown parser reads back the text that the page shows, and no raw HTML.
"""

from trawl._content.markdown.converter import markdown_of

__all__ = ["markdown_of"]
