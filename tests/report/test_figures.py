"""The arithmetic behind the report's charts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.report.making import sample
from trawl._report import charts, formatting
from trawl._report.data import MAX_BINS, Timeline


def run_of(worker, began, steps):
    """`steps` are seconds, each with the pages done in them."""
    elapsed, done, samples = 0.0, 0, []
    for seconds, pages in steps:
        elapsed, done = elapsed + seconds, done + pages
        samples.append(sample(worker, at=1e9 + began + elapsed, elapsed=elapsed, done=done))
    return samples


def timeline_of(*runs):
    timeline = Timeline([run[-1] for run in runs])
    for run in runs:
        timeline.add(run)
    return timeline


def test_workers_add_up_and_gaps_are_cut_out():
    timeline = timeline_of(
        run_of("first", 0, [(2, 20), (2, 20)]),
        run_of("beside it", 2, [(4, 4)]),
        run_of("next day", 86400, [(2, 10)]),
    )
    assert timeline.seconds == 8
    assert timeline.good == [10, 11, 1, 5]
    assert (timeline.sessions, timeline.ceiling) == ([3, 6, 3, 3], [8, 16, 8, 8])


STEPS = st.lists(st.tuples(st.floats(0.001, 1e5), st.integers(0, 10**6)), min_size=1, max_size=5)


@given(st.lists(st.tuples(st.floats(0, 1e6), STEPS), min_size=1, max_size=4))
def test_the_area_under_the_rate_is_the_pages_done(plans):
    runs = [run_of(str(n), *plan) for n, plan in enumerate(plans)]
    timeline = timeline_of(*runs)
    assert len(timeline.good) <= MAX_BINS
    area = sum(timeline.good) * timeline.seconds / len(timeline.good)
    assert area == pytest.approx(sum(run[-1].done for run in runs), rel=1e-3)


@given(st.floats(1e-3, 1e8))
def test_an_axis_holds_its_values_and_has_a_few_distinct_ticks(most):
    for axis in (charts.linear_axis(most), charts.time_axis(most), charts.log_axis([1e-3, most])):
        assert axis.high >= most * 0.999999
        assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 9
        assert all(0 <= axis.position(tick) <= 100.001 for tick in (0, most, *axis.ticks))


def test_rounding_hides_neither_a_failure_nor_a_cost():
    assert [formatting.percent(n) for n in (0, 1e-6, 0.25, 0.99999, 1)] == [
        *("0%", "<0.1%", "25%", "99.9%", "100%")
    ]
    assert [formatting.money(n) for n in (0, 1e-5, 0.0123, 1.5, 1234.5678)] == [
        *("0.00", "<0.001", "0.012", "1.50", "1,235")
    ]
    assert [formatting.compact(n) for n in (0, 100, 999_999, 1_500_000)] == [
        "0",
        "100",
        "1M",
        "1.5M",
    ]
