import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.capacity.strategies import decimals, inputs, quick
from trawl import SetupError
from trawl.capacity import Inputs, plan


def planned(**fields):
    return plan(Inputs(**fields))


def test_ten_thousand_sessions():
    fleet = planned(sessions=10_000)
    assert (fleet.pages_per_day, fleet.concurrency) == (172_800_000, 10_000)
    assert (fleet.ram_bound_sessions_per_node, fleet.sessions_per_node) == (114, 100)
    assert (fleet.nodes, fleet.fleet_ram_gb, fleet.bound_by) == (100, 3200, "cap")


def test_a_million_pages_a_day():
    assert planned(pages_per_day=1_000_000).concurrency == 58
    both = planned(pages_per_day=1_000_000, sessions=10_000)
    assert (both.concurrency, both.nodes, round(both.headroom)) == (58, 100, 173)


@pytest.mark.parametrize(
    ("fields", "bound_by", "sessions"),
    [
        ({"session_ram_mb": 500}, "ram", 57),
        ({"session_ram_mb": 50_000}, "ram", 1),
        ({"node_cores": 8, "cpu_seconds_per_page": 0.6}, "cpu", 66),
        ({"node_cores": 1, "cpu_seconds_per_page": 0.1, "seconds_per_page": 0.3}, "cpu", 3),
        ({"node_cores": 1}, "cap", 100),
        ({"sessions_per_node": 114}, "cap", 114),
    ],
)
def test_what_binds(fields, bound_by, sessions):
    fleet = planned(sessions=1000, **fields)
    assert (fleet.bound_by, fleet.sessions_per_node) == (bound_by, sessions)


def test_a_peak_of_three_gives_a_third_of_the_utilisation():
    flat, peaked = (planned(pages_per_day=1_728_000, peak_ratio=ratio) for ratio in (1, 3))
    assert (flat.concurrency, flat.utilization) == (100, 1)
    assert (peaked.concurrency, peaked.utilization) == (300, 1 / 3)


def test_failed_attempts_take_sessions():
    assert planned(pages_per_day=1_728_000, failure_rate="20%").concurrency == 125


@pytest.mark.parametrize("load", [{"sessions": 10_000}, {"pages_per_day": "1M", "peak_ratio": 3}])
def test_one_host_at_a_page_a_second(load):
    fleet = planned(delay=1, **load)
    assert (fleet.pages_per_day, fleet.polite_pages_per_day) == (86_400, 86_400)
    assert fleet.concurrency == 5


def test_the_stricter_politeness_holds_for_each_host():
    assert planned(pages_per_day="1M", delay=1, per_host=4, hosts=10).pages_per_day == 691_200
    assert planned(pages_per_day="1M", delay=1, hosts=12).pages_per_day == 1_000_000


@quick
@given(inputs())
def test_the_concurrency_is_the_fewest_sessions_that_carry_the_load(wanted):
    def carried(sessions):
        return plan(attrs.evolve(wanted, pages_per_day=None, sessions=sessions)).pages_per_day

    concurrency = plan(wanted).concurrency
    assert carried(concurrency) >= wanted.pages_per_day
    assert concurrency == 1 or carried(concurrency - 1) < wanted.pages_per_day


@quick
@given(inputs(sessions=st.none() | st.integers(1, 10**5)))
def test_the_nodes_are_the_fewest_that_hold_the_sessions(wanted):
    fleet = plan(wanted)
    each = fleet.sessions_per_node
    assert (fleet.nodes - 1) * each < fleet.sessions <= fleet.nodes * each
    assert each <= wanted.sessions_per_node
    assert each == 1 or each * wanted.session_ram_mb <= (wanted.node_ram_gb - 4) * 1024 + 1e-6
    assert 0 < fleet.utilization <= 1


@quick
@given(inputs(node_cores=st.integers(1, 4), cpu_seconds_per_page=decimals(0.01, 20)))
def test_a_fleet_has_the_cores_for_its_peak(wanted):
    attempts = wanted.pages_per_day / 86_400 * wanted.peak_ratio / (1 - wanted.failure_rate)
    assert plan(wanted).nodes * wanted.node_cores >= attempts * wanted.cpu_seconds_per_page - 1e-6


@pytest.mark.parametrize(
    "text", ["1M", "1m", "1000k", "1,000,000", "1 000 000", "1_000_000", "1e6", "0.001B", 1e6]
)
def test_ways_to_write_a_million(text):
    assert Inputs(pages_per_day=text).pages_per_day == 1_000_000


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("pages_per_day", ["1.000", "1.000.000", "1,5M", "1,00", "", "M", "1.5", 0, -1, "1e99"]),
        ("sessions", ["10.000", True, "٣"]),
        ("session_ram_mb", ["1.000", "250MB", 0]),
        ("seconds_per_page", ["nan", "inf", "1,250", 0]),
        ("failure_rate", [1, "100%", 5, -0.1]),
        ("peak_ratio", [0.5, "1,250"]),
        ("delay", ["1,500"]),
        ("node_reserve_gb", [33, 32, -1, "1.000"]),
        ("hosts", [10]),
    ],
)
def test_what_is_impossible_or_ambiguous_is_refused_by_name(name, values):
    for value in values:
        with pytest.raises(SetupError, match=name.replace("_", ".")):
            Inputs(**{name: value})
