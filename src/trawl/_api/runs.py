"""A crawl as the command line runs it: from lists to an output, through a job."""

import functools
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import trio

from trawl._api import jobs
from trawl._api.crawls import open_engine
from trawl._api.feeds import feed_blocking
from trawl._api.renderers import open_backend
from trawl._engine.delivery import STREAM, Delivery
from trawl._engine.engine import Engine
from trawl._inputs import check_sources, read_sources
from trawl._model import settings
from trawl._model.errors import Reason, SetupError
from trawl._model.option import pick
from trawl._model.result import Outcome, Result
from trawl._model.statistics import CrawlStatistics
from trawl._model.task import Cursor
from trawl._outputs.target import Target
from trawl._store.job import Job

Show = Callable[[Sequence[Result]], None]


class Run:
    """Checks all that it can when it is made. With `retry`, it works on a kept job instead."""

    def __init__(
        self,
        sources: Sequence[str],
        options: Mapping[str, object],
        *,
        retry: Collection[Reason] | None = None,
    ) -> None:
        self._sources = sources
        self._retry = retry
        self.settings = pick(settings.CrawlSettings, options)
        self.backend = pick(settings.RendererSettings, options)
        self._input = pick(settings.InputSettings, options)
        self._output = pick(settings.OutputSettings, options)
        self._command = pick(settings.CommandSettings, options)
        check_sources(sources, self._input)
        self.target = Target.of(self._output)
        file = self.target.file
        self._implicit_job = file and Path(f"{file}.trawl")
        self.job_path = self.settings.job or self._implicit_job
        _refuse_clashes(sources, file, self.job_path)
        self._engine: Engine | None = None
        self.resumed = False
        self.retryable = 0
        self.is_complete = False

    def statistics(self) -> CrawlStatistics | None:
        return None if self._engine is None else self._engine.statistics()

    def has_too_many_failures(self) -> bool:
        crawl, allowance = self.statistics(), self._command.max_failed
        if crawl is None:
            return False
        failures = crawl.outcomes[Outcome.FAILED] + crawl.outcomes[Outcome.BLOCKED]
        return failures > (allowance.of(crawl.done) if allowance else 0)

    def stop(self) -> bool:
        """Ask the crawl to wind down. False if there is none yet, or it has been asked."""
        if self._engine is None or self._engine.stopping:
            return False
        self._engine.stop()
        return True

    async def perform(self, show: Show | None = None) -> None:
        """`show`, if given, takes the results in the place of standard output."""
        is_new = self.job_path is not None and not os.path.lexists(self.job_path)
        self.resumed = self.job_path is not None and not is_new
        if is_new:
            self.target.refuse_to_overwrite()
        async with jobs.open_for_crawl(self.job_path) as job:
            try:
                await self._crawl(job, show)
            finally:
                job.remove_on_close = is_new and self._engine is None
            self.retryable = await job.count_retryable()
            if self.is_complete and not self.retryable and self.job_path == self._implicit_job:
                job.remove_on_close = not await job.get("named")

    async def _crawl(self, job: Job, show: Show | None) -> None:
        file = self.target.file
        # Named relative to the job, so that the two can be moved together.
        reader = STREAM if file is None else f"file:{os.path.relpath(file, job.path.parent)}"
        if await job.cursor(reader) is None:
            self.target.refuse_to_overwrite()
        async with AsyncExitStack() as stack:
            renderer = await stack.enter_async_context(open_backend(self.backend))
            # Only now, so that a backend that cannot open leaves the job as it was.
            await jobs.remember_settings(job, self.settings, self.backend, self._command)
            await job.set("output", _remembered(self._output, reader))
            if self._retry is not None:
                await job.retry(self._retry)
            elif self.settings.job is not None:
                await job.set("named", True)
            cursor = await job.cursor(reader) or Cursor()
            await job.set(f"cursor:{reader}", cursor)
            with self.target.explained():
                sink = stack.enter_context(self.target.open(cursor.mark))
            start = cursor.seq if file is None or sink.mark else 0
            feed = functools.partial(feed_blocking, read_sources(self._sources, self._input))
            engine = await stack.enter_async_context(
                open_engine(job, renderer, self.settings, feed)
            )
            self._engine = engine
            delivery = Delivery(job, engine, reader, start, keep=self.job_path is not None)
            while taken := await delivery.take():
                await write(self.target, show or sink.write, [result for _, result in taken])
                delivery.confirm(taken[-1][0], len(taken), sink.mark)
            self.is_complete = engine.is_complete


async def write(target: Target, to: Show, results: Sequence[Result]) -> None:
    with target.explained():
        # A pipe can block for ever. A file is waited for, so that no line is torn.
        await trio.to_thread.run_sync(to, results, abandon_on_cancel=target.file is None)


def _remembered(output: settings.OutputSettings, reader: str) -> dict[str, object]:
    values = jobs.storable(output) | {"output": reader.partition("file:")[2] or None}
    values.pop("force", None)
    return values


async def options_of_job(path: Path, with_output: bool) -> dict[str, object]:
    """The options with which a kept job last ran."""
    async with jobs.open_kept(path) as job:
        options: dict[str, object] = await job.get("settings") or {}
        output = (with_output and await job.get("output")) or {}
    for one_run_only in ("has_header", "max_time"):
        options.pop(one_run_only, None)
    if output.get("output"):
        output["output"] = os.path.normpath(path.parent / output["output"])
    return options | output | {"job": path}


def _refuse_clashes(sources: Sequence[str], output: Path | None, job: Path | None) -> None:
    lists = {os.path.realpath(source) for source in sources}
    written = [os.path.realpath(path) for path in (output, job) if path is not None]
    if len(set(written)) < len(written) or lists.intersection(written):
        raise SetupError("The list, the output and the job must be different files; rename one.")
