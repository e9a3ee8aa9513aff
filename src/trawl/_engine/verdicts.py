"""What an attempt means, and whether to make another. No I/O."""

from collections.abc import Sequence

import attrs

from trawl._model.errors import Reason, RenderError, too_much_to_parse
from trawl._model.headers import retry_after
from trawl._model.page import Page, exceeded_limit, is_a_challenge
from trawl._model.result import Outcome
from trawl._plugin.visit import Visit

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
_MAY_PASS = (Reason.TIMEOUT, Reason.DNS, Reason.CONNECT, Reason.CHALLENGE, Reason.HTTP_STATUS)
_BLOCKS = (403, 429)
_THROTTLES = (429, 503)
_WILL_NOT_PASS = (501, 505)


@attrs.frozen
class Verdict:
    outcome: Outcome
    reason: Reason | None = None
    error: str | None = None
    page: Page | None = None
    status: int | None = None
    retry_after: float | None = None
    unreachable: bool = False
    backend: str | None = None
    visits: Sequence[Visit] = ()

    @property
    def may_pass(self) -> bool:
        return self.reason in _MAY_PASS and self.status not in _WILL_NOT_PASS

    @property
    def throttled(self) -> bool:
        return self.status in _THROTTLES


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
    )


def backoff(failures: int, jitter: float) -> float:
    """The pause after so many failures. `jitter` is between 0 and 1."""
    longest = min(LONGEST_BACKOFF, FIRST_BACKOFF * 2.0 ** min(failures - 1, 16))
    return longest * (1 + jitter) / 2
