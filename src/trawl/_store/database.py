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
    dialect: Mapping[str, str]  # its own SQL for the placeholders in the schema
    skip_locked: str  # ends a SELECT whose rows are about to be changed
    idle_timeout: float  # within a transaction, before a server ends it
    shard: int  # which row of each tally this writer counts in

    def transaction(self, *, write: bool) -> AbstractContextManager[float | None]:
        """Yields the server's time, if there is a server."""

    def execute(self, sql: str, **values: object) -> list[Any]: ...

    def rows(self, **columns: str) -> str:
        """SQL that reads the JSON array `:rows` as a table named `given`, with these columns."""

    def insert(
        self, table: str, rows: Sequence[Sequence[object]], tail: str = "", **columns: str
    ) -> None:
        """Insert rows, which may hold bytes. `tail` is appended to the statement."""

    def lock(self, name: str) -> None:
        """Take a named lock, which other writers wait for until this transaction ends."""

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
        """This applies to running calls too. Once one has timed out, the rest fail at once."""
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
    """Runs a job's transactions in turn, and retries them while the database is unavailable."""

    def __init__(self, database: Database, name: str) -> None:
        self.reconnect_timeout = 30.0  # how long to retry an unavailable database
        self.began = -math.inf  # when the latest transaction began, by trio's clock
        self.now = time.time()  # the same, by the job's clock
        self.unavailable_at = -math.inf  # when the database was last unavailable
        self._db = database
        self._name = name
        self._lock = trio.StrictFIFOLock()
        # An abandoned transaction keeps the thread, so the next one still comes after it.
        self._thread = trio.CapacityLimiter(1)
        self.calls = RemoteCalls(f"The database of the job {name}", self._thread)
        self._unavailable_since: float | None = None
        # A file's clock starts at wall time, so pauses outlast a restart, and is then monotonic.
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
                if self._unavailable_since is not None:
                    self._unavailable_since = None
                    logger.warning("The job's database is back.")
                return value

    async def _in_thread(self, transact: Callable[[], _R]) -> _R:
        if self._db.is_server:
            return await self.calls.run(transact)
        return await trio.to_thread.run_sync(transact, limiter=self._thread)

    async def _wait_to_reconnect(self, error: Unavailable) -> None:
        self.unavailable_at = trio.current_time()
        if self._unavailable_since is None:
            self._unavailable_since = self.unavailable_at
            logger.warning("Waiting for the job's database: %s.", error)
        elif self.unavailable_at - self._unavailable_since >= self.reconnect_timeout:
            raise StorageError(
                f"The database of the job {self._name} is unavailable: {error}. Nothing in it "
                "is lost; run the same command when it is back."
            ) from None
        else:
            await trio.sleep(_RETRY_INTERVAL)
