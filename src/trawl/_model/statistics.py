"""Frozen snapshots of what a pool, a renderer and a crawl have done."""

from collections.abc import Mapping

import attrs


@attrs.frozen(kw_only=True)
class PoolStatistics:
    ceiling: int
    live: int
    in_use: int
    waiting: int
    peak_in_use: int
    created: int
    recycled: Mapping[str, int]  # by reason: age, uses, unhealthy, surplus
    utilization: float  # the share of the ceiling that was leased, over the pool's life


@attrs.frozen(kw_only=True)
class RendererStatistics:
    pool: PoolStatistics | None = None
    billed_calls: int = 0
    free_calls: int = 0
