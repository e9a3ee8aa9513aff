"""Waiting on asyncio for what another thread does."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any


def watch(future: Future[Any]) -> asyncio.Event:
    """Unlike `asyncio.wrap_future`, this neither cancels the future nor changes its exception."""
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    future.add_done_callback(lambda _: call_soon(loop, done.set))
    return done


async def wait_through_cancels(
    future: Future[Any], on_cancel: Callable[[], None] = lambda: None
) -> None:
    """Raise a cancellation only once the future is done, so that no work outlives its caller."""
    done, cancelled = watch(future), None
    while not done.is_set():
        try:
            await done.wait()
        except asyncio.CancelledError as error:  # noqa: ASYNC103  (raised below)
            if cancelled is None:
                on_cancel()
            cancelled = error
    if cancelled is not None:
        raise cancelled


def call_soon(loop: asyncio.AbstractEventLoop, function: Callable[[], object]) -> None:
    with suppress(RuntimeError):  # the loop is closed
        loop.call_soon_threadsafe(function)
