import csv
import gzip
import json
import sys
from datetime import UTC, datetime

import attrs
import pyarrow.parquet as pq
import pytest
import yaml
import zstandard
from hypothesis import example, given
from hypothesis import strategies as st
from warcio.archiveiterator import ArchiveIterator

from trawl._model.errors import Reason, RenderError, SetupError
from trawl._model.page import Page, PageWarning, Redirect, Resource
from trawl._model.result import Outcome, Result
from trawl._outputs import markdown, tables
from trawl._outputs.files import Files
from trawl._outputs.formats import markdown_folder
from trawl._outputs.record import FIELDS, Layout
from trawl._outputs.tables import cell
from trawl._outputs.target import Target

NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)
HTML = {"content-type": "text/html"}
BODY = "<title>=Café</title><a href=b rel=next>On</a><main><main><p>Deep</main></main>".encode()
FAILED = Result(url="no url", outcome=Outcome.SKIPPED, reason=Reason.INVALID_URL, fetched_at=NOON)


def good(url="https://a.test/a", **details):
    page = Page(url=url, **{"headers": HTML, "body": BODY, "encoding": "utf-8"} | details)
    return Result(url=url, outcome=Outcome.OK, page=page, fetched_at=NOON, data={"sku": [1]})


async def write(path, results, fields=None, force=False):
    target = Target.for_records(str(path), None)
    if force:
        target = attrs.evolve(target, format=markdown_folder(force=True, in_place=False))
    layout = Layout(fields or target.format.fields)
    async with target.open_whole(layout.columns) as write:
        for result in results:
            if record := target.format.shape(layout, result):
                await write(record)
    return path


def test_a_page_is_parsed_only_for_the_keys_that_need_it(monkeypatch):
    monkeypatch.setattr("trawl._content.document.Document", None)
    record = Layout().record(good())
    assert (record["title"], record["text"]) == ("=Café", None)


def test_keys_on_request():
    calls = [Resource(url="u", status=200, headers={}, body=body) for body in (b"[1]", b"\xff{")]
    layout = Layout(["text", "markdown", "links", "captured"], html_as_text=True, select="main, p")
    assert layout.record(good(captured=tuple(calls))) == {
        "text": "Deep",
        "markdown": "Deep",
        "links": [{"url": "https://a.test/b", "text": "On", "rel": ["next"]}],
        "captured": [{"url": "u", "status": 200, "json": content} for content in ([1], None)],
    }
    assert layout.select_matched
    assert not any(layout.record(FAILED).values())


def test_a_record_names_the_files_that_are_kept(tmp_path):
    files = Files(tmp_path)
    layout = Layout(["file", "screenshot", "pdf"], files=files)
    shown = good(screenshot=b"\xff\xd8 jpeg", pdf=b"printed")
    sent = good("https://a.test/a.pdf", headers={"content-type": "application/pdf"}, body=b"sent")
    kept = {}
    for result in (shown, sent, FAILED):
        files.keep(result)
        kept |= {key: path for key, path in layout.record(result).items() if path}
    assert kept == {
        "file": f"{tmp_path}/downloads/a.test/a.pdf",
        "screenshot": f"{tmp_path}/screenshots/a.test/a.jpg",
        "pdf": f"{tmp_path}/pdfs/a.test/a.pdf",
    }
    assert (tmp_path / "pdfs/a.test/a.pdf").read_bytes() == b"printed"


@pytest.mark.parametrize(("suffix", "opener"), [("gz", gzip.open), ("zst", zstandard.open)])
async def test_compressed_lines(tmp_path, suffix, opener):
    with opener(await write(tmp_path / f"a.jsonl.{suffix}", [good(), FAILED]), "rt") as file:
        assert list(map(json.loads, file)) == [Layout().record(r) for r in (good(), FAILED)]


async def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(AttributeError):
        await write(path, [good(), None])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "\x00=1", "＝1"])
def test_a_formula_stays_text(text):
    assert cell(text) == "'" + text.replace("\0", " ")


@pytest.mark.parametrize("value", [-3, -0.5, "-3", "-1,299.00", "+4.5%", "-1e-7", "-$5", "a=b"])
def test_a_number_stays_a_number(value):
    assert cell(value) == str(value)


async def test_csv(tmp_path):
    path = await write(tmp_path / "a.csv", [good(), FAILED])
    assert path.read_bytes().startswith(b"\xef\xbb\xbfurl,")
    with path.open(encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["title"], first["data"], second["status"]) == ("'=Café", '{"sku":[1]}', "")
    assert "html" not in first


async def test_parquet_has_one_schema_whatever_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_GROUP_BYTES", 500)
    fields = [*FIELDS, "links", "meta", "headers", "captured", "change"]
    moved = good(redirects=(Redirect("https://a.test/", 301),))
    full = await write(tmp_path / "full.parquet", [FAILED, *[moved] * 3], fields)
    assert pq.read_schema(full) == pq.read_schema(await write(tmp_path / "0.parquet", [], fields))
    assert pq.ParquetFile(full).num_row_groups == 3
    row = pq.read_table(full).to_pylist()[-1]
    assert (row["status"], row["fetched_at"], row["data"]) == (200, NOON, '{"sku":[1]}')
    assert row["redirects"] == [{"url": "https://a.test/", "status": 301}]
    assert row["links"][0]["rel"] == ["next"]


