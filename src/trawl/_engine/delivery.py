"""Reading a running crawl's results out of the store, at least once each."""

from trawl._engine.engine import Engine
from trawl._model.result import Result
from trawl._model.task import Cursor
from trawl._store.job import Job

STREAM = "stream"
"""The reader that standard output and `async for` share."""


class Delivery:
    def __init__(self, job: Job, engine: Engine, reader: str, start: int, *, keep: bool) -> None:
        self._job = job
        self._engine = engine
        self._reader = reader
        self._keep = keep
        self._taken = self._dropped = start
        engine.has_reader = True

    async def take(self) -> list[tuple[int, Result]]:
        """The next results and their places. None are left once the crawl has ended."""
        engine = self._engine
        # A job that nobody will open again need not grow with a long-lived crawl.
        if not self._keep and self._taken - self._dropped >= 100:
            await self._job.drop_bodies(self._dropped, self._taken)
            self._dropped = self._taken
        while True:
            ended, done = engine.ended_at is not None, engine.done
            if results := await self._job.results(self._taken):
                self._taken = results[-1][0]
            if results or ended:
                return results
            await self._other_than(done)

    def confirm(self, cursor: Cursor, count: int) -> None:
        self._engine.confirm(self._reader, cursor, count)

    async def _other_than(self, done: int) -> None:
        engine = self._engine
        await engine.changed.until(lambda: engine.done != done or engine.ended_at is not None)
