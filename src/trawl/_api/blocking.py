"""A crawl for code that is not on trio: it runs in a thread of its own."""

import concurrent.futures
import functools
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import trio

from trawl._api.crawls import Crawl, open_crawl
from trawl._api.feeds import Blocking
from trawl._model.errors import SetupError
from trawl._model.request import Request
from trawl._model.result import Result
from trawl._model.statistics import CrawlStatistics


class Results:
    """The results of a running crawl, as they are committed. Made by `crawl`."""

    _crawl: Crawl
    _token: trio.lowlevel.TrioToken

    def __init__(self) -> None:
        self._opened = threading.Event()
        self._ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._scope = trio.CancelScope()
        self._left = trio.Event()
        self._opener = threading.current_thread()

    def __iter__(self) -> Self:
        self._tell(functools.partial(self._crawl._progress.start_loop, threading.current_thread()))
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

    def _work(self, urls: Blocking, options: dict[str, Any]) -> None:
        try:
            trio.run(self._hold, urls, options)
            self._ended.set_result(None)
        except BaseException as error:  # noqa: ASYNC103  (raised again in the caller's thread)
            self._ended.set_exception(error)
        finally:
            self._opened.set()

    async def _hold(self, urls: Blocking, options: dict[str, Any]) -> None:
        self._token = trio.lowlevel.current_trio_token()
        with self._scope:
            async with open_crawl(urls, **options) as self._crawl:
                self._crawl._progress.opener = self._opener
                self._opened.set()
                try:
                    await self._left.wait()
                finally:
                    self._last_statistics = self._crawl.statistics()

    def _tell(self, signal: Any) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(signal)


@contextmanager
def crawl(urls: Iterable[str | Request] = (), **options: Any) -> Iterator[Results]:
    """`open_crawl` for scripts, notebooks and threads. `urls` is read from another thread."""
    if isinstance(urls, str | bytes | Request) or not isinstance(urls, Iterable):
        raise SetupError("A crawl takes an iterable of URLs; put a single one in a list.")
    if "renderer" in options:
        raise SetupError("A renderer belongs to its own event loop; name a backend instead.")
    results = Results()
    thread = threading.Thread(target=results._work, args=(Blocking(urls), options), daemon=True)
    thread.start()
    try:
        results._opened.wait()
        if results._ended.done():
            results._ended.result()
        yield results
        results._tell(results._left.set)
        results._ended.result()
    finally:
        while thread.is_alive():
            if hasattr(results, "_token"):
                results._tell(results._scope.cancel)
            thread.join(0.1)