async def test_every_format_has_the_warnings(tmp_path):
    results = [good(), good("https://a.test/b", warnings=(PageWarning("limit", "It was cut."),))]
    expected = [[], [{"kind": "limit", "message": "It was cut."}]]
    table = pq.read_table(await write(tmp_path / "a.parquet", results))
    assert table["warnings"].to_pylist() == expected
    with (await write(tmp_path / "a.csv", results)).open(encoding="utf-8-sig") as file:
        assert [json.loads(row["warnings"]) for row in csv.DictReader(file)] == expected
    await write(f"{tmp_path}/docs/", results)
    front = [next(yaml.safe_load_all(path.read_text())) for path in sorted(tmp_path.rglob("*.md"))]
    assert [matter.get("warnings") for matter in front] == [None, expected[1]]


async def test_items_keep_late_keys_and_mixed_types(tmp_path):
    given = [
        {"n": 1, "price": 1, "mixed": 1, "big": 2**60 + 1, "a": {"b": {"c": True}}},
        {"n": None, "price": 2.5, "mixed": "n/a", "big": 0.5, "late": [1]},
    ]
    with (tmp_path / "spool").open("w+b") as file:
        spool = tables.Spool(file)
        for item in given:
            spool.add(tables.flatten(item))
        async with Target.for_items(f"{tmp_path}/a.parquet").open_whole(spool.columns) as write:
            for row in spool:
                await write(row)
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == {
        "n": [1, None],
        "price": [1.0, 2.5],
        "mixed": ["1", "n/a"],
        "big": [str(2**60 + 1), "0.5"],
        "a.b.c": [True, None],
        "late": [None, "[1]"],
    }


def test_flattening_overwrites_nothing():
    item = {"a": {"b": 1}, "a.b": 2, "empty": {}}
    assert tables.flatten(item) == item


@given(st.text())
@example('---\n"\\ \x7f\x85\u2028\ufeff\uffff #: 😀')
def test_any_title_is_yaml(title):
    assert yaml.safe_load(markdown._entry("title", title)) == {"title": title}


async def test_a_markdown_folder_has_the_good_pages_and_spares_strangers(tmp_path):
    loud = good(body=b"<title>a: b</title><pre>\x1b[2J</pre>")
    await write(tmp_path, [loud, FAILED, good("https://a.test/404", status=404)])
    [file] = tmp_path.rglob("*.md")
    _, front, body = file.read_text().split("---\n")
    assert yaml.safe_load(front)["title"] == "a: b"
    assert "[2J" in body and "\x1b" not in body
    await write(tmp_path, [good()])
    file.write_text("Mine")
    with pytest.raises(RenderError, match="--force"):
        await write(tmp_path, [good()])
    assert file.read_text() == "Mine"
    await write(tmp_path, [good()], force=True)
    assert "Deep" in file.read_text()


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz"])
async def test_warc_verifies_and_says_what_is_not_as_sent(tmp_path, name):
    odd = {"content-encoding": "br", "x-é": "1", "x-a": "é\r\nb", ":status": "200"}
    style = Resource(url="https://a.test/s.css", status=200, headers=odd, body=b"p{}")
    sent = Resource(url="https://a.test/a", status=200, headers=HTML, body=b"<script></script>")
    results = [
        good(resources=(sent, style), redirects=(Redirect("https://a.test/", 301),)),
        good("https://a.test/b", resources=(style,)),
        good("https://a.test/c", encoding=None),
        FAILED,
    ]
    found, bodies = [], []
    with (await write(tmp_path / name, results)).open("rb") as file:
        for record in ArchiveIterator(file, check_digests="raise"):
            bodies.append(record.content_stream().read())
            assert record.digest_checker.passed
            get = record.rec_headers.get_header
            target = get("WARC-Target-URI", "").replace("https://a.test", "")
            found.append((record.rec_type, target, get("Trawl-Content")))
    assert found == [
        ("warcinfo", "", None),
        ("response", "/", "reconstructed-redirect"),
        ("response", "/a", None),
        ("response", "/s.css", None),
        ("conversion", "urn:trawl:rendered-dom:/a", "rendered-dom"),
        ("metadata", "urn:trawl:record:/a", "record"),
        ("resource", "/b", "rendered-dom"),
        ("metadata", "urn:trawl:record:/b", "record"),
        ("response", "/c", None),
        ("metadata", "urn:trawl:record:/c", "record"),
        ("metadata", "", "record"),
    ]
    assert bodies[2:5] == [sent.body, style.body, BODY]
    assert json.loads(bodies[-1])["reason"] == "invalid_url"


@pytest.mark.parametrize(("module", "extra"), [("pyarrow", "parquet"), ("warcio", "warc")])
def test_a_missing_extra_is_named_up_front(monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SetupError, match=rf"pip install 'trawl\[{extra}\]'"):
        Target.for_records(f"a.{extra}", None)
