import csv
import io
import shlex
import signal
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from warcio.archiveiterator import ArchiveIterator

from tests.cli.running import (
    files_here,
    on_a_terminal,
    records_in,
    start,
    trawl,
    until,
    urls_of,
    write_list,
)
from trawl.testing._server import Reply

PAGE = "<title>Rope</title><nav>Menu</nav><main><h1>Rope</h1><b>-3</b></main>"
PLUGIN = """
import trawl
plugin = trawl.Plugin("rows")

@plugin.page("/*")
async def page(visit):
    visit.emit({"price": {"amount": -3}})

@plugin.finish
async def finish(crawl):
    crawl.emit({"late": "=1+1"})
"""
FORMAT = """
from contextlib import asynccontextmanager

@asynccontextmanager
async def open_tsv(path, fields):
    with path.open("w") as file:
        async def write(record):
            print(*(record[name] for name in fields), record["url"], sep="\\t", file=file)
        yield write
"""


def rows_in(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--screenshot", "add --files DIR"),
        ("--format markdown", "as in -o docs/"),
        ("-o docs/ --format csv", "needs a file"),
        ("-o urls.txt/", "is a file"),
        ("-o docs/", "add --force"),
        ("--items old.csv", "add --force"),
        ("--items a.warc", "--items must end in"),
        ("--items a.csv -o a.csv", "must be different files"),
        ("--items - -o -", "cannot share"),
        ("--files urls.txt", "is a file"),
        ("--select main --fields url", "--select narrows"),
    ],
)
async def test_a_bad_output_is_refused_before_any_page(site, api, flags, words):
    write_list([site.add("/", PAGE)])
    Path("old.csv").write_text("precious")
    Path("docs/guide").mkdir(parents=True)
    Path("docs/guide/mine.md").write_text("precious")
    before = files_here()
    ended = await trawl("crawl", "urls.txt", *shlex.split(flags))
    assert (ended.status, files_here(), site.log) == (2, before, [])
    assert words in ended.stderr


async def test_a_stopped_crawl_is_written_and_a_resumed_one_has_each_url_once(stalling, api):
    command = ("crawl", "urls.txt", "-o", "pages.csv", "--per-host", 2)
    async with start(*command) as running:
        await until(lambda: stalling.waiting)
        assert not Path("pages.csv").exists()
        running.signal(signal.SIGINT)
        await until(lambda: "Stopping" in running.stderr)
        stalling.release()
        assert (await running.wait()).status == 130
    assert 0 < len(rows_in("pages.csv")) < 12
    assert (await trawl(*command)).status == 0
    assert urls_of(rows_in("pages.csv")) == stalling.urls
    assert set(files_here()) == {"urls.txt", "pages.csv"}


async def test_a_retry_from_elsewhere_rewrites_folder_items_and_files(site, api):
    report = site.add("/report.pdf", Reply("No", 500))
    write_list([site.add("/a", PAGE), site.add("/b", Reply("No", 500)), report])
    outputs = ("-o", "docs/", "--select", "main", "--items", "items.parquet", "--files", "kept")
    await trawl("crawl", "urls.txt", "--retries", 0, "--extract", "name=h1", *outputs)
    assert [path.name for path in Path("docs").glob("*/*")] == ["a.md"]

    site.add("/b", PAGE)
    site.add("/report.pdf", Reply(b"%PDF-1.4", content_type="application/pdf"))
    assert (await trawl("retry", "../docs.trawl", shell="cd docs && {}")).status == 0
    [page] = Path("docs").glob("*/b.md")
    assert "# Rope" in page.read_text() and "Menu" not in page.read_text()
    assert pq.read_table("items.parquet")["name"].to_pylist() == ["Rope", "Rope"]
    assert [path.read_bytes() for path in Path("kept").rglob("*.pdf")] == [b"%PDF-1.4"]
    assert not Path("docs.trawl").exists()


async def test_items_are_rows_and_those_of_the_end_are_not_passed_over(site, api):
    url = site.add("/a", PAGE)
    Path("rows.py").write_text(PLUGIN)
    ended = await trawl("crawl", url, "-p", "rows.py", "--job", "job.trawl")
    assert "1 item at the end" in ended.stderr and '{"late":"=1+1"}' in ended.stderr
    for command in (("crawl", url, "-p", "rows.py"), ("export", "job.trawl", "--force")):
        ended = await trawl(*command, "--items", "items.csv")
        assert (ended.status, ended.stdout) == (0, b"")
        assert rows_in("items.csv") == [
            {"url": url, "price.amount": "-3", "late": ""},
            {"url": "", "price.amount": "", "late": "'=1+1"},
        ]


