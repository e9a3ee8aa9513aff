import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.capacity.strategies import decimals, inputs, prices, quick
from trawl import SetupError
from trawl._api.plans import read_prices
from trawl.capacity import Inputs, Prices, break_even, compare, plan
from trawl.capacity._planning import api_bill, overflow

ONE_NODE = 1_728_000  # pages a day, by default
FLAT = "node_per_month = 1000\napi_tiers = [{per_1000 = 0.1}]\n"
PLAIN = Prices.from_toml(FLAT)


def test_the_example_is_marked_dated_and_graduated():
    example = read_prices()
    assert example.example
    assert example.as_of
    assert api_bill(example, 100_000) == pytest.approx(2 * 76.40)


def test_failures_cost_a_fleet_and_are_free_on_the_api():
    dear = attrs.evolve(
        PLAIN, ops_hours_per_month=10, ops_per_hour=50, proxy_per_gb=1.024, proxy_mb_per_page=0.01
    )
    sound, failing = (
        compare(Inputs(pages_per_day=ONE_NODE, failure_rate=rate), dear) for rate in (0, 0.5)
    )
    assert sound.build.per_month == pytest.approx(1000 + 500 + 518.4)
    assert failing.build.per_month == pytest.approx(2000 + 500 + 2 * 518.4)
    assert sound.buy.per_month == failing.buy.per_month == pytest.approx(5184)
    assert sound.buy.per_1000_pages == pytest.approx(0.1)
    assert (sound.buy.managed_concurrency, failing.buy.managed_concurrency) == (100, 200)


def test_a_hybrid_owns_the_base_and_buys_the_peak():
    # On a ramp, the nth of ten nodes is busy for 1.05 - n / 10 of the day. At 19.3% it pays.
    costs = compare(Inputs(pages_per_day=5 * ONE_NODE, peak_ratio=2), PLAIN)
    assert (costs.cheapest, costs.build.nodes, costs.hybrid.nodes) == ("hybrid", 10, 8)
    assert costs.hybrid.managed_share == pytest.approx(0.04)
    assert costs.hybrid.managed_concurrency == 200


def test_a_fleet_larger_than_its_load_is_not_called_the_cheapest():
    costs = compare(Inputs(pages_per_day=ONE_NODE, sessions=10_000), PLAIN)
    assert (costs.cheapest, costs.build.nodes, costs.hybrid.nodes) == ("hybrid", 100, 1)


def test_a_fleet_of_any_size_finds_its_split():
    costs = compare(Inputs(pages_per_day=500_000 * ONE_NODE, peak_ratio=2), PLAIN)
    assert costs.hybrid.nodes == pytest.approx(10**6 * (1 - 1000 / 5184), abs=1)


def test_spare_sessions_are_paid_for_and_missing_ones_added():
    for sessions, nodes in [(10_000, 100), (1, 2)]:
        costs = compare(Inputs(pages_per_day=2 * ONE_NODE, sessions=sessions), PLAIN)
        assert (costs.build.nodes, costs.build.managed_share, costs.hybrid.nodes) == (nodes, 0, 2)


def test_break_even():
    assert break_even(Inputs(), PLAIN) == 333_334
    assert break_even(Inputs(peak_ratio=6), PLAIN) is None


@quick
@given(decimals(0, 1), decimals(1, 10))
def test_the_overflow_is_the_area_above_the_line(covered, ratio):
    rates = [ratio * ((n + 0.5) / 2000) ** (ratio - 1) for n in range(2000)]
    above = sum(max(0, rate - covered * ratio) for rate in rates) / 2000
    assert overflow(covered, ratio) == pytest.approx(above, abs=1e-3)


@quick
@given(inputs(), prices())
def test_every_way_gets_the_same_pages_and_none_beats_the_hybrid(wanted, market):
    costs = compare(wanted, market)
    assert costs.hybrid.per_month <= min(costs.build.per_month, costs.buy.per_month)
    assert getattr(costs, costs.cheapest).per_month == costs.hybrid.per_month
    assert (costs.build.nodes, costs.build.api_cost) == (plan(wanted).nodes, 0)
    assert (costs.buy.nodes, costs.buy.api_cost) == (0, costs.buy.per_month)
    for cost in (costs.build, costs.buy, costs.hybrid):
        assert cost.per_1000_pages * wanted.pages_per_day * 0.03 == pytest.approx(cost.per_month)


@quick
@given(inputs(session_ram_mb=st.just(250)), prices(), st.floats(0, 1, exclude_max=True))
def test_buying_is_cheaper_all_the_way_to_the_break_even(wanted, market, part):
    def saving(pages):
        costs = compare(attrs.evolve(wanted, pages_per_day=pages), market)
        return costs.buy.per_month - costs.build.per_month

    even = break_even(wanted, market)
    assert even is None or saving(even) >= 0
    for pages in (int(part * (even or 10**8)), (even or 0) - 1):
        assert pages < 1 or saving(pages) < 0


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("node_per_month = ", "not TOML"),
        ("node_per_month = 1", "api_tiers is missing"),
        (FLAT + "ops_per_huor = 1", "did you mean 'ops_per_hour'"),
        (FLAT + "proxy_per_gb = 1", "without proxy_mb_per_page"),
        (FLAT + "ops_per_hour = 1", "without ops_hours_per_month"),
        (FLAT.replace("1000\n", "-1\n"), "node_per_month must be"),
        (FLAT.replace("1000\n", "nan\n"), "node_per_month must be"),
        (FLAT.replace("{", "{pages = 5, "), "only the last has no pages"),
        (FLAT.replace("[{", "[{per_1000 = 1}, {"), "only the last has no pages"),
        ("api_tiers = [3]", "api_tiers must be"),
        ("api_tiers = []", "api_tiers must be"),
    ],
)
def test_bad_prices_are_refused(text, complaint):
    with pytest.raises(SetupError, match=complaint):
        Prices.from_toml(text)
