"""An output holds all that its job held. Commands run in this process, for speed."""

import os
import shutil
import sqlite3
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest
import trio

from tests import runners
from tests.cli.running import files_here, lines_in, records_in, trawl, until, urls_of
from trawl import Page, SetupError
from trawl._api.export import export_job
from trawl._config.settings import OutputSettings
from trawl._outputs.files import name_for
from trawl._store import sqlite
from trawl.testing._server import Reply

OUTPUT = Path("pages.jsonl")


async def crawl(urls, **options):
    return await runners.run(
        urls, {"backend": "http", "ignore_robots": True, "output": str(OUTPUT)} | options
    )


@asynccontextmanager
async def stalled(stalling, **options):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: crawl(["urls.txt"], **options))
        await until(lambda: stalling.waiting == 4 and ("output" in options or lines_in() == 4))
        yield
        stalling.release()


@pytest.fixture
def pages(site):
    return [site.add(f"/{n}", f"<title>{n}</title>") for n in range(3)]


@pytest.fixture
def flushed(monkeypatch):
    """The inodes that were flushed while the job was there."""
    inodes, before_removal, fsync, remove = set(), set(), os.fsync, sqlite.remove
    monkeypatch.setattr(os, "fsync", lambda fd: (inodes.add(os.fstat(fd).st_ino), fsync(fd)))
    monkeypatch.setattr(sqlite, "remove", lambda job: (before_removal.update(inodes), remove(job)))
    return before_removal


@pytest.mark.parametrize("output", ["a.jsonl", "a.csv", "a.warc.gz", "docs/"])
async def test_all_is_on_disk_before_the_job_goes(site, pages, flushed, output):
    download = site.add("/deep/a.pdf", Reply(b"%PDF", content_type="application/pdf"))
    Path("items").mkdir()
    await crawl([*pages, download], output=output, items="items/a.csv", files="kept/all")
    written = [Path(), *Path().rglob("*")]
    assert len(list(Path("kept").rglob("a.pdf"))) == 1
    assert [path for path in written if path.stat().st_ino not in flushed] == []


def save_as_an_editor():
    shutil.copy(OUTPUT, "draft")
    Path("draft").replace(OUTPUT)


def edit_in_place():
    with OUTPUT.open("r+b") as file:
        file.write(b'{"URL"')


def append():
    with OUTPUT.open("ab") as file:
        file.write(b"a note\n")


SPOILS = {
    "saved": save_as_an_editor,
    "removed": OUTPUT.unlink,
    "moved": lambda: OUTPUT.rename("elsewhere"),
    "cut": lambda: os.truncate(OUTPUT, 50),
    "edited": edit_in_place,
    "appended": append,
}


@pytest.mark.parametrize("how", SPOILS)
async def test_an_output_that_is_changed_in_mid_run_ends_whole(stalling, how):
    async with stalled(stalling):
        SPOILS[how]()
    assert urls_of(records_in()) == stalling.urls
    assert not Path("pages.jsonl.trawl").exists()


async def test_files_that_are_removed_in_mid_run_are_kept_again(site, stalling):
    site.add("/quick", Reply(b"%PDF", content_type="application/pdf"))
    async with stalled(stalling, files="kept"):
        shutil.rmtree("kept")
    assert [Path(r["file"]).read_bytes() for r in records_in() if r["file"]] == [b"%PDF"] * 4


@pytest.mark.parametrize("output", ["pages.jsonl", "pages.csv", "docs/"])
async def test_a_running_crawls_output_is_refused_to_others(stalling, pages, output):
    await crawl(pages, job="other.trawl", output="other.jsonl")
    Path("link").symlink_to(".")
    async with stalled(stalling, output=output):
        for force in (False, True):
            options = {"output": f"link/{output}", "force": force}
            with pytest.raises(SetupError, match="Another trawl is writing"):
                await crawl(pages, job="second.trawl", **options)
            with pytest.raises(SetupError, match="Another trawl is writing"):
                await export_job(Path("other.trawl"), OutputSettings(**options))
    assert not [*Path().glob(".*"), *Path().glob("second*")]


@pytest.mark.parametrize("output", ["pages.jsonl", "pages.csv"])
async def test_a_job_does_not_overwrite_what_a_later_one_wrote(pages, output):
    await crawl(pages[:2], job="first.trawl", output=output)
    await crawl(pages[1:], output=output, force=True)
    seconds = Path(output).read_bytes()
    with pytest.raises(SetupError, match="did not write"):
        await crawl(pages, job="first.trawl", output=output)
    assert Path(output).read_bytes() == seconds
    await crawl(pages, job="first.trawl", output=output, force=True)
    assert all(url in Path(output).read_text() for url in pages)