async def test_standard_output_takes_csv_with_every_body(site, api):
    url = site.add("/", PAGE)
    write_list([f"{url}?{n}" for n in range(130)])
    ended = await trawl("crawl", "urls.txt", "--format", "csv", "--fields", "text", "--select", "b")
    rows = list(csv.reader(io.StringIO(ended.stdout.decode("utf-8-sig"))))
    assert rows == [["text"], *[["-3"]] * 130]


async def test_a_select_that_never_matches_is_reported(site, api):
    ended = await trawl("crawl", site.add("/", PAGE), "--select", "article")
    assert ended.records[0]["markdown"] == ""
    assert "article of --select matched on no page" in ended.stderr


async def test_an_installed_format_works_by_name_and_by_suffix(site, api):
    Path("site/tsv-1.dist-info").mkdir(parents=True)
    Path("site/tsv-1.dist-info/METADATA").write_text("Name: tsv\nVersion: 1\n")
    Path("site/tsv-1.dist-info/entry_points.txt").write_text("[trawl.outputs]\ntsv=tsv:open_tsv")
    Path("site/tsv.py").write_text(FORMAT)
    url, options = site.add("/", PAGE), {"shell": "PYTHONPATH=site:$PYTHONPATH {}"}
    await trawl("crawl", url, "-o", "a.tsv", "--fields", "title,url", "--job", "j", **options)
    assert Path("a.tsv").read_text() == f"Rope\t{url}\t{url}\n"
    ended = await trawl("export", "j", "--format", "tsv", "--fields", "title", **options)
    assert ended.status == 2
    assert "tsv.py:8: KeyError" in ended.stderr


async def test_a_browser_crawl_gives_an_archive_and_pictures(site):
    site.add("/app.js", Reply("document.body.append(6 * 7)", content_type="text/javascript"))
    page = "<body><script src=/app.js></script>"
    write_list([site.add("/a", page), site.add("/b", page)])
    flags = ("-o", "a.warc.gz", "--screenshot", "--pdf", "--job", "j")
    assert (await trawl("crawl", "urls.txt", *flags)).status == 0
    found = []
    with Path("a.warc.gz").open("rb") as file:
        for record in ArchiveIterator(file, check_digests="raise"):
            found.append((record.rec_type, record.content_stream().read()))
    assert found.count(("response", page.encode())) == 2
    assert found.count(("response", b"document.body.append(6 * 7)")) == 1
    assert [b"42" in body for kind, body in found if kind == "conversion"] == [True, True]
    assert len(list(Path("a.warc.gz.files").glob("*/*/*"))) == 4

    await trawl("export", "j", "-o", "pages.jsonl", "--files", "kept")
    record = records_in()[0]
    assert Path(record["screenshot"]).read_bytes().startswith(b"\x89PNG")
    assert Path(record["pdf"]).read_bytes().startswith(b"%PDF")


async def test_render_writes_a_picture_but_not_to_a_terminal(site):
    url = site.add("/", PAGE)
    assert "not for a terminal" in await on_a_terminal("render", url, "--pdf")
    assert not site.log
    assert (await trawl("render", url, "--screenshot")).stdout.startswith(b"\x89PNG")


async def test_no_item_is_lost_for_want_of_an_items_file(site):
    url = site.add("/a", "<h1>Heading</h1>")
    await trawl("crawl", url, "--backend", "http", "--extract", "h=h1", "-p", "seo", "-o", "md/")
    [page] = Path("md").rglob("*.md")
    assert '"Heading"' in page.read_text().split("---")[1]
    assert (await trawl("export", "md.trawl", "--items", "seo.csv")).status == 0
    assert "no title" in Path("seo.csv").read_text()


async def test_posts_to_one_url_have_a_file_each(site):
    async def echo(incoming):
        kind = "text/html" if incoming.body.startswith(b"<") else "text/csv"
        return Reply(incoming.body, headers={"content-type": kind})

    url = site.add("/search", echo)
    Path("forms.py").write_text(
        "import trawl\n"
        "bodies = ['a', 'b', '<p>c', '<p>d']\n"
        f"start = [trawl.Request({url!r}, method='POST', body=body) for body in bodies]\n"
        "plugin = trawl.Plugin('forms', start=start)\n"
    )
    await trawl(
        *shlex.split("crawl -p forms.py --backend http --job j -o pages.jsonl --files kept")
    )
    files = [record["file"] for record in records_in() if record["file"]]
    assert sorted(Path(file).read_text() for file in files) == ["a", "b"]
    await trawl("export", "j", "-o", "docs/")
    assert sorted(path.read_text().split()[-1] for path in Path("docs").rglob("*.md")) == ["c", "d"]
