import collections
import math
import random
from datetime import UTC, datetime

import attrs
import pytest

from trawl import Outcome, Page, Reason, Redirect, Result
from trawl._model.task import Batch, ClaimRequest, Cursor, Finished, HostReport, Postponed, Task
from trawl._store import locks

URL = "http://a.test/"


async def exchange(job, count=0, per_host=100, delay=0, **batch):
    return await job.commit_and_claim(Batch(**batch), ClaimRequest(count, per_host, delay))


def finished(claim, reason=None, **fields):
    outcome, now = Outcome.FAILED if reason else Outcome.OK, datetime.now(UTC)
    result = Result(url=claim.task.url, outcome=outcome, reason=reason, fetched_at=now, **fields)
    return Finished(claim, result, retryable=reason is not None)


async def query(job, sql):
    return await job.transactions.run(lambda: job._db.execute(sql), write=False)


async def all_results(job):
    results = []
    while some := await job.results(results[-1][0] if results else 0):
        results += some
    return [result for _, result in results]


async def test_a_result_comes_back_whole_and_its_body_is_stored_compressed(job):
    task = Task(URL, data={"a": ["'\0é"]}, referrer="http://b.test/", depth=2)
    [claim] = (await exchange(job, 1, added=[task])).claims
    page = Page(
        url=URL,
        final_url=f"{URL}end",
        headers={"x": "y"},
        body=b"\xff\0<p>" * 100_000,
        redirects=(Redirect(URL, 301),),
        backend="local",
    )
    ending = finished(claim, page=page, backend="local", attempts=2, items=({"n": 1},))
    await exchange(job, finished=[ending])
    assert await all_results(job) == [
        attrs.evolve(ending.result, data=task.data, referrer=task.referrer, depth=2)
    ]
    assert (await query(job, "SELECT length(body) FROM result"))[0][0] < 1000


async def test_recent_results_equal_the_stored_ones_and_never_skip_one(job):
    recent = job.keep_recent_results()
    urls = [f"{URL}{n}" for n in range(5)]
    claims = (await exchange(job, 5, added=[Task(url, data={"n": (1,)}) for url in urls])).claims
    pages = [Page(url=url, body=b"<html lang=en><p>Rope") for url in urls]
    pages[0].meta["lang"] = "changed by a plugin"
    pages[1:4] = None, attrs.evolve(pages[2], url=URL), attrs.evolve(pages[3], evaluated=((1,),))
    endings = [
        finished(claim, page=page, items=({"pair": (1, 2)},))
        for claim, page in zip(claims, pages, strict=True)
    ]
    await exchange(job, finished=endings)
    taken = recent.take(0)
    assert taken == (await job.results(0))[: 3 if job.path else 0]
    assert all(result.page.meta["lang"] == "en" for _, result in taken if result.page)


async def test_held_claims_leave_their_hosts_slots_free(job):
    tasks = [Task(f"http://{host}.test/{n}") for host in "ab" for n in range(6)]
    assert len((await exchange(job, 9, per_host=2, added=tasks)).claims) == 4
    assert (
        await job.commit_and_claim(Batch(), ClaimRequest(0, 2, 0, held={"a.test": 1}))
    ).next_due <= 0
    more = await job.commit_and_claim(Batch(), ClaimRequest(9, 2, 0, ("b.test",), {"a.test": 1}))
    assert [claim.task.host for claim in more.claims] == ["a.test"]


async def test_a_stale_claim_is_refused_even_beside_its_successor(job):
    [stale] = (await exchange(job, 1, added=[Task(URL)])).claims
    await job.release_all_claims()
    [fresh] = (await exchange(job, 1)).claims
    supply = await exchange(job, 1, finished=[finished(stale)], postponed=[Postponed(stale)])
    assert (supply.claims, await all_results(job)) == ([], [])
    await exchange(job, finished=[finished(stale, Reason.DNS), finished(fresh)])
    assert [result.outcome for result in await all_results(job)] == ["ok"]


