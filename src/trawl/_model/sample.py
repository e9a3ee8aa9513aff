"""How one run of a job stands. Metrics, status, reports and plans are all made from these."""

import math

import attrs

from trawl._model.errors import Reason
from trawl._model.result import Outcome
from trawl._model.statistics import PoolStatistics

LATENCY_BOUNDS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, math.inf)


@attrs.frozen
class Ending:
    backend: str | None
    outcome: Outcome
    reason: Reason | None
    count: int


@attrs.frozen(kw_only=True)
class Usage:
    """Of this process and its descendants."""

    cores: float  # that it may use
    cpu_seconds: float
    memory: int  # bytes, private
    shared_memory: int = 0  # bytes of programs and mapped files, counted once
    processes: int = 1
    # What their main threads spent on a core, and in line for one. Only Linux tells.
    ran_seconds: float = 0.0
    starved_seconds: float = 0.0


@attrs.frozen(kw_only=True)
class Sample:
    """Counts are of this run alone, since it began. Jobs store it, so fields are only added."""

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
