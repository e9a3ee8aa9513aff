"""Feeding an engine from the places where URLs come from."""

import collections
import itertools
from collections.abc import AsyncIterable, Collection, Iterable, Iterator, Sequence
from typing import Protocol

import attrs
import trio

from trawl._engine.engine import Engine
from trawl._engine.tasks import Listed, TaskFactory
from trawl._model.errors import SetupError
from trawl._model.nurseries import open_background
from trawl._model.request import Request
from trawl._model.task import Task
from trawl._store.job import Job

_SLICE = 200
_THREAD_SLICE = 2500
_TRICKLE = 0.05
_LONGEST_MARK = 300  # for the sake of an index


class Fed(Protocol):
    task_factory: TaskFactory

    async def feed(self, tasks: Sequence[Task], *, lazily: bool) -> None: ...

    async def until_queued(self) -> None: ...


async def feed_iterable(urls: Iterable[Listed] | AsyncIterable[Listed], engine: Fed) -> None:
    """A collection is queued whole. Anything else may be endless, and is read as needed."""
    if isinstance(urls, AsyncIterable):
        async for url in urls:
            await engine.feed([engine.task_factory.task_for(url)], lazily=True)
    else:
        lazily, items = not isinstance(urls, Collection), iter(urls)
        while some := list(itertools.islice(items, 1 if lazily else _SLICE)):
            await engine.feed([engine.task_factory.task_for(url) for url in some], lazily=lazily)


async def feed_blocking(urls: Iterator[Listed], engine: Fed, *, lazily: bool = False) -> None:
    """Queue what an iterator gives, which may block between items, as a pipe does."""
    ready: collections.deque[Task] = collections.deque()
    exhausted, size = False, _SLICE if lazily else _THREAD_SLICE

    def read_some() -> None:
        nonlocal exhausted
        count = 0
        for count, url in enumerate(itertools.islice(urls, size), 1):  # noqa: B007
            ready.append(engine.task_factory.task_for(url))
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


class _MarkedList:
    """Marks a list in its job by its first URL, and notes which earlier lists it repeats."""

    def __init__(self, job: Job, fed: Fed, partial_lists: Iterable[str]) -> None:
        self.task_factory = fed.task_factory
        self.marks = {""}  # which stands for a list that has given no URL yet
        self._has_begun = False
        self._job = job
        self._fed = fed
        self._earlier = set(partial_lists)

    async def feed(self, tasks: Sequence[Task], *, lazily: bool) -> None:
        if tasks and not self._has_begun:
            self._has_begun = True
            self.marks.add(first := tasks[0].url[:_LONGEST_MARK])
            await self._job.mark_partial(first)
            await self._job.unmark_partial({""} - {first})
        if self._earlier:
            self.marks |= self._earlier.intersection(task.url[:_LONGEST_MARK] for task in tasks)
        await self._fed.feed(tasks, lazily=lazily)

    async def until_queued(self) -> None:
        await self._fed.until_queued()


async def feed_shared_list(job: Job, urls: Iterator[Listed], fed: Fed) -> None:
    """The job is not done until this run or a later one has queued the list to its end."""
    earlier = (await job.statistics()).partial_lists
    marked = _MarkedList(job, fed, earlier)
    await job.mark_partial("")
    try:
        await feed_blocking(urls, marked)
    except SetupError:
        if marked.marks == {""} and "" not in earlier:  # it was refused, and changed nothing
            await job.unmark_partial([""])
        raise
    await marked.until_queued()
    await job.unmark_partial(marked.marks)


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
