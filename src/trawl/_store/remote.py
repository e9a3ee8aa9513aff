"""Blocking calls to a server that may never answer."""

import math
from collections.abc import Callable
from typing import TypeVar

import trio

from trawl._model.errors import SetupError

_R = TypeVar("_R")


class NoAnswer(SetupError):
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
