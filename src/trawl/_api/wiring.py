"""From options to a running engine, for the library and the command line alike."""

import itertools
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import attrs
import trio

from trawl._api import jobs
from trawl._api.feeds import feed_iterable, feed_stored
from trawl._api.renderers import BUILT_IN, open_backend, open_files
from trawl._api.samples import Sampler
from trawl._config.option import options_of, pick
from trawl._config.settings import CrawlSettings, PageSettings, RendererSettings
from trawl._engine import changes
from trawl._engine.attempt import Parts
from trawl._engine.coordination import STOP_GRACE, coordinator_for
from trawl._engine.engine import Engine
from trawl._engine.handlers import check_plugins, open_lifespans
from trawl._engine.tasks import Listed, TaskFactory
from trawl._model.errors import Reason, SetupError
from trawl._model.extraction import Extraction
from trawl._model.location import is_same_location
from trawl._model.nurseries import open_background
from trawl._model.page_options import Capability
from trawl._model.renderer import Renderer
from trawl._model.request import Request
from trawl._model.result import Outcome
from trawl._model.statistics import JobStatistics
from trawl._plugin.loading import load_plugins
from trawl._plugin.plugin import Plugin
from trawl._store import bodies, locks
from trawl._store.database import NoAnswer
from trawl._store.job import Job

Feed = Callable[[Engine], Awaitable[None]]

logger = logging.getLogger("trawl")

_ABORT_GRACE = 3.0  # for each answer of the store, once a crawl is cancelled or has failed


async def _hurry_when_cancelled(job: Job) -> None:
    """A commit is shielded, and must not keep a crawl that is ending waiting for its database."""
    try:
        await trio.sleep_forever()
    finally:
        job.transactions.reconnect_timeout = STOP_GRACE


@asynccontextmanager
async def _timeout_if_cancelled(job: Job) -> AsyncIterator[None]:
    """Nor must a server that hangs hold a cancelled crawl for ever."""
    has_ended = False

    async def watch() -> None:
        try:
            await trio.sleep_forever()
        finally:
            if not has_ended:
                job.set_timeout(_ABORT_GRACE)

    async with open_background() as nursery, _cancellation_first():
        nursery.start_soon(watch)
        yield
        has_ended = True


@asynccontextmanager
async def _cancellation_first() -> AsyncIterator[None]:
    """The timeout that a cancellation set off must not take its place."""
    try:
        yield
    except NoAnswer:
        await trio.lowlevel.checkpoint_if_cancelled()
        raise


async def _run(engine: Engine) -> None:
    async with _cancellation_first():
        await engine.run()


