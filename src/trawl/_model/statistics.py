"""Frozen snapshots of what a pool, a renderer and a crawl have done."""

from collections.abc import Mapping

import attrs

from trawl._content.text import printable
from trawl._model.errors import Reason
from trawl._model.result import Outcome

BILLED = "billed"  # in a job's tally: the calls that count against its cap
SITEMAPS_FAILED = "sitemaps_failed"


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
    wait_seconds: float = 0.0  # that leases have spent in line, all added up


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
    tally: Mapping[str, int]  # what has no record: links that were left, sitemaps, final items
    partial_lists: tuple[str, ...] = ()  # the first URL of each list that is not wholly queued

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
    retries: int
    duplicates: int  # listed URLs that the job already had
    renderer: RendererStatistics


def describe_partial_lists(job: JobStatistics) -> str:
    first = max(job.partial_lists)
    which = f"The list that starts with {printable(first)}" if first else "A list"
    return f"{which} was cut short while it was queued, so the job is not done. Submit it again."
