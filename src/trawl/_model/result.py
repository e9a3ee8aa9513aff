"""How a URL ended."""

import enum
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs

from trawl._model.errors import Reason
from trawl._model.page import Page, PageWarning


class Outcome(enum.StrEnum):
    OK = "ok"
    FAILED = "failed"
    BLOCKED = "blocked"
    SKIPPED = "skipped"


class Change(enum.StrEnum):
    NEW = "new"
    CHANGED = "changed"
    SAME = "same"
    GONE = "gone"


@attrs.frozen(kw_only=True)
class Result:
    """The one record of a URL. `page` is None if the site never answered.

    Unless the outcome is `ok`, `page` is evidence: what the site showed in place of the page.
    """

    url: str
    outcome: Outcome
    reason: Reason | None = None
    error: str | None = None
    page: Page | None = None
    referrer: str | None = None
    depth: int = 0
    backend: str | None = None
    attempts: int = 0
    elapsed: float = 0.0
    fetched_at: datetime
    data: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    items: tuple[Mapping[str, Any], ...] = attrs.field(default=(), hash=False)
    change: Change | None = None  # with --recrawl or --changed-since
    diff: str | None = attrs.field(default=None, repr=False)  # of a page that has changed
    duplicate_of: str | None = None  # the URL whose record has this page's items and files
    _variant: str = attrs.field(default="", alias="_variant", repr=False, eq=False)
    _post: tuple[str, bytes] | None = attrs.field(default=None, alias="_post", repr=False, eq=False)
    _all_items: tuple[Mapping[str, Any], ...] | None = attrs.field(
        default=None, alias="_all_items", repr=False, eq=False
    )
    _may_hide_links: bool = attrs.field(
        default=False, alias="_may_hide_links", repr=False, eq=False
    )

    @property
    def warnings(self) -> tuple[PageWarning, ...]:
        return self.page.warnings if self.page else ()


def is_good(result: Result) -> bool:
    return result.outcome is Outcome.OK and result.page is not None and result.page.status < 300


def is_news(result: Result) -> bool:
    """Whether --changed-only gives it."""
    return result.change not in (None, Change.SAME)


def all_items_of(result: Result) -> tuple[Mapping[str, Any], ...]:
    """With those that a duplicate's record leaves to its original."""
    return result.items if result._all_items is None else result._all_items


def variant_of(result: Result) -> str:
    """What tells a stored POST from other requests to its URL. It is empty for a GET."""
    return result._variant


def post_of(result: Result) -> tuple[str, bytes] | None:
    """The content type and body of a stored POST."""
    return result._post
