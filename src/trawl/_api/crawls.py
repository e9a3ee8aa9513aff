"""A crawl, embedded in a trio program."""

import collections
import functools
import os
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any, Self

import trio

from trawl._api import jobs
from trawl._api.feeds import Blocking, feed_iterable
from trawl._api.wiring import Wiring
from trawl._engine.delivery import STREAM, Delivery
from trawl._engine.engine import Engine
from trawl._model.errors import SetupError
from trawl._model.option import options_of, refuse_unknown
from trawl._model.renderer import Renderer
from trawl._model.request import Request
from trawl._model.result import Result
from trawl._model.settings import CrawlSettings, RendererSettings
from trawl._model.statistics import CrawlStatistics
from trawl._model.task import Cursor
from trawl._plugin.plugin import Plugin
from trawl._store.job import Job

Urls = Iterable[str | Request] | AsyncIterable[str | Request]


class Crawl:
    """The results of a running crawl, as they are committed. Made by `open_crawl`."""

    def __init__(self, job: Job, engine: Engine, delivery: Delivery) -> None:
        self.items: list[dict[str, Any]] = []  # what finish hooks emitted, once the results end
        self._job = job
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
                await self._read_final_items()
                raise StopAsyncIteration
            self._confirm()
            self._in_hand, result = self._taken.popleft()
            return result

    def statistics(self) -> CrawlStatistics:
        return self._engine.statistics()

    async def _read_final_items(self) -> None:
        items, after = [], 0
        while self._engine.is_complete and (some := await self._job.final_items(after)):
            items += [item for _, item in some]
            after = some[-1][0]
        self.items = items

    def _confirm(self) -> None:
        # A result counts as delivered once its reader has come back for more, or left in peace.
        if self._in_hand is not None:
            self._delivery.confirm(self._in_hand, 1)
            self._in_hand = None


@asynccontextmanager
async def open_crawl(
    urls: Urls = (),
    *,
    renderer: Renderer | None = None,
    plugins: Iterable[Plugin | str | os.PathLike[str]] = (),
    **options: Any,
) -> AsyncIterator[Crawl]:
    """Crawl `urls` for the length of the block. Options are named like their flags.

    Without a `renderer`, one is opened for this crawl, and its options are accepted too.
    """
    if isinstance(urls, str | bytes | Request):
        raise SetupError("A crawl takes an iterable of URLs; put a single one in a list.")
    refuse_unknown(options, options_of(CrawlSettings, RendererSettings), "open_crawl")
    wiring = Wiring(options, plugins=plugins, renderer=renderer)
    feed = urls.feed if isinstance(urls, Blocking) else functools.partial(feed_iterable, urls)
    async with (
        jobs.open_for_crawl(wiring.settings.job) as job,
        wiring.open_parts(job) as parts,
    ):
        start = await job.cursor(STREAM) or Cursor()
        keep = wiring.settings.job is not None or wiring.reads_bodies_again
        async with wiring.open_engine(parts, feed) as engine:
            crawl = Crawl(job, engine, Delivery(job, engine, STREAM, start.seq, keep=keep))
            try:
                yield crawl
                crawl._confirm()
            finally:
                crawl._closed = True
