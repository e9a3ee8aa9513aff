"""Build, buy or both, for the same pages."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Literal

import attrs

from trawl.capacity._inputs import Inputs
from trawl.capacity._numbers import exact
from trawl.capacity._prices import Prices, api_bill
from trawl.capacity._sizing import DAY, Load, load_of, node_bounds, plan, session_pace

DAYS_A_MONTH = 30
HORIZON = 10**10  # pages a day, past which no break-even is looked for
_GRID = 200  # fleet sizes that a search tries at a time


@attrs.frozen(kw_only=True)
class Cost:
    """One way to get the pages. Sums are for a month of 30 days."""

    per_month: float
    per_1000_pages: float
    nodes: int
    managed_share: float  # of the pages
    managed_concurrency: int  # the calls at once to ask of the managed plan
    node_cost: float
    ops_cost: float
    proxy_cost: float
    api_cost: float


@attrs.frozen(kw_only=True)
class Comparison:
    build: Cost
    buy: Cost
    hybrid: Cost  # the cheapest split, which may be all or nothing, or a smaller fleet
    cheapest: Literal["build", "buy", "hybrid"]


def compare(inputs: Inputs, prices: Prices) -> Comparison:
    """Price the planned load on a fleet for its peak, on the managed API, and split."""
    market, load = _Market.of(inputs, prices), load_of(inputs)
    needed = market.nodes_for(load)
    build = market.cost(load, max(needed, plan(inputs).nodes))
    buy = market.cost(load, 0)
    split = _cheapest(lambda nodes: market.cost(load, nodes), 1, needed)
    hybrid = min(buy, build, split, key=lambda cost: cost.per_month)
    return Comparison(
        build=build,
        buy=buy,
        hybrid=hybrid,
        cheapest="buy" if hybrid is buy else "build" if hybrid is build else "hybrid",
    )


def break_even(inputs: Inputs, prices: Prices) -> int | None:
    """The fewest pages a day at which building costs no more than buying, if there is one.

    The load and the politeness in `inputs` play no part. Further on buying can win again, just
    after a node is added or in a cheaper tier.
    """
    market, ratio = _Market.of(inputs, prices), exact(inputs.peak_ratio)

    def building_wins(pages_per_day: int) -> bool:
        load = Load(Fraction(pages_per_day, DAY), ratio * pages_per_day / DAY)
        build = market.cost(load, market.nodes_for(load))
        return build.per_month <= market.cost(load, 0).per_month

    # Both costs are straight lines between these volumes, so they cross once at most.
    tier_ends = itertools.accumulate(tier.pages for tier in prices.api_tiers[:-1])
    corners = {int(pages // DAYS_A_MONTH) for pages in tier_ends}
    corners |= {*_full_fleets(market.node_pace * DAY / ratio), HORIZON}
    for below, corner in itertools.pairwise(sorted(corners | {0})):
        if building_wins(corner):
            return bisect.bisect_left(range(corner), True, lo=below + 1, key=building_wins)
    return None


@attrs.frozen
class _Market:
    prices: Prices
    node_pace: Fraction  # good pages a second
    call_pace: Fraction  # the same, of one place in the managed plan
    attempts_per_page: float

    @classmethod
    def of(cls, inputs: Inputs, prices: Prices) -> "_Market":
        good = 1 - exact(inputs.failure_rate)
        node_pace = min(node_bounds(inputs).values()) * session_pace(inputs)
        call_pace = good / exact(prices.api_seconds_per_page or inputs.seconds_per_page)
        return cls(prices, node_pace, call_pace, float(1 / good))

    def nodes_for(self, load: Load) -> int:
        return math.ceil(load.peak / self.node_pace)

    def cost(self, load: Load, nodes: int) -> Cost:
        prices, pages = self.prices, float(load.mean * DAY * DAYS_A_MONTH)
        covered = min(load.peak, nodes * self.node_pace)
        bought = overflow(float(covered / load.peak), float(load.peak / load.mean))
        proxy_gb = pages * (1 - bought) * self.attempts_per_page * prices.proxy_mb_per_page / 1024
        parts = {
            "node_cost": nodes * prices.node_per_month,
            "ops_cost": prices.ops_hours_per_month * prices.ops_per_hour if nodes else 0.0,
            "proxy_cost": proxy_gb * prices.proxy_per_gb,
            "api_cost": api_bill(prices, pages * bought),
        }
        return Cost(
            per_month=sum(parts.values()),
            per_1000_pages=1000 * sum(parts.values()) / pages,
            nodes=nodes,
            managed_share=bought,
            managed_concurrency=math.ceil((load.peak - covered) / self.call_pace),
            **parts,
        )


def overflow(covered: float, peak_ratio: float) -> float:
    """The share of the pages that comes above a line drawn at `covered` times the peak.

    With its hours sorted from quiet (t = 0) to busy (t = 1), a day's rate is taken to be
    peak * t ** (peak_ratio - 1). That has the right mean: it is flat at 1, and a ramp at 2.
    """
    if peak_ratio == 1:
        return 1 - covered
    crossing: float = covered ** (1 / (peak_ratio - 1))
    return max(0.0, 1 - covered * crossing - peak_ratio * covered * (1 - crossing))


def _cheapest(cost: Callable[[int], Cost], fewest: int, most: int) -> Cost:
    """Graduated prices give the curve several dips, so this closes in from a grid."""
    step = math.ceil((most - fewest + 1) / _GRID)
    best = min(map(cost, [*range(fewest, most, step), most]), key=lambda each: each.per_month)
    if step == 1:
        return best
    closer = _cheapest(cost, max(fewest, best.nodes - step), min(most, best.nodes + step))
    return min(best, closer, key=lambda each: each.per_month)


def _full_fleets(node_pages_per_day: Fraction) -> Iterator[int]:
    """The volumes that just fill a fleet: each size while it is small, then in steps of 0.5%."""
    nodes = math.ceil(1 / node_pages_per_day)
    while (pages := math.floor(nodes * node_pages_per_day)) < HORIZON:
        yield pages
        nodes += 1 + nodes // _GRID
