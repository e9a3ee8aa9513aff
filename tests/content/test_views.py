import html
import json
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.sites.python_docs import DOCS
from trawl._content.document import Link
from trawl._model.extraction import Field, extract
from trawl._model.page import Page, base_of, count_invalid_links, document_of

URL = "https://a.example/x/y"


def page_of(text, **headers):
    return Page(url=URL, body=text.encode(), headers={"content-type": "text/html"} | headers)


def fences(markdown):
    return [(t.info, t.content) for t in MarkdownIt().parse(markdown) if t.type == "fence"]


def test_selectors_find_each_descendant_once():
    page = page_of('<div id=a open><div id=b><a href="../z#f">z</a></div></div>')
    outer = page.first("div")
    assert [e.attrs["id"] for e in page.css("div, #a")] == ["a", "b"]
    assert [e.attrs for e in outer.css("div")] == [{"id": "b"}]
    assert (outer.tag, outer.attrs["open"], outer.first("#a")) == ("div", "", None)
    link = outer.first("a")
    assert (link.url("href"), link.url("src")) == ("https://a.example/z#f", None)
    assert link.html == '<a href="../z#f">z</a>'
    assert link.markdown.strip() == "[z](https://a.example/z#f)"


def test_other_types_have_nothing_to_find_but_still_refuse_a_bad_selector():
    page = Page(url=URL, body=b'"<a href=b>"', headers={"content-type": "application/json"})
    assert (page.css("*"), page.links, page.markdown, page.text) == ([], (), None, '"<a href=b>"')
    assert page.meta.keys() == page_of("<p>").meta.keys()
    with pytest.raises(ValueError, match="a::text"):
        page.first("a::text")


def test_text_is_what_a_visitor_reads():
    page = page_of(
        "<title>t</title><h1>He<b>llo</b>\n <i>you</i></h1><script>s</script><p hidden>h</p>"
        "<noscript>n</noscript><template>t</template>a<br>b<!-- c --><pre> x\n\n  y</pre>"
        "<table><tr><td>1<td>2<tr><td>3</table>"
    )
    assert page.text == "Hello you\na\nb\n x\n\n  y\n1\t2\n3"
    assert page.first("script").text == "s"


def test_shadow_roots_are_read_in_the_order_of_their_slots():
    page = page_of(
        "<x-a><template shadowrootmode=open><h1><slot name=t>unused</slot></h1>"
        "<x-b><template shadowrootmode=open>(<slot></slot>)</template><slot></slot></x-b>"
        "<p><slot name=z><a href=f>fallback</a></slot></template>body<b slot=t>Title</b></x-a>"
        "<template><a href=z>inert</a></template>"
    )
    assert page.text == "Title\n(body)\nfallback"
    assert [link.text for link in page.links] == ["fallback"]
    assert page.first("x-a h1").text == "Title"
    assert page.markdown.startswith("# **Title**")


def test_links():
    page = page_of(
        '<base href="/b/"><a href="c#f" rel="NoFollow me">C <b>d</b></a><a href="http://[">x</a>'
        '<a href="mailto:a@b">m</a><a href="javascript:;">j</a><iframe src=f></iframe><iframe src>'
        '</iframe><a href="//u:p@b.example"><img alt=Logo></a><area href=m alt=Map>'
    )
    assert page.links == (
        Link("https://a.example/b/c", "C d", ("nofollow", "me")),
        Link("https://a.example/b/f"),
        Link("https://b.example/", "Logo"),
        Link("https://a.example/b/m", "Map"),
    )
    assert (count_invalid_links(page), base_of(page).url) == (1, "https://a.example/b/")
    assert page_of("<frameset><frame src=f>").links == (Link("https://a.example/x/f"),)


def test_meta():
    blocks = ['<!-- {"a": "\\ud800"} -->', '//<![CDATA[\n[{"b": NaN}]\n//]]>', "{", "[" * 9999]
    page = page_of(
        "<html lang=de><meta name=Description content=d><meta name=ROBOTS content=None>"
        "<meta name=googlebot content=noarchive><link rel=canonical href=/c>"
        "<link rel=alternate hreflang=en href=/en><meta property=og:title content=T>"
        + "".join(f"<script type=application/ld+json>{block}</script>" for block in blocks),
        **{"x-robots-tag": "max-snippet: 5, otherbot: nosnippet, trawl: noindex"},
    )
    assert page.meta == {
        "description": "d",
        "canonical": "https://a.example/c",
        "lang": "de",
        "robots": ["max-snippet:5", "noindex", "nofollow"],
        "hreflang": {"en": "https://a.example/en"},
        "open_graph": {"title": "T"},
        "json_ld": [{"a": "\ufffd"}, {"b": None}],
    }


