"""A crawl for programs on trio."""

import collections
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any, Self, Unpack

import trio

from trawl._api.feeds import feed_iterable
from trawl._api.portal import HeldBlock, TrioCall
from trawl._api.renderers import ThreadedRenderer
from trawl._api.runner import CrawlRunner, Feed, Plugins
from trawl._config.keywords import CrawlOptions, errors_with_keywords
from trawl._config.option import options_of, refuse_unknown
from trawl._config.settings import Config, CrawlSettings, PageSettings, RendererSettings
from trawl._engine.engine import Delivery, Engine
from trawl._model.errors import ConfigError
from trawl._model.nurseries import require_trio
from trawl._model.renderer import Renderer
from trawl._model.request import Request
from trawl._model.result import Result
from trawl._model.statistics import CrawlStatistics
from trawl._model.task import Cursor
from trawl._plugin.plugin import Plugin
from trawl._store.job import Job

Urls = Iterable[str | Request] | AsyncIterable[str | Request]

_MAX_UNFINISHED = 1000  # past this, a cursor stores only where the unfinished results begin


class Crawl:
    """The results of a running crawl, as they are committed. Made by `open_crawl`."""

    def __init__(self, job: Job, engine: Engine, delivery: Delivery, start: Cursor) -> None:
        self.items: list[dict[str, Any]] = []  # what finish hooks emitted, once the results end
        self._job = job
        self._engine = engine
        self._delivery = delivery
        self._taken: collections.deque[tuple[int, Result]] = collections.deque()
        self._progress = _ReaderProgress(start, trio.lowlevel.current_task())
        self._lock = trio.Lock()
        self._waiting = trio.CancelScope()  # of the reader that waits for the next results
        self._closed = False

    def __aiter__(self) -> Self:
        self._progress.start_loop(trio.lowlevel.current_task())
        return self

    async def __anext__(self) -> Result:
        _, result = await self._next_for(trio.lowlevel.current_task())
        return result

    async def _next_for(self, reader: object) -> tuple[int, Result]:
        if self._closed:
            raise trio.ClosedResourceError("This crawl is closed: read it inside its `async with`.")
        if self._progress.finish(reader):
            self._confirm(0)
        async with self._lock:
            while not self._taken:
                with trio.CancelScope() as self._waiting:
                    if not (taken := await self._delivery.take()):
                        await self._read_final_items()
                        if not self._taken:
                            raise StopAsyncIteration
                    self._taken += (each for each in taken if self._progress.is_due(each[0]))
            seq, result = self._taken.popleft()
            self._progress.hand_out(seq, reader)
            self._confirm(1)
            return seq, result

    def statistics(self) -> CrawlStatistics:
        return self._engine.statistics()

    def _put_back(self, reader: object, taken: tuple[int, Result]) -> None:
        """Its reader, in another thread, was cancelled while it was on its way."""
        self._progress.take_back(taken[0], reader)
        self._taken.appendleft(taken)
        self._confirm(-1)
        self._waiting.cancel()

    async def _read_final_items(self) -> None:
        items, after = [], 0
        while self._engine.is_complete and (some := await self._job.final_items(after)):
            items += [item for _, item in some]
            after = some[-1][0]
        self.items = items

    def _confirm(self, handed_out: int) -> None:
        self._delivery.confirm(self._progress.cursor, handed_out)


def open_crawl(
    urls: Urls = (),
    *,
    renderer: Renderer | None = None,
    plugins: Plugins = (),
    **options: Unpack[CrawlOptions],
) -> AbstractAsyncContextManager[Crawl]:
    """Crawl `urls` for the length of the block. Options are named like their flags.

    Without a `renderer`, one is opened for this crawl, and its options are accepted too.
    """
    return open_fed_crawl(urls, partial(feed_iterable, urls), renderer, plugins, options)