class Wiring:
    """Checks all that it can when it is made."""

    def __init__(
        self,
        options: Mapping[str, object],
        *,
        plugins: Iterable[Plugin | str | os.PathLike[str]] = (),
        renderer: Renderer | None = None,
        archive: bool = False,
    ) -> None:
        if renderer is not None:
            its_own = (
                options.keys()
                & options_of(RendererSettings).keys() - options_of(PageSettings).keys()
            )
            if its_own:
                raise SetupError(
                    f"{min(its_own)} belongs to the renderer; pass it to open_renderer."
                )
        self.settings = pick(CrawlSettings, options)
        self._backend = pick(RendererSettings, options) if renderer is None else None
        self._renderer = renderer
        self._replay = self._backend.replay if self._backend else None
        self.sampler: Sampler | None = None  # once there is an engine
        self._selectors = Extraction(self.settings.extract, self.settings.each).selectors
        given = [plugins] if isinstance(plugins, Plugin | str) else plugins
        self._plugins = load_plugins([*given, *self.settings.plugin])
        self.task_factory = TaskFactory(
            self.settings, archive=archive, has_plugins=bool(self._plugins)
        )
        if self.settings.depth and not (self.settings.follow or self._plugins):
            raise SetupError("--depth limits the links that are followed; add --follow host.")

    @property
    def plugin_names(self) -> list[str]:
        return sorted(plugin.name for plugin in self._plugins)

    @property
    def start_urls(self) -> list[str | Request]:
        return [url for plugin in self._plugins for url in plugin.start]

    @property
    def brings_urls(self) -> bool:
        return self._replay is not None or bool(self.start_urls)

    @property
    def reads_bodies_again(self) -> bool:
        return any(plugin._finish for plugin in self._plugins)

    def unmatched_selectors(self, job: JobStatistics) -> list[str]:
        tried = self._selectors if job.outcomes[Outcome.OK] else []
        return [selector for selector in tried if f"matched:{selector}" not in job.tally]

    async def remember(
        self, job: Job, *also_stored: attrs.AttrsInstance, submitting: bool = False
    ) -> None:
        for other in filter(None, (self._replay, self.settings.changed_since)):
            if is_same_location(other, job.place):
                raise SetupError(f"{other} is this crawl's own job; give this crawl another one.")
        if self.settings.bodies is not None:
            await trio.to_thread.run_sync(
                bodies.prepare, self.settings.bodies, abandon_on_cancel=True
            )
        names = self.plugin_names
        await jobs.remember_settings(
            job, names, self.settings, self._backend, *also_stored, submitting=submitting
        )

    async def retry(self, job: Job, reasons: Collection[Reason], listed: Iterable[Listed]) -> int:
        """Queue again what can be fetched. `listed` gives only its passwords and headers."""

        def read_secrets() -> None:
            for url in itertools.chain(self.start_urls, listed):
                self.task_factory.task_for(url)

        await trio.to_thread.run_sync(read_secrets, abandon_on_cancel=True)
        queued, left = await job.retry(reasons, self.task_factory.can_fetch)
        if left:
            logger.warning(
                "URLs that need a password or headers keep their records (%s of them), since a job "
                "does not store those. To retry them, add their list: trawl retry JOB LIST",
                f"{left:,}",
            )
        return queued

    @asynccontextmanager
    async def open_parts(
        self, job: Job, *also_stored: attrs.AttrsInstance, joining: bool = False
    ) -> AsyncIterator[Parts]:
        """One who is `joining` has taken the settings from the job, and leaves them as they are."""
        settings = self.settings
        job.set_claim_timeout(settings.claim_timeout)
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            coordinator = coordinator_for(job)
            await enter(coordinator.announce(locks.RUN))
            since = settings.changed_since
            earlier = None if since is None else await enter(jobs.open_kept(since))
            renderer = self._renderer or await enter(open_backend(self._backend_for_the_crawl()))
            check_plugins(self._plugins, renderer, settings)
            if not joining:
                # Workers can join once there are settings, and must not find the job done.
                await enter(coordinator.announce(locks.FEED, renew=False))
                # Only now, so that a crawl that cannot start leaves the job as it was.
                await self.remember(job, *also_stored)
            if Capability.STORED in renderer.capabilities:
                settings = attrs.evolve(settings, ignore_robots=True, delay=0, retries=0)
            yield Parts(
                job=job,
                coordinator=coordinator,
                settings=settings,
                renderer=renderer,
                files=await enter(open_files(renderer, self._backend)),
                plugins=await enter(open_lifespans(self._plugins)),
                earlier=earlier,
                task_factory=self.task_factory,
            )

    @asynccontextmanager
    async def open_engine(self, parts: Parts, feed: Feed | None) -> AsyncIterator[Engine]:
        engine = Engine(parts, await parts.job.statistics())
        self.sampler = sampler = Sampler(engine, parts.job)
        async with _timeout_if_cancelled(parts.job):
            try:
                async with open_background() as nursery:
                    nursery.start_soon(_hurry_when_cancelled, parts.job)
                    nursery.start_soon(self._feed_to_the_end, parts, feed, engine)
                    nursery.start_soon(sampler.keep_sampling)
                    nursery.start_soon(_run, engine)
                    try:
                        yield engine
                    except BaseException:
                        parts.job.set_timeout(_ABORT_GRACE)
                        raise
            except BaseException:
                # The store may be what failed, and the first error is the one to report.
                with trio.CancelScope(shield=True), suppress(SetupError):
                    await engine.flush()
                    await sampler.sign_off()
                raise
            await engine.flush()
            await sampler.sign_off()

    async def _feed_to_the_end(self, parts: Parts, feed: Feed | None, engine: Engine) -> None:
        # Every worker has the plugins, and so the headers and logins of their URLs.
        await feed_iterable(self.start_urls, engine)
        engine.task_factory.refuses_secrets = parts.job.path is None
        listed_before = engine.listed
        if feed is not None:
            async with parts.coordinator.announce(locks.FEED):
                await feed(engine)
                await engine.until_queued()
        if self._replay is not None and engine.listed == listed_before:
            async with jobs.open_kept(self._replay) as replayed:
                await feed_stored(replayed, engine, listed=True)
                # Last, so that the plugins' own follows, with their handlers and data, come first.
                await engine.until_idle()
                await feed_stored(replayed, engine, listed=False)
        if parts.earlier is not None:
            await engine.until_idle()
            await changes.queue_missing(parts.earlier, parts.job, engine.feed)
        engine.end_feed()

    def _backend_for_the_crawl(self) -> RendererSettings:
        """The engine puts page options on each request, and knows whom headers are meant for."""
        assert self._backend is not None
        built_in = self._backend.backend in BUILT_IN
        left_to_the_engine = ["header"] if built_in else options_of(PageSettings)
        return attrs.evolve(self._backend, **dict.fromkeys(left_to_the_engine))  # type: ignore[arg-type]
