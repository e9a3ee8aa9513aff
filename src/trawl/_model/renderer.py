"""The seam between a crawl and whatever fetches its pages."""

import enum
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Protocol

import trio

from trawl._model.errors import Reason, RenderError
from trawl._model.page import Page
from trawl._model.request import Request
from trawl._model.statistics import RendererStatistics

DEFAULT_TIMEOUT = 30.0


class Capability(enum.StrEnum):
    SCRIPTS = "scripts"  # runs the page's JavaScript
    PLAIN = "plain"  # honours Request.plain


class Gate(Protocol):
    """How a crawl's rules reach into a backend."""

    def fetch(
        self, url: str, *, billed: bool = False, timeout: float = DEFAULT_TIMEOUT
    ) -> AbstractAsyncContextManager[None]:
        """Wrap one document's fetch: wait for the host's turn, then start the deadline.

        `timeout` is the backend's own deadline, which a crawl may overrule. When it passes, the
        block is cancelled and RenderError(TIMEOUT) is raised.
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


class Renderer(Protocol):
    @property
    def concurrency(self) -> int:
        """How many pages it can work on at once. Further calls wait their turn."""

    @property
    def capabilities(self) -> frozenset[Capability]: ...

    async def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        """Any status is a Page. Raises RenderError if there is none."""

    def statistics(self) -> RendererStatistics: ...
