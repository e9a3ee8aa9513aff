"""What holds for a job in PostgreSQL, where several write at once."""

import random
import threading
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

import pytest
import trio

from tests.postgres import PASSWORD, free_port
from tests.store.test_job import URL, all_results, assert_counters, exchange, finished
from trawl import SetupError
from trawl._model.location import job_location
from trawl._model.nurseries import open_background
from trawl._model.task import Batch, Caps, ClaimRequest, Finished, HostReport, Task
from trawl._store import locks, results, schema
from trawl._store.database import Unavailable
from trawl._store.job import open_job


@pytest.fixture
def place(postgres):
    return job_location(postgres.job())


@asynccontextmanager
async def writers(place, count):
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(open_job(place, write=True)) for _ in range(count)]


async def refusal(url, **options):
    with pytest.raises(SetupError) as refused:
        async with open_job(job_location(url), **{"write": True} | options):
            pass
    assert PASSWORD not in str(refused.value)
    return str(refused.value)


async def test_a_claim_lapses_unless_it_is_renewed(job, mock_clock):
    job.set_claim_timeout(40)
    kept, lost = (await exchange(job, 2, added=[Task(f"{URL}1"), Task(f"{URL}2")])).claims
    mock_clock.jump(30)
    supply = await exchange(job, 2, renewed=[kept])
    assert (supply.committed.renewed, supply.claims) == ({kept.key}, [])
    mock_clock.jump(30)
    [successor] = (await exchange(job, 2)).claims
    assert successor.task == lost.task
    link = Finished(lost, finished(lost).result, found=[Task(f"{URL}3")], tally={"invalid": 1})
    supply = await exchange(job, 2, renewed=[lost], finished=[link, finished(kept)])
    assert not supply.committed.renewed
    assert [each.claim for each in supply.committed.finished] == [kept]
    assert (supply.job.pending, supply.job.done, supply.job.tally) == (1, 1, {})


async def test_a_hold_is_one_workers_until_it_is_dropped_or_lapses(place):
    async with writers(place, 2) as (one, other):
        assert await one.acquire_locks(["a", locks.FINISH]) == {"a", locks.FINISH}
        assert await other.acquire_locks(["a", "b"]) == {"b"}
        await other.release_locks(["a"])
        assert await other.acquire_locks(["a"]) == set()
        one.set_claim_timeout(0)
        await one.acquire_locks([locks.FINISH])
        assert await other.acquire_locks([locks.FINISH]) == {locks.FINISH}
        await other.put_final_items(0, [{"by": "other"}])
        await one.put_final_items(0, [{"by": "one"}])
        await one.mark_finished(0)
        assert await one.acquire_locks([locks.FINISH], renew_only=True) == set()
        assert (await one.final_items(0), await one.unfinished()) == ([(1, {"by": "other"})], 0)


@pytest.mark.parametrize(("hosts", "caps"), [(1, Caps()), (30, Caps()), (30, Caps(300, 12))])
async def test_writers_that_race_take_each_url_once_and_never_deadlock(place, caplog, hosts, caps):
    dice, claimed, read, busy = random.Random(0), [], [], set()
    urls = [f"http://{n % hosts}.test/{n}" for n in range(600)]
    links = {url: [urls[(n + 1) % 600], *dice.sample(urls, 6)] for n, url in enumerate(urls)}

    async def work(job):
        supply = await exchange(job, added=[Task(urls[0])], caps=caps)
        while supply.next_due is not None:
            ended = []
            for claim in supply.claims:
                found = [Task(url, seed=URL) for url in links[claim.task.url]]
                ended.append(Finished(claim, finished(claim).result, found=found))
                busy.remove(claim.task.url)
            supply = await job.commit_and_claim(
                Batch(finished=ended, caps=caps), ClaimRequest(10, 25, 0)
            )
            claimed.extend(claim.task.url for claim in supply.claims)
            busy.update(claim.task.url for claim in supply.claims)
            assert hosts > 1 or len(busy) <= 25

    async def read_on(job):
        while some := await job.results(read[-1][0] if read else 0):
            read.extend(some)

    async def keep_reading(job):
        while True:
            await read_on(job)

    async with writers(place, 5) as (reader, *jobs):
        async with open_background() as background, trio.open_nursery() as nursery:
            background.start_soon(keep_reading, reader)
            for job in jobs:
                nursery.start_soon(work, job)
        await read_on(reader)
        await assert_counters(reader, [], await reader.statistics())
    assert len(claimed) == len(set(claimed)) == (caps.pages or 600)
    assert sorted(result.url for _, result in read) == sorted(claimed)
    if caps.pages_per_host:
        assert max(sum(f"//{n}.test" in url for url in claimed) for n in range(hosts)) == 12
    assert not caplog.records


