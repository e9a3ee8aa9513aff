"""Asking a site whether a stored page is still current (RFC 9110 §13, RFC 9111 §4.3)."""

import time
from collections.abc import Mapping

import attrs

from trawl._model.headers import Headers, time_in
from trawl._model.page import Page, Redirect

# In a date alone. Most sites also answer 304 for another file with an older date.
LONGEST_TRUST = 30 * 86_400
_VALIDATORS = {"etag": "if-none-match", "last-modified": "if-modified-since"}


def conditions(stored: Page | None, url: str) -> dict[str, str]:
    """The headers for one hop. Only the URL at which the stored page ended gets any."""
    if stored is None or stored.final_url != url:
        return {}
    fields = {
        asking: value
        for name, asking in _VALIDATORS.items()
        if (value := stored.headers.get(name)) and value.isascii() and value.isprintable()
    }
    if not _can_tell_by_date(stored.headers):
        fields.pop("if-modified-since", None)
    return fields


def _can_tell_by_date(headers: Mapping[str, str]) -> bool:
    modified, fetched = (time_in(headers.get(name, "")) for name in ("last-modified", "date"))
    if modified is None or fetched is None:
        return modified is not None
    # A date counts whole seconds, so it cannot tell of a change in the second of the fetch.
    return modified < fetched and ("etag" in headers or time.time() - fetched < LONGEST_TRUST)


def confirms(stored: Page, headers: Mapping[str, str]) -> bool:
    """Whether a 304 is about the stored version. A site also sends one for an older file."""
    return all(
        headers[name].removeprefix("W/") == stored.headers[name].removeprefix("W/")
        for name in _VALIDATORS
        if name in headers and name in stored.headers
    )


def revalidated(stored: Page, url: str, headers: Mapping[str, str], hops: list[Redirect]) -> Page:
    """The stored page, with the fields of the 304 that describe neither a body nor its age."""
    fresh = {
        name: value for name, value in headers.items() if not name.startswith(("content-", "date"))
    }
    return attrs.evolve(
        stored,
        url=url,
        headers=Headers({**stored.headers, **fresh}),
        redirects=tuple(hops),
        # The crawl finds a page's warnings anew. A PDF that had none need not be read again.
        warnings=(),
        _layout=None if stored.warnings else stored._layout,
        _had_credentials=False,
    )
