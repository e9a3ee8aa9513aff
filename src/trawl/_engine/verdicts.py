"""What an attempt means, and whether to make another. No I/O."""

import logging
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager

import attrs
import trio

from trawl._model.errors import (
    GATEWAY_ERRORS,
    Reason,
    RenderError,
    TrawlError,
    UnsupportedRequest,
    too_much_to_parse,
)
from trawl._model.headers import retry_after
from trawl._model.page import Page, exceeded_limit, is_a_challenge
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
        return self.is_no_answer or self.reason in (Reason.CONNECT, Reason.TIMEOUT, Reason.TLS)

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


def judge_error(error: RenderError) -> Verdict:
    if isinstance(error, RobotsUnusable):
        return error.verdict
    outcome = Outcome.FAILED
    if error.reason in _SKIPS:
        outcome = Outcome.SKIPPED
    elif error.reason is Reason.CHALLENGE or error.status in _BLOCKS:
        outcome = Outcome.BLOCKED
    return Verdict(
        outcome,
        error.reason,
        error.message,
        None,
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
