"""The seam from which metrics, status, reports and plans are made."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.engine.web import answer, failure, in_turn, urls_on
from tests.report.making import sample
from trawl import Outcome, Reason
from trawl._engine.attempt import RunCounters
from trawl._model.statistics import LATENCY_BOUNDS
from trawl._store.job import open_job
from trawl._store.metadata import step_of

WEEK = 7 * 86400


async def runs_of(path):
    async with open_job(path, write=False) as job:
        return [await job.samples(run.worker) for run in await job.runs()]


@given(st.floats(0, 1e6) | st.sampled_from(LATENCY_BOUNDS[:-1]))
def test_an_attempt_counts_under_the_first_bound_that_it_kept_within(seconds):
    ledger = RunCounters()
    ledger.note_attempt(seconds, None)
    assert sum(ledger.latency) == 1
    assert LATENCY_BOUNDS[ledger.latency.index(1)] == min(b for b in LATENCY_BOUNDS if seconds <= b)


async def test_the_last_sample_accounts_for_the_whole_run(web, job, autojump_clock):
    web.sites |= {
        "flaky.test": in_turn(answer(500, seconds=3), answer(seconds=3)),
        "crashy.test": in_turn(failure(Reason.CRASHED), answer()),
        "gone.test": failure(Reason.TLS),
    }
    others = [f"http://{host}/" for host in web.sites]
    await web.crawl([*urls_on("a.test", 5), *others, "mailto:nobody"], job=job)
    [[*_, last]] = await runs_of(job)
    assert {(e.outcome, e.reason): e.count for e in last.endings} == {
        (Outcome.OK, None): 7,
        (Outcome.FAILED, Reason.TLS): 1,
        (Outcome.SKIPPED, Reason.INVALID_URL): 1,
    }
    assert (last.attempts, last.retries, last.crashes) == (10, 2, 1)
    assert last.latency[LATENCY_BOUNDS.index(5)] == 2
    assert (last.is_last, last.pending, last.in_flight) == (True, 0, 0)


async def test_waiting_for_a_turn_is_no_part_of_latency(web, job, autojump_clock):
    await web.crawl(urls_on("a.test", 4), job=job, delay=30)
    [[*_, last]] = await runs_of(job)
    assert last.elapsed > 90
    assert last.fetch_seconds == pytest.approx(4)


async def test_samples_are_taken_all_along_and_only_grow(web, job, autojump_clock):
    await web.crawl(urls_on("a.test", 5), job=job, delay=10)
    [samples] = await runs_of(job)
    assert len({each.done for each in samples}) >= 4
    assert [each.is_last for each in samples] == [False] * (len(samples) - 1) + [True]
    for earlier, later in itertools.pairwise(samples):
        assert earlier.elapsed < later.elapsed
        assert earlier.done <= later.done


async def test_each_run_counts_only_its_own_work(web, job, autojump_clock):
    await web.crawl(urls_on("a.test", 3), job=job)
    await web.crawl(urls_on("a.test", 5), job=job)
    assert sorted(samples[-1].done for samples in await runs_of(job)) == [2, 3]


async def test_a_run_that_is_cut_short_signs_off(web, job, autojump_clock):
    await web.crawl(urls_on("a.test", 50), job=job, max_time=2.5)
    [[*_, last]] = await runs_of(job)
    assert last.is_last
    assert last.pending == 50 - last.done > 0


@given(st.floats(0, WEEK), st.floats(0, WEEK))
def test_samples_that_share_a_step_are_close_in_time(one, other):
    earlier, later = sorted((one, other))
    assert step_of(earlier) <= step_of(later)
    assert step_of(earlier) < step_of(earlier + max(1.001, earlier * 0.011))


async def test_a_week_is_thinned_to_a_thousand_samples_and_keeps_its_last(job):
    moments = [*range(100), *(WEEK * 0.995**n for n in reversed(range(1700)))]
    async with open_job(job, write=True) as kept:
        for done, elapsed in enumerate(moments):
            await kept.add_sample(last := sample(elapsed=float(elapsed), done=done))
        samples = await kept.samples(last.worker)
        assert await kept.runs() == [last] == samples[-1:]
    assert 900 < len(samples) <= 1000
    assert [each.elapsed for each in samples[:100]] == [*range(100)]
