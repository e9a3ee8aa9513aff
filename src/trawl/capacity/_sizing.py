"""From a load to a fleet and back. In fractions, since every result is rounded up or down."""

import math
from fractions import Fraction
from typing import Literal

import attrs

from trawl._model.errors import SetupError
from trawl.capacity._inputs import Inputs
from trawl.capacity._numbers import exact

DAY = 86_400

Bound = Literal["cap", "ram", "cpu"]


@attrs.frozen(kw_only=True)
class Plan:
    """A fleet and its load. Pages are good ones; sessions also carry the attempts that fail."""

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


@attrs.frozen
class Load:
    """In good pages a second."""

    mean: Fraction
    peak: Fraction


def plan(inputs: Inputs) -> Plan:
    """Size a fleet for `pages_per_day`, find the load for `sessions`, or compare the two."""
    load, pace, polite = load_of(inputs), session_pace(inputs), _polite_pace(inputs)
    concurrency = math.ceil(load.peak / pace)
    sessions = inputs.sessions or concurrency
    bounds = node_bounds(inputs)
    bound_by = min(bounds, key=bounds.__getitem__)
    nodes = math.ceil(Fraction(sessions, bounds[bound_by]))
    return Plan(
        pages_per_day=math.floor(load.mean * DAY),
        polite_pages_per_day=None if polite is None else math.floor(polite * DAY),
        concurrency=concurrency,
        sessions=sessions,
        headroom=float(sessions * pace / load.peak),
        ram_bound_sessions_per_node=bounds["ram"],
        cpu_bound_sessions_per_node=bounds.get("cpu"),
        sessions_per_node=bounds[bound_by],
        bound_by=bound_by,
        nodes=nodes,
        fleet_ram_gb=float(nodes * exact(inputs.node_ram_gb)),
        utilization=min(1.0, float(load.mean / (sessions * pace))),
    )


def load_of(inputs: Inputs) -> Load:
    ratio = exact(inputs.peak_ratio)
    if inputs.pages_per_day is not None:
        mean = Fraction(inputs.pages_per_day, DAY)
    elif inputs.sessions is not None:
        mean = inputs.sessions * session_pace(inputs) / ratio
    else:
        raise SetupError("There is nothing to plan for; give --pages-per-day, --sessions or both.")
    most = _polite_pace(inputs) or mean * ratio
    return Load(min(mean, most), min(mean * ratio, most))


def session_pace(inputs: Inputs) -> Fraction:
    """The good pages that a busy session makes in a second: Little's law, less the failures."""
    return (1 - exact(inputs.failure_rate)) / _seconds_per_page(inputs)


def node_bounds(inputs: Inputs) -> dict[Bound, int]:
    """The sessions that each limit allows a node. Of equals, the first is said to bind."""
    spare_mb = (exact(inputs.node_ram_gb) - exact(inputs.node_reserve_gb)) * 1024
    bounds: dict[Bound, int] = {
        "cap": inputs.sessions_per_node,
        "ram": max(1, spare_mb // exact(inputs.session_ram_mb)),
    }
    if quickest := _seconds_with_every_core(inputs):
        bounds["cpu"] = _seconds_per_page(inputs) // quickest
    return bounds


def _seconds_with_every_core(inputs: Inputs) -> Fraction:
    if inputs.node_cores is None or inputs.cpu_seconds_per_page is None:
        return Fraction(0)
    return exact(inputs.cpu_seconds_per_page) / exact(inputs.node_cores)


def _seconds_per_page(inputs: Inputs) -> Fraction:
    # A node too small to keep up with even one session makes that session slower.
    return max(exact(inputs.seconds_per_page), _seconds_with_every_core(inputs))


def _polite_pace(inputs: Inputs) -> Fraction | None:
    limits = []
    if inputs.delay:
        limits.append((1 - exact(inputs.failure_rate)) / exact(inputs.delay))
    if inputs.per_host:
        limits.append(inputs.per_host * session_pace(inputs))
    return inputs.hosts * min(limits) if limits else None
