"""The interface between a crawl and whatever fetches its pages."""

import math
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

import attrs
import trio

from trawl._model.credentials import StorageState
from trawl._model.errors import ConfigError, Reason, RenderError, UnsupportedRequest
from trawl._model.page import Page
from trawl._model.page_options import Capability
from trawl._model.request import Request
from trawl._model.statistics import RendererStatistics

_POLL_INTERVAL = 1.0  # seconds; nothing tells us when another worker's call ends

DEFAULT_TIMEOUT = 30.0

_extensible: ContextVar[trio.CancelScope | None] = ContextVar("extensible deadline", default=None)


@attrs.define(eq=False)
class Bill:
    """The charge for one call. It counts unless the backend marks it free."""

    free: bool = False


class Budget:
    """The cap on billed calls. A call is counted before it is made, and refunded if it was free.

    The count is in memory. A subclass can keep it elsewhere, by overriding `_take` and `_settle`.
    """

    def __init__(self, cap: int | None, used: int = 0) -> None:
        self.cap = cap
        self.used = used
        self._in_flight = 0
        self._waiters = trio.StrictFIFOLock()
        self._settled = trio.Event()

    @asynccontextmanager
    async def reserve(self) -> AsyncIterator[Bill]:
        """Wait while calls in flight hold the rest of the cap. Raise RenderError if it is spent."""
        bill = Bill()
        await self._wait_for_room(bill)
        try:
            yield bill
        finally:
            with trio.CancelScope(shield=True):
                await self._settle(bill)
            self.used -= bill.free
            self._in_flight -= 1
            self._settled.set()

    async def _wait_for_room(self, bill: Bill) -> None:
        async with self._waiters:
            while True:
                self._settled, may_be_refunded = trio.Event(), self._in_flight > 0
                with trio.CancelScope(shield=True):
                    taken, held_elsewhere = await self._take(bill)
                if taken:
                    self.used += 1
                    self._in_flight += 1
                    return
                if not may_be_refunded and not held_elsewhere:
                    message = f"--max-managed {self.cap} is spent; retry with a higher one."
                    raise RenderError(Reason.BUDGET, message)
                with trio.move_on_after(_POLL_INTERVAL if held_elsewhere else math.inf):
                    await self._settled.wait()

    async def _take(self, bill: Bill) -> tuple[bool, bool]:
        """Whether there was room and, if not, whether others have calls in flight."""
        return self.cap is None or self.used < self.cap, False

    async def _settle(self, bill: Bill) -> None:
        pass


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
def deadline(seconds: float, *, is_fixed: bool = False) -> Iterator[trio.CancelScope]:
    with trio.move_on_after(seconds) as scope:
        token = _extensible.set(None if is_fixed else scope)
        try:
            yield scope
        finally:
            _extensible.reset(token)
    if scope.cancelled_caught:
        raise RenderError(Reason.TIMEOUT, f"The page was not ready in {seconds:g} s (--timeout).")


def extend_deadline(until: float) -> None:
    """Put off the innermost `deadline`, unless that is fixed."""
    if (scope := _extensible.get()) is not None:
        scope.deadline = max(scope.deadline, until)


class _OpenGate:
    """The gate with no rule but the deadline."""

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
    """A backend: it turns requests into pages. The engine knows nothing else about it."""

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


def no_tab() -> ConfigError:
    return ConfigError("This backend has no tab to lease; use the local backend.")
