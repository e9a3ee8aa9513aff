"""A crawl, embedded in a trio program."""

import collections
import functools
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Self

import trio

from trawl._api import jobs
from trawl._api.feeds import feed_iterable
from trawl._api.renderers import open_backend, open_files
from trawl._engine.delivery import STREAM, Delivery
from trawl._engine.engine import Engine
from trawl._model.errors import SetupError
from trawl._model.option import options_of, pick, refuse_unknown
from trawl._model.renderer import Renderer
from trawl._model.request import Request
from trawl._model.result import Result
from trawl._model.scopes import open_background
from trawl._model.settings import CrawlSettings, RendererSettings
from trawl._model.statistics import CrawlStatistics
from trawl._model.task import Cursor
from trawl._store.job import Job

Urls = Iterable[str | Request] | AsyncIterable[str | Request]


class Crawl:
    """The results of a running crawl, as they are committed. Made by `open_crawl`."""

    def __init__(self, engine: Engine, delivery: Delivery) -> None:
        self._engine = engine
        self._delivery = delivery
        self._taken: collections.deque[tuple[int, Result]] = collections.deque()
        self._in_hand: int | None = None
        self._lock = trio.Lock()
        self._closed = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Result:
        if self._closed:
            raise trio.ClosedResourceError("This crawl is closed: read it inside its `async with`.")
        self._confirm()
        async with self._lock:
            if not self._taken:
                self._taken += await self._delivery.take()
            if not self._taken:
                raise StopAsyncIteration
            self._confirm()
            self._in_hand, result = self._taken.popleft()
            return result

    def statistics(self) -> CrawlStatistics:
        return self._engine.statistics()

    def _confirm(self) -> None:
        # A result counts as delivered once its reader has come back for more, or left in peace.
        if self._in_hand is not None:
            self._delivery.confirm(self._in_hand, 1)
            self._in_hand = None


@asynccontextmanager
async def open_engine(
    job: Job, renderer: Renderer, settings: CrawlSettings, feed: Callable[[Engine], Awaitable[None]]
) -> AsyncIterator[Engine]:
    async def feed_to_the_end() -> None:
        await feed(engine)
        engine.end_feed()

    async with open_files(renderer) as files:
        engine = Engine(job, renderer, files, settings, await job.statistics())
        try:
            async with open_background() as nursery:
                nursery.start_soon(feed_to_the_end)
                nursery.start_soon(engine.run)
                yield engine
        except BaseException:
            # The store may be what failed, and the first error is the one to report.
            with trio.CancelScope(shield=True), suppress(SetupError):
                await engine.flush()
            raise
        await engine.flush()


@asynccontextmanager
async def open_crawl(
    urls: Urls, *, renderer: Renderer | None = None, **options: Any
) -> AsyncIterator[Crawl]:
    """Crawl `urls` for the length of the block. Options are named like their flags.

    Without a `renderer`, one is opened for this crawl, and its options are accepted too.
    """
    if isinstance(urls, str | bytes | Request):
        raise SetupError("A crawl takes an iterable of URLs; put a single one in a list.")
    known = options_of(CrawlSettings, RendererSettings)
    refuse_unknown(options, known, "open_crawl")
    if renderer is not None and (its_own := options.keys() - options_of(CrawlSettings).keys()):
        raise SetupError(f"{min(its_own)} belongs to the renderer; pass it to open_renderer.")
    settings = pick(CrawlSettings, options)
    backend = pick(RendererSettings, options) if renderer is None else None
    async with AsyncExitStack() as stack:
        job = await stack.enter_async_context(jobs.open_for_crawl(settings.job))
        await jobs.remember_settings(job, settings, backend)
        start = await job.cursor(STREAM) or Cursor()
        if backend is not None:
            renderer = await stack.enter_async_context(open_backend(backend))
        assert renderer is not None
        feed = functools.partial(feed_iterable, urls)
        engine = await stack.enter_async_context(open_engine(job, renderer, settings, feed))
        crawl = Crawl(engine, Delivery(job, engine, STREAM, start.seq, keep=bool(settings.job)))
        try:
            yield crawl
            crawl._confirm()
        finally:
            crawl._closed = True
