"""Feeding an engine from the places where URLs come from."""

import collections
import itertools
from collections.abc import AsyncIterable, Collection, Iterable, Iterator, Sequence
from typing import Protocol

import attrs
import trio

from trawl._engine.engine import Engine
from trawl._engine.intake import Intake, Listed
from trawl._model.request import Request
from trawl._model.scopes import open_background
from trawl._model.task import Task
from trawl._store.job import Job

_SLICE = 200
_THREAD_SLICE = 2500
_TRICKLE = 0.05


class Fed(Protocol):
    intake: Intake

    async def feed(self, tasks: Sequence[Task], *, lazily: bool) -> None: ...


async def feed_iterable(urls: Iterable[Listed] | AsyncIterable[Listed], engine: Fed) -> None:
    """A collection is queued whole. Anything else may be endless, and is read as needed."""
    if isinstance(urls, AsyncIterable):
        async for url in urls:
            await engine.feed([engine.intake.task_for(url)], lazily=True)
    else:
        lazily, items = not isinstance(urls, Collection), iter(urls)
        while some := list(itertools.islice(items, 1 if lazily else _SLICE)):
            await engine.feed([engine.intake.task_for(url) for url in some], lazily=lazily)


async def feed_blocking(urls: Iterator[Listed], engine: Fed, *, lazily: bool = False) -> None:
    """Queue what an iterator gives, which may block between items, as a pipe does."""
    ready: collections.deque[Task] = collections.deque()
    exhausted, size = False, _SLICE if lazily else _THREAD_SLICE

    def read_some() -> None:
        nonlocal exhausted
        count = 0
        for count, url in enumerate(itertools.islice(urls, size), 1):  # noqa: B007
            ready.append(engine.intake.task_for(url))
        exhausted = count < size

    async def pass_on() -> None:
        if ready:
            await engine.feed([ready.popleft() for _ in range(len(ready))], lazily=lazily)

    async def trickle() -> None:
        while True:
            await trio.sleep(_TRICKLE)
            await pass_on()

    async with open_background() as nursery:
        nursery.start_soon(trickle)
        while not exhausted:
            await trio.to_thread.run_sync(read_some, abandon_on_cancel=True)
            await pass_on()
            await engine.feed([], lazily=lazily)


@attrs.frozen
class Blocking:
    """URLs whose iterator must be kept off the event loop."""

    urls: Iterable[str | Request]

    def __iter__(self) -> Iterator[str | Request]:
        return iter(self.urls)

    async def feed(self, engine: Engine) -> None:
        await feed_blocking(iter(self), engine, lazily=not isinstance(self.urls, Collection))


async def feed_stored(job: Job, engine: Engine, *, listed: bool) -> None:
    """Queue another job's URLs: those that were listed, or those that it found."""
    after = 0
    while some := await job.tasks(after):
        after = some[-1][0]
        tasks = [task.replace(secrets=None) for _, task in some if (task.seed is None) == listed]
        await engine.feed(tasks, lazily=False)
