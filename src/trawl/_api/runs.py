"""A crawl as the command line runs it: from lists to an output, through a job."""

import functools
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from trawl._api import jobs
from trawl._api.feeds import feed_blocking, feed_shared_list
from trawl._api.outputs import Outputs, Show, options_of_outputs
from trawl._api.wiring import Wiring
from trawl._config import settings
from trawl._config.option import pick
from trawl._engine.engine import STREAM, Delivery, Engine
from trawl._inputs import check_sources, read_sources
from trawl._model.errors import Reason, SetupError
from trawl._model.location import JobLocation, SharedJobLocation
from trawl._model.result import Outcome
from trawl._model.statistics import CrawlStatistics, Sample
from trawl._model.task import Cursor
from trawl._store.job import Job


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
        self.outputs = Outputs(options)
        self._wiring = Wiring(options, archive=self.outputs.wants_resources)
        self.settings = self._wiring.settings
        if not sources and retry is None and not self._wiring.brings_urls:
            raise SetupError(
                "There is nothing to crawl; name a file of URLs, a URL, or - for stdin."
            )
        self._input = pick(settings.InputSettings, options)
        self._command = pick(settings.CommandSettings, options)
        check_sources(sources, self._input)
        self.job_path: JobLocation | None = self.settings.job or self.outputs.implicit_job
        self.outputs.refuse_clashes(sources, self.job_path)
        self._engine: Engine | None = None
        self.resumed = False
        self.replays = "replay" in options
        self.retryable = 0
        self.is_complete = False

    def statistics(self) -> CrawlStatistics | None:
        return None if self._engine is None else self._engine.statistics()

    async def sample(self) -> Sample | None:
        return await self._wiring.sampler.take() if self._wiring.sampler else None

    def has_too_many_failures(self) -> bool:
        crawl, allowance = self.statistics(), self._command.max_failed
        if crawl is None:
            return False
        failures = crawl.outcomes[Outcome.FAILED] + crawl.outcomes[Outcome.BLOCKED]
        allowed = allowance.of(crawl.done) if allowance else 0
        return failures > allowed or self.outputs.written.has_failures

    def unmatched_selectors(self) -> list[str]:
        crawl = self.statistics()
        return self._wiring.unmatched_selectors(crawl) if crawl else []

    def stop(self) -> bool:
        """Ask the crawl to wind down. False if there is none yet, or it has been asked."""
        if self._engine is None or self._engine.stopping:
            return False
        self._engine.stop()
        return True

    async def perform(self, show: Show | None = None) -> None:
        """`show`, if given, takes the results in the place of standard output."""
        is_new = isinstance(self.job_path, Path) and not os.path.lexists(self.job_path)
        self.resumed = self.job_path is not None and not is_new
        async with jobs.open_for_crawl(self.job_path) as job:
            if isinstance(self.job_path, SharedJobLocation):
                self.resumed = await job.get("settings") is not None
            try:
                async with self.outputs.reserve(owner=job):
                    await self._crawl(job, show)
            finally:
                job.remove_on_close = is_new and self._engine is None
            self.retryable = await job.count_retryable()
            written = self.outputs.written
            is_spent = not (self.retryable or written.unwritten_items or written.has_failures)
            if self.is_complete and is_spent and self.job_path == self.outputs.implicit_job:
                job.remove_on_close = not await job.get("named")

    async def _crawl(self, job: Job, show: Show | None) -> None:
        async with AsyncExitStack() as stack:
            parts = await stack.enter_async_context(self._wiring.open_parts(job, self._command))
            last_before = await job.last_seq()
            if self._retry is not None:
                await self._wiring.retry(job, self._retry, read_sources(self._sources, self._input))
            elif self.settings.job is not None:
                await job.set("named", True)
            reader, cursor = await self.outputs.claim(job)
            if job.path is None and self._retry is not None and reader == STREAM:
                cursor = Cursor(last_before)  # workers printed nothing, and need not be made up for
            opened = self.outputs.open_live(job, cursor, show, resumable=self.job_path is not None)
            live = await stack.enter_async_context(opened)
            feed = functools.partial(self._feed, job) if self._retry is None else None
            engine = await stack.enter_async_context(self._wiring.open_engine(parts, feed))
            self._engine = engine
            is_read_again = self._wiring.reads_bodies_again or self.outputs.reads_bodies_again
            keep = self.job_path is not None or is_read_again
            delivery = Delivery(job, engine, reader, live.seq, keep=keep)
            while taken := await delivery.take():
                await live.write(taken)
                delivery.confirm(live.cursor, len(taken))
        await self.outputs.finish(job, live)
        self.outputs.written.uncompared = len(parts.earlier.damaged) if parts.earlier else 0
        self.is_complete = engine.is_complete

    async def _feed(self, job: Job, engine: Engine) -> None:
        urls = read_sources(self._sources, self._input)
        if job.path is None and self._sources:
            await feed_shared_list(job, urls, engine)
        else:
            await feed_blocking(urls, engine)


async def options_of_job(where: str, with_output: bool) -> dict[str, object]:
    """The options with which a kept job last ran."""
    async with jobs.open_kept(where) as job:
        output = (with_output and await options_of_outputs(job)) or {}
        return await jobs.stored_options(job) | output
