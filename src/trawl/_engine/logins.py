"""One login for all sessions, renewed by whichever page first finds it expired."""

import logging
from collections.abc import Callable
from typing import Any, cast

import attrs
import trio

from trawl._model.errors import Reason, RenderError, SetupError
from trawl._model.login import StorageState
from trawl._model.page import Page
from trawl._model.renderer import OPEN_GATE, Gate, Renderer, Tab
from trawl._model.request import Request, credentials_of, normalized, with_credentials
from trawl._plugin.blame import describe, source_of
from trawl._plugin.plugin import Login

# Sites lock accounts that log in again and again.
FRUITLESS_AT_FIRST = 3
FRUITLESS_LATER = 10
ATTEMPTS = 3

logger = logging.getLogger("trawl")


class _GatedTab:
    def __init__(self, tab: Tab, gate: Gate, visitor: Request) -> None:
        self._tab = tab
        self._gate = gate
        self._visitor = visitor

    async def goto(self, url: str | Request, gate: Gate = OPEN_GATE) -> Page:
        request = normalized(Request(url) if isinstance(url, str) else url)
        if not credentials_of(request).home:  # else it comes from the crawl, and has them
            request = with_credentials(request, credentials_of(self._visitor))
        return await self._tab.goto(attrs.evolve(request, login=self._visitor.login), self._gate)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tab, name)


def gated(tab: Tab, gate: Gate, visitor: Request) -> Tab:
    """A tab for a plugin. Wherever it is sent, it keeps the crawl's rules and credentials."""
    return cast(Tab, _GatedTab(tab, gate, visitor))


class Logins:
    def __init__(
        self,
        hook: Login,
        renderer: Renderer,
        state: StorageState | None,
        new_gate: Callable[[], Gate],
        timeout: float,
    ) -> None:
        self._hook = hook
        self._renderer = renderer
        self._state = state
        self._new_gate = new_gate
        self._timeout = timeout
        self._lock = trio.Lock()
        self._fruitless = 0
        self._fruitless_allowed = FRUITLESS_AT_FIRST

    async def current(self, request: Request) -> StorageState:
        """`request` lends its credentials, for a login form that is behind a password itself."""
        async with self._lock:
            if self._state is None:
                self._state = await self._log_in(attrs.evolve(request, login=StorageState()))
            return self._state

    def is_expired(self, page: Page) -> bool:
        try:
            return bool(self._hook.expired(page))
        except Exception as error:
            message = describe(error, source_of(self._hook.expired))
            raise RenderError(Reason.PLUGIN_ERROR, message) from error

    def worked(self) -> None:
        self._fruitless, self._fruitless_allowed = 0, FRUITLESS_LATER

    def discard(self, state: StorageState) -> bool:
        """False if another page has done so already."""
        if state is not self._state:
            return False
        self._state = None
        return True

    async def _log_in(self, visitor: Request) -> StorageState:
        if self._fruitless >= self._fruitless_allowed:
            raise SetupError(
                f"After {self._fruitless} logins, pages still count as expired. Check the "
                "credentials, that the login function waits for its success, and expired=."
            )
        self._fruitless += 1
        logger.info("Logging in.")
        try:
            for _ in range(ATTEMPTS - 1):
                try:
                    return await self._run_hook(visitor)
                except RenderError as error:
                    if error.reason not in (Reason.CRASHED, Reason.CONNECT):
                        raise
            return await self._run_hook(visitor)
        except SetupError:
            raise
        except Exception as error:
            where = describe(error, source_of(self._hook.function))
            raise SetupError(f"The login failed. {where}") from error

    async def _run_hook(self, visitor: Request) -> StorageState:
        async with self._renderer.lease() as tab:
            with trio.fail_after(self._timeout):
                await self._hook.function(gated(tab, self._new_gate(), visitor))
            return await tab.storage_state()
