"""Pages that cost a parser the square of their size. Work is counted in elements and depth."""

from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

import trawl
from tests.content.test_views import page_of
from tests.engine.web import Web, answer
from tests.sites import large
from trawl._browser.page import events
from trawl._content import limits
from trawl._model.extraction import Field, extract
from trawl._model.page import document_of, exceeded_limit
from trawl._model.result import Outcome, Result
from trawl._outputs.record import Layout


def items(page, each, *fields):
    found, _ = extract(document_of(page), [Field.parse(text) for text in fields], each)
    return [tuple(item.values()) for item in found]


def depth_of(page):
    depths = {}
    for element in page.css("*"):
        depths[element._node.mem_id] = depths.get(element._node.parent.mem_id, 0) + 1
    return max(depths.values())


@pytest.mark.parametrize("lines", [1000, 4000])
def test_unclosed_fonts_are_not_copied_into_every_paragraph(lines):
    page = page_of(large.font_page(lines))
    expected = [f"line {n}" for n in range(lines)]
    assert len(page.css("font")) == lines
    assert page.text.split("\n") == page.markdown.strip().split("\n\n") == expected
    assert items(page, "p", "colour=font@color")[-1] == (f"#{lines - 1:06}",)


def test_a_table_with_unclosed_fonts_keeps_every_value():
    page = page_of(large.font_table(3000))
    rows = [(f"item {n}", f"{n}.50") for n in range(3000)]
    assert items(page, "tr:has(td)", "name=.name font", "price=.price") == rows
    assert page.text.split("\n")[1:] == ["\t".join(row) for row in rows]
    assert page.markdown.splitlines()[2:] == ["| {} | {} |".format(*row) for row in rows]


def test_a_long_select():
    page = page_of(large.select_page(40_000))
    assert page.text.split("\n") == [f"option {n}" for n in range(40_000)]
    assert page.css("option")[0]._node.parser.options  # with events, this takes the square


@pytest.mark.parametrize(
    "row",
    [
        "<div class=row>{}",
        "<div class=row><font size={n}>{}</div>",
        "<font size={n}><div class=row>{}</div>",
        "<b id={n}><p class=row>{}",
        "<ul><li class=row>{}",
        "<li class=row><i id={n}><u id={n}>{}",
        "<blockquote class=row>{}",
        "<table><tr><td class=row>{}",
    ],
)
def test_rows_that_leave_tags_open_come_out_whole(row):
    count = 1500
    content = "<a href=/{0}><span>name</span></a> <span class=price>{0}</span>"
    rows = "".join(row.format(content.format(n), n=n) for n in range(count))
    page = page_of(f"<main>{rows}")
    assert depth_of(page) < 800
    assert len(page.css("*")) < 10 * count
    urls = [f"https://a.example/{n}" for n in range(count)]
    assert items(page, "main .row", "url=a@href", "price=.price") == [
        (url, str(n)) for n, url in enumerate(urls)
    ]
    assert page.text.split("\n") == [f"name {n}" for n in range(count)]
    assert [link.url for link in page.links] == urls
    assert all(f"[name]({url})" in page.markdown for url in urls[::50])


@pytest.mark.parametrize(
    ("start", "part"),
    [
        ("<table>", "<tr><font id={}><td>x"),
        ("<svg>", "<path id={}></x>"),
        ("", "<li id={}><dd>"),
        ("", "<b id={}><div>x</b>"),
        ("", "<a href={}><div>x"),
        ("", "<nobr id={}><b>"),
        ("", "<optgroup id={}><option>"),
        ("", "<p><font id={} title='</font>'>x<!-- </font> --></p>"),
    ],
)
def test_no_markup_piles_up(start, part):
    page = page_of(start + "".join(map(part.format, range(5100))))
    assert depth_of(page) < 800
    assert len(page.css("*")) < 30_000


def test_a_long_attribute_is_not_copied_into_every_paragraph():
    assert len(page_of(f"<p><a href={'x' * 50_000}></p>{'<p>x' * 5000}").links) == 1


def test_what_follows_deep_nesting_keeps_its_place():
    page = page_of(f"<div id=all>{'<div>' * 6000}deep{'</div>' * 6000}<p>in</p></div><p>out")
    assert [element.text for element in page.css("#all > p, body > p")] == ["in", "out"]
    assert page.first("#all").text == "deep\nin"


def test_a_large_page_with_few_open_tags_is_parsed_as_it_is():
    html = "<p><b>bold</p>" + "<p>more<br><svg><path/></svg><ul><li>a<li>b</ul>" * 2000
    assert limits.bounded(html) == html


def test_markdown_keeps_a_table_below_many_unclosed_blocks():
    page = page_of("<div>a" * 300 + "<h2>Prices</h2><table><tr><th>a<th>b<tr><td>1<td>2</table>")
    rendered = MarkdownIt().enable("table").render(page.markdown)
    assert rendered.count("<p>a</p>") == 300
    assert "<h2>Prices</h2>\n<table>" in rendered


def attributes(count):
    return " ".join(f'a{n}="<>"' for n in range(count))


TOO_MUCH = {
    "1,000,000 elements": "<br>" * 1_000_001,
    "1,000 attributes": f"<title>t</title><p {attributes(1001)}>",
    "20,000 different names": "".join(f"<x-{n}></x-{n}>" for n in range(20_001)),
}


@pytest.mark.parametrize("what", TOO_MUCH)
async def test_a_page_past_a_limit_fails_alone(what, autojump_clock):
    web = Web()
    web.sites["http://a.test/"] = answer(body=TOO_MUCH[what], content_type="text/html")
    results = await web.crawl(["http://a.test/", "http://a.test/next"], extract=["a=p"])
    refused = results["http://a.test/"]
    assert (refused.outcome, refused.reason, refused.attempts) == ("failed", "too_large", 1)
    assert what in refused.error
    assert results["http://a.test/next"].outcome == "ok"


@pytest.mark.slow
async def test_a_browser_is_not_left_to_copy_unclosed_fonts(site, monkeypatch):
    monkeypatch.setattr(events, "_MAX_COPIES", 1)
    async with trawl.open_renderer("local", concurrency=1) as renderer:
        with pytest.raises(trawl.RenderError, match="copies of unclosed tags") as caught:
            await renderer.render(trawl.Request(site.add("/", large.font_page(3000))))
        assert caught.value.reason == "too_large"
        assert (await renderer.render(trawl.Request(site.add("/next", "Fine")))).text == "Fine"


def test_what_only_looks_like_too_much():
    crowded = f"<p {attributes(2000)}>"
    for html in (f"<script>{crowded}</script>", f"<!--{crowded}-->", f"<p {attributes(1000)}>"):
        assert limits.exceeded_limit(html) is None
    assert limits.exceeded_limit(f"<path d='{'1 2 ' * 5000}'/>") is None


def test_a_stored_page_past_a_limit_still_has_a_record(caplog):
    page = page_of(TOO_MUCH["1,000 attributes"])
    fields = ("title", "text", "markdown", "links", "html")
    result = Result(url=page.url, outcome=Outcome.OK, page=page, fetched_at=datetime.now(UTC))
    record = Layout(fields, html_as_text=True).record(result)
    assert record == dict.fromkeys(fields) | {"links": [], "html": page.html}
    assert exceeded_limit(page) in caplog.text
