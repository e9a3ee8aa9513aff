"""Starting a crawl. The command line, the library, workers and --submit all come through here."""

import itertools
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import attrs
import trio

from trawl._api import feeds, jobs
from trawl._api.conflicts import check_recrawl, check_submittable
from trawl._api.learning import keep_learned
from trawl._api.outputs import Outputs
from trawl._api.renderers import BUILT_IN, open_backend, open_files
from trawl._api.status import Sampler
from trawl._config.keywords import as_keywords
from trawl._config.option import flag_of, options_of
from trawl._config.settings import PER_WORKER, Config, PageSettings
from trawl._engine.attempt import EngineResources
from trawl._engine.coordination import STOP_GRACE, coordinator_for
from trawl._engine.engine import STREAM, Delivery, Engine
from trawl._engine.frontier import Scope
from trawl._engine.handlers import check_plugins, open_lifespans
from trawl._engine.missing import queue_missing
from trawl._engine.robots import SharedPoliteness
from trawl._engine.tasks import TaskFactory
from trawl._inputs import check_sources, read_sources
from trawl._model.errors import ConfigError, Reason, SetupError
from trawl._model.extraction import Extraction
from trawl._model.location import SharedJobLocation, is_same_location
from trawl._model.nurseries import open_background
from trawl._model.page_options import Capability
from trawl._model.page_use import WHOLE_PAGE, PageUse
from trawl._model.renderer import Renderer
from trawl._model.result import Outcome
from trawl._model.statistics import CrawlStatistics, Sample
from trawl._model.task import Cursor
from trawl._outputs.live import Show
from trawl._plugin.loading import load_plugins
from trawl._plugin.plugin import Handler, Plugin
from trawl._store import bodies, caps, locks, passes, timeouts
from trawl._store.job import Job
from trawl._store.passes import PassStage, PreviousVersions

Feed = Callable[[Engine], Awaitable[None]]
Plugins = Iterable[Plugin | str | os.PathLike[str]]


logger = logging.getLogger("trawl")


@attrs.frozen
class Submission:
    job: str  # without its password
    queued: int
    duplicates: int
    pending: int
    left_to_workers: list[str]  # flags that were given, and that each worker sets for itself


