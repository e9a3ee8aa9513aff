"""Keeping in a job what its backend has learned, so that the next run starts from there."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
import trio

from trawl._model.nurseries import open_background
from trawl._model.renderer import Renderer
from trawl._model.shortcuts import Learner
from trawl._store.job import Job

SAVE_INTERVAL = 60.0  # the most that a kill costs


@asynccontextmanager
async def keep_learned(renderer: Renderer, job: Job) -> AsyncIterator[None]:
    """Of several workers, the last to save stands. They all learn much the same."""
    if not isinstance(renderer, Learner) or job.is_temporary:
        yield
        return

    async def save() -> None:
        # Encoded here, since it would change under the store's thread.
        await job.set("learned", msgspec.Raw(msgspec.json.encode(renderer.learned())))

    async def keep_saving() -> None:
        while True:
            await trio.sleep(SAVE_INTERVAL)
            await save()

    if (learned := await job.get("learned")) is not None:
        renderer.recall(learned)
    async with open_background() as nursery:
        nursery.start_soon(keep_saving)
        yield
    await save()
