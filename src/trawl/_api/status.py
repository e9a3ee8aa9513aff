"""A job's progress: the samples that each run stores, and the status that is read from them."""

import math
import os
import secrets
import socket
import time
from collections.abc import Callable, Sequence
from typing import Literal

import attrs
import trio

from trawl._api import jobs
from trawl._browser.process.resources import measure_usage
from trawl._engine.engine import Engine
from trawl._model.statistics import JobStatistics, Sample
from trawl._store import summaries
from trawl._store.job import Job

SHORTEST_INTERVAL = 1.0
LONGEST_INTERVAL = 10.0
WATCH_INTERVAL = 2.0
RATE_WINDOW = 20.0
SILENT_AFTER = 60.0

State = Literal["working", "silent", "left", "lost"]


class Sampler:
    """Stores samples of a running engine in its job. The longer the run, the rarer they are."""

    def __init__(self, engine: Engine, job: Job) -> None:
        self._engine = engine
        self._job = job
        self._worker = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"

    async def take(self, *, is_last: bool = False) -> Sample:
        usage = await trio.to_thread.run_sync(measure_usage)
        crawl, counters = self._engine.statistics(), self._engine.counters
        return Sample(
            worker=self._worker,
            at=time.time(),
            elapsed=crawl.elapsed,
            is_last=is_last,
            endings=counters.endings,
            latency=tuple(counters.latency),
            fetch_seconds=counters.fetch_seconds,
            retries=counters.retries,
            crashes=counters.crashes,
            pending=crawl.pending,
            in_flight=crawl.in_flight,
            held=crawl.held,
            concurrency=self._engine.concurrency,
            pool=crawl.renderer.pool,
            billed_calls=crawl.renderer.billed_calls,
            free_calls=crawl.renderer.free_calls,
            usage=usage,
        )

    async def keep_sampling(self) -> None:
        while self._engine.ended_at is None:
            seen = self._engine.committed
            await self._job.add_sample(sample := await self.take())
            await trio.sleep(min(max(SHORTEST_INTERVAL, sample.elapsed / 100), LONGEST_INTERVAL))
            # A worker that polls a shared job keeps sampling, to show that it is alive.
            if (
                self._engine.coordinator.poll_interval == math.inf
                and self._engine.committed == seen
            ):
                await self._engine.changed.wait()  # an idle crawl writes nothing

    async def store_last(self) -> None:
        await self._job.add_sample(await self.take(is_last=True))


@attrs.frozen(kw_only=True)
class WorkerStatus:
    name: str
    state: State
    sessions: int  # in use
    ceiling: int
    done: int
    rate: float  # recent if it is working, else over its whole run
    last_seen: float  # Unix time
    silent_for: float


@attrs.frozen(kw_only=True)
class Status:
    """A snapshot of a job and of the runs that have worked on it."""

    name: str
    statistics: JobStatistics
    retryable: int
    running: bool
    workers: Sequence[WorkerStatus]

    @property
    def state(self) -> str:
        has_work_left = self.statistics.pending or self.statistics.partial_lists
        return "running" if self.running else "stopped" if has_work_left else "finished"

    @property
    def rate(self) -> float:
        return sum((worker.rate for worker in self.workers if worker.state == "working"), 0.0)


async def status_of(job: Job) -> Status:
    running = await job.is_running()  # first, so that the counts of a job that has ended are final
    return Status(
        name=job.name,
        statistics=await job.statistics(),
        retryable=await job.count_retryable(),
        running=running,
        workers=[await _worker(job, run, running) for run in await job.runs()],
    )


def _state(run: Sample, silent_for: float, job_is_running: bool) -> State:
    if run.is_last:
        return "left"
    if not job_is_running:
        return "lost"
    return "working" if silent_for < SILENT_AFTER else "silent"


async def _worker(job: Job, run: Sample, job_is_running: bool) -> WorkerStatus:
    silent_for = max(0.0, time.time() - run.at)
    state = _state(run, silent_for, job_is_running)
    done, seconds = run.done, run.elapsed
    if state == "working" and (earlier := await summaries.sample_before(job, run, RATE_WINDOW)):
        done, seconds = done - earlier.done, seconds - earlier.elapsed
    sessions, ceiling = sessions_of(run)
    return WorkerStatus(
        name=run.worker,
        state=state,
        sessions=sessions if state == "working" else 0,
        ceiling=ceiling,
        done=run.done,
        rate=done / seconds if seconds else 0.0,
        last_seen=run.at,
        silent_for=silent_for,
    )


def sessions_of(run: Sample) -> tuple[int, int]:
    """In use, and at most. Without a pool, each page in flight counts as one."""
    if run.pool is None:
        return min(run.in_flight, run.concurrency), run.concurrency
    return run.pool.in_use, run.pool.ceiling


async def show_status(where: str, show: Callable[[Status], None], watch: bool) -> None:
    # Opened once: a crawl may remove its job as it ends, before the last status is shown.
    async with jobs.open_kept(where) as job:
        while True:
            show(status := await status_of(job))
            if not (watch and status.running):
                return
            await trio.sleep(WATCH_INTERVAL)
