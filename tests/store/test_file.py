"""What holds for a job that is a file."""

import sqlite3
from contextlib import closing

import pytest
import trio

from trawl import SetupError
from trawl._model.task import Batch, ClaimRequest, Task
from trawl._store import schema, sqlite
from trawl._store.job import open_job


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my job?#%.trawl"


async def visit(path, *, write=True):
    async with open_job(path, write=write) as job:
        return await job.statistics()


def run_sql(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)


async def assert_refused_untouched(path, complaint):
    before = path.read_bytes()
    for write in (True, False):
        with pytest.raises(SetupError, match=complaint) as refusal:
            await visit(path, write=write)
        assert str(path) in str(refusal.value)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: before}


async def test_a_second_writer_is_refused_and_a_reader_is_not(path):
    async with open_job(path, write=True) as job:
        await job.commit_and_claim(Batch(added=[Task("http://a.test/")]), ClaimRequest(0, 1, 0))
        with pytest.raises(SetupError, match="Another crawl"):
            await visit(path)
        assert sqlite.has_writer(path)
        assert (await visit(path, write=False)).pending == 1
    assert not sqlite.has_writer(path)
    assert list(path.parent.iterdir()) == [path]


async def test_a_writer_that_waited_for_another_keeps_out_a_third(path):
    async def hold_briefly(task_status):
        with sqlite.write_lock(path):
            task_status.started()
            await trio.sleep(0.2)

    async with trio.open_nursery() as nursery:
        await nursery.start(hold_briefly)
        async with open_job(path, write=True):
            with pytest.raises(SetupError, match="Another crawl"):
                await visit(path)


async def test_opening_for_writing_voids_old_claims(path):
    for _ in range(2):
        async with open_job(path, write=True) as job:
            supply = await job.commit_and_claim(
                Batch(added=[Task("http://a.test/")]), ClaimRequest(1, 1, 0)
            )
            assert len(supply.claims) == 1


async def test_a_newer_format_is_refused(path):
    await visit(path)
    run_sql(path, f"PRAGMA user_version = {schema.FORMAT + 1}")
    await assert_refused_untouched(path, f"format {schema.FORMAT + 1}")


@pytest.mark.parametrize("content", [b"a.test\n", b"http://a.test/\n" * 1000])
async def test_a_file_that_is_no_database_is_refused(path, content):
    path.write_bytes(content)
    await assert_refused_untouched(path, "not a trawl job")


async def test_another_programs_database_is_refused(path):
    run_sql(path, "CREATE TABLE task (name)")
    await assert_refused_untouched(path, "not a trawl job")


@pytest.mark.parametrize(("name", "complaint"), [("", "is a folder"), ("no/job", "folder exists")])
async def test_a_place_that_cannot_hold_a_job_is_explained(tmp_path, name, complaint):
    with pytest.raises(SetupError, match=complaint):
        await visit(tmp_path / name)


async def test_a_full_disk_is_explained_and_leaves_the_job_whole(path):
    tasks = [Task(f"http://a.test/{n}") for n in range(2000)]
    async with open_job(path, write=True) as job:
        await job.commit_and_claim(Batch(added=tasks[:1]), ClaimRequest(0, 1, 0))
        job._db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(SetupError, match="Free some space"):
            await job.commit_and_claim(Batch(added=tasks), ClaimRequest(0, 1, 0))
    assert (await visit(path)).pending == 1
