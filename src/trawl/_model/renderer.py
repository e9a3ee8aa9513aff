"""The interface between a crawl and whatever fetches its pages."""

import math
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Any, Protocol

import attrs
import trio

from trawl._model.credentials import StorageState
from trawl._model.errors import Reason, RenderError, SetupError, UnsupportedRequest
from trawl._model.page import Page
from trawl._model.page_options import Capability
from trawl._model.request import Request
from trawl._model.statistics import RendererStatistics

# SECTION: The cap on billed calls. A call is counted before it is made, and uncounted if it was
# free.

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


# SECTION: The seam between a crawl and whatever fetches its pages.

DEFAULT_TIMEOUT = 30.0


class Gate(Protocol):
    """How a crawl's rules reach into a backend."""

    def fetch(
        self, url: str, *, billed: bool = False, timeout: float = DEFAULT_TIMEOUT
    ) -> AbstractAsyncContextManager[Bill | None]:
        """Wrap one document's fetch: wait for the host's turn, then start the deadline.

        `timeout` is the backend's own deadline, which a crawl may overrule. When it passes, the
        block is cancelled and RenderError(TIMEOUT) is raised.

        A `billed` fetch is first reserved, or refused with RenderError(BUDGET). A gate that keeps
        count yields a Bill, to be marked free if the call costs nothing.
        """

    async def check(self, url: str) -> None:
        """Ask before following a redirect. Raises RenderError to refuse it."""


@contextmanager
def deadline(seconds: float) -> Iterator[trio.CancelScope]:
    with trio.move_on_after(seconds) as scope:
        yield scope
    if scope.cancelled_caught:
        raise RenderError(Reason.TIMEOUT, f"The page was not ready in {seconds:g} s (--timeout).")


class _OpenGate:
    @asynccontextmanager
    async def fetch(
        self, url: str, *, billed: bool = False, timeout: float = DEFAULT_TIMEOUT
    ) -> AsyncIterator[None]:
        await trio.lowlevel.checkpoint()
        with deadline(timeout):
            yield

    async def check(self, url: str) -> None:
        await trio.lowlevel.checkpoint()


OPEN_GATE: Gate = _OpenGate()
"""The gate with no rule but the deadline."""


class Tab(Protocol):
    """A live page. Each call has the fetch's deadline, and raises RenderError if it fails."""

    async def goto(self, url: str | Request, gate: Gate = OPEN_GATE) -> Page:
        """Load a page as `render` would. The gate also judges where clicks lead from there."""

    async def click(self, selector: str) -> None: ...

    async def fill(self, selector: str, text: str) -> None: ...

    async def press(self, key: str) -> None: ...

    async def wait_for(self, selector: str) -> None: ...

    async def evaluate(self, script: str) -> Any: ...

    async def snapshot(self) -> Page:
        """The page as it is now."""

    async def storage_state(self) -> StorageState:
        """The session's cookies, and the local storage of the origins that this tab has shown."""


class Renderer(Protocol):
    @property
    def concurrency(self) -> int:
        """How many pages it can work on at once. Further calls wait their turn."""

    @property
    def capabilities(self) -> frozenset[Capability]: ...

    async def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        """Any status is a Page. Raises RenderError if there is none."""

    def lease(self) -> AbstractAsyncContextManager[Tab]:
        """A real tab, for the length of the block. It needs Capability.LIVE."""

    def statistics(self) -> RendererStatistics: ...


def refuse_unsupported(needs: Iterable[Capability], has: frozenset[Capability], who: str) -> None:
    if lacking := sorted(set(needs) - has):
        remedy = "Leave that out, or use --backend local."
        if lacking == [Capability.LOGIN]:
            remedy = "Cookies go to the managed API only with --send-cookies."
        raise UnsupportedRequest(
            f"{who} needs what this backend cannot do: {', '.join(lacking)}. {remedy}"
        )


def no_tab() -> SetupError:
    return SetupError("This backend has no tab to lease; use the local backend.")
