"""A job of each released format opens whole. The files in formats/ are never made again."""

import shutil
import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import Path

import pytest
import trio

from tests.cli.running import trawl
from tests.engine.web import Web, answer
from tests.fleet.sandbox import can_make_a_sandbox
from tests.runners import work
from tests.store.test_job import all_results, query
from trawl import SetupError
from trawl._api.jobs import open_kept, stored_options
from trawl._config.option import options_of
from trawl._config.settings import CrawlSettings
from trawl._model.task import Batch, ClaimRequest

FORMATS = Path(__file__).with_name("formats")
HOST = "127.0.0.1:33805"


@pytest.fixture
def number():
    return 1


@pytest.fixture
def file(tmp_path, number):
    return Path(shutil.copy(FORMATS / f"{number}.trawl", tmp_path))


@pytest.fixture
def shared(postgres, number):
    postgres.query((FORMATS / f"{number}.sql").read_text(encoding="utf-8"))
    yield postgres.job(f"format_{number}")
    postgres.query(f"DROP SCHEMA trawl_format_{number} CASCADE")


@pytest.fixture(params=["file", "shared"])
def released(request, number):
    return str(request.getfixturevalue(request.param))


def assert_whole(records):
    by_page = {record["url"].rpartition("/")[2]: record for record in records}
    assert {page: (record["outcome"], record["reason"]) for page, record in by_page.items()} == {
        "": ("ok", None),
        "broken": ("failed", "http_status"),
        "private": ("skipped", "robots"),
    }
    home = by_page[""]
    assert (home["title"], home["items"]) == ("Café", [{"name": "Tea"}])
    assert "<h1>Tea</h1>" in home["html"]


@pytest.mark.parametrize(("number", "queue"), [(1, "task"), (2, "queue")])
@pytest.mark.slow
async def test_every_reader_takes_it_as_it_is(released, tmp_path, queue):
    assert_whole((await trawl("export", released)).records)
    assert "3 of 4 URLs done" in (await trawl("status", released)).stdout.decode()
    assert (await trawl("report", released, "-o", tmp_path / "report.html")).status == 0
    replayed = await trawl("crawl", "--replay", released, "--fields", "url,title")
    assert "Café" in [record["title"] for record in replayed.records]
    async with open_kept(released) as job:
        assert await query(job, f"SELECT count(*) FROM {queue}") == [(1,)]
        assert await job.usable_sessions() == 1


@pytest.mark.slow
async def test_a_writer_migrates_it_with_its_records_samples_and_queue(released):
    async with open_kept(released, write=True) as job:
        assert [run.done for run in await job.runs()] == [3]
        [(host,)] = await query(job, "SELECT name FROM host")
        assert (await job.host_state(host)).probe_url == f"http://{host}/"
    assert_whole((await trawl("export", released)).records)
    async with open_kept(released, write=True) as job:
        assert await job.retry(()) == (1, 0)
        supply = await job.commit_and_claim(Batch(), ClaimRequest(10, 10, 0))
    queued = {claim.task.url for claim in supply.claims}
    assert queued == {f"http://{host}/{page}" for page in ("broken", "waiting")}


async def test_it_resumes_even_if_a_crawl_delay_had_wedged_it(released, postgres):
    wedge = "UPDATE {}host SET gap = 31536000, next_at = 9e9"
    if "://" in released:
        postgres.query(wedge.format("trawl_format_1."))
    else:
        with closing(sqlite3.connect(released)) as connection, connection:
            connection.execute(wedge.format(""))
    web = Web()
    web.sites[HOST] = answer(seconds=0)
    await work(released, web)
    async with open_kept(released) as job:
        assert (await all_results(job))[-1].url.endswith("/waiting")


@pytest.mark.parametrize("number", [2])
async def test_a_pass_goes_on_with_its_diffs_and_earlier_versions(released):
    web = Web()
    web.sites[HOST] = answer(body="<h1>Here</h1>", content_type="text/html", seconds=0)
    await work(released, web)
    async with open_kept(released) as job:
        diffs = [result.diff for result in await all_results(job) if result.diff]
    assert [diff.splitlines()[1:3] for diff in diffs] == [
        ["-name: Ale", "+name: Tea"],
        ["-name: Waiting", "+name: Here"],
    ]


async def test_it_counts_as_the_first_pass(released):
    web = Web()
    web.sites[HOST] = answer(seconds=0)
    await work(released, web)
    async with open_kept(released) as job:
        options = await stored_options(job)
    options = {name: options[name] for name in options.keys() & options_of(CrawlSettings)}
    results = await web.crawl([f"http://{HOST}/"], recrawl=True, **options)
    home = results[f"http://{HOST}/"]
    assert (home.change, web.ended.pass_number) == ("changed", 2)
    assert "-name: Tea\n" in home.diff


KILLED_WHILE_MIGRATING = """
import os, sys, trio
from trawl._api.jobs import open_kept
from trawl._store import schema

schema._set_probe_urls = lambda *_: os.kill(os.getpid(), 9)

async def main():
    async with open_kept(sys.argv[1], write=True):
        pass
trio.run(main)
"""


@pytest.mark.slow
async def test_a_migration_that_is_killed_changes_nothing(released):
    program = [sys.executable, "-c", KILLED_WHILE_MIGRATING, released]
    assert (await trio.run_process(program, check=False)).returncode == -9
    async with open_kept(released) as job:
        assert await query(job, "SELECT count(*) FROM task") == [(1,)]
    async with open_kept(released, write=True) as job:
        assert (len(await all_results(job)), (await job.statistics()).pending) == (3, 1)


async def test_a_migrated_file_is_its_owners_alone(file):
    file.chmod(0o644)
    async with open_kept(file, write=True):
        modes = {stat.S_IMODE(Path(f"{file}{end}").stat().st_mode) for end in ("", "-wal")}
    assert modes == {0o600}


async def test_a_shared_job_is_not_migrated_under_a_running_worker(shared, postgres):
    hold = "INSERT INTO trawl_format_1.hold VALUES ('run:a', 1, extract(epoch FROM now()) + 99)"
    postgres.query(hold)
    with pytest.raises(SetupError, match="older trawl is working"):
        async with open_kept(shared, write=True):
            pass
    postgres.query("UPDATE trawl_format_1.hold SET due = 0")

    async def migrate():
        async with open_kept(shared, write=True) as job:
            assert await query(job, "SELECT count(*) FROM queue") == [(1,)]

    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(migrate)


@pytest.mark.skipif(not can_make_a_sandbox(), reason="a mount needs root")
@pytest.mark.parametrize("left_by_a_kill", [(), ("-wal",), ("-wal", "-shm")])
@pytest.mark.slow
async def test_it_is_read_on_a_read_only_disk(file, left_by_a_kill):
    disk = file.with_name("disk")
    disk.mkdir()
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        if left_by_a_kill:
            connection.execute("UPDATE result SET record = replace(record, 'Tea', 'Ale')")
        for end in ("", *left_by_a_kill):
            shutil.copy(f"{file}{end}", disk)
    mount = f"mount --bind -o ro {disk} {disk} && exec"
    line = f"""unshare --mount sh -c '{mount} "$@"' sh {{}}"""
    ran = await trawl("export", disk / file.name, "--fields", "items", shell=line)
    assert ran.records[0] == {"items": [{"name": "Ale" if left_by_a_kill else "Tea"}]}, ran
    assert len(ran.records) == 3
