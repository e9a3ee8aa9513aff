"""The state of a tab's main frame, and its errors. No I/O."""

import attrs

from trawl._content import urls
from trawl._content.text import shorten
from trawl._model.credentials import is_within
from trawl._model.errors import Reason, RenderError, too_many_redirects
from trawl._model.headers import Headers
from trawl._model.page import Redirect

# A page says that it is leaving a moment before the request shows, and sometimes then stays.
_LEAVING_GRACE = 1.0
_REASONS = {
    Reason.DNS: ("NAME_NOT_RESOLVED", "NAME_RESOLUTION", "DNS_"),
    Reason.TLS: ("CERT_", "SSL_"),
    Reason.TIMEOUT: ("TIMED_OUT",),
    Reason.REDIRECT_LOOP: ("TOO_MANY_REDIRECTS",),
    Reason.TOO_LARGE: ("TOO_BIG",),
    # No site causes this: it is how a navigation ends when its renderer dies.
    Reason.CRASHED: ("ERR_ABORTED",),
    Reason.INVALID_URL: ("INVALID_URL", "_REDIRECT", "URL_SCHEME", "UNSAFE_PORT"),
}
_UNREACHABLE = ("CONNECTION_REFUSED", "CONNECTION_TIMED_OUT", "UNREACHABLE", "DISCONNECTED")


@attrs.frozen
class DocumentResponse:
    url: str
    status: int
    headers: Headers
    cookies: frozenset[str] = attrs.field(default=frozenset(), repr=False)  # that scripts can read


@attrs.define(eq=False)
class LoadedDocument:
    loader: str
    response: DocumentResponse
    redirects: tuple[Redirect, ...]
    parsed: bool = False
    loaded: bool = False
    received: int = 0

    @property
    def succeeded(self) -> bool:
        return 200 <= self.response.status < 300


@attrs.define
class DocumentRequest:
    """The main frame's request for its next document."""

    loader: str
    url: str
    redirects: tuple[Redirect, ...]
    response: DocumentResponse | None = None


@attrs.define
class Navigation:
    """Which document the main frame holds, the request for its next, and the redirects so far."""

    max_redirects: int
    document: LoadedDocument | None = None
    fetch: DocumentRequest | None = None
    leaving_until: float = 0.0
    _uncounted: int = 0

    def requested(self, loader: str, url: str) -> DocumentRequest:
        redirects: tuple[Redirect, ...] = ()
        if self.fetch is not None and self.fetch.loader == loader:
            # With no response, the browser redirected by itself, as it does for HSTS.
            status = self.fetch.response.status if self.fetch.response else 307
            redirects = (*self.fetch.redirects, Redirect(self.fetch.url, status))
        elif self.document is not None:
            left = self.document.response
            redirects = (*self.document.redirects, Redirect(left.url, left.status))
        if len(redirects) - self._uncounted > self.max_redirects:
            raise too_many_redirects(self.max_redirects)
        self.fetch = DocumentRequest(loader, url, redirects)
        self.leaving_until = 0.0
        return self.fetch

    def was_answered(self) -> bool:
        return bool(self.document or (self.fetch and (self.fetch.response or self.fetch.redirects)))

    def is_on_origin_of(self, url: str) -> bool:
        """Whether the main frame's latest response came from there, or from there over http."""
        response = (self.fetch and self.fetch.response) or (
            self.document and self.document.response
        )
        if not response or not url.startswith("http"):
            return False
        return is_within(url, frozenset([urls.origin_of(response.url)]))

    def reset_redirect_count(self) -> None:
        """Count redirects from zero for an action. The navigation that it causes is not one."""
        if self.document is not None:
            self._uncounted = len(self.document.redirects) + 1

    def responded(self, loader: str, response: DocumentResponse) -> DocumentRequest | None:
        """The fetch that this answers, unless a newer one has replaced it."""
        if self.fetch is None or self.fetch.loader != loader:
            return None
        self.fetch.response = response
        return self.fetch

    def committed(self, loader: str, url: str) -> None:
        if self.fetch is not None and self.fetch.loader == loader and self.fetch.response:
            self.document = LoadedDocument(loader, self.fetch.response, self.fetch.redirects)
            self.fetch = None
            self.leaving_until = 0.0
        elif self.document is not None:
            raise RenderError(Reason.INVALID_URL, f"The page went on to {shorten(url, 60)}.")

    def failed(self, loader: str, code: str) -> DocumentRequest | None:
        """Raise if the load has failed. Return the fetch if it got an error status and no body."""
        fetch = self.fetch if self.fetch and self.fetch.loader == loader else None
        ours = fetch or (self.document and self.document.loader == loader)
        if code == "net::ERR_ABORTED" and self.document is not None:
            # A redirect was aborted, or cut the body short: the document stays.
            if fetch is not None:
                self.fetch = None
        elif fetch is not None and fetch.response and fetch.response.status >= 400:
            return fetch
        elif ours:
            raise network_error(code)
        return None

    def progressed(self, *, loaded: bool) -> None:
        # Before the first commit, these events are the previous page's.
        if self.document is not None:
            self.document.parsed = True
            self.document.loaded |= loaded

    def announced_leaving(self, now: float) -> None:
        if self.document is not None:
            self.leaving_until = now + _LEAVING_GRACE

    def readable(self, now: float) -> LoadedDocument | None:
        """The document, if it is parsed and not about to navigate."""
        staying = self.fetch is None and now >= self.leaving_until
        return self.document if self.document and self.document.parsed and staying else None


def connection_broke() -> RenderError:
    return RenderError(Reason.CONNECT, "The connection broke off in the middle of the body.")


def network_error(code: str) -> RenderError:
    """Translate one of Chromium's net::ERR_ codes."""
    found = (reason for reason, parts in _REASONS.items() if any(part in code for part in parts))
    return RenderError(
        next(found, Reason.CONNECT),
        f"The browser could not load it: {code}.",
        unreachable=code.endswith(_UNREACHABLE),
    )


def next_url(location: str, base: str | None = None) -> str:
    try:
        return urls.split_credentials(urls.normalize(location, base))[0]
    except urls.InvalidURL as why:
        raise RenderError(Reason.INVALID_URL, f"A redirect cannot be followed: {why}.") from None
