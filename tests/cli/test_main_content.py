"""--main-content through the command, on real documentation and in each output."""

import re
from pathlib import Path

import pytest
import trio
from selectolax.lexbor import LexborHTMLParser

from tests.cli.running import trawl, write_list
from tests.content.test_main_content import article_html
from tests.sites.folder import open_folder
from tests.sites.mkdocs import build_material_site
from tests.sites.python_docs import DOCS, open_python_docs

BACKENDS = pytest.mark.parametrize("backend", ["http", "local"])
SPHINX_PAGES = [
    *("tutorial/index", "tutorial/controlflow", "tutorial/venv", "howto/sorting", "faq/gui"),
    *("library/tracemalloc", "library/configparser", "library/keyword", "reference/grammar"),
]
SPHINX_NAVIGATION = re.compile(
    r"Previous topic|Next topic|Report a Bug|Show Source|This Page|Navigation|Table of Contents"
    r"|Documentation.* »|Please donate|Last updated on"
)
MATERIAL_NAVIGATION = re.compile(
    "Menu |Skip to content|Table of contents|Back to top|Previous|Next|Made (at|with)|Search"
)


async def markdown_of(urls, backend):
    write_list(urls)
    ended = await trawl("crawl", "urls.txt", "--main-content", "--backend", backend)
    assert ended.status == 0, ended.stderr
    return {record["url"]: record["markdown"] for record in ended.records}


def code_in(markdown):
    """A block within a list is indented as a whole."""
    fenced = re.findall(r"^( *)(`{3,}).*\n((?s:.*?))^\1\2$", markdown, re.MULTILINE)
    return [re.sub(f"(?m)^{indent}", "", code).strip() for indent, _, code in fenced]


def assert_is_whole(markdown, file, container, code):
    content = LexborHTMLParser(file.read_text()).css_first(container)
    assert code_in(markdown) == [block.text().strip() for block in content.css(code)], file
    assert markdown.startswith("# "), file
    prose = re.sub(r"(?ms)^( *)(`{3,}).*?^\1\2$", "", markdown)
    assert len(re.findall(r"(?m)^#+ ", prose)) == len(content.css("h1, h2, h3, h4")), file


@BACKENDS
async def test_sphinx_has_all_its_code_and_no_navigation(backend):
    async with open_python_docs() as base:
        files = {f"{base}/{name}.html": DOCS / f"{name}.html" for name in SPHINX_PAGES}
        pages = await markdown_of(files, backend)
    for url, file in files.items():
        assert_is_whole(pages[url], file, "[role=main]", "pre")
        assert not SPHINX_NAVIGATION.findall(pages[url]), file


@BACKENDS
async def test_mkdocs_material_has_all_its_code_and_no_navigation(backend):
    folder = await trio.to_thread.run_sync(build_material_site)
    async with open_folder(folder) as base:
        files = {f"{base}/{file.relative_to(folder)}": file for file in folder.rglob("index.html")}
        pages = await markdown_of(files, backend)
    assert len(files) == 5
    for url, file in files.items():
        assert_is_whole(pages[url], file, "article", "pre > code")
        assert not MATERIAL_NAVIGATION.findall(pages[url]), file
    assert "[Look up an option](" in pages[f"{base}/index.html"]
    assert "How far to predict" in pages[f"{base}/guide/options/index.html"]
    assert "From source" in pages[f"{base}/guide/install/index.html"]  # a tab's label
    assert "MIT." in pages[f"{base}/licence/index.html"]


async def test_every_form_is_narrowed_and_export_agrees(site, api):
    url = site.add("/", article_html('<p>The crews have published <a href="/log">a log</a>.</p>'))
    fields = ("--fields", "markdown,text,html,links")
    [crawled] = (await trawl("crawl", url, "--job", "a.trawl", "--main-content", *fields)).records
    for form in ("markdown", "text", "html"):
        assert crawled[form].count("On day") == 6
        assert "Contact" not in crawled[form]
    assert [link["text"] for link in crawled["links"]] == ["a log"]
    assert (await trawl("export", "a.trawl", "--main-content", *fields)).records == [crawled]
    assert "Contact" in (await trawl("export", "a.trawl")).records[0]["html"]


async def test_render_prints_it(site, api):
    url = site.add("/", article_html())
    ended = await trawl("render", url, "--main-content", "--format", "markdown")
    assert ended.stdout.startswith(b"# The herring season\n\nOn day 0")
    assert b"Privacy" not in ended.stdout


async def test_links_in_the_navigation_are_still_followed(site, api):
    for path in ("/", "/Home", "/News", "/Contact", "/privacy"):
        site.add(path, article_html(f"<p>The harbour master signed this page as {path}.</p>"))
    ended = await trawl("crawl", f"{site.base}/", "--follow=host", "--main-content", "-o", "docs/")
    assert ended.status == 0, ended.stderr
    files = [file.read_text() for file in Path("docs").rglob("*.md")]
    assert len(files) == 5
    assert all("On day" in file and "Privacy policy" not in file for file in files)


@pytest.mark.parametrize("selector", ["body a", "//a"])
async def test_select_picks_within_it(site, api, selector):
    url = site.add("/", article_html('<p>The crews have published <a href="/log">a log</a>.</p>'))
    ended = await trawl("crawl", url, "--main-content", "--select", selector, "--fields", "text")
    assert ended.records == [{"text": "a log"}]


async def test_it_is_refused_where_it_would_do_nothing(site, api):
    ended = await trawl("crawl", site.base, "--main-content", "--fields", "url")
    assert ended.status == 2
    assert "--main-content narrows" in ended.stderr
