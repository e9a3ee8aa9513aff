"""What the store asks of a database, and running its transactions off the event loop."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

import trio

from trawl._model.errors import StorageError

_R = TypeVar("_R")


_RETRY_INTERVAL = 0.5

logger = logging.getLogger("trawl")


class Unavailable(Exception):
    """The transaction may or may not have been committed, and can be tried again."""


class Database(Protocol):
    """A connection to SQLite or PostgreSQL. Its SQL has `:name` parameters, and runs on either.

    Everything here blocks.
    """

    is_server: bool  # whether others write at the same time
    words: Mapping[str, str]  # its own SQL for the placeholders in the schema
    skip_locked: str  # ends a SELECT whose rows are about to be changed
    idle_timeout: float  # within a transaction, before a server ends it
    shard: int  # which row of each tally this writer counts in

    def transaction(self, *, write: bool) -> AbstractContextManager[float | None]:
        """Yields the server's time, if there is a server."""

    def execute(self, sql: str, **values: object) -> list[Any]: ...

    def rows(self, **columns: str) -> str:
        """SQL for the table `given`, of the JSON array `:rows`: one statement for any number."""

    def insert(
        self, table: str, rows: Sequence[Sequence[object]], tail: str = "", **columns: str
    ) -> None:
        """For rows that may hold bytes. `tail` ends the statement."""

    def lock(self, name: str) -> None:
        """Keep out, until the commit, the other writers that ask for this name."""

    def writers_of(self, table: str) -> set[str]:
        """The other transactions that are writing to it."""


class NoAnswer(StorageError):
    """A call timed out. It may still take effect."""


class RemoteCalls:
    """Runs each call in a thread, which is abandoned if the call is cancelled or times out.

    The timeout holds for shielded callers too. There is none until `set_timeout`.
    """

    def __init__(self, server: str, limiter: trio.CapacityLimiter | None = None) -> None:
        self._server = server
        self._limiter = limiter
        self._timeout = math.inf
        self._waiting: set[trio.CancelScope] = set()

    def set_timeout(self, seconds: float) -> None:
        """For the calls under way too. Once one has timed out, the rest fail at once."""
        self._timeout = min(self._timeout, seconds)
        for scope in self._waiting:
            scope.deadline = min(scope.deadline, trio.current_time() + seconds)

    async def run(self, function: Callable[[], _R]) -> _R:
        with trio.move_on_after(self._timeout) as scope:
            self._waiting.add(scope)
            try:
                return await trio.to_thread.run_sync(
                    function, abandon_on_cancel=True, limiter=self._limiter
                )
            finally:
                self._waiting.remove(scope)
        self.set_timeout(0)
        raise NoAnswer(f"{self._server} does not answer. Run the same command when it is back.")


class TransactionRunner:
    """Runs a job's transactions in turn, and again if the database was away."""

    def __init__(self, database: Database, name: str) -> None:
        self.reconnect_timeout = 30.0  # with a database that is away
        self.began = -math.inf  # the latest transaction, by trio's clock
        self.now = time.time()  # and by the job's
        self.missed_at = -math.inf  # when the database was last found away
        self._db = database
        self._name = name
        self._lock = trio.StrictFIFOLock()
        # An abandoned transaction keeps the thread, so the next one still comes after it.
        self._thread = trio.CapacityLimiter(1)
        self.calls = RemoteCalls(f"The database of the job {name}", self._thread)
        self._away_since: float | None = None
        # Wall time, so that pauses outlast a restart; yet steady while trawl runs.
        self._epoch = self.now - trio.current_time()

    async def run(self, function: Callable[[], _R], *, write: bool) -> _R:
        """A commit's answer can be lost, so `function` must do no harm if it runs twice.

        On a server, a transaction whose caller is cancelled may still be committed.
        """

        def transact() -> _R:
            with self._db.transaction(write=write) as servers_time:
                self.now = servers_time or self._epoch + self.began
                return function()

        async with self._lock:
            while True:
                self.began = trio.current_time()
                try:
                    value = await self._in_thread(transact)
                except Unavailable as error:
                    await self._wait_to_reconnect(error)
                    continue
                if self._away_since is not None:
                    self._away_since = None
                    logger.warning("The job's database is back.")
                return value

    async def _in_thread(self, transact: Callable[[], _R]) -> _R:
        if self._db.is_server:
            return await self.calls.run(transact)
        return await trio.to_thread.run_sync(transact, limiter=self._thread)

    async def _wait_to_reconnect(self, error: Unavailable) -> None:
        self.missed_at = trio.current_time()
        if self._away_since is None:
            self._away_since = self.missed_at
            logger.warning("Waiting for the job's database: %s.", error)
        elif self.missed_at - self._away_since >= self.reconnect_timeout:
            raise StorageError(
                f"The database of the job {self._name} is away: {error}. Nothing that it holds "
                "is lost; run the same command when it is back."
            ) from None
        else:
            await trio.sleep(_RETRY_INTERVAL)
