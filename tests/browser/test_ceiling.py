"""The rules for a pool's ceiling, against a model of a machine and its sites."""

import pytest

from trawl._browser.pool.limit import AdaptiveLimit, FixedLimit, LoadSample

MB, GB = 2**20, 2**30
CORES, CPU_A_PAGE = 2, 0.1


def reading(ceiling, **others):
    usual = {"at": 0, "live": ceiling, "in_use": ceiling, "cpu": 0, "free_memory": 2**50}
    return LoadSample(ceiling=ceiling, **usual | others)


def simulate(wait, *, seconds=30, link=1e9, demand=1e9, session=40 * MB, budget=32 * GB):
    """The ceiling at each step. A page waits for `wait(at)`; `link` is in pages a second."""
    rule = AdaptiveLimit(CORES, budget, timeout=30)
    ceilings = [rule.first]
    for step in range(int(seconds / rule.interval)):
        at, busy = step * rule.interval, min(ceilings[-1], demand)
        rate = min(busy / (wait(at) + CPU_A_PAGE), CORES / CPU_A_PAGE, link)
        rule.note_page(at, busy / rate)
        cpu, memory = rate * CPU_A_PAGE / CORES, busy * session + step
        ceilings.append(
            rule.next(reading(ceilings[-1], at=at, in_use=busy, cpu=cpu, memory=memory))
        )
    return ceilings


def test_a_fixed_ceiling_falls_fast_and_rises_slowly():
    def after(ceiling, memory):
        return FixedLimit(20, 100).next(reading(ceiling, live=min(ceiling, 16), memory=memory))

    cases = [(20, 90), (1, 90), (12, 75), (12, 50), (20, 50)]
    assert [after(*case) for case in cases] == [12, 1, 12, 13, 20]


@pytest.mark.parametrize(("memory", "first"), [(100 * MB, 1), (600 * MB, 2), (64 * GB, 16)])
def test_the_first_ceiling_fits_cores_and_memory(memory, first):
    assert AdaptiveLimit(8, memory, timeout=30).first == first


def test_fast_pages_need_no_more_sessions():
    assert set(simulate(lambda at: 0.01)) == {4}


def test_slow_pages_get_sessions_until_the_cpu_is_busy():
    assert 87 <= simulate(lambda at: 5, seconds=5)[-1] <= 102  # 102 would use all of it


def test_sessions_that_nobody_asks_for_are_not_added():
    assert max(simulate(lambda at: 5, demand=3)) == 4


def test_memory_bounds_the_sessions():
    assert 4 < max(simulate(lambda at: 5, session=250 * MB, budget=8 * GB)) <= 21


def test_a_full_link_is_not_given_ever_more_sessions():
    assert max(simulate(lambda at: 0.5, link=2, seconds=600)) * 0.5 < 30  # the deadline
    assert max(simulate(lambda at: 0.5, link=5)) < 40


def test_the_ceiling_follows_the_work():
    ceilings = simulate(lambda at: 5 if 10 < at < 30 else 0.01, seconds=400)
    assert (ceilings[20], ceilings[-1]) == (4, 4)
    # While the fast pages are remembered, the rise pauses past two thirds of the 102.
    assert ceilings[60] >= 68
    assert 87 <= simulate(lambda at: 5 if at > 10 else 0.01, seconds=100)[-1] <= 102
