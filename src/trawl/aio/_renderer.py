"""Calling trio from asyncio: blocks, a renderer and its tabs."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from trawl._api.portal import HeldBlock, Portal, TrioCall
from trawl._api.renderers import ThreadedRenderer
from trawl._config.keywords import RendererOptions, errors_with_keywords
from trawl._model.credentials import StorageState
from trawl._model.page import Page
from trawl._model.renderer import OPEN_GATE, Gate, Tab
from trawl._model.request import Request
from trawl.aio._waiting import wait_through_cancels, watch

_T = TypeVar("_T")

STATISTICS_TIMEOUT = 0.05  # the longest that the loop waits for fresh ones


class AsyncioTab:
    """A `Tab` for asyncio."""

    def __init__(self, tab: Tab, portal: Portal) -> None:
        self._tab = tab
        self._portal = portal

    async def goto(self, url: str | Request, gate: Gate = OPEN_GATE) -> Page:
        return await self._call(self._tab.goto, url, gate)

    async def click(self, selector: str) -> None:
        await self._call(self._tab.click, selector)

    async def fill(self, selector: str, text: str) -> None:
        await self._call(self._tab.fill, selector, text)

    async def press(self, key: str) -> None:
        await self._call(self._tab.press, key)

    async def wait_for(self, selector: str) -> None:
        await self._call(self._tab.wait_for, selector)

    async def evaluate(self, script: str) -> Any:
        return await self._call(self._tab.evaluate, script)

    async def snapshot(self) -> Page:
        return await self._call(self._tab.snapshot)

    async def storage_state(self) -> StorageState:
        return await self._call(self._tab.storage_state)

    async def _call(self, method: Callable[..., Awaitable[_T]], *args: object) -> _T:
        return await run(self._portal, TrioCall(partial(method, *args)))


class AsyncioRenderer(ThreadedRenderer):
    """A `Renderer` for asyncio. By the time that a cancelled call raises, its session is free."""

    async def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        """Any status is a Page. Raises RenderError if there is none."""
        return await run(self._block.portal, TrioCall(partial(self._render, request, gate)))

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[Tab]:
        """A real tab, for the length of the block."""
        async with holding(block := self._tab_block()):
            yield AsyncioTab(block.value, block.portal)


@asynccontextmanager
async def open_asyncio_renderer(
    backend: str, options: RendererOptions
) -> AsyncIterator[AsyncioRenderer]:
    renderer = AsyncioRenderer(backend, options, STATISTICS_TIMEOUT)
    async with holding(renderer._block):
        yield renderer


@asynccontextmanager
async def holding(block: HeldBlock[Any, Any]) -> AsyncIterator[None]:
    try:
        with errors_with_keywords():
            block.open()
            await watch(block.opened).wait()
            block.opened.result()
            yield
    except BaseException as error:
        with suppress(Exception):  # the first error is the one to report
            await _wait(block.close(error))  # noqa: ASYNC102  (it outlasts cancellation)
        raise
    else:
        await _wait(block.close(None))
    finally:
        block.join()


async def run(portal: Portal, call: TrioCall[_T]) -> _T:
    return await _wait(portal.start(call))


async def _wait(call: TrioCall[_T]) -> _T:
    await wait_through_cancels(call.future, call.cancel)
    return call.future.result()
