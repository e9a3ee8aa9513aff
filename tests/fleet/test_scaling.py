import math
from types import SimpleNamespace

import attrs
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from trawl._fleet.actor import WorkerExit
from trawl._fleet.fleet import Fleet
from trawl._fleet.scaling import (
    FIXED_RAM_MB,
    SCALE_DOWN_DELAY,
    Bounds,
    Scaler,
    WorkerSize,
    bounds,
    size_of,
)
from trawl.capacity import Inputs, plan


@pytest.mark.parametrize(
    ("usable", "workers"), [(0, 2), (250, 3), (251, 4), (5000, 60), (10_000, 100)]
)
def test_workers_cover_the_usable_sessions_and_a_fifth_more(usable, workers):
    assert Scaler(Bounds(2, 100), sessions_each=100).decide(usable, now=0) == workers


def test_a_job_that_can_use_no_session_keeps_a_worker_to_end_it():
    assert Scaler(Bounds(0, 5), sessions_each=8).decide(0, now=0) == 1


def test_it_grows_at_once_and_shrinks_only_after_a_minute():
    scaler = Scaler(Bounds(1, 100), sessions_each=12)
    usable_at = {0: 10, 5: 500, 10: 0, 40: 200, 64: 10, 65: 10, 99: 10, 100: 10}
    decided = [scaler.decide(usable, now) for now, usable in usable_at.items()]
    assert decided == [1, 50, 50, 50, 50, 20, 20, 1]


@given(
    st.lists(st.tuples(st.integers(0, 3000), st.floats(0, 2 * SCALE_DOWN_DELAY))),
    st.integers(1, 200),
)
def test_it_stays_in_bounds_and_never_short_of_the_queue(history, each):
    scaler, now = Scaler(Bounds(3, 40), each), 0
    for usable, pause in history:
        workers = scaler.decide(usable, now := now + pause)
        assert 3 <= workers <= 40
        assert workers == 40 or workers * each >= usable


async def test_workers_that_gave_up_on_the_database_are_replaced_when_it_is_back(autojump_clock):
    exits, answers, transactions = [], [0, 5, 5], SimpleNamespace(unavailable_at=-math.inf)

    class Actors(list):
        waiting = 0

        def resize(self, count):
            self[:] = range(count)

        def poll(self):
            ended, exits[:] = exits[:], []
            return ended

    async def usable_sessions():
        if len(answers) == 2:
            await trio.sleep(700)
            transactions.unavailable_at = trio.current_time()
            exits.append(WorkerExit(2, "The database is away."))
            actors.clear()
        elif len(answers) == 1:
            assert len(actors) == 1
        return answers.pop()

    job, actors = (
        SimpleNamespace(transactions=transactions, usable_sessions=usable_sessions),
        Actors(),
    )
    fleet = Fleet(job, actors, Scaler(Bounds(1, 1), 8), WorkerSize(1, 1))
    await fleet.run(lambda state: None)
    assert fleet.is_complete


def test_bounds_are_a_range_or_one_number():
    assert [bounds(text) for text in ("0:4", " 3 ", 7)] == [
        (Bounds(0, 4)),
        Bounds(3, 3),
        Bounds(7, 7),
    ]


@pytest.mark.parametrize("text", ["", "0", "0:0", "5:2", "1:", ":3", "-1:2", "1-5", "1:2:3", "٣"])
def test_other_bounds_are_refused(text):
    with pytest.raises(ValueError, match="MIN:MAX"):
        bounds(text)


def test_a_worker_asks_for_the_smallest_node_that_the_planner_would_fill_with_it():
    pages = Inputs(sessions=30, seconds_per_page=3, cpu_seconds_per_page=0.7, session_ram_mb=180)
    size = size_of(30, pages)
    assert size == WorkerSize(cores=7, memory=(FIXED_RAM_MB + 5400) * 2**20)

    def fit(cores, memory):
        node = {"node_ram_gb": memory / 2**30, "node_reserve_gb": FIXED_RAM_MB / 1024}
        return plan(attrs.evolve(pages, node_cores=cores, **node)).sessions_per_node

    assert fit(size.cores, size.memory) == 30
    assert fit(size.cores - 0.01, size.memory) == fit(size.cores, size.memory - 2**20) == 29