@asynccontextmanager
async def stuck_in_a_commit(job, claim):
    """The worker has written the claim's result, and says nothing more until the block ends."""
    written, go_on = threading.Event(), threading.Event()
    batch = Batch(finished=[finished(claim)])

    def commit():
        job._commit(batch, results.encode(batch.finished))
        written.set()
        go_on.wait()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: job.transactions.run(commit, write=True))
        await trio.to_thread.run_sync(written.wait)
        try:
            yield
        finally:
            go_on.set()


async def test_a_reader_skips_no_result_that_is_committed_late(place):
    async with writers(place, 3) as (slow, quick, reader):
        slow._db.shard, quick._db.shard = 0, 1
        first, second = (await exchange(slow, 2, added=[Task(URL), Task("http://b.test/")])).claims
        async with stuck_in_a_commit(slow, first):
            await exchange(quick, finished=[finished(second)])
            with trio.move_on_after(0.3) as waiting:
                await reader.results(0)
        assert waiting.cancelled_caught
        assert [result.url for result in await all_results(reader)] == [URL, "http://b.test/"]


async def test_a_worker_frozen_in_a_commit_loses_its_locks(place):
    async with writers(place, 2) as (frozen, other):
        frozen.set_claim_timeout(1)
        [claim] = (await exchange(frozen, 1, added=[Task(URL)])).claims
        async with stuck_in_a_commit(frozen, claim):
            while not (claims := (await exchange(other, 1)).claims):
                await trio.sleep(0.1)
            await exchange(other, finished=[finished(claims[0], attempts=7)])
        assert [result.attempts for result in await all_results(frozen)] == [7]


async def test_what_runs_again_because_its_answer_was_lost_counts_once(job):
    [claim] = (await exchange(job, 1, added=[Task(URL)])).claims
    await job.acquire_locks([locks.FINISH])
    commit, lose = job._db.transaction, False

    @contextmanager
    def losing_every_other_answer(*, write):
        nonlocal lose
        with commit(write=write):
            yield None
        if lose := not lose:
            raise Unavailable("the line went dead")

    job._db.transaction = losing_every_other_answer
    ending = Finished(claim, finished(claim).result, found=[Task(f"{URL}2")], tally={"invalid": 1})
    await exchange(job, finished=[ending])
    for name in "ab":
        assert await job.reserve_call(name, 2) == (True, False)
    await job.settle_call("a", free=True)
    await job.put_final_items(0, [{"n": 1}])
    counts = await job.statistics()
    assert (counts.pending, counts.done, counts.tally) == (1, 1, {"invalid": 1, "billed": 1})
    assert await job.final_items(0) == [(1, {"n": 1})]


async def test_an_outage_is_waited_out_and_does_not_cost_the_claims_in_hand(place, postgres):
    async with writers(place, 3) as (job, other, hasty):
        job.set_claim_timeout(0.1)
        [claim] = (await exchange(job, 1, added=[Task(URL)])).claims
        await trio.to_thread.run_sync(lambda: postgres.stop(crash=True))
        async with trio.open_nursery() as nursery:
            try:
                hasty.transactions.reconnect_timeout = 0.2
                with pytest.raises(SetupError, match="is unavailable"):
                    await hasty.statistics()
            finally:
                nursery.start_soon(trio.to_thread.run_sync, postgres.start)
            assert (await exchange(other, 1)).claims == []
        await exchange(job, finished=[finished(claim)])
        assert len(await all_results(hasty)) == 1


