"""What an attempt means, and whether to make another. No I/O."""

import logging
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager

import attrs
import trio

from trawl._content.consent import is_consent_page
from trawl._content.login import is_login_or_logout, is_login_page
from trawl._content.not_found import sign_of_not_found
from trawl._content.text import shorten
from trawl._model.errors import (
    GATEWAY_ERRORS,
    Reason,
    RenderError,
    TrawlError,
    UnsupportedRequest,
    too_much_to_parse,
)
from trawl._model.headers import retry_after
from trawl._model.page import (
    NOT_FOUND_STATUSES,
    Page,
    WarningKind,
    as_fetched,
    exceeded_limit,
    had_credentials,
    is_a_challenge,
    with_warning,
)
from trawl._model.request import Request, has_credentials
from trawl._model.result import Outcome
from trawl._plugin.loading import describe
from trawl._plugin.plugin import Visit

LARGE_PAGE = 2**18  # bytes; a larger one is read in a thread, so that other pages go on
FIRST_BACKOFF = 1.0
LONGEST_BACKOFF = 60.0

_SKIPS = (
    Reason.ROBOTS,
    Reason.INVALID_URL,
    Reason.OUT_OF_SCOPE,
    Reason.ADDRESS_REFUSED,
    Reason.BUDGET,
    Reason.NOT_STORED,
    Reason.NOT_FOUND_AGAIN,
)
_TRANSIENT = (Reason.TIMEOUT, Reason.DNS, Reason.CONNECT, Reason.CHALLENGE, Reason.HTTP_STATUS)
_BLOCKS = (403, 429)
_THROTTLES = (429, 503)
_PERMANENT_STATUSES = (501, 505)
_NOT_BUGS = (trio.Cancelled, KeyboardInterrupt, SystemExit, GeneratorExit, TrawlError)

logger = logging.getLogger("trawl")


@attrs.frozen
class Verdict:
    """The result of one attempt. Retries, pacing and the record are all decided from this."""

    outcome: Outcome
    reason: Reason | None = None
    error: str | None = None
    page: Page | None = None
    status: int | None = None
    retry_after: float | None = None
    unreachable: bool = False
    backend: str | None = None
    visits: Sequence[Visit] = ()
    silent: bool = False
    unsent: bool = False
    cause_may_pass: bool = False  # of an incomplete page

    @property
    def is_transient(self) -> bool:
        if self.reason is Reason.INCOMPLETE:
            return self.cause_may_pass
        return self.reason in _TRANSIENT and self.status not in _PERMANENT_STATUSES

    @property
    def throttled(self) -> bool:
        return self.status in _THROTTLES

    @property
    def is_no_answer(self) -> bool:
        """No connection, silence, or a gateway that reports either."""
        if self.reason is Reason.HTTP_STATUS:
            return self.status in GATEWAY_ERRORS
        return self.unreachable or self.silent

    @property
    def suggests_an_outage(self) -> bool:
        """No answer, or an error that fetches in flight get when their host goes down."""
        in_flight = self.reason in (Reason.CONNECT, Reason.TIMEOUT, Reason.TLS)
        return self.is_no_answer or in_flight or self.cause_may_pass

    @property
    def was_not_acted_on(self) -> bool:
        return self.unsent or self.status == 429


