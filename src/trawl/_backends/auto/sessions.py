"""The queue for the browser's sessions."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import attrs
import trio

MOST_PASSED_OVER = 200  # times, before a page takes a session from another site


@attrs.define(eq=False)
class _SessionWaiter:
    origin: str | None
    passed_over: int = 0
    turn: trio.Event = attrs.Factory(trio.Event)


class SessionQueue:
    """Pages wait here and not in the pool, so that one can overflow without ending a session.

    A freed session goes to a page of the site that it shows, whose tab and app it then keeps.
    If the queue `is_strict`, it goes to the page that has waited longest.
    """

    def __init__(self, size: int, *, is_strict: bool) -> None:
        self._size = size
        self._most_passed_over = 0 if is_strict else MOST_PASSED_OVER
        self._taken = 0
        self._waiters: list[_SessionWaiter] = []

    def resize(self, size: int) -> None:
        self._size = size
        self._hand_out(None)

    @asynccontextmanager
    async def turn(self, origin: str | None, wait: float = math.inf) -> AsyncIterator[bool]:
        """Yields whether a session was free within `wait` seconds."""
        self._waiters.append(waiter := _SessionWaiter(origin))
        self._hand_out(None)
        try:
            with trio.move_on_after(wait):
                await waiter.turn.wait()
            if not waiter.turn.is_set():
                self._waiters.remove(waiter)
            yield waiter.turn.is_set()
        finally:
            if waiter.turn.is_set():
                self._taken -= 1
                self._hand_out(origin)
            elif waiter in self._waiters:
                self._waiters.remove(waiter)

    def _hand_out(self, origin: str | None) -> None:
        while self._waiters and self._taken < self._size:
            first = chosen = self._waiters[0]
            if origin is not None and first.passed_over < self._most_passed_over:
                chosen = next((one for one in self._waiters if one.origin == origin), first)
                first.passed_over += 1
            self._waiters.remove(chosen)
            self._taken += 1
            chosen.turn.set()
