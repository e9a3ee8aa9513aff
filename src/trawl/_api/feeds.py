"""Feeding an engine from the places where URLs come from."""

import collections
import itertools
from collections.abc import AsyncIterable, Collection, Iterable, Iterator, Sequence
from typing import Protocol

import trio

from trawl._engine.tasks import Listed, TaskFactory
from trawl._model.errors import SetupError
from trawl._model.nurseries import open_background
from trawl._model.task import Batch, Caps, ClaimRequest, Task
from trawl._store.job import Job

_SLICE = 200
_THREAD_SLICE = 2500
_FLUSH_INTERVAL = 0.05  # so that URLs from a slow pipe do not wait for a full slice
_LONGEST_MARK = 300  # a database index limits the length of its keys


class TaskQueue(Protocol):
    """What URLs are fed to: an engine, or a job itself."""

    task_factory: TaskFactory

    async def feed(self, tasks: Sequence[Task], *, lazily: bool) -> None: ...

    async def until_queued(self) -> None: ...


class JobQueue:
    """Queues tasks straight into a job, with no engine, and counts them."""

    def __init__(self, job: Job, caps: Caps, task_factory: TaskFactory) -> None:
        self.task_factory = task_factory
        self.listed = self.queued = 0
        self._job = job
        self._caps = caps
        self._lock = trio.StrictFIFOLock()

    async def feed(self, tasks: Sequence[Task], *, lazily: bool) -> None:
        async with self._lock:
            if tasks:
                batch = Batch(added=list(tasks), caps=self._caps)
                response = await self._job.commit_and_claim(batch, ClaimRequest(0, 0, 0))
                self.listed += len(tasks)
                self.queued += response.committed.added

    async def until_queued(self) -> None:
        await trio.lowlevel.checkpoint()


async def feed_iterable(urls: Iterable[Listed] | AsyncIterable[Listed], queue: TaskQueue) -> None:
    """A collection is queued whole. Anything else may be endless, and is read as needed."""
    if isinstance(urls, AsyncIterable):
        async for url in urls:
            await queue.feed([queue.task_factory.task_for(url)], lazily=True)
    else:
        lazily, items = not isinstance(urls, Collection), iter(urls)
        while some := list(itertools.islice(items, 1 if lazily else _SLICE)):
            await queue.feed([queue.task_factory.task_for(url) for url in some], lazily=lazily)


async def feed_blocking(urls: Iterator[Listed], queue: TaskQueue, *, lazily: bool = False) -> None:
    """Queue what an iterator gives, which may block between items, as a pipe does."""
    ready: collections.deque[Task] = collections.deque()
    exhausted, size = False, _SLICE if lazily else _THREAD_SLICE

    def read_some() -> None:
        nonlocal exhausted
        count = 0
        for count, url in enumerate(itertools.islice(urls, size), 1):  # noqa: B007
            ready.append(queue.task_factory.task_for(url))
        exhausted = count < size

    async def flush() -> None:
        if ready:
            await queue.feed([ready.popleft() for _ in range(len(ready))], lazily=lazily)

    async def keep_flushing() -> None:
        while True:
            await trio.sleep(_FLUSH_INTERVAL)
            await flush()

    async with open_background() as nursery:
        nursery.start_soon(keep_flushing)
        while not exhausted:
            await trio.to_thread.run_sync(read_some, abandon_on_cancel=True)
            await flush()
            await queue.feed([], lazily=lazily)


class _MarkedList:
    """Marks a list as partial in its job, by its first URL, and collects the marks to clear.

    Those are its own, and the mark of each earlier partial list whose first URL it repeats.
    """

    def __init__(self, job: Job, queue: TaskQueue, partial_lists: Iterable[str]) -> None:
        self.task_factory = queue.task_factory
        self.marks = {""}  # "" stands for a list that has given no URL yet
        self._has_begun = False
        self._job = job
        self._queue = queue
        self._earlier = set(partial_lists)

    async def feed(self, tasks: Sequence[Task], *, lazily: bool) -> None:
        if tasks and not self._has_begun:
            self._has_begun = True
            self.marks.add(first := tasks[0].url[:_LONGEST_MARK])
            await self._job.mark_partial(first)
            await self._job.unmark_partial({""} - {first})
        if self._earlier:
            self.marks |= self._earlier.intersection(task.url[:_LONGEST_MARK] for task in tasks)
        await self._queue.feed(tasks, lazily=lazily)

    async def until_queued(self) -> None:
        await self._queue.until_queued()


async def feed_shared_list(job: Job, urls: Iterator[Listed], queue: TaskQueue) -> None:
    """The job is not done until this run or a later one has queued the list to its end."""
    earlier = (await job.statistics()).partial_lists
    marked = _MarkedList(job, queue, earlier)
    await job.mark_partial("")
    try:
        await feed_blocking(urls, marked)
    except SetupError:
        if marked.marks == {""} and "" not in earlier:  # refused before its first URL
            await job.unmark_partial([""])
        raise
    await marked.until_queued()
    await job.unmark_partial(marked.marks)


async def feed_from_thread(urls: Iterable[Listed], queue: TaskQueue) -> None:
    """`feed_iterable` for an iterable that may block, even before its first item."""
    items = (url for each in [urls] for url in each)  # which leaves `iter` to the thread too
    await feed_blocking(items, queue, lazily=not isinstance(urls, Collection))


async def feed_stored(job: Job, queue: TaskQueue, *, listed: bool) -> None:
    """Queue another job's URLs: those that were listed, or those that it found."""
    after = 0
    while some := await job.tasks(after):
        after = some[-1][0]
        tasks = [task.replace(secrets=None) for _, task in some if (task.seed is None) == listed]
        await queue.feed(tasks, lazily=False)
