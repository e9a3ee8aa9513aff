"""The blocking API, for scripts, notebooks and threads."""

import os
import sys
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Self, TypeVar, Unpack

from trawl._api.crawl import ThreadedCrawl, crawl_block, open_fed_crawl
from trawl._api.feeds import feed_from_thread
from trawl._api.portal import HeldBlock, Portal, TrioCall
from trawl._api.renderers import ThreadedRenderer
from trawl._api.runner import Plugins
from trawl._config.keywords import CrawlOptions, RendererOptions, errors_with_keywords
from trawl._model.credentials import StorageState
from trawl._model.errors import ConfigError
from trawl._model.page import Page
from trawl._model.renderer import OPEN_GATE, Gate, Tab
from trawl._model.request import Request
from trawl._model.result import Result

_T = TypeVar("_T")


class BlockingTab:
    """A `Tab` whose calls block. Made by `BlockingRenderer.lease`."""

    def __init__(self, tab: Tab, portal: Portal) -> None:
        self._tab = tab
        self._portal = portal

    def goto(self, url: str | Request, gate: Gate = OPEN_GATE) -> Page:
        return self._call(self._tab.goto, url, gate)

    def click(self, selector: str) -> None:
        self._call(self._tab.click, selector)

    def fill(self, selector: str, text: str) -> None:
        self._call(self._tab.fill, selector, text)

    def press(self, key: str) -> None:
        self._call(self._tab.press, key)

    def wait_for(self, selector: str) -> None:
        self._call(self._tab.wait_for, selector)

    def evaluate(self, script: str) -> Any:
        return self._call(self._tab.evaluate, script)

    def snapshot(self) -> Page:
        return self._call(self._tab.snapshot)

    def storage_state(self) -> StorageState:
        return self._call(self._tab.storage_state)

    def _call(self, method: Callable[..., Awaitable[_T]], *args: object) -> _T:
        return _run(self._portal, TrioCall(partial(method, *args)))


class BlockingRenderer(ThreadedRenderer):
    """A `Renderer` whose calls block. Made by `renderer`. Any number of threads may share it."""

    def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        """Any status is a Page. Raises RenderError if there is none."""
        return _run(self._block.portal, TrioCall(partial(self._render, request, gate)))

    @contextmanager
    def lease(self) -> Iterator[BlockingTab]:
        """A real tab, for the length of the block."""
        with _holding(block := self._tab_block()):
            yield BlockingTab(block.value, block.portal)


class Results(ThreadedCrawl):
    """The results of a running crawl, as they are committed. Made by `crawl`.

    Any thread may read them.
    """

    def __iter__(self) -> Self:
        self._start_loop(threading.current_thread())
        return self

    def __next__(self) -> Result:
        try:
            return _run(self._block.portal, self._next_for(threading.current_thread()))[1]
        except StopAsyncIteration:
            raise StopIteration from None


@contextmanager
def renderer(
    backend: str = "local", **options: Unpack[RendererOptions]
) -> Iterator[BlockingRenderer]:
    """`open_renderer` for scripts, notebooks and threads."""
    opened = BlockingRenderer(backend, options, timeout=None)
    with _holding(opened._block):
        yield opened


@contextmanager
def crawl(
    urls: Iterable[str | Request] = (),
    *,
    renderer: BlockingRenderer | None = None,
    plugins: Plugins = (),
    **options: Unpack[CrawlOptions],
) -> Iterator[Results]:
    """`open_crawl` for scripts, notebooks and threads. `urls` is read from another thread."""
    if isinstance(urls, AsyncIterable) and not isinstance(urls, Iterable):
        raise ConfigError(
            "trawl.crawl takes a plain iterable; give this one to trawl.open_crawl or "
            "trawl.aio.open_crawl."
        )
    feed = partial(feed_from_thread, urls)
    opening = partial(open_fed_crawl, urls, feed, plugins=plugins, options=options)
    with _holding(block := crawl_block(opening, renderer, threading.current_thread())):
        yield Results(block, timeout=None)


@contextmanager
def _holding(block: HeldBlock[Any, Any]) -> Iterator[None]:
    if block.parent is not None:
        _refuse_endless_wait(block.parent.portal)
    try:
        with errors_with_keywords():
            block.open()
            block.opened.result()
            yield
    except BaseException as error:
        # A block that was never left ends with the interpreter, when trio's thread runs no more.
        if not sys.is_finalizing():
            with suppress(Exception):  # the first error is the one to report
                _wait(block.close(error))
        raise
    else:
        _wait(block.close(None))
    finally:
        block.join()


def _run(portal: Portal, call: TrioCall[_T]) -> _T:
    _refuse_endless_wait(portal)
    return _wait(portal.start(call))


def _wait(call: TrioCall[_T]) -> _T:
    try:
        call.future.exception()
    except BaseException:  # Ctrl-C. A second one does not wait for the clean-up.
        call.cancel()
        call.future.exception()
        raise
    return call.future.result()


def _refuse_endless_wait(portal: Portal) -> None:
    if os.getpid() != portal.pid:
        raise ConfigError("This was opened before a fork, by another process. Open one in each.")
    if threading.current_thread() is portal.thread:
        raise ConfigError(
            "A plugin cannot make this blocking call, which would wait for the plugin's own "
            "thread. Give it to trio.to_thread.run_sync."
        )
