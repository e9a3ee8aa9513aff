"""Sizes a fleet for a load, and compares the cost of building it with buying the pages.

Sizing uses fractions, since a float's error would change results that are rounded up or down.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Literal

import attrs

from trawl._model.errors import ConfigError
from trawl.capacity._inputs import Inputs, Prices, exact

DAY = 86_400
DAYS_A_MONTH = 30
MAX_BREAK_EVEN = 10**10  # pages a day, where the search for a break-even stops
_GRID = 200  # fleet sizes that a search tries at a time

Bound = Literal["cap", "ram", "cpu"]


@attrs.frozen(kw_only=True)
class Plan:
    """A fleet and its load. Pages count only if good, while sessions also carry failed attempts."""

    pages_per_day: int  # as asked, or as the sessions give; at most what politeness allows
    polite_pages_per_day: int | None  # what the hosts allow, on any fleet
    concurrency: int  # the sessions that are busy at the peak
    sessions: int  # as given, or else the concurrency
    headroom: float  # the sessions, as a multiple of the peak load; below 1 they fall short
    ram_bound_sessions_per_node: int
    cpu_bound_sessions_per_node: int | None
    sessions_per_node: int
    bound_by: Bound
    nodes: int
    fleet_ram_gb: float
    utilization: float  # the share of the sessions that is busy, over a day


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


@attrs.frozen
class Load:
    """In good pages a second."""

    mean: Fraction
    peak: Fraction


def plan(inputs: Inputs) -> Plan:
    """Size a fleet for `pages_per_day`, find the load for `sessions`, or compare the two."""
    load, rate, polite = load_of(inputs), session_rate(inputs), _polite_rate(inputs)
    concurrency = math.ceil(load.peak / rate)
    sessions = inputs.sessions or concurrency
    bounds = node_bounds(inputs)
    bound_by = min(bounds, key=bounds.__getitem__)
    nodes = math.ceil(Fraction(sessions, bounds[bound_by]))
    return Plan(
        pages_per_day=math.floor(load.mean * DAY),
        polite_pages_per_day=None if polite is None else math.floor(polite * DAY),
        concurrency=concurrency,
        sessions=sessions,
        headroom=float(sessions * rate / load.peak),
        ram_bound_sessions_per_node=bounds["ram"],
        cpu_bound_sessions_per_node=bounds.get("cpu"),
        sessions_per_node=bounds[bound_by],
        bound_by=bound_by,
        nodes=nodes,
        fleet_ram_gb=float(nodes * exact(inputs.node_ram_gb)),
        utilization=min(1.0, float(load.mean / (sessions * rate))),
    )


def compare(inputs: Inputs, prices: Prices) -> Comparison:
    """Price the load on a fleet sized for its peak, on the managed API, and split between them."""
    model, load = _CostModel.of(inputs, prices), load_of(inputs)
    needed = model.nodes_for(load)
    build = model.cost(load, max(needed, plan(inputs).nodes))
    buy = model.cost(load, 0)
    split = _cheapest(lambda nodes: model.cost(load, nodes), 1, needed)
    hybrid = min(buy, build, split, key=lambda cost: cost.per_month)
    return Comparison(
        build=build,
        buy=buy,
        hybrid=hybrid,
        cheapest="buy" if hybrid is buy else "build" if hybrid is build else "hybrid",
    )


def break_even(inputs: Inputs, prices: Prices) -> int | None:
    """The fewest pages a day at which building costs no more than buying, if there is one.

    The load and the politeness in `inputs` play no part. At higher volumes buying can win
    again, just after a node is added or in a cheaper tier.
    """
    model, ratio = _CostModel.of(inputs, prices), exact(inputs.peak_ratio)

    def building_wins(pages_per_day: int) -> bool:
        load = Load(Fraction(pages_per_day, DAY), ratio * pages_per_day / DAY)
        build = model.cost(load, model.nodes_for(load))
        return build.per_month <= model.cost(load, 0).per_month

    # Both costs are straight lines between these volumes, so they cross once at most.
    tier_ends = itertools.accumulate(tier.pages for tier in prices.api_tiers[:-1])
    corners = {int(pages // DAYS_A_MONTH) for pages in tier_ends}
    corners |= {*_full_fleets(model.node_rate * DAY / ratio), MAX_BREAK_EVEN}
    for below, corner in itertools.pairwise(sorted(corners | {0})):
        if building_wins(corner):
            return bisect.bisect_left(range(corner), True, lo=below + 1, key=building_wins)
    return None


def load_of(inputs: Inputs) -> Load:
    ratio = exact(inputs.peak_ratio)
    if inputs.pages_per_day is not None:
        mean = Fraction(inputs.pages_per_day, DAY)
    elif inputs.sessions is not None:
        mean = inputs.sessions * session_rate(inputs) / ratio
    else:
        raise ConfigError("There is nothing to plan for; give --pages-per-day, --sessions or both.")
    most = _polite_rate(inputs) or mean * ratio
    return Load(min(mean, most), min(mean * ratio, most))


def session_rate(inputs: Inputs) -> Fraction:
    """The good pages that a busy session makes in a second: Little's law, minus failures."""
    return (1 - exact(inputs.failure_rate)) / _seconds_per_page(inputs)


