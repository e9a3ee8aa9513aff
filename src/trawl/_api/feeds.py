"""Feeding an engine from the places where URLs come from."""

import collections
import itertools
from collections.abc import AsyncIterable, Collection, Iterable, Iterator

import trio

from trawl._engine.engine import Engine
from trawl._engine.intake import Listed
from trawl._model.scopes import open_background
from trawl._model.task import Task

_SLICE = 200
_THREAD_SLICE = 2500
_TRICKLE = 0.05


async def feed_iterable(urls: Iterable[Listed] | AsyncIterable[Listed], engine: Engine) -> None:
    """A collection is queued whole. Anything else may be endless, and is read as needed."""
    if isinstance(urls, AsyncIterable):
        async for url in urls:
            await engine.feed([engine.intake.task_for(url)], lazily=True)
    else:
        lazily, items = not isinstance(urls, Collection), iter(urls)
        while some := list(itertools.islice(items, 1 if lazily else _SLICE)):
            await engine.feed([engine.intake.task_for(url) for url in some], lazily=lazily)


async def feed_blocking(urls: Iterator[Listed], engine: Engine) -> None:
    """Queue all that an iterator gives, which may block between items, as a pipe does."""
    ready: collections.deque[Task] = collections.deque()
    exhausted = False

    def read_some() -> None:
        nonlocal exhausted
        count = 0
        for count, url in enumerate(itertools.islice(urls, _THREAD_SLICE), 1):  # noqa: B007
            ready.append(engine.intake.task_for(url))
        exhausted = count < _THREAD_SLICE

    async def pass_on() -> None:
        if ready:
            await engine.feed([ready.popleft() for _ in range(len(ready))], lazily=False)

    async def trickle() -> None:
        while True:
            await trio.sleep(_TRICKLE)
            await pass_on()

    async with open_background() as nursery:
        nursery.start_soon(trickle)
        while not exhausted:
            await trio.to_thread.run_sync(read_some, abandon_on_cancel=True)
            await pass_on()
            await engine.feed([], lazily=False)