async def test_a_turn_closes_its_host_to_every_worker(job, mock_clock):
    assert (await job.take_turns({"a.test": 10}))[0] == {}
    mock_clock.jump(4)
    assert (await job.take_turns({"a.test": 10, "b.test": 10}))[0] == {"a.test": pytest.approx(6)}
    supply = await exchange(job, 1, added=[Task(URL)], hosts={"a.test": HostReport(0, 0)})
    assert (supply.claims, supply.next_due) == ([], pytest.approx(6))


async def test_jobs_in_one_database_are_apart(postgres):
    for name in ("shop", "shop-2", "0"):
        async with open_job(job_location(postgres.job(name)), write=True) as job:
            assert (await exchange(job, added=[Task(URL)])).committed.added == 1


async def test_what_is_no_job_of_this_format_is_refused(postgres):
    assert "There is no job" in await refusal(postgres.job(), write=False)
    assert "There is no job" in await refusal(postgres.job(), create=False)
    postgres.query("CREATE SCHEMA trawl_theirs")
    assert "not a trawl job" in await refusal(postgres.job("theirs"))
    postgres.query(f"COMMENT ON SCHEMA trawl_theirs IS 'trawl job, format {schema.FORMAT + 1}'")
    assert f"of format {schema.FORMAT + 1}" in await refusal(postgres.job("theirs"))


async def test_a_job_that_is_dropped_or_forbidden_is_explained(job, postgres):
    postgres.query("CREATE ROLE guest LOGIN PASSWORD 'guest'")
    as_guest = f"postgresql://guest:guest@{postgres.url.partition('@')[2]}"
    assert "permission denied" in await refusal(f"{as_guest}#new")
    assert "permission denied" in await refusal(f"{as_guest}#{job.location.name}")
    postgres.query(f"DROP SCHEMA {job._db.schema} CASCADE")
    with pytest.raises(SetupError, match="removed"):
        await job.statistics()


async def test_a_bad_url_is_explained_without_its_password(postgres):
    user, server = f"postgresql://trawl:{PASSWORD}", f"{postgres.host}:{postgres.port}"
    for url, complaint in {
        f"{user}@{server}/postgres": "ends in its name",
        f'{user}@{server}/postgres#a";drop': "ends in its name",
        f"{user}@x@{server}/postgres#a": "%40",
        f"{user}/x@{server}/postgres#a": "%2F",
        f"{user}#x@{server}/postgres#a": "%23",
        f"{user}%zz@{server}/postgres#a": "%25",
        f"{user}%ff@{server}/postgres#a": "%25",
        f"{user}@{server}/postgres?colour=red#a": "parameters",
        f"{user}x@{server}/postgres#a": "password authentication failed",
        f"{user}@{server}/other#a": '"other" does not exist',
        f"{user}@127.0.0.1:{free_port()}/postgres#a": "Connection refused",
        f"postgresql:/trawl:{PASSWORD}@{server}/postgres#a": "postgresql://",
        f"mysql://trawl:{PASSWORD}@{server}/postgres#a": "postgresql://",
    }.items():
        assert complaint in await refusal(url)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:p%40?:x@db/crawls?sslmode=require#shop",
        "postgresql://me@db/crawls?password=p&sslmode=require&ssl%70assword=p#shop",
    ],
)
def test_a_place_is_shown_without_its_passwords(url):
    assert str(job_location(url)) == "postgresql://me@db/crawls?sslmode=require#shop"
    assert repr(job_location(url)) == f"<SharedJobLocation {job_location(url)}>"


async def test_an_exchange_reads_few_rows_however_lopsided_the_queue(job, postgres):
    tasks = [Task(f"http://{host}.test/{n}") for host in "ab" for n in range(5000)]
    await exchange(job, added=tasks)
    postgres.query(f"ANALYZE {job._db.schema}.queue")
    batch = Batch(finished=list(map(finished, (await exchange(job, 10)).claims)), added=tasks[:5])
    read = (
        "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables "
        "WHERE schemaname = current_schema()"
    )

    def count_rows():
        [(before,)] = job._db.execute(read)
        committed, _ = job._commit(batch, results.encode(batch.finished))
        assert len(job._claim(committed, ClaimRequest(20, 5, 0)).claims) == 10
        return job._db.execute(read)[0][0] - before

    assert 0 < await job.transactions.run(count_rows, write=True) < 200