class CrawlRunner:
    """One process's run of a job: it opens the job, the renderer and the plugins for an engine.

    Call one of `run`, `stream`, `work` and `submit`, once. A crawl that cannot start leaves its
    job as it was.

    With `retry`, the job's URLs that failed for these reasons (or for any, if empty) are queued
    again, and `sources` give only their passwords and headers. A `renderer` replaces the backend
    that `config` names. `shared` is for a process with several runs, and `scope` refines --follow.
    `adapt` gives each plugin the form in which the engine can await it.
    """

    def __init__(
        self,
        config: Config,
        sources: Sequence[str] = (),
        *,
        retry: Collection[Reason] | None = None,
        outputs: Outputs | None = None,
        plugins: Plugins = (),
        adapt: Callable[[Plugin], Plugin] = lambda plugin: plugin,
        renderer: Renderer | None = None,
        shared: SharedPoliteness | None = None,
        scope: Scope | None = None,
    ) -> None:
        crawl = config.crawl
        self.config = config
        self.outputs = outputs
        self.location = crawl.job or (outputs.implicit_job if outputs else None)
        self.resumed = False
        self.is_complete = False
        self.retryable = 0
        self._was_finished = False
        self._admitted = 0  # URLs, by caps that were raised
        self._sources = sources
        self._retry = retry
        self._renderer = renderer
        self._shared = shared
        self._scope = scope
        self._backend = config.renderer if renderer is None else None
        self._replay = self._backend.replay if self._backend else None
        self._selectors = Extraction(crawl.extract, crawl.each).selectors
        given = [plugins] if isinstance(plugins, Plugin | str) else plugins
        self._plugins = [adapt(plugin) for plugin in load_plugins([*given, *crawl.plugin])]
        self._plugin_names = sorted(plugin.name for plugin in self._plugins)
        self._start_urls = [url for plugin in self._plugins for url in plugin.start]
        archive = outputs is not None and outputs.wants_resources
        self._task_factory = TaskFactory(crawl, archive=archive, has_plugins=bool(self._plugins))
        self._engine: Engine | None = None
        self._sampler: Sampler | None = None
        if crawl.depth and not (crawl.follow or self._plugins):
            raise ConfigError("--depth limits the links that are followed; add --follow host.")
        if crawl.recrawl:
            check_recrawl(config, self.location)
        check_sources(sources, config.input)
        if outputs is not None:
            outputs.refuse_clashes(sources, self.location)

    def statistics(self) -> CrawlStatistics | None:
        return None if self._engine is None else self._engine.statistics()

    async def sample(self) -> Sample | None:
        return None if self._sampler is None else await self._sampler.take()

    def unmatched_selectors(self) -> list[str]:
        crawl = self.statistics()
        if crawl is None or not crawl.outcomes[Outcome.OK]:
            return []
        selectors, select = self._selectors, self.config.crawl.select
        is_told = self.outputs is not None and self.outputs.written.unmatched_select
        if select and any(crawl.changes.values()) and not is_told:
            selectors = [*selectors, select]
        return [each for each in selectors if f"matched:{each}" not in crawl.tally]

    def idle_notice(self) -> str | None:
        """What to tell the user if the job was finished, and this run found nothing to add."""
        if not self._was_finished or (self._engine is not None and self._engine.committed):
            return None
        remedy = "To crawl it again and see what changed, add --recrawl."
        if self.config.crawl.changed_since or self._replay:
            remedy = "To crawl again, name another --job."
        return f"Nothing was fetched: the job {self.location} is finished. {remedy}"

    def unmatched_handlers(self) -> list[Handler]:
        crawl = self.statistics()
        if crawl is None or not self.is_complete or not crawl.outcomes[Outcome.OK]:
            return []
        handlers = (handler for plugin in self._plugins for handler in plugin._handlers)
        return [each for each in handlers if each.name not in crawl.handled]

    def has_too_many_failures(self) -> bool:
        """Never for a worker: whatever supervises it would restart it for that exit status."""
        crawl, allowance = self.statistics(), self.config.command.max_failed
        if crawl is None or self.outputs is None:
            return False
        failures = crawl.outcomes[Outcome.FAILED] + crawl.outcomes[Outcome.BLOCKED]
        allowed = allowance.of(crawl.done) if allowance else 0
        return failures > allowed or self.outputs.written.has_failures

    def stop(self) -> bool:
        """End once the pages in flight are done. False if not started, or already stopping."""
        if self._engine is None or self._engine.stopping:
            return False
        self._engine.stop()
        return True

    async def run(self, show: Show | None = None) -> None:
        """Crawl the sources into the outputs. `show` takes results instead of standard output."""
        outputs, location = self.outputs, self.location
        assert outputs is not None
        self._require_urls("crawl")
        is_new = isinstance(location, Path) and not os.path.lexists(location)
        self.resumed = location is not None and not is_new
        async with jobs.open_for_crawl(location) as job:
            if isinstance(location, SharedJobLocation):
                self.resumed = await job.get("settings") is not None
            if (await job.statistics()).pass_number:  # it compares, with or without the flag
                self.outputs = outputs = outputs.with_option("recrawl")
            try:
                async with outputs.reserve(owner=job):
                    await self._crawl_into(outputs, job, show)
            finally:
                job.remove_on_close = is_new and self._engine is None
            self.retryable = await job.count_retryable()
            written = outputs.written
            is_needed = self.retryable or written.unwritten_items or written.has_failures
            if self.is_complete and not is_needed and location == outputs.implicit_job:
                job.remove_on_close = not await job.get("named")
            if self.is_complete:  # last of all: if a kill comes sooner, the pass is resumed
                await passes.advance(job, PassStage.DELIVERING, None)

    @asynccontextmanager
    async def stream(self, feed: Feed) -> AsyncIterator[tuple[Job, Engine, Delivery, Cursor]]:
        """Crawl what `feed` queues during the block, which reads the results after the cursor."""
        async with (
            jobs.open_for_crawl(self.location) as job,
            self._open_resources(job) as resources,
        ):
            start = await job.cursor(STREAM) or Cursor()
            async with self._open_engine(resources, feed) as engine:
                delivery = Delivery(job, engine, STREAM, start.seq, keep=self._keeps_bodies)
                delivery.changed_only = self.config.crawl.changed_only
                yield job, engine, delivery, start
            if engine.is_complete and delivery.has_ended:
                await passes.advance(job, PassStage.DELIVERING, None)
                if notice := self.idle_notice():
                    logger.warning("%s", as_keywords(notice))
        engine.raise_if_logged_out()

    async def work(self) -> None:
        """Work on a job beside any other workers, until it is done. See `jobs.worker_config`."""
        assert self.location is not None
        self.resumed = True
        async with jobs.open_kept(self.location, write=True) as job:
            await jobs.check_plugin_names(job, self._plugin_names)
            if (folder := self.config.crawl.bodies) is not None:
                await trio.to_thread.run_sync(bodies.check, folder, abandon_on_cancel=True)
            async with (
                self._open_resources(job, as_worker=True) as resources,
                self._open_engine(resources, None) as engine,
            ):
                await engine.changed.until(lambda: engine.ended_at is not None)
            self.is_complete = engine.is_complete
            self.retryable = await job.count_retryable() if self.is_complete else 0
        engine.raise_if_logged_out()

    async def submit(self) -> Submission:
        """Store the settings and queue the URLs in a shared job, for workers to fetch."""
        crawl = self.config.crawl
        check_submittable(self.config)
        self._require_urls("submit")
        if crawl.changed_since is not None:
            async with jobs.open_kept(crawl.changed_since):
                pass  # if it is missing, fail here and not in every worker
        async with jobs.open_for_crawl(crawl.job) as job, AsyncExitStack() as stack:
            job.set_claim_timeout(crawl.claim_timeout)
            await stack.enter_async_context(coordinator_for(job).announce(locks.FEED))
            await self._store_settings(job, submitting=True)
            queue = feeds.JobQueue(job, crawl.caps, self._task_factory)
            retried = await self._requeue(job)
            await feeds.feed_iterable(self._start_urls, queue)
            self._task_factory.refuses_secrets = True
            if self._sources:
                urls = read_sources(self._sources, self.config.input)
                await feeds.feed_shared_list(job, urls, queue)
            if self._retry is None:
                await passes.advance(job, PassStage.LISTING, None)
                await passes.advance(job, PassStage.DELIVERING, None)
            pending = (await job.statistics()).pending
            self._was_finished &= not (queue.queued or pending)
            return Submission(
                job.name,
                queue.queued + retried + self._admitted,
                queue.listed - queue.queued if self._retry is None else 0,
                pending,
                [flag_of(name) for name in PER_WORKER if name in self.config.given],
            )

    @property
    def _keeps_bodies(self) -> bool:
        """Whether anything may read a body again after its result was delivered."""
        for_outputs = self.outputs is not None and self.outputs.reads_bodies_again
        has_finish_hooks = any(plugin._finish for plugin in self._plugins)
        return self.location is not None or for_outputs or has_finish_hooks

    def _require_urls(self, verb: str) -> None:
        if not (self._sources or self._start_urls or self._replay) and self._retry is None:
            raise ConfigError(
                f"There is nothing to {verb}; name a file of URLs, a URL, or - for stdin."
            )

    async def _crawl_into(self, outputs: Outputs, job: Job, show: Show | None) -> None:
        is_shared = isinstance(self.location, SharedJobLocation)

        async def feed(engine: Engine) -> None:
            # A retry queues nothing here, but the end of its feed releases the FEED lock.
            if self._retry is not None or not self._sources:
                return
            urls = read_sources(self._sources, self.config.input)
            if is_shared:
                await feeds.feed_shared_list(job, urls, engine)
            else:
                await feeds.feed_blocking(urls, engine)

        async with self._open_resources(job) as resources:
            last_before = await job.last_seq()
            await self._requeue(job)
            if self._retry is None and (self.config.crawl.job or self.config.crawl.recrawl):
                await job.set("named", True)
            reader, cursor = await outputs.claim(job)
            if is_shared and self._retry is not None and reader == STREAM:
                cursor = Cursor(last_before)  # print the retried URLs, not all that workers fetched
            async with (
                outputs.open_live(job, cursor, show, resumable=self.location is not None) as live,
                self._open_engine(resources, feed) as engine,
            ):
                delivery = Delivery(job, engine, reader, live.seq, keep=self._keeps_bodies)
                while taken := await delivery.take():
                    await live.write(taken)
                    delivery.confirm(live.cursor, len(taken))
        await outputs.finish(job, live)
        if isinstance(resources.baseline, Job):
            outputs.written.uncompared = len(resources.baseline.damaged)
        self.is_complete = engine.is_complete
        engine.raise_if_logged_out()

    async def _store_settings(self, job: Job, *, submitting: bool = False) -> None:
        crawl = self.config.crawl
        for other in filter(None, (self._replay, crawl.changed_since)):
            if is_same_location(other, job.location):
                raise ConfigError(f"{other} is this crawl's own job; give this crawl another one.")
        if crawl.bodies is not None:
            await trio.to_thread.run_sync(bodies.prepare, crawl.bodies, abandon_on_cancel=True)
        await jobs.store_settings(
            job, self._plugin_names, crawl, self._backend, self.config.command, submitting
        )
        if crawl.recrawl and self._retry is None:
            await passes.begin(job, delivers=not submitting)
        self._admitted = await caps.apply(job, crawl.caps)
        self._was_finished = self._retry is None and await passes.is_finished(job)

    async def _requeue(self, job: Job) -> int:
        """Queue the URLs to retry, if this is a retry. Returns how many."""
        if self._retry is None:
            return 0

        def read_secrets() -> None:
            listed = read_sources(self._sources, self.config.input)
            for url in itertools.chain(self._start_urls, listed):
                self._task_factory.task_for(url)

        await trio.to_thread.run_sync(read_secrets, abandon_on_cancel=True)
        queued, left = await job.retry(self._retry, self._task_factory.can_fetch)
        if left:
            logger.warning(
                "URLs that need a password or headers keep their records (%s of them), since a job "
                "does not store those. To retry them, add their list: trawl retry JOB LIST",
                f"{left:,}",
            )
        return queued

    @asynccontextmanager
    async def _open_resources(
        self, job: Job, *, as_worker: bool = False
    ) -> AsyncIterator[EngineResources]:
        """Any run but a worker's stores its settings, and must then give the engine a feed."""
        settings, coordinator = self.config.crawl, coordinator_for(job)
        job.set_claim_timeout(settings.claim_timeout)
        is_alone = job.path is not None or not await job.is_running()
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            await enter(coordinator.announce(locks.RUN))
            since = settings.changed_since
            earlier = None if since is None else await enter(jobs.open_kept(since))
            renderer = self._renderer or await enter(self._open_backend())
            replayed = await enter(jobs.open_kept(self._replay)) if self._replay else None
            check_plugins(self._plugins, renderer, settings)
            if not as_worker:
                # Workers can join once there are settings, and must not find the job done. The
                # end of the feed releases this lock.
                await enter(coordinator.announce(locks.FEED, renew=False))
                await self._store_settings(job)
            counts = await job.statistics()
            logouts = counts.endings.get((Outcome.FAILED, Reason.LOGGED_OUT), 0)
            # Another worker may have written their records already, and would write them twice.
            tries_again = logouts and self._retry is None and is_alone
            baseline = earlier or (PreviousVersions(job) if counts.pass_number else None)
            await enter(keep_learned(renderer, job))
            if Capability.STORED in renderer.capabilities:
                settings = attrs.evolve(settings, ignore_robots=True, delay=0, retries=0)
            elif tries_again:  # this run may have a new login
                await job.retry([Reason.LOGGED_OUT], lambda task: task.method == "GET")
            yield EngineResources(
                job=job,
                coordinator=coordinator,
                settings=settings,
                renderer=renderer,
                files=await enter(open_files(renderer, self._backend)),
                plugins=await enter(open_lifespans(self._plugins)),
                baseline=baseline,
                replayed=replayed,
                task_factory=self._task_factory,
                use=self._page_use(is_compared=baseline is not None),
                earlier_logouts=logouts,
                shared=self._shared,
                scope=self._scope,
            )

    def _page_use(self, *, is_compared: bool) -> PageUse:
        """A program may read anything, and a comparison reads the text."""
        crawl = self.config.crawl
        use = WHOLE_PAGE if self.outputs is None else self.outputs.page_use
        return attrs.evolve(
            use,
            keys=use.keys | {"text"} if is_compared else use.keys,
            select=crawl.select,
            main_content=crawl.main_content,
            follows_links=crawl.follow is not None,
            extraction=Extraction(crawl.extract, crawl.each) if crawl.extract else None,
        )

    def _open_backend(self) -> AbstractAsyncContextManager[Renderer]:
        """The engine puts page options on each request, and knows which site headers are for."""
        settings = self.config.renderer
        unset = ["header"] if settings.backend in BUILT_IN else options_of(PageSettings)
        return open_backend(attrs.evolve(settings, **dict.fromkeys(unset)))  # type: ignore[arg-type]

    @asynccontextmanager
    async def _open_engine(
        self, resources: EngineResources, feed: Feed | None
    ) -> AsyncIterator[Engine]:
        engine = Engine(resources, await resources.job.statistics())
        sampler = Sampler(engine, resources.job)

        async def run_engine() -> None:
            async with timeouts.prefer_cancellation():
                await engine.run()

        async with timeouts.timeout_if_cancelled(resources.job):
            try:
                async with open_background() as nursery:
                    self._engine, self._sampler = engine, sampler
                    nursery.start_soon(timeouts.limit_reconnects_at_end, resources.job, STOP_GRACE)
                    nursery.start_soon(self._feed_all, resources, feed, engine)
                    nursery.start_soon(sampler.keep_sampling)
                    nursery.start_soon(run_engine)
                    try:
                        yield engine
                    except BaseException:
                        resources.job.set_timeout(timeouts.ABORT_GRACE)
                        raise
            except BaseException:
                # The store may be what failed, and the first error is the one to report.
                with trio.CancelScope(shield=True), suppress(SetupError):
                    await engine.flush()
                    await sampler.store_last()
                raise
            await engine.flush()
            await sampler.store_last()

    async def _feed_all(
        self, resources: EngineResources, feed: Feed | None, engine: Engine
    ) -> None:
        # Every worker has the plugins, and so the headers and logins of their URLs.
        await feeds.feed_iterable(self._start_urls, engine)
        self._task_factory.refuses_secrets = isinstance(self.location, SharedJobLocation)
        listed_before = engine.listed
        if feed is not None:
            async with resources.coordinator.announce(locks.FEED):
                await feed(engine)
                await engine.until_queued()
                if self._retry is None and resources.baseline is not None:
                    await passes.advance(resources.job, PassStage.LISTING, PassStage.DELIVERING)
        if resources.replayed is not None and engine.listed == listed_before:
            await feeds.feed_stored(resources.replayed, engine, listed=True)
            # Last, so that the plugins' own follows, with their handlers and data, come first.
            await engine.until_idle()
            await feeds.feed_stored(resources.replayed, engine, listed=False)
        if resources.baseline is not None:
            await engine.until_idle()
            await queue_missing(resources.baseline, resources.job, engine.feed)
        engine.end_feed()