async def test_a_postponed_claim_returns_when_due_with_its_counts(job, mock_clock):
    [claim] = (await exchange(job, 1, added=[Task(URL)])).claims
    tried = attrs.evolve(claim, attempts=1, crashes=2)
    supply = await exchange(job, 1, postponed=[Postponed(tried, 10)])
    assert (supply.claims, supply.next_due) == ([], pytest.approx(10))
    mock_clock.jump(11)
    [again] = (await exchange(job, 1)).claims
    assert (again.task, again.attempts, again.crashes) == (claim.task, 1, 2)


async def test_a_claim_postponed_for_ever_returns_when_listed_again(job):
    task = Task(URL, secrets="key")
    [claim] = (await exchange(job, 1, added=[task])).claims
    supply = await exchange(job, 1, postponed=[Postponed(claim, math.inf)])
    assert (supply.claims, supply.next_due) == ([], None)
    assert len((await exchange(job, 1, added=[task])).claims) == 1


async def test_a_paced_host_gives_one_claim_a_turn(job, mock_clock):
    tasks = [Task(f"{URL}{n}") for n in range(5)]
    supply = await exchange(job, 5, added=tasks, hosts={"a.test": HostReport(gap=3, pause=60)})
    assert (supply.claims, supply.next_due) == ([], pytest.approx(60))
    mock_clock.jump(61)
    supply = await exchange(job, 5)
    assert (len(supply.claims), supply.next_due) == (1, pytest.approx(3))


async def test_retry_takes_the_reasons_named_and_rewinds_files_only(job):
    claims = (await exchange(job, 3, added=[Task(f"{URL}{n}") for n in range(3)])).claims
    endings = list(map(finished, claims, [None, Reason.DNS, Reason.TLS]))
    await exchange(job, finished=endings, cursors={"file:a": Cursor(3, 99), "stream": Cursor(3)})
    assert await job.retry([Reason.TLS]) == (1, 0)
    assert (await job.cursor("file:a"), await job.cursor("stream")) == (Cursor(0, 99), Cursor(3))
    [again] = (await exchange(job, 3)).claims
    await exchange(job, finished=[finished(again)])
    assert [result.url for _, result in await job.results(3)] == [f"{URL}2"]


async def test_a_batch_is_committed_whole_or_not_at_all(job):
    [claim] = (await exchange(job, 1, added=[Task(URL)])).claims
    with pytest.raises(TypeError):
        await exchange(job, finished=[finished(claim)], cursors={"bad": Cursor(1, object())})
    statistics = await job.statistics()
    assert (statistics.pending, statistics.done) == (1, 0)