def node_bounds(inputs: Inputs) -> dict[Bound, int]:
    """The sessions that each limit allows a node. On a tie, the first is reported as the bound."""
    spare_mb = (exact(inputs.node_ram_gb) - exact(inputs.node_reserve_gb)) * 1024
    bounds: dict[Bound, int] = {
        "cap": inputs.sessions_per_node,
        "ram": max(1, spare_mb // exact(inputs.session_ram_mb)),
    }
    if fastest := _seconds_with_every_core(inputs):
        bounds["cpu"] = _seconds_per_page(inputs) // fastest
    return bounds


def _seconds_with_every_core(inputs: Inputs) -> Fraction:
    if inputs.node_cores is None or inputs.cpu_seconds_per_page is None:
        return Fraction(0)
    return exact(inputs.cpu_seconds_per_page) / exact(inputs.node_cores)


def _seconds_per_page(inputs: Inputs) -> Fraction:
    # A node too small to keep up with even one session makes that session slower.
    return max(exact(inputs.seconds_per_page), _seconds_with_every_core(inputs))


def _polite_rate(inputs: Inputs) -> Fraction | None:
    limits = []
    if inputs.delay:
        limits.append((1 - exact(inputs.failure_rate)) / exact(inputs.delay))
    if inputs.per_host:
        limits.append(inputs.per_host * session_rate(inputs))
    return inputs.hosts * min(limits) if limits else None


@attrs.frozen
class _CostModel:
    """Prices a load for any number of nodes. What the nodes cannot carry goes to the API."""

    prices: Prices
    node_rate: Fraction  # good pages a second
    call_rate: Fraction  # the same, for one concurrent API call
    attempts_per_page: float

    @classmethod
    def of(cls, inputs: Inputs, prices: Prices) -> "_CostModel":
        good = 1 - exact(inputs.failure_rate)
        node_rate = min(node_bounds(inputs).values()) * session_rate(inputs)
        call_rate = good / exact(prices.api_seconds_per_page or inputs.seconds_per_page)
        return cls(prices, node_rate, call_rate, float(1 / good))

    def nodes_for(self, load: Load) -> int:
        return math.ceil(load.peak / self.node_rate)

    def cost(self, load: Load, nodes: int) -> Cost:
        prices, pages = self.prices, float(load.mean * DAY * DAYS_A_MONTH)
        covered = min(load.peak, nodes * self.node_rate)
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
            managed_concurrency=math.ceil((load.peak - covered) / self.call_rate),
            **parts,
        )


def api_bill(prices: Prices, pages: float) -> float:
    """The API's charge for this many good pages in a month."""
    total = 0.0
    for tier in prices.api_tiers:
        billed = min(pages, tier.pages)
        total += billed * tier.per_1000 / 1000
        pages -= billed
    return total * prices.api_multiplier


def overflow(covered: float, peak_ratio: float) -> float:
    """The share of the pages that exceeds a capacity of `covered` times the peak.

    With its hours sorted from quiet (t = 0) to busy (t = 1), a day's rate is taken to be
    peak * t ** (peak_ratio - 1). That has the right mean: it is flat at 1, and a ramp at 2.
    """
    if peak_ratio == 1:
        return 1 - covered
    crossing: float = covered ** (1 / (peak_ratio - 1))
    return max(0.0, 1 - covered * crossing - peak_ratio * covered * (1 - crossing))


def _cheapest(cost: Callable[[int], Cost], fewest: int, most: int) -> Cost:
    """Graduated prices give the cost several local minima, so search ever finer grids."""
    step = math.ceil((most - fewest + 1) / _GRID)
    best = min(map(cost, [*range(fewest, most, step), most]), key=lambda each: each.per_month)
    if step == 1:
        return best
    closer = _cheapest(cost, max(fewest, best.nodes - step), min(most, best.nodes + step))
    return min(best, closer, key=lambda each: each.per_month)


def _full_fleets(node_pages_per_day: Fraction) -> Iterator[int]:
    """The volumes that just fill a fleet: each size while it is small, then in steps of 0.5%."""
    nodes = math.ceil(1 / node_pages_per_day)
    while (pages := math.floor(nodes * node_pages_per_day)) < MAX_BREAK_EVEN:
        yield pages
        nodes += 1 + nodes // _GRID
