"""Looking at a kept job, also while it runs."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import attrs
import trio

from trawl._api import jobs
from trawl._api.outputs import Outputs, Show, Written
from trawl._model.location import JobLocation
from trawl._model.statistics import JobStatistics, Sample
from trawl._store import summaries
from trawl._store.job import Job

WATCH_INTERVAL = 2.0
RATE_WINDOW = 20.0
SILENT_AFTER = 60.0

State = Literal["working", "silent", "left", "lost"]


@attrs.frozen(kw_only=True)
class WorkerStatus:
    name: str
    state: State
    sessions: int  # in use
    ceiling: int
    done: int
    rate: float  # of late if it is working, else over its life
    last_seen: float  # Unix time
    silent_for: float


@attrs.frozen(kw_only=True)
class Status:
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
    # Opened once: a crawl may remove its job as it ends, and the last status is still to show.
    async with jobs.open_kept(where) as job:
        while True:
            show(status := await status_of(job))
            if not (watch and status.running):
                return
            await trio.sleep(WATCH_INTERVAL)


async def export(
    path: JobLocation, options: Mapping[str, object], show: Show | None = None
) -> Written:
    """Write the records that the job has now."""
    async with jobs.open_kept(path) as job:
        crawled_with = await jobs.stored_options(job)
        if not options.get("files"):
            crawled_with |= {"screenshot": False, "pdf": False}
        outputs = Outputs({**crawled_with, **options})
        outputs.refuse_clashes((), path)
        async with outputs.reserve():
            await outputs.export(job, show)
    return outputs.written
