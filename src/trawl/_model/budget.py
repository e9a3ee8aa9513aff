"""The cap on billed calls. A call is counted before it is made, and uncounted if it was free."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import attrs
import trio

from trawl._model.errors import Reason, RenderError

_ASK_AGAIN = 1.0  # another worker's call ends without a word to us


@attrs.define(eq=False)
class Bill:
    """For one call. It stands, unless the backend marks it free."""

    free: bool = False


class Budget:
    """Keeps its count in memory. A subclass keeps it elsewhere."""

    def __init__(self, cap: int | None, used: int = 0) -> None:
        self.cap = cap
        self.used = used
        self._open = 0
        self._line = trio.StrictFIFOLock()
        self._settled = trio.Event()

    @asynccontextmanager
    async def reserve(self) -> AsyncIterator[Bill]:
        """Waits while calls in flight hold the rest. Raises RenderError if it is spent."""
        bill = Bill()
        await self._wait_for_room(bill)
        try:
            yield bill
        finally:
            with trio.CancelScope(shield=True):
                await self._settle(bill)
            self.used -= bill.free
            self._open -= 1
            self._settled.set()

    async def _wait_for_room(self, bill: Bill) -> None:
        async with self._line:
            while True:
                self._settled, may_return = trio.Event(), self._open > 0
                with trio.CancelScope(shield=True):
                    taken, held_elsewhere = await self._take(bill)
                if taken:
                    self.used += 1
                    self._open += 1
                    return
                if not may_return and not held_elsewhere:
                    message = f"--max-managed {self.cap} is spent; retry with a higher one."
                    raise RenderError(Reason.BUDGET, message)
                with trio.move_on_after(_ASK_AGAIN if held_elsewhere else math.inf):
                    await self._settled.wait()

    async def _take(self, bill: Bill) -> tuple[bool, bool]:
        """Whether there was room and, if not, whether others have calls in flight."""
        return self.cap is None or self.used < self.cap, False

    async def _settle(self, bill: Bill) -> None:
        pass
