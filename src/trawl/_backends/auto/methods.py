"""The ways to get a page that are cheaper than a full load, and that may get it wrong."""

import enum
from typing import Protocol

import attrs

from trawl._backends.auto import comparison
from trawl._backends.auto.comparison import PageFingerprint
from trawl._model.page import Page
from trawl._model.page_options import Capability, WaitUntil
from trawl._model.renderer import Gate, Renderer
from trawl._model.request import Request
from trawl._model.shortcuts import Shortcut


class Why(enum.StrEnum):
    """Why a page came from its backend. The values are the words of the summary."""

    STATIC = "static"
    NOT_HTML = "not HTML"
    IN_APP = "in-app"
    UNDRAWN = "not drawn"
    SAMPLED = "sampled"
    SCRIPTED = "scripted"
    FIRST_LOAD = "first load"
    IN_DOUBT = "in doubt"
    LOADED_AGAIN = "loaded again"
    ASKED_FOR = "asked for"
    HTTP_FAILED = "HTTP failed"
    NEW_SESSION = "new session"
    BLOCKED = "blocked"
    SITE_BLOCKS = "site blocks"
    OVERFLOW = "overflow"


class Method(Protocol):
    @property
    def name(self) -> str:
        """For log lines."""

    @property
    def why(self) -> Why:
        """For the summary."""

    @property
    def shortcuts(self) -> Shortcut:
        """With any, it needs a session, and gives a full load where the browser takes none."""

    def accepts(self, request: Request) -> bool: ...

    async def render(self, request: Request, gate: Gate) -> Page: ...

    def fingerprint(self, page: Page, request: Request, pattern: str) -> PageFingerprint: ...


@attrs.define
class PlainHttp:
    """The document as the server sends it, with no script run."""

    _http: Renderer
    name: str = "plain HTTP"
    why = Why.STATIC
    shortcuts = Shortcut.NONE

    def accepts(self, request: Request) -> bool:
        return not (request.needs or request.archive or "#" in request.url)

    async def render(self, request: Request, gate: Gate) -> Page:
        # A missing selector is no error here: the verifier sends such a page to the browser.
        return await self._http.render(attrs.evolve(request, wait=None, wait_for=None), gate)

    def fingerprint(self, page: Page, request: Request, pattern: str) -> PageFingerprint:
        return comparison.fingerprint_of_source(page, request)


@attrs.frozen
class BrowserShortcut:
    """A load in the browser that leaves something out."""

    _local: Renderer
    name: str
    why: Why
    shortcuts: Shortcut

    def accepts(self, request: Request) -> bool:
        is_settled = request.wait in (None, WaitUntil.SETTLED)
        return is_settled and request.needs <= {Capability.LOGIN} and not request.archive

    async def render(self, request: Request, gate: Gate) -> Page:
        return await self._local.render(attrs.evolve(request, _shortcuts=self.shortcuts), gate)

    def fingerprint(self, page: Page, request: Request, pattern: str) -> PageFingerprint:
        return comparison.fingerprint_of_rendered(page, request, pattern)


def methods_on(http: Renderer, local: Renderer) -> list[Method]:
    """The cheapest first."""
    in_app = Shortcut.IN_APP | Shortcut.KEEP_APP | Shortcut.UNDRAWN
    return [
        PlainHttp(http),
        BrowserShortcut(local, "in-app navigation", Why.IN_APP, in_app),
        BrowserShortcut(local, "a load without drawing", Why.UNDRAWN, Shortcut.UNDRAWN),
    ]
