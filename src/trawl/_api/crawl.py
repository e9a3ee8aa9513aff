"""A crawl for programs: on trio, or blocking."""

import collections
import concurrent.futures
import threading
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, Self, Unpack

import trio

from trawl._api.feeds import BlockingUrls, feed_iterable
from trawl._api.runner import CrawlRunner, Plugins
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
from trawl._store.job import Job

Urls = Iterable[str | Request] | AsyncIterable[str | Request]

_NOT_A_LIST = "A crawl takes an iterable of URLs; put a single one in a list."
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
        self._closed = False

    def __aiter__(self) -> Self:
        self._progress.start_loop(trio.lowlevel.current_task())
        return self

    async def __anext__(self) -> Result:
        return await self._next_for(trio.lowlevel.current_task())

    async def _next_for(self, reader: object) -> Result:
        if self._closed:
            raise trio.ClosedResourceError("This crawl is closed: read it inside its `async with`.")
        if self._progress.finish(reader):
            self._confirm(0)
        async with self._lock:
            while not self._taken:
                if not (taken := await self._delivery.take()):
                    await self._read_final_items()
                    raise StopAsyncIteration
                self._taken += (each for each in taken if self._progress.is_due(each[0]))
            seq, result = self._taken.popleft()
            self._progress.hand_out(seq, reader)
            self._confirm(1)
            return result

    def statistics(self) -> CrawlStatistics:
        return self._engine.statistics()

    async def _read_final_items(self) -> None:
        items, after = [], 0
        while self._engine.is_complete and (some := await self._job.final_items(after)):
            items += [item for _, item in some]
            after = some[-1][0]
        self.items = items

    def _confirm(self, handed_out: int) -> None:
        self._delivery.confirm(self._progress.cursor, handed_out)


@asynccontextmanager
async def open_crawl(
    urls: Urls = (),
    *,
    renderer: Renderer | None = None,
    plugins: Plugins = (),
    **options: Unpack[CrawlOptions],
) -> AsyncIterator[Crawl]:
    """Crawl `urls` for the length of the block. Options are named like their flags.

    Without a `renderer`, one is opened for this crawl, and its options are accepted too.
    """
    require_trio("open_crawl")
    with errors_with_keywords():
        if isinstance(urls, str | bytes | Request):
            raise ConfigError(_NOT_A_LIST)
        refuse_unknown(options, options_of(CrawlSettings, RendererSettings), "open_crawl")
        of_renderer = options_of(RendererSettings).keys() - options_of(PageSettings).keys()
        if renderer is not None and (names := options.keys() & of_renderer):
            raise ConfigError(f"{min(names)} belongs to the renderer; pass it to open_renderer.")
        runner = CrawlRunner(Config.parse(options), plugins=plugins, renderer=renderer)
        feed = urls.feed if isinstance(urls, BlockingUrls) else partial(feed_iterable, urls)
        async with runner.stream(feed) as (job, engine, delivery, start):
            crawl = Crawl(job, engine, delivery, start)
            try:
                yield crawl
                if crawl._progress.leave():
                    crawl._confirm(0)
            finally:
                crawl._closed = True


class Results:
    """The results of a running crawl, as they are committed. Made by `crawl`.

    The crawl runs on trio, in a thread of its own. Any thread may read the results.
    """

    _crawl: Crawl
    _token: trio.lowlevel.TrioToken

    def __init__(self) -> None:
        self._opened = threading.Event()
        self._ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._scope = trio.CancelScope()
        self._left = trio.Event()
        self._opener = threading.current_thread()

    def __iter__(self) -> Self:
        self._call_soon(partial(self._crawl._progress.start_loop, threading.current_thread()))
        return self

    def __next__(self) -> Result:
        try:
            reader = threading.current_thread()
            return trio.from_thread.run(self._crawl._next_for, reader, trio_token=self._token)
        except StopAsyncIteration:
            raise StopIteration from None
        except (trio.RunFinishedError, trio.Cancelled, trio.ClosedResourceError):  # noqa: ASYNC103
            pass
        self._ended.result()
        raise trio.ClosedResourceError("This crawl is closed: read it inside its `with`.")

    @property
    def items(self) -> list[dict[str, Any]]:
        """What finish hooks emitted, once the results end."""
        return self._crawl.items

    def statistics(self) -> CrawlStatistics:
        with suppress(trio.RunFinishedError):
            return trio.from_thread.run_sync(self._crawl.statistics, trio_token=self._token)
        return self._last_statistics

    def _run_thread(self, urls: BlockingUrls, options: dict[str, Any]) -> None:
        try:
            trio.run(self._keep_open, urls, options)
            self._ended.set_result(None)
        except BaseException as error:  # noqa: ASYNC103  (raised again in the caller's thread)
            self._ended.set_exception(error)
        finally:
            self._opened.set()

    async def _keep_open(self, urls: BlockingUrls, options: dict[str, Any]) -> None:
        self._token = trio.lowlevel.current_trio_token()
        with self._scope:
            async with open_crawl(urls, **options) as self._crawl:
                self._crawl._progress.opener = self._opener
                self._opened.set()
                try:
                    await self._left.wait()
                finally:
                    self._last_statistics = self._crawl.statistics()

    def _call_soon(self, function: Callable[[], object]) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(function)


@contextmanager
def crawl(
    urls: Iterable[str | Request] = (), *, plugins: Plugins = (), **options: Unpack[CrawlOptions]
) -> Iterator[Results]:
    """`open_crawl` for scripts, notebooks and threads. `urls` is read from another thread."""
    if isinstance(urls, str | bytes | Request) or not isinstance(urls, Iterable):
        raise ConfigError(_NOT_A_LIST)
    if "renderer" in options:
        raise ConfigError("A renderer belongs to its own event loop; name a backend instead.")
    results = Results()
    thread = threading.Thread(
        target=results._run_thread,
        args=(BlockingUrls(urls), {"plugins": plugins, **options}),
        daemon=True,
    )
    thread.start()
    try:
        results._opened.wait()
        if results._ended.done():
            results._ended.result()
        yield results
        results._call_soon(results._left.set)
        results._ended.result()
    finally:
        while thread.is_alive():
            if hasattr(results, "_token"):
                results._call_soon(results._scope.cancel)
            thread.join(0.1)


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
