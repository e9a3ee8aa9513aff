"""Nurseries that keep exception groups away from callers, and the check that trio runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from trawl._model.errors import ConfigError


def require_trio(name: str) -> None:
    if not trio.lowlevel.in_trio_task():
        raise ConfigError(
            f"{name} runs on trio, and not on asyncio. Start your program with trio.run, or "
            "use trawl.aio.open_renderer and trawl.aio.open_crawl, which are for asyncio."
        )


async def acquire(lock: trio.Semaphore | trio.StrictFIFOLock) -> None:
    """With no checkpoint if it is free: each one costs a plain HTTP page 2% of its CPU."""
    try:
        lock.acquire_nowait()
    except trio.WouldBlock:
        await lock.acquire()


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [error]


@asynccontextmanager
async def open_background() -> AsyncIterator[trio.Nursery]:
    """A nursery whose tasks are cancelled when the block ends, and whose error comes out bare."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        errors = [
            error
            for error in group.exceptions
            if not all(isinstance(leaf, trio.Cancelled) for leaf in _leaves(error))
        ] or _leaves(group)
        # Several tasks often fail for one cause, such as a spent token.
        if len({(type(error), str(error)) for error in errors}) > 1:
            raise
        error = errors[0]
    else:
        return
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context