@pytest.mark.parametrize("seed", range(3))
async def test_any_history_keeps_the_counters_true_and_each_url_once(job, mock_clock, seed):
    dice = random.Random(seed)
    listed, done, held, stale = set(), {}, [], []
    for _ in range(120):
        mock_clock.jump(dice.random())
        if dice.random() < 0.1:
            await job.release_all_claims()
            held, stale = [], stale + held
        if dice.random() < 0.1:
            assert await job.retry([]) == (sum(map(bool, done.values())), 0)
            done = {url: reason for url, reason in done.items() if not reason}
        urls = [f"http://{dice.randrange(4)}.test/{dice.randrange(30)}" for _ in range(3)]
        batch = Batch(added=list(map(Task, urls)))
        for claim in dice.sample(held + stale, len(held + stale) // 2):
            if dice.random() < 0.5:
                batch.postponed.append(Postponed(claim, dice.choice([0, 2])))
            else:
                batch.finished.append(finished(claim, reason := dice.choice([None, Reason.DNS])))
                done |= {claim.task.url: reason} if claim in held else {}
            if claim in held:
                held.remove(claim)
                stale = [*stale[-10:], claim]
        demand = ClaimRequest(dice.randrange(6), 2, dice.choice([0, 0, 1]), ("1.test",))
        supply = await job.commit_and_claim(batch, demand)
        assert supply.committed.added == len(set(urls) - listed)
        assert len(supply.claims) <= demand.count
        listed.update(urls)
        held += supply.claims
        await assert_counters(job, held, supply.job)
    await job.release_all_claims()
    mock_clock.jump(10)
    await exchange(job, finished=list(map(finished, (await exchange(job, 1000)).claims)))
    results = await all_results(job)
    assert sorted(result.url for result in results) == sorted(listed)
    assert done.items() <= {result.url: result.reason for result in results}.items()
    assert (await job.statistics()).pending == 0


async def assert_counters(job, held, statistics):
    async def counted(sql):
        return collections.Counter(dict(await query(job, sql)))

    busy = collections.Counter(claim.task.host for claim in held)
    assert await counted("SELECT name, busy FROM host") == busy
    assert max(busy.values(), default=0) <= 2
    assert await counted("SELECT name, queued FROM host") == await counted(
        "SELECT host, count(*) FROM queue WHERE due IS NULL GROUP BY host"
    )
    assert [(statistics.pending,)] == await query(job, "SELECT count(*) FROM queue")
    endings = await query(job, "SELECT outcome, reason, count(*) FROM result GROUP BY 1, 2")
    assert statistics.endings == {(outcome, reason): n for outcome, reason, n in endings}


async def test_a_pause_that_a_host_asked_for_is_not_shortened(job, mock_clock):
    await exchange(job, added=[Task(URL)], hosts={"a.test": HostReport(0, 60, asked=60)})
    supply = await exchange(job, 1, hosts={"a.test": HostReport(0, 0)})
    assert (supply.claims, supply.next_due) == ([], pytest.approx(60))


async def test_any_text_is_only_text(job):
    host = random.Random(0).randbytes(4000).hex()  # longer than an index can hold
    tasks = [Task(f"http://{host}/"), Task("http://a'b/%s:now\\", data={"%(x)s": "\0\\u0000🐟"})]
    claims = (await exchange(job, 2, added=tasks)).claims
    assert sorted((claim.task for claim in claims), key=tasks.index) == tasks
    tally = {"matched:a[b='%s:c'] \\": 1}
    supply = await exchange(job, finished=[Finished(claims[0], None, tally=tally)])
    assert supply.job.tally == tally
    await job.keep_robots({"http://a'b": bytes(range(256))})
    assert (await job.robots(["http://a'b", "other"]))["http://a'b"][0] == bytes(range(256))


async def test_usable_sessions_are_what_the_limits_allow_and_not_the_queues_length(job):
    await job.set("per_host", 20)
    assert await job.usable_sessions() == 0
    await exchange(job, added=[Task(f"http://a.test/{n}") for n in range(500)])
    assert await job.usable_sessions() == 20
    await exchange(job, 4, added=[Task(f"http://b.test/{n}") for n in range(3)])
    assert await job.usable_sessions() == 23
    await exchange(job, hosts={"a.test": HostReport(gap=1, pause=0)})
    assert await job.usable_sessions() == 6 + 3
    await exchange(job, hosts={"a.test": HostReport(gap=1, pause=600, asked=600)})
    assert await job.usable_sessions() == 2 + 3  # those that are claimed


async def test_one_session_is_usable_until_the_retries_and_the_finish_hooks_are_done(job):
    [claim] = (await exchange(job, 1, added=[Task(URL)])).claims
    await exchange(job, postponed=[Postponed(claim, 500)])
    assert await job.usable_sessions() == 1
    await job.release_all_claims()
    await exchange(job, finished=list(map(finished, (await exchange(job, 1)).claims)))
    assert await job.usable_sessions() == 1
    await job.acquire_locks([locks.FINISH])
    await job.mark_finished(await job.unfinished())
    assert (await job.usable_sessions(), await job.unfinished()) == (0, None)
