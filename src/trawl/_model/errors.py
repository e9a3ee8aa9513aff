"""Errors: RenderError fails one page, and SetupError stops the run."""

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trawl._model.page import Page

# Statuses by which a gateway says that the site behind it is down. From 520 on, Cloudflare's.
GATEWAY_ERRORS = (502, 503, 504, 520, 521, 522, 523, 524, 530)


class Reason(enum.StrEnum):
    """Why a URL has no good page. More reasons may come."""

    TIMEOUT = "timeout"
    DNS = "dns"
    CONNECT = "connect"
    TLS = "tls"
    REDIRECT_LOOP = "redirect_loop"
    TOO_LARGE = "too_large"
    CRASHED = "crashed"
    HTTP_STATUS = "http_status"
    CHALLENGE = "challenge"
    ACTION_FAILED = "action_failed"
    PLUGIN_ERROR = "plugin_error"
    LOGGED_OUT = "logged_out"
    ROBOTS = "robots"
    OUT_OF_SCOPE = "out_of_scope"
    ADDRESS_REFUSED = "address_refused"
    BUDGET = "budget"
    NOT_STORED = "not_stored"
    NOT_FOUND_AGAIN = "not_found_again"
    INVALID_URL = "invalid_url"
    UNSUPPORTED = "unsupported"
    INTERNAL_ERROR = "internal_error"
    DAMAGED = "damaged"
    OUTPUT_ERROR = "output_error"
    INCOMPLETE = "incomplete"
    CONSENT = "consent"


class TrawlError(Exception):
    """The base of trawl's errors."""


class SetupError(TrawlError):
    """trawl cannot run, or cannot go on. The message gives cause and remedy."""


class ConfigError(SetupError):
    """An option, a list or a plugin is wrong. Whoever wrote the command or the program must act."""


class BrowserError(SetupError):
    """The machine cannot run a browser, or lacks what a crawl needs. Its administrator must act."""


class StorageError(SetupError):
    """A job, an output or a store of bodies cannot be used: it is full, locked, away or damaged."""


class AccountError(SetupError):
    """A service refuses trawl: the managed API, a proxy or a site's login. Its owner must act."""


class UnsupportedRequest(ConfigError):
    """The backend cannot do what one request asks. In a crawl, that fails its URL alone."""


class RenderError(TrawlError):
    """One request gave no page.

    `status` is what the site answered, if a backend learned that and no more. `retry_after`
    is the pause, in seconds, that the other side asked for. `unreachable` says that no
    connection could be made, so that the host is at fault and not the page. `unsent` says that
    the site cannot have seen the request: it was unreachable, or TLS or the way to a proxy failed.
    `page` is what the browser showed when it failed, if it showed anything.
    """

    def __init__(
        self,
        reason: Reason,
        message: str = "",
        *,
        status: int | None = None,
        retry_after: float | None = None,
        unreachable: bool = False,
        unsent: bool = False,
    ) -> None:
        super().__init__(reason, message)
        self.reason = Reason(reason)
        self.message = message or f"The page could not be fetched ({reason})."
        self.status = status
        self.backend: str | None = None
        self.page: Page | None = None
        self.silent = False  # a timeout before the site had sent any response
        self.transient = False  # an incomplete page whose cause may pass, such as a 502
        self.unauthorized = False  # an incomplete page whose own call got a 401
        self.retry_after = retry_after
        self.unreachable = unreachable or self.reason is Reason.DNS
        self.unsent = unsent or self.unreachable or self.reason is Reason.TLS

    def __str__(self) -> str:
        return self.message


@contextmanager
def attributed_to(backend: str) -> Iterator[None]:
    """Have a failure's record name the backend that met it."""
    try:
        yield
    except RenderError as error:
        error.backend = backend
        raise


def too_large(limit: int) -> RenderError:
    return RenderError(
        Reason.TOO_LARGE, f"The body is larger than {limit:,} bytes; raise --max-body-size."
    )


def too_much_to_parse(what: str) -> RenderError:
    return RenderError(Reason.TOO_LARGE, f"The page has {what}, which is too much to parse.")


def too_many_redirects(limit: int) -> RenderError:
    return RenderError(
        Reason.REDIRECT_LOOP, f"The page redirected more than {limit} times (--max-redirects)."
    )
