"""Calling asyncio from trio: a plugin's hooks and an async list run on the caller's loop."""

import asyncio
import contextvars
import copy
import functools
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import attrs
import trio

from trawl._api.feeds import TaskQueue
from trawl._api.portal import Portal, TrioCall
from trawl._model.nurseries import open_background
from trawl._model.page import Page
from trawl._model.renderer import Tab
from trawl._model.request import Request
from trawl._plugin.plugin import (
    Finish,
    FinishHook,
    LoginHook,
    Middleware,
    PageHandler,
    Plugin,
    Render,
    Visit,
)
from trawl.aio._renderer import AsyncioTab, run
from trawl.aio._waiting import call_soon, watch

_T = TypeVar("_T")

CLEAN_UP_GRACE = 10.0  # a cancelled hook that is still running after this is cancelled again
_SHUTDOWN_GRACE = 1.0
_UNSET = object()


class HookRunner:
    """Runs the user's part of a crawl in asyncio tasks, as if the crawl had awaited it.

    Cancellation, errors and context variables pass both ways, and no task outlives its call.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.portal = Portal("This crawl is closed: use what a hook is given inside that hook.")
        self.portal.explain(None)

    def adapt(self, plugin: Plugin) -> Plugin:
        """A copy that the engine can await."""
        adapted = copy.copy(plugin)
        adapted._handlers = [
            attrs.evolve(each, plugin=adapted, function=_wrapped(self._handle, each.function))
            for each in plugin._handlers
        ]
        adapted._middleware = [_wrapped(self._around, each) for each in plugin._middleware]
        adapted._finish = [_wrapped(self._finish, each) for each in plugin._finish]
        if (login := plugin._login) is not None:
            adapted._login = attrs.evolve(login, function=_wrapped(self._log_in, login.function))
        if plugin._lifespan is not None:
            adapted._lifespan = partial(self._open_lifespan, plugin._lifespan)
        return adapted

    async def feed(self, urls: AsyncIterable[str | Request], queue: TaskQueue) -> None:
        async def add(url: str | Request) -> None:
            await queue.feed([queue.task_factory.task_for(url)], lazily=True)

        # One task reads it all, as a generator may hold a transaction or a timeout.
        async def read() -> None:
            try:
                async for url in urls:
                    await self._on_trio(add, url)
            finally:
                if isinstance(urls, AsyncGenerator):
                    await urls.aclose()  # noqa: ASYNC102  (asyncio cancels only once)

        await self._on_loop(read)

    async def _handle(self, function: PageHandler, visit: Visit) -> None:
        if visit._tab is not None:
            visit._tab = AsyncioTab(visit._tab, self.portal)
        await self._on_loop(function, visit)

    async def _around(self, function: Middleware, request: Request, render: Render) -> Page:
        return await self._on_loop(function, request, partial(self._on_trio, render))

    async def _log_in(self, function: LoginHook, tab: Tab) -> None:
        await self._on_loop(function, AsyncioTab(tab, self.portal))

    async def _finish(self, function: FinishHook, results: Finish) -> None:
        read, keep = partial(self._on_trio, results._read), partial(self._on_trio, results._keep)
        on_loop = Finish(read, keep, results.state)
        await self._on_loop(function, on_loop)
        results._items += on_loop._items

    @asynccontextmanager
    async def _open_lifespan(
        self, lifespan: Callable[[], AbstractAsyncContextManager[Any]]
    ) -> AsyncIterator[Any]:
        entered: Future[tuple[Any, contextvars.Context]] = Future()
        left: Future[None] = Future()
        ended = trio.Event()
        scope = trio.CancelScope(shield=True)  # cancelled handlers clean up with its state

        # One task enters and leaves it, as a TaskGroup needs.
        async def hold() -> None:
            async with lifespan() as state:
                entered.set_result((state, contextvars.copy_context()))
                await watch(left).wait()

        async def run_to_end() -> None:
            with scope:
                await self._on_loop(hold)
            ended.set()

        async with open_background() as nursery:
            nursery.start_soon(run_to_end)
            try:
                await _watch_on_trio(entered).wait()
                state, context = entered.result()
                _adopt(context)
                yield state
                left.set_result(None)
                await ended.wait()
            finally:
                scope.cancel()

    async def _on_trio(self, function: Callable[..., Awaitable[_T]], *args: object) -> _T:
        call = TrioCall(partial(function, *args))
        try:
            return await run(self.portal, call)
        finally:
            _adopt(call.context)

    async def _on_loop(self, function: Callable[..., Awaitable[_T]], *args: object) -> _T:
        context, tasks = contextvars.copy_context(), []
        ended: Future[asyncio.Task[_T]] = Future()

        def start() -> None:
            tasks.append(self._loop.create_task(_awaited(function, *args), context=context))
            tasks[0].add_done_callback(ended.set_result)

        done = _watch_on_trio(ended)
        self._loop.call_soon_threadsafe(start)
        try:
            await done.wait()
        finally:
            while not (ended.done() or self._loop.is_closed()):
                call_soon(self._loop, lambda: tasks[0].cancel())
                with trio.move_on_after(CLEAN_UP_GRACE, shield=True):
                    await done.wait()
            if ended.done() and not ended.result().cancelled():
                ended.result().exception()  # or asyncio would log it as never retrieved
        _adopt(context)
        try:
            return ended.result().result()
        except asyncio.CancelledError as error:  # noqa: ASYNC103  (it is not this task's)
            cancelled = error
        # A program that ends cancels all its tasks, the crawl's owner too. That fails no page.
        await trio.sleep(_SHUTDOWN_GRACE)
        failure = RuntimeError("Its asyncio task was cancelled, and not by trawl")
        raise failure.with_traceback(cancelled.__traceback__)


def _wrapped(adapter: Callable[..., Awaitable[Any]], function: Any) -> Any:
    """Errors still name the function. trawl's own need no asyncio, and would only slow the loop."""
    if str(getattr(function, "__module__", "")).startswith("trawl_plugins."):
        return function
    return functools.update_wrapper(partial(adapter, function), function, updated=())


async def _awaited(function: Callable[..., Awaitable[_T]], *args: object) -> _T:
    return await function(*args)


def _watch_on_trio(future: Future[Any]) -> trio.Event:
    token, done = trio.lowlevel.current_trio_token(), trio.Event()

    def wake(_: object) -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    future.add_done_callback(wake)
    return done


def _adopt(context: contextvars.Context) -> None:
    """Set the variables that code in another task has set, as if it had run in this one."""
    for variable, value in context.items():
        if variable.get(_UNSET) is not value:
            variable.set(value)
