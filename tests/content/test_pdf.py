import sys

import pytest

import trawl
from tests.content.pdfs import LOCKED, SCAN, lines, pdf_of
from trawl._content.pdf import process
from trawl.testing._crawlbase import open_crawlbase_double
from trawl.testing._server import Reply

pytestmark = pytest.mark.slow

HELLO = pdf_of(lines("Hello"))
PROSE = " ".join(["The tide comes in twice a day, and goes out as often."] * 5)
REPORT = f"""<meta charset=utf-8><title>Tides</title><h1>Harbour report</h1><p>{PROSE}
<h2>Figures</h2><p>It holds 2<sup>31</sup> litres of H<sub>2</sub>O, or *so* they
<a href=https://a.example/say>say</a>.<p>Pier 4<br>Hull<ol><li>Moor<li>Pay</ol>
<table cellspacing=0 style="text-align:left;width:80%"><tr><th>Berth<th>Depth<th>Fee
<tr><td>North 1<td>4.5<td>340<tr><td>South 2<td><td>95</table>
<p>Then run:<pre>if tide:\n    sail(2)\n\nrest()</pre>"""
MARKDOWN = f"""# Harbour report

{PROSE}

## Figures

It holds 2^31 litres of H_2O, or \\*so\\* they [say](https://a.example/say).

Pier 4{"  "}
Hull

1. Moor
2. Pay

| Berth | Depth | Fee |
| --- | --- | --- |
| North 1 | 4.5 | 340 |
| South 2 |  | 95 |

Then run:

```
if tide:
    sail(2)

rest()
```
"""


def page_of(pdf):
    return trawl.Page(url="http://a.test/", headers={"content-type": "application/pdf"}, body=pdf)


async def results_of(urls, **options):
    async with trawl.open_crawl(urls, **options) as crawl:
        results = {result.url: result async for result in crawl}
    return [results[url] for url in urls]


async def test_a_printed_page_reads_as_the_page_does(site, shared_browser):
    async with trawl.open_renderer("local") as local:
        printed = await local.render(trawl.Request(site.add("/", REPORT), pdf=True))
    page = page_of(printed.pdf)
    assert page.markdown == printed.markdown == MARKDOWN
    assert page.title == "Tides"
    assert page.text == printed.text.replace("Moor\nPay", "1. Moor\n2. Pay")
    assert (page.html, page.links, page.css("p")) == (None, (), [])


@pytest.mark.parametrize(
    ("broken", "whole"),
    [
        ("well-|known", "well-known"),
        (
            "har-|bour, harbour, moor-|ing, sea, air, sea-|air",
            "harbour, harbour, mooring, sea, air, sea-air",
        ),
    ],
)
def test_a_hyphen_goes_only_where_the_document_breaks_words(broken, whole):
    assert page_of(pdf_of(lines(*broken.split("|")))).text == whole


def test_the_numbers_of_a_list_are_in_the_text_too():
    page = page_of(pdf_of(lines("12. Fees", "13. Notice")))
    assert page.text + "\n" == page.markdown == "12. Fees\n13. Notice\n"


def test_columns_may_be_12_points_apart():
    # In Helvetica at 10 points, each digit is 5.56 points wide.
    rows = f"{lines('10')} q 1 0 0 1 23.12 0 cm {lines('30')} Q"
    page = page_of(pdf_of(f"{rows} 1 0 0 1 0 -18 cm {rows}"))
    assert page.text == "10\t30\n10\t30"


def test_a_cell_of_two_lines_does_not_end_its_table():
    right = "1 0 0 1 200 0 cm "
    rows = [lines("Item"), lines("", "Hemp"), lines("", "", "rope"), lines("", "", "", "Oar")]
    prices = [lines("Price"), lines("", "5"), "", lines("", "", "", "60")]
    page = page_of(
        pdf_of(" ".join(f"{a} q {right}{b} Q" for a, b in zip(rows, prices, strict=True)))
    )
    assert page.markdown.splitlines()[2:] == ["| Hemp | 5 |", "| rope |  |", "| Oar | 60 |"]


def test_a_turned_page_has_its_lines():
    assert page_of(pdf_of("0 1 -1 0 750 0 cm " + lines("a b", "c"))).text == "a b\nc"


def test_a_field_shows_its_value():
    field = "<</Subtype/Widget/FT/Tx/T(n)/V(Ada)/F 4/Rect[100 600 200 620]/DA(/Helv 10 Tf)>>"
    form = {"catalog": "/AcroForm<</Fields[3 0 R]>>", "page": "/Annots[3 0 R]", "more": [field]}
    assert page_of(pdf_of(lines("Name:"), **form)).text == "Name:\nAda"


@pytest.mark.parametrize("backend", ["http", "local", "auto", "managed"])
async def test_every_backend_gives_the_text(site, backend, shared_browser, monkeypatch):
    types = ["application/pdf", "application/octet-stream"]
    urls = [site.add(f"/{name}", Reply(HELLO, content_type=name)) for name in types]
    async with open_crawlbase_double() as double:
        if backend == "managed":
            monkeypatch.setenv("TRAWL_CRAWLBASE_URL", double.url)
            monkeypatch.setenv("CRAWLBASE_TOKEN", double.token)
        for result in await results_of(urls, backend=backend):
            assert (result.page.markdown, result.warnings) == ("Hello\n", ())


async def test_a_pdf_that_gives_less_than_it_shows_says_why(site):
    pages = [lines("a")] * (process.MAX_PAGES + 1)
    cases = [
        (b"%PDF-1.4\nnonsense", None, "unread_pdf", "damaged"),
        (pdf_of(lines("a"), trailer=LOCKED), None, "unread_pdf", "encrypted"),
        (pdf_of(SCAN), None, "unread_pdf", "OCR can read them: 1 of the PDF's 1 pages"),
        (pdf_of(lines("a"), SCAN, ""), "a", "unread_pdf", "1 of the PDF's 3 pages"),
        (pdf_of(*pages), "\n".join("a" * process.MAX_PAGES), "limit", "first 2,000 of"),
    ]
    urls = [
        site.add(f"/{n}", Reply(case[0], content_type="application/pdf"))
        for n, case in enumerate(cases)
    ]
    results = await results_of(urls, backend="http")
    for result, (pdf, text, kind, words) in zip(results, cases, strict=True):
        [warning] = result.warnings
        assert (result.outcome, result.page.body, result.page.text) == ("ok", pdf, text)
        assert warning.kind == kind
        assert words in warning.message


def test_a_pdf_that_never_ends_is_given_up(monkeypatch, caplog):
    monkeypatch.setattr(process, "MAX_CPU_SECONDS", 1)
    assert page_of(pdf_of("q Q " * 3_000_000 + lines(*["a b c d e f"] * 200_000))).text is None
    assert "within 1 s of CPU time" in caplog.text


async def test_without_the_extra_a_job_can_be_read_later(site, tmp_path, monkeypatch):
    urls = [site.add("/a.pdf", Reply(HELLO, content_type="application/pdf"))]
    without, read = tmp_path / "without.trawl", tmp_path / "read.trawl"
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pypdfium2", None)
        [result] = await results_of(urls, backend="http", job=without)
        assert (result.outcome, result.page.text) == ("ok", None)
        assert "trawl[pdf]" in result.warnings[0].message
    [result] = await results_of(urls, replay=without, job=read)
    assert (result.page.text, result.warnings) == ("Hello", ())
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    [result] = await results_of(urls, replay=read)
    assert result.page.text == "Hello"
