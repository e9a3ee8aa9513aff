"""The line to a job's database: one transaction at a time, off the event loop."""

import logging
import math
import time
from collections.abc import Callable
from typing import TypeVar

import trio

from trawl._model.errors import SetupError
from trawl._store.database import Database, Unavailable
from trawl._store.remote import RemoteCalls

_R = TypeVar("_R")

_ASK_AGAIN = 0.5

logger = logging.getLogger("trawl")


class Line:
    """Runs a job's transactions in turn, and again if the database was away."""

    def __init__(self, database: Database, name: str) -> None:
        self.patience = 30.0  # with a database that is away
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
                    await self._wait_out(error)
                    continue
                if self._away_since is not None:
                    self._away_since = None
                    logger.warning("The job's database is back.")
                return value

    async def _in_thread(self, transact: Callable[[], _R]) -> _R:
        if self._db.is_shared:
            return await self.calls.run(transact)
        return await trio.to_thread.run_sync(transact, limiter=self._thread)

    async def _wait_out(self, error: Unavailable) -> None:
        self.missed_at = trio.current_time()
        if self._away_since is None:
            self._away_since = self.missed_at
            logger.warning("Waiting for the job's database: %s.", error)
        elif self.missed_at - self._away_since >= self.patience:
            raise SetupError(
                f"The database of the job {self._name} is away: {error}. Nothing that it holds "
                "is lost; run the same command when it is back."
            ) from None
        else:
            await trio.sleep(_ASK_AGAIN)
