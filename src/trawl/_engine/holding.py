"""Keeping a hold in a shared job. A file has one writer, who needs none."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import trio

from trawl._model.errors import SetupError
from trawl._model.scopes import open_background
from trawl._store import holds
from trawl._store.job import Job

POLL = 0.5  # nobody tells a worker what the others have done
RENEWALS = 4  # within one claim timeout


async def _renew(job: Job, name: str, if_lost: trio.CancelScope | None) -> None:
    while True:
        await trio.sleep(job.claim_timeout / RENEWALS)
        if not await job.hold([name], anew=if_lost is None) and if_lost is not None:
            if_lost.cancel()


@asynccontextmanager
async def dropping(drop: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Drop a hold however the block ends. If that fails, it lapses."""
    try:
        yield
    finally:
        with trio.move_on_after(1, shield=True), suppress(SetupError):
            await drop()


@asynccontextmanager
async def foretelling(job: Job, kind: str) -> AsyncIterator[None]:
    """Announce ahead what a task within the block will soon take over, and may end early."""
    if not job.is_shared:
        yield
        return
    names = [job.hold_of_ours(kind)]
    async with dropping(lambda: job.drop(names)):
        await job.hold(names)
        yield


@asynccontextmanager
async def announcing(job: Job, kind: str) -> AsyncIterator[None]:
    """Let the others know of a run or a feed, for the length of the block."""
    async with foretelling(job, kind), open_background() as nursery:
        if job.is_shared:
            nursery.start_soon(_renew, job, job.hold_of_ours(kind), None)
        yield


async def finish_once(
    job: Job, finish: Callable[[], Awaitable[None]], is_stopping: Callable[[], bool]
) -> bool:
    """Have one worker run `finish`, while the others wait. False if stopped before it is done."""

    async def finish_if_needed() -> None:
        last = await job.unfinished()
        if last is not None or not job.is_shared:
            await finish()
        if last is not None:
            await job.mark_finished(last)

    if not job.is_shared:
        await finish_if_needed()
        return True
    while await job.unfinished() is not None:
        if await job.hold([holds.FINISH]):
            async with dropping(lambda: job.drop([holds.FINISH])), open_background() as nursery:
                nursery.start_soon(_renew, job, holds.FINISH, nursery.cancel_scope)
                await finish_if_needed()
        elif is_stopping():
            return False
        else:
            await trio.sleep(POLL)
    return True