async def test_nor_one_that_begins_with_the_same_lines(pages):
    await crawl(pages[:1], job="first.trawl", fields="url")
    await crawl(pages, fields="url", per_host=1, force=True)
    with pytest.raises(SetupError, match="did not write"):
        await crawl(pages[:1], job="first.trawl", fields="url")


@pytest.mark.parametrize("output", ["pages.jsonl", "pages.csv", "docs/"])
async def test_nor_does_one_that_was_stopped_before_it_wrote(site, pages, output):
    with trio.CancelScope() as scope:

        async def cancel(incoming):
            scope.cancel()
            await trio.sleep_forever()

        await crawl([site.add("/stop", cancel)], job="first.trawl", output=output)
    await crawl(pages, output=output)
    with pytest.raises(SetupError, match="did not write"):
        await crawl(pages, job="first.trawl", output=output)


def damage(job, url):
    """Returns the function that restores the page."""

    def put(body):
        with closing(sqlite3.connect(job)) as db, db:
            where = f"WHERE json_extract(spec, '$.url') = '{url}'"
            [(before,)] = db.execute(f"SELECT body FROM result {where}")
            db.execute(f"UPDATE result SET body = ? {where}", [body or before[::-1]])
        return before

    before = put(None)
    return lambda: put(before)


def reasons_in(path=OUTPUT):
    return [record["reason"] for record in sorted(records_in(path), key=lambda r: r["url"])]


async def test_a_damaged_page_fails_alone_until_it_is_restored(pages):
    await crawl(pages, job="job.trawl")
    restore = damage("job.trawl", pages[1])
    export = await trawl("export", "job.trawl", "-o", "export.jsonl")
    assert (export.status, reasons_in("export.jsonl")) == (1, [None, "damaged", None])
    assert "1 page could not be read" in export.stderr

    OUTPUT.unlink()
    assert (await crawl(pages, job="job.trawl")).has_too_many_failures()
    assert reasons_in() == [None, "damaged", None]

    replay = await runners.run((), {"replay": "job.trawl", "output": "replay.jsonl"})
    assert replay.has_too_many_failures()
    assert reasons_in("replay.jsonl") == [None, "damaged", None]

    since = await crawl(pages, changed_since="job.trawl", output="since.jsonl")
    assert (since.outputs.written.uncompared, since.has_too_many_failures()) == (1, True)
    assert [r["url"] for r in records_in("since.jsonl") if r["change"] is None] == [pages[1]]

    restore()
    assert not (await crawl(pages, job="job.trawl")).has_too_many_failures()
    assert reasons_in() == [None] * 3


@pytest.mark.parametrize("output", ["a.jsonl", "a.csv", "a.parquet", "docs/"])
@pytest.mark.parametrize("trouble", ["raises", "gives what is no text"])
async def test_a_converter_that_fails_costs_one_page(pages, monkeypatch, output, trouble):
    def markdown(page):
        if page.url == pages[1] and trouble == "raises":
            raise RecursionError
        return "\ud800" if page.url == pages[1] else "Fine"

    monkeypatch.setattr(Page, "markdown", property(markdown))
    for _ in ("a run", "its resume"):
        run = await crawl(pages, output=output, fields="url,status,reason,markdown")
        assert (run.is_complete, run.outputs.written.failed) == (True, 1)
        assert run.has_too_many_failures() and run.location.exists()
    if output == "a.jsonl":
        assert reasons_in(output) == [None, "output_error", None]
    elif output == "a.csv":
        assert Path(output).read_text().count("200,output_error") == 1
    elif output == "docs/":
        assert sorted(path.name for path in Path(output).rglob("*.md")) == ["0.md", "2.md"]


async def test_a_file_that_cannot_be_named_costs_one_page(site):
    pdf = Reply(b"%PDF", content_type="application/pdf")
    urls = [site.add("/a/a.pdf", pdf), site.add("/b/b.pdf", pdf)]
    in_the_way = Path("kept/downloads", name_for(urls[0], "").parent)
    in_the_way.parent.mkdir(parents=True)
    in_the_way.touch()
    run = await crawl(urls, files="kept", force=True)
    assert (run.outputs.written.failed, reasons_in()) == (1, ["output_error", None])
    in_the_way.unlink()
    await crawl(urls, files="kept")
    assert [files_here()[record["file"]] for record in records_in()] == [b"%PDF"] * 2
