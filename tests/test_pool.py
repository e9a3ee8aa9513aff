import random
from contextlib import asynccontextmanager, suppress

import pytest
import trio

import trawl


class Sessions:
    """A factory that counts what is open, from the first step of opening to the last of closing."""

    def __init__(self, step=lambda: trio.sleep(1)):
        self.step = step
        self.open = self.most_open = self.made = 0

    @asynccontextmanager
    async def __call__(self):
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        try:
            await self.step()
            self.made += 1
            yield self.made
            await self.step()
        finally:
            self.open -= 1


async def use(pool, seconds=1, **lease):
    async with pool.lease(**lease) as session:
        await trio.sleep(seconds)
        return session


async def use_at_once(pool, count):
    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(use, pool)


async def test_a_smaller_size_closes_only_the_surplus(autojump_clock):
    async with trawl.open_pool(Sessions(), size=4) as pool:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(use_at_once, pool, 4)
            await trio.sleep(1.5)
            await pool.resize(1)
        assert (pool.statistics().live, pool.statistics().recycled) == (1, {"surplus": 3})


async def test_twenty_tasks_share_five_sessions(autojump_clock):
    sessions = Sessions()
    async with trawl.open_pool(sessions, size=5) as pool:
        await use_at_once(pool, 20)
        assert pool.statistics() == trawl.PoolStatistics(
            ceiling=5,
            live=5,
            in_use=0,
            waiting=0,
            peak_in_use=5,
            created=5,
            recycled={},
            utilization=pytest.approx(4 / 5),
            wait_seconds=pytest.approx(5 * (2 + 3 + 4), abs=0.1),
        )
    assert (sessions.most_open, sessions.open) == (5, 0)


@pytest.mark.parametrize(
    ("limit", "recycled"),
    [
        ({"max_age": 0}, {"age": 20}),
        ({"max_uses": 2}, {"uses": 10}),
        ({"healthy": lambda _: False}, {"unhealthy": 15}),
        ({"healthy": lambda _: 1 / 0}, {"unhealthy": 15}),
        ({"healthy": lambda _: trio.sleep_forever()}, {"unhealthy": 15}),
    ],
)
async def test_worn_sessions_are_replaced(autojump_clock, limit, recycled):
    sessions = Sessions()
    async with trawl.open_pool(sessions, size=5, **limit) as pool:
        await use_at_once(pool, 20)
        assert pool.statistics().recycled == recycled
    assert pool.statistics().peak_in_use == sessions.most_open == 5


async def test_a_session_that_aged_while_idle_is_not_handed_out(autojump_clock):
    async with trawl.open_pool(Sessions(), size=1, max_age=60) as pool:
        assert [await use(pool), await use(pool)] == [1, 1]
        await trio.sleep(60)
        assert await use(pool) == 2


async def test_waiters_are_served_in_order(autojump_clock):
    served = []

    async def wait(number):
        await trio.sleep(number / 100)
        await use(pool)
        served.append(number)

    async with (
        trawl.open_pool(Sessions(), size=1, max_uses=3) as pool,
        trio.open_nursery() as tasks,
    ):
        for number in range(10):
            tasks.start_soon(wait, number)
        await trio.sleep(0.5)
        assert pool.statistics().waiting == 9
    assert served == list(range(10))


async def test_affinity_finds_the_same_session_and_creates_no_extra(autojump_clock):
    async with trawl.open_pool(Sessions(), size=5) as pool:
        async with pool.lease(affinity="a") as a, pool.lease(affinity="b") as b:
            pass
        assert [await use(pool, affinity=site) for site in "aabac"] == [a, a, b, a, b]
        assert pool.statistics().created == 2


async def test_shrinking_closes_the_surplus(autojump_clock):
    sessions = Sessions()
    async with trawl.open_pool(sessions, size=5) as pool:
        await use_at_once(pool, 5)
        async with pool.lease(), pool.lease(), pool.lease():
            await pool.resize(2)
            assert sessions.open == 3
        assert (sessions.open, pool.statistics().recycled) == (2, {"surplus": 3})


async def test_errors_come_out_bare(autojump_clock):
    async def refuse():
        raise OSError("no")

    async with trawl.open_pool(Sessions(refuse), size=1) as pool:
        for _ in range(2):
            with pytest.raises(OSError, match="no"):
                await use(pool)
    with pytest.raises(KeyError):
        async with trawl.open_pool(Sessions(), size=1) as pool, pool.lease():
            raise KeyError
    with pytest.raises(trio.ClosedResourceError):
        await use(pool)
    with pytest.raises(trawl.SetupError, match="size must be a whole number, 1 or more, not 0"):
        async with trawl.open_pool(Sessions(), size=0):
            pass


@pytest.mark.parametrize("seed", range(60))
async def test_no_failure_or_cancellation_breaks_the_ceiling_or_leaks(autojump_clock, seed):
    chance, leased = random.Random(seed), set()
    size, stormy = chance.randint(1, 4), True

    async def step():
        # Whole seconds, so that cancellations also land on the very instant of a hand-over.
        await trio.sleep(chance.choice([0, 0, 1, 2, 30]) if stormy else 0)
        if stormy and chance.random() < 0.2:
            raise OSError
        return not stormy or chance.random() < 0.8

    async def borrow(scope):
        await trio.sleep(chance.randint(0, 40))
        scope.deadline = trio.current_time() + chance.randint(0, 12)
        with scope, suppress(OSError):
            async with pool.lease(affinity=chance.randint(0, 2)) as session:
                assert session not in leased
                leased.add(session)
                try:
                    await step()
                finally:
                    leased.remove(session)

    sessions = Sessions(step)
    limits = {"max_age": chance.choice([None, 0, 5]), "max_uses": chance.choice([None, 1, 3])}
    with trio.move_on_after(chance.choice([15, 1000])):
        async with trawl.open_pool(sessions, size=size, healthy=lambda _: step(), **limits) as pool:
            async with trio.open_nursery() as nursery:
                for _ in range(40):
                    nursery.start_soon(borrow, trio.CancelScope())
            stormy, after = False, pool.statistics()
            assert (after.in_use, after.waiting, after.live) == (0, 0, sessions.open)
            began = trio.current_time()
            await use_at_once(pool, size)
            assert trio.current_time() - began == 1
    assert sessions.most_open <= size
    assert sessions.open == 0
