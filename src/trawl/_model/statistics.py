"""Frozen snapshots of what a pool, a renderer, a run and a job have done."""

import math
from collections.abc import Mapping

import attrs

from trawl._content.text import printable
from trawl._model.errors import Reason
from trawl._model.page import WarningKind
from trawl._model.result import Change, Outcome

BILLED = "billed"  # in a job's tally: the calls that count against its cap
SITEMAPS_FAILED = "sitemaps_failed"
OVER_CAP, TOO_DEEP = "over_cap", "too_deep"  # links that a cap left out
NOT_REACHED = "not_reached"  # earlier pages that a crawl did not get to, and cannot call gone
CHANGE = "change:"  # and a Change
HANDLED = "#handled "  # and a handler's name: the URLs that it matched

LATENCY_BOUNDS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, math.inf)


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
    wait_seconds: float = 0.0  # that leases have spent waiting, all added up


@attrs.frozen(kw_only=True)
class RendererStatistics:
    pool: PoolStatistics | None = None
    billed_calls: int = 0
    free_calls: int = 0
    max_billed_calls: int | None = None  # a crawl holds its job to this, over all of its runs
    served: Mapping[tuple[str, str], int] = attrs.Factory(dict)  # pages, by backend and reason


@attrs.frozen(kw_only=True)
class JobStatistics:
    """The whole job, over all of its runs."""

    pending: int
    endings: Mapping[tuple[Outcome, Reason | None], int]
    tally: Mapping[str, int]  # counts of what has no record: dropped links, sitemaps, final items
    partial_lists: tuple[str, ...] = ()  # the first URL of each list that is not wholly queued
    warnings: Mapping[WarningKind, int] = attrs.Factory(dict)  # pages, the commonest kind first
    not_found: int = 0  # `ok` pages with status 404 or 410
    copies: int = 0  # records with `duplicate_of`
    handled: Mapping[str, int] = attrs.Factory(dict)  # URLs, by the handler that they matched
    pass_number: int = 0  # with --recrawl, from 1

    @property
    def changes(self) -> Mapping[Change, int]:
        return {change: self.tally.get(CHANGE + change, 0) for change in Change}

    @property
    def done(self) -> int:
        return sum(self.endings.values())

    @property
    def outcomes(self) -> Mapping[Outcome, int]:
        counts = dict.fromkeys(Outcome, 0)
        for (outcome, _), count in self.endings.items():
            counts[outcome] += count
        return counts


@attrs.frozen(kw_only=True)
class CrawlStatistics(JobStatistics):
    """The job, and what this run has done for it."""

    elapsed: float
    done_before: int
    in_flight: int
    held: int = 0  # pages that are fetched, and wait for a sample of `auto`
    retries: int
    duplicates: int  # listed URLs that the job already had
    renderer: RendererStatistics


def describe_partial_lists(job: JobStatistics) -> str:
    first = max(job.partial_lists)
    which = f"The list that starts with {printable(first)}" if first else "A list"
    return f"{which} was cut short while it was queued, so the job is not done. Submit it again."


@attrs.frozen
class Ending:
    backend: str | None
    outcome: Outcome
    reason: Reason | None
    count: int


@attrs.frozen(kw_only=True)
class Usage:
    """The CPU and memory of this process and its descendants."""

    cores: float  # that it may use
    cpu_seconds: float
    memory: int  # bytes, private
    shared_memory: int = 0  # bytes of programs and mapped files, counted once
    processes: int = 1
    # What their main threads spent on a core, and waiting for one. Only Linux tells.
    ran_seconds: float = 0.0
    starved_seconds: float = 0.0
    own_cpu_seconds: float = 0.0  # of this process alone


@attrs.frozen(kw_only=True)
class Sample:
    """The state of one run, from which metrics, status, reports and plans are made.

    Counts are of this run alone. Jobs store samples, so fields can only be added.
    """

    worker: str  # names the run
    at: float  # Unix time
    elapsed: float
    is_last: bool
    endings: tuple[Ending, ...]
    latency: tuple[int, ...]  # attempts, by the first of LATENCY_BOUNDS that they kept within
    fetch_seconds: float  # of those attempts, without their waits for a session or a turn
    retries: int
    crashes: int
    pending: int  # in the whole job
    in_flight: int
    held: int = 0
    concurrency: int
    pool: PoolStatistics | None
    billed_calls: int
    free_calls: int
    usage: Usage

    @property
    def done(self) -> int:
        return sum(ending.count for ending in self.endings)

    @property
    def attempts(self) -> int:
        return sum(self.latency)