@pytest.mark.parametrize(
    "around", ["{}", "<ol><li>a{}<li>b</ol>", "<blockquote>{}", "<table><td>{}<td>b", "<b>a{}"]
)
def test_code_is_fenced_exactly(around):
    code = " a  \n\n\n\t```<b>*\n"
    pre = f'<pre><code class="language-py"><span>{html.escape(code)}</span></code></pre>'
    assert fences(page_of(around.format(pre)).markdown) == [("py", code)]


def test_markdown_keeps_tables_and_images_and_lets_no_text_pass_for_markup():
    markdown = page_of(
        "<title>t</title><style>s</style><table><tr><th>a|b<th>c<tr><td>1<td>2</table>"
        '<p><img src=i.png alt=I> <img src="data:image/png;base64,AAAA" alt=D></p>'
        '<p>&lt;script> *a* [b](c) <a href="javascript:x">j</a>'
    ).markdown
    assert markdown.startswith("| a\\|b | c |\n| --- | --- |\n| 1 | 2 |\n")
    assert "![I](https://a.example/x/i.png) D\n" in markdown
    assert MarkdownIt().render(markdown).endswith("<p>&lt;script&gt; *a* [b](c) j</p>\n")


@pytest.mark.skipif(not DOCS.is_dir(), reason="python3-doc is not installed")
def test_every_code_block_of_pythons_documentation_is_verbatim():
    for file in sorted(DOCS.rglob("*.html"))[::15]:
        source = file.read_text()
        blocks = re.findall(r"<pre\b[^>]*>\n?(.*?)</pre>", source, re.DOTALL)
        expected = [html.unescape(re.sub("<[^>]*>", "", b)).removesuffix("\n") for b in blocks]
        assert [code[:-1] for _, code in fences(page_of(source).markdown)] == expected, file


def check_every_view(page):
    views = [page.text, page.markdown, page.meta, [link.url for link in page.links], page.title]
    assert json.dumps(views, ensure_ascii=False, allow_nan=False).encode()
    assert page.text.endswith("end")
    assert "end" in page.markdown
    assert len(page.markdown) < 10**6


@pytest.mark.parametrize(
    ("part", "times"),
    [
        ("<div>", 100_000),
        ("<blockquote><ul><li>", 1000),
        ("<table><td><a href=a>", 1000),
        ("<table><tr><td colspan=1000 rowspan=65534>a</table>", 1000),
        ("<x-a><template shadowrootmode=open><slot></slot>", 1000),
        ("<a href='\0'>\0\ufde00\ufde0", 10),
    ],
)
def test_hostile_pages_keep_their_text(part, times):
    check_every_view(page_of(part * times + "end"))


PIECES = (
    "<p>|<pre>|</pre>|<svg>|</svg>|<table>|<td colspan=3>|</table>|<li>|<code>|<a href=#>|</a>|é "
    "|<slot>|</slot>|<b slot>|<template shadowrootmode=open>|</template>|<ol start=²>|\0|<!--c-->"
)


@given(st.lists(st.sampled_from(PIECES.split("|")), max_size=30))
def test_no_markup_breaks_a_view(pieces):
    check_every_view(page_of("<body>" + "".join(pieces) + "<p>end"))


@pytest.mark.slow
def test_the_parsers_are_imported_only_on_use():
    script = "import sys, trawl._model.page; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"selectolax", "lxml"} & set(modules)


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("a=h1", Field("a", "h1")),
        ('a=a[href$="@b"]', Field("a", 'a[href$="@b"]')),
        ('a=a[b="@c"]@href', Field("a", 'a[b="@c"]', "href")),
        ("a=@data-id", Field("a", None, "data-id")),
    ],
)
def test_a_field_is_parsed(text, field):
    assert Field.parse(text) == field


@pytest.mark.parametrize("text", ["h1", "=h1", "a=", "a=b@", "a=b[", "a[b=c]"])
def test_a_bad_field_is_refused(text):
    with pytest.raises(ValueError, match=r"^NAME=CSS"):
        Field.parse(text)


def test_extraction():
    document = document_of(page_of("<li id=1><a href=p>P</a><li id=2>"))
    fields = [Field.parse(text) for text in ("id=@id", "url=a@href", "name=a", "price=b")]
    first = {"id": "1", "url": "https://a.example/x/p", "name": "P", "price": None}
    second = dict.fromkeys(first) | {"id": "2"}
    assert extract(document, fields, "li") == ([first, second], {"li", "a"})
    assert extract(document, fields) == ([first | {"id": None}], {"a"})
    assert extract(document, fields, "tr") == ([], set())
