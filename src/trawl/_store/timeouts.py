"""Keeping a database that hangs, or is down, from holding a crawl that is ending."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from trawl._model.nurseries import open_background
from trawl._store.database import NoAnswer
from trawl._store.job import Job

ABORT_GRACE = 3.0  # for each answer of the store, once a crawl is cancelled or has failed


async def limit_reconnects_at_end(job: Job, seconds: float) -> None:
    """Commits are shielded, so a database that is down would hold up a crawl that is ending."""
    try:
        await trio.sleep_forever()
    finally:
        job.transactions.reconnect_timeout = seconds


@asynccontextmanager
async def timeout_if_cancelled(job: Job) -> AsyncIterator[None]:
    """Keep a server that hangs from holding a cancelled crawl for ever."""
    has_ended = False

    async def watch() -> None:
        try:
            await trio.sleep_forever()
        finally:
            if not has_ended:
                job.set_timeout(ABORT_GRACE)

    async with open_background() as nursery, prefer_cancellation():
        nursery.start_soon(watch)
        yield
        has_ended = True


@asynccontextmanager
async def prefer_cancellation() -> AsyncIterator[None]:
    """If a cancellation caused the store's timeout, raise the cancellation."""
    try:
        yield
    except NoAnswer:
        await trio.lowlevel.checkpoint_if_cancelled()
        raise