@asynccontextmanager
async def open_fed_crawl(
    urls: object,
    feed: Feed,
    renderer: Renderer | None,
    plugins: Plugins,
    options: Mapping[str, Any],
    adapt: Callable[[Plugin], Plugin] = lambda plugin: plugin,
) -> AsyncIterator[Crawl]:
    """`open_crawl` for each front end, which has its own way to read `urls` and to run plugins."""
    require_trio("open_crawl")
    with errors_with_keywords():
        if isinstance(urls, str | bytes | Request) or not isinstance(
            urls, Iterable | AsyncIterable
        ):
            raise ConfigError("A crawl takes an iterable of URLs; put a single one in a list.")
        if isinstance(renderer, ThreadedRenderer):
            raise ConfigError(
                "This renderer runs in a thread of its own. Give it to trawl.crawl or "
                "trawl.aio.open_crawl, or use one from trawl.open_renderer."
            )
        refuse_unknown(options, options_of(CrawlSettings, RendererSettings), "open_crawl")
        of_renderer = options_of(RendererSettings).keys() - options_of(PageSettings).keys()
        if renderer is not None and (names := options.keys() & of_renderer):
            raise ConfigError(f"{min(names)} belongs to the renderer; pass it to open_renderer.")
        runner = CrawlRunner(Config.parse(options), plugins=plugins, adapt=adapt, renderer=renderer)
        async with runner.stream(feed) as (job, engine, delivery, start):
            crawl = Crawl(job, engine, delivery, start)
            try:
                yield crawl
                if crawl._progress.leave():
                    crawl._confirm(0)
            finally:
                crawl._closed = True


class ThreadedCrawl:
    """A crawl that runs in a trio thread, for readers in other threads."""

    def __init__(self, block: HeldBlock[Crawl, CrawlStatistics], timeout: float | None) -> None:
        self._block = block
        self._timeout = timeout  # for statistics

    @property
    def items(self) -> list[dict[str, Any]]:
        """What finish hooks emitted, once the results end."""
        return self._block.value.items

    def statistics(self) -> CrawlStatistics:
        return self._block.state(self._timeout)

    def _start_loop(self, reader: object) -> None:
        self._block.portal.call_soon(partial(self._block.value._progress.start_loop, reader))

    def _next_for(self, reader: object) -> TrioCall[tuple[int, Result]]:
        crawl = self._block.value
        return TrioCall(partial(crawl._next_for, reader), undo=partial(crawl._put_back, reader))


def crawl_block(
    opening: Callable[[Renderer | None], AbstractAsyncContextManager[Crawl]],
    renderer: object,
    opener: object,
) -> HeldBlock[Crawl, CrawlStatistics]:
    """A crawl in its renderer's thread, or in one of its own. `opener` is a thread or a task."""
    if not isinstance(renderer, ThreadedRenderer | None):
        raise ConfigError(
            "This renderer belongs to its own event loop. Open one with trawl.renderer or "
            "trawl.aio.open_renderer, or name a backend instead."
        )
    parent = None if renderer is None else renderer._block

    @asynccontextmanager
    async def open_for_opener() -> AsyncIterator[Crawl]:
        async with opening(None if parent is None else parent.value) as crawl:
            crawl._progress.opener = opener
            yield crawl

    closed = "This crawl is closed: read it inside its `with` block."
    return HeldBlock(open_for_opener, closed, Crawl.statistics, parent)


class _ReaderProgress:
    """Which results their readers have finished. A reader is a task or a thread.

    It finishes a result by coming back for the next. The cursor's `seq` lies before every
    unfinished result, and its mark says which of the later ones need not come again.
    """

    def __init__(self, stored: Cursor, opener: object) -> None:
        self.opener = opener
        self._has_other_readers = False
        self._current: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._last: int = stored.mark["last"] if stored.mark else stored.seq
        self._unfinished = collections.OrderedDict.fromkeys(
            stored.mark["unfinished"] if stored.mark else ()
        )

    def is_due(self, seq: int) -> bool:
        return seq > self._last or seq in self._unfinished

    def hand_out(self, seq: int, reader: object) -> None:
        self._has_other_readers |= reader is not self.opener
        self._current[reader] = seq
        self._unfinished[seq] = None
        self._last = max(self._last, seq)

    def take_back(self, seq: int, reader: object) -> None:
        if self._current.get(reader) == seq:
            del self._current[reader]

    def finish(self, reader: object) -> bool:
        if reader not in self._current:
            return False
        del self._unfinished[self._current.pop(reader)]
        return True

    def start_loop(self, reader: object) -> None:
        """Leave the reader's last result unfinished: its loop may have raised, as in a pool."""
        if self._has_other_readers:
            self._current.pop(reader, None)

    def leave(self) -> bool:
        """Finish the opener's last result, unless the block may have caught a reader's error."""
        return not self._has_other_readers and self.finish(self.opener)

    @property
    def cursor(self) -> Cursor:
        if not self._unfinished:
            return Cursor(self._last)
        before = next(iter(self._unfinished)) - 1
        if len(self._unfinished) > _MAX_UNFINISHED:
            return Cursor(before)
        return Cursor(before, {"last": self._last, "unfinished": list(self._unfinished)})