class RobotsUnusable(RenderError):
    """robots.txt keeps a URL from being fetched, though it does not disallow it."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict.reason or Reason.ROBOTS, verdict.error or "")
        self.verdict = verdict


def judge_page(page: Page) -> Verdict:
    status, pause = page.status, retry_after(page.headers)
    if is_a_challenge(page):
        error = "The site answered with a challenge page."
        emptied = attrs.evolve(page, body=b"")
        return Verdict(Outcome.BLOCKED, Reason.CHALLENGE, error, emptied, status, pause)
    if status in _BLOCKS or status >= 500:
        outcome = Outcome.BLOCKED if status in _BLOCKS else Outcome.FAILED
        error = f"The site answered with status {status}."
        return Verdict(outcome, Reason.HTTP_STATUS, error, page, status, pause)
    if excess := exceeded_limit(page):
        error = too_much_to_parse(excess).message
        return Verdict(
            Outcome.FAILED, Reason.TOO_LARGE, error, attrs.evolve(page, body=b""), status
        )
    return Verdict(Outcome.OK, page=page, status=status)


def judge_content(page: Page) -> Verdict:
    """Like `judge_page`, for a page that is crawled: it may be a stand-in for what was asked."""
    verdict = judge_page(page)
    if verdict.reason is not None and (verdict.reason, page.status) != (Reason.HTTP_STATUS, 403):
        return verdict
    if had_credentials(page) and (how := _how_logged_out(page)):
        error = logged_out(how).message
        return Verdict(Outcome.FAILED, Reason.LOGGED_OUT, error, page, page.status)
    if _shows_consent_form(page):
        error = (
            "The site showed only a consent form, and trawl consents to nothing by itself. "
            "Answer it with --click, or give a --storage-state in which it is answered."
        )
        return Verdict(Outcome.BLOCKED, Reason.CONSENT, error, page, page.status)
    # With no login to blame, this is what any visitor gets.
    if page.final_url != page.url and _shows_login(page):
        message = "The site redirected to a login page. To get past it, give --storage-state."
        return _with_warning(verdict, page, WarningKind.LOGIN_PAGE, message)
    return warn_of_soft_404(verdict)


def is_logged_out(request: Request, page: Page) -> bool:
    """Whether waits and actions are in vain. A Fill may be there to log in."""
    return has_credentials(request) and not request.fill_texts and _shows_login(page)


def logged_out(how: str) -> RenderError:
    message = f"{how} The login has expired, or does not cover this URL."
    return RenderError(Reason.LOGGED_OUT, message)


def warn_of_soft_404(verdict: Verdict) -> Verdict:
    page = verdict.page
    if page is None or verdict.reason is not None or not 200 <= page.status < 300:
        return verdict
    if (sign := sign_of_not_found(as_fetched(page))) is None:
        return verdict
    message = f"The page seems to be missing, though its status is {page.status}: {sign}."
    return _with_warning(verdict, page, WarningKind.SOFT_404, message)


def _with_warning(verdict: Verdict, page: Page, kind: WarningKind, message: str) -> Verdict:
    if any(warning.kind is kind for warning in page.warnings):  # as a replayed page has
        return verdict
    return attrs.evolve(verdict, page=with_warning(page, kind, message))


def _shows_login(page: Page) -> bool:
    return (page.status < 300 or page.status in (401, 403)) and is_login_page(as_fetched(page))


def _shows_consent_form(page: Page) -> bool:
    return page.status not in NOT_FOUND_STATUSES and is_consent_page(as_fetched(page))


def _how_logged_out(page: Page) -> str | None:
    if _shows_login(page):
        where = "" if page.final_url == page.url else f", at {shorten(page.final_url, 200)}"
        return f"The site showed a login page instead{where}."
    is_refused = page.status == 401 and not is_login_or_logout(page.url)
    return "The site answered with status 401." if is_refused else None


def judge_error(error: RenderError) -> Verdict:
    if isinstance(error, RobotsUnusable):
        return error.verdict
    # An app may show its banner before its content, so only the timeout tells that none comes.
    if error.reason is Reason.TIMEOUT and error.page and _shows_consent_form(error.page):
        return judge_content(error.page)
    outcome = Outcome.FAILED
    if error.reason in _SKIPS:
        outcome = Outcome.SKIPPED
    elif error.reason in (Reason.CHALLENGE, Reason.CONSENT) or error.status in _BLOCKS:
        outcome = Outcome.BLOCKED
    return Verdict(
        outcome,
        error.reason,
        error.message,
        error.page,
        error.status,
        error.retry_after,
        error.unreachable,
        error.backend,
        silent=error.silent,
        unsent=error.unsent,
        cause_may_pass=error.transient,
    )


async def judge_render(render: Awaitable[Page], url: str) -> Verdict:
    try:
        with as_page_failure(url):
            return judge_page(await render)
    except RenderError as error:
        return judge_error(error)


@contextmanager
def as_page_failure(url: str) -> Iterator[None]:
    """Turn a bug into a RenderError. Otherwise it would stop the crawl, and every resume."""
    try:
        yield
    except UnsupportedRequest as error:
        raise RenderError(Reason.UNSUPPORTED, str(error), unsent=True) from None
    except BaseException as error:  # a panic in a Rust library is not an Exception
        if BaseExceptionGroup("", [error]).subgroup(_NOT_BUGS):
            raise
        message = f"trawl met an unexpected error on this page. {describe(error, None)}"
        logger.warning("%s: %s", url, message, exc_info=error)
        raise RenderError(Reason.INTERNAL_ERROR, message) from error  # noqa: ASYNC104


def backoff(failures: int, jitter: float) -> float:
    """The pause after this many failures. `jitter` is between 0 and 1."""
    longest = min(LONGEST_BACKOFF, FIRST_BACKOFF * 2.0 ** min(failures - 1, 16))
    return longest * (1 + jitter) / 2
