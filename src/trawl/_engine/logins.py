"""Running a plugin's login, and the tab that plugins get."""

import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, cast
from urllib.parse import quote, quote_plus

import attrs
import trio

from trawl._content.text import shorten
from trawl._model.credentials import StorageState
from trawl._model.errors import AccountError, Reason, RenderError, SetupError
from trawl._model.page import Page, document_of
from trawl._model.renderer import OPEN_GATE, Gate, Renderer, Tab
from trawl._model.request import Request, credentials_of, normalized, with_credentials
from trawl._plugin.loading import report, source_of
from trawl._plugin.plugin import Login

# Stop after this many logins in a row that open no page. Sites lock accounts that keep trying.
USELESS_LOGINS_AT_FIRST = 3
USELESS_LOGINS_LATER = 10
LOGIN_ATTEMPTS = 3
_SNAPSHOT_TIMEOUT = 5.0
_ALERTS = "body :is([role=alert], .alert, .flash, [class*=error i], [id*=error i]):not(:has(input))"
_WORTH_ANOTHER_LOGIN = (Reason.CRASHED, Reason.CONNECT)

RaiseIfDown = Callable[[Request], Awaitable[None]]

logger = logging.getLogger("trawl")


class GatedTab:
    """A tab for a plugin. Wherever it is sent, it keeps the crawl's rules and credentials."""

    def __init__(self, tab: Tab, gate: Gate, crawl_request: Request) -> None:
        self._tab = tab
        self._gate = gate
        self._crawl_request = crawl_request
        self.typed: list[str] = []
        self.last_url: str | None = None

    async def fill(self, selector: str, text: str) -> None:
        self.typed.append(text)
        await self._tab.fill(selector, text)

    async def goto(self, url: str | Request, gate: Gate = OPEN_GATE) -> Page:
        request = normalized(Request(url) if isinstance(url, str) else url)
        self.typed += request.fill_texts
        self.last_url = request.url
        if not credentials_of(request).home:  # the crawl's own requests have theirs already
            request = with_credentials(request, credentials_of(self._crawl_request))
        return await self._tab.goto(
            attrs.evolve(request, login=self._crawl_request.login), self._gate
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tab, name)


class SharedLogin:
    """One login for all sessions. It is renewed by whichever page first finds it expired."""

    def __init__(
        self,
        hook: Login,
        renderer: Renderer,
        state: StorageState | None,
        new_gate: Callable[[], Gate],
        timeout: float,
        raise_if_down: RaiseIfDown,
    ) -> None:
        self._raise_if_down = raise_if_down
        self._hook = hook
        self._renderer = renderer
        self._state = state
        self._new_gate = new_gate
        self._timeout = timeout
        self._lock = trio.Lock()
        self._useless = 0
        self._useless_allowed = USELESS_LOGINS_AT_FIRST
        self.ending = ""  # where the last login ended, as a sentence of an error

    async def current(self, request: Request) -> StorageState:
        """Log in if need be, with `request`'s credentials, as the form may need a password."""
        async with self._lock:
            if self._state is None:
                self._state = await self._log_in(attrs.evolve(request, login=StorageState()))
            return self._state

    def is_expired(self, page: Page) -> bool:
        try:
            return bool(self._hook.expired(page))
        except Exception as error:
            message = report(error, source_of(self._hook.expired))
            raise RenderError(Reason.PLUGIN_ERROR, message) from error

    def worked(self) -> None:
        self._useless, self._useless_allowed = 0, USELESS_LOGINS_LATER

    def discard(self, state: StorageState) -> bool:
        """Drop an expired login. False if another page has dropped it already."""
        if state is not self._state:
            return False
        self._state = None
        return True

    async def _log_in(self, crawl_request: Request) -> StorageState:
        if self._useless >= self._useless_allowed:
            raise AccountError(
                f"After {self._useless} logins, pages still count as expired.{self.ending} Check "
                "the credentials, that the login function waits for its success, and expired=."
            )
        logger.info("Logging in.")
        attempts = 0
        while True:
            attempts += 1
            try:
                state = await self._run_hook(crawl_request)
            except SetupError:
                raise
            except Exception as error:
                await self._raise_if_down(crawl_request)
                is_transient = (
                    isinstance(error, RenderError) and error.reason in _WORTH_ANOTHER_LOGIN
                )
                if attempts == LOGIN_ATTEMPTS or not is_transient:
                    where = report(error, source_of(self._hook.function))
                    raise AccountError(f"The login failed. {where}{self.ending}") from error
            else:
                self._useless += 1
                return state

    async def _run_hook(self, crawl_request: Request) -> StorageState:
        self.ending = ""
        async with self._renderer.lease() as leased:
            tab = GatedTab(leased, self._new_gate(), crawl_request)
            try:
                with trio.move_on_after(self._timeout) as scope:
                    await self._hook.function(cast(Tab, tab))
                if scope.cancelled_caught:
                    raise TimeoutError(f"It took more than {self._timeout:g} s (--handler-timeout)")
            except Exception as error:
                await self._note_ending(tab, error.page if isinstance(error, RenderError) else None)
                raise
            state = await leased.storage_state()
            await self._note_ending(tab, None)
            return state

    async def _note_ending(self, tab: GatedTab, page: Page | None) -> None:
        with trio.move_on_after(_SNAPSHOT_TIMEOUT), suppress(RenderError):
            page = page or await tab.snapshot()
        if page is not None:
            self.ending = f" {_describe_login_page(page, tab.typed)}"
        elif tab.last_url is not None:
            self.ending = f" The login was at {_without_query(tab.last_url)}."


def _describe_login_page(page: Page, typed: Sequence[str]) -> str:
    """Its URL, and its alerts or else its text. What was typed is left out, as it is secret."""
    alerts = [text for alert in document_of(page).outermost(_ALERTS) if (text := alert.text)]
    said = " ".join(alerts) or page.text or ""
    spellings = {spell(text) for text in typed if text for spell in (str, quote, quote_plus)}
    for secret in sorted(spellings, key=len, reverse=True):
        said = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", said)
    said = shorten(" ".join(said.split()), 300).rstrip(".")
    status = f" (status {page.status})" if page.status >= 400 else ""
    return f'The login ended at {_without_query(page.final_url)}{status}, which says "{said}".'


def _without_query(url: str) -> str:
    """A form that is sent by GET puts its password there."""
    return shorten(url.partition("?")[0], 200)
