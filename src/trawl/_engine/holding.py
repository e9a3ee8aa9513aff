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


async def _drop(job: Job, name: str) -> None:
    with trio.move_on_after(1, shield=True), suppress(SetupError):  # else it lapses
        await job.drop([name])


@asynccontextmanager
async def _keeping(
    job: Job, name: str, if_lost: trio.CancelScope | None = None
) -> AsyncIterator[None]:
    try:
        async with open_background() as nursery:
            nursery.start_soon(_renew, job, name, if_lost)
            yield
    finally:
        await _drop(job, name)  # noqa: ASYNC102


@asynccontextmanager
async def announcing(job: Job, kind: str) -> AsyncIterator[None]:
    """Let the others know of a run or a feed, for the length of the block."""
    if not job.is_shared:
        yield
        return
    await job.hold([name := job.hold_of_ours(kind)])
    async with _keeping(job, name):
        yield


@asynccontextmanager
async def foretelling(job: Job, kind: str) -> AsyncIterator[None]:
    """Announce ahead what a task within the block will soon take over, and may end early."""
    if not job.is_shared:
        yield
        return
    await job.hold([name := job.hold_of_ours(kind)])
    try:
        yield
    finally:
        await _drop(job, name)  # noqa: ASYNC102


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
            with trio.CancelScope() as scope:
                async with _keeping(job, holds.FINISH, scope):
                    await finish_if_needed()
        elif is_stopping():
            return False
        else:
            await trio.sleep(POLL)
    return True
