"""What to fetch."""

import base64
import enum
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs

from trawl._content import urls
from trawl._model import parsing
from trawl._model.errors import Reason, RenderError
from trawl._model.headers import Headers
from trawl._model.option import convert

if TYPE_CHECKING:
    from trawl._model.settings import PageSettings


class Wait(enum.StrEnum):
    """When a page is read."""

    SETTLED = "settled"
    DOMCONTENTLOADED = "domcontentloaded"
    LOAD = "load"


def _wait(value: Wait | str | None) -> Wait | None:
    return None if value is None else convert(parsing.one_of(Wait), value, "wait")


def _selector(value: str | None) -> str | None:
    return None if value is None else convert(parsing.selector, value, "wait_for")


def _headers(value: Mapping[str, str]) -> Headers:
    if not value and isinstance(value, Headers):
        return value
    return convert(parsing.headers, value, "headers", secret=True)


@attrs.frozen(kw_only=True)
class Request:
    """One URL, and how to fetch it.

    `headers` go to the URL's own site only. `data` is copied to the record. A `plain` request
    asks for a file such as robots.txt, by the cheapest route and with no scripts run; its body
    is cut at `truncate` bytes, where any other would fail as too large.
    """

    url: str = attrs.field(kw_only=False, repr=lambda url: repr(urls.without_credentials(url)))
    wait: Wait | None = attrs.field(default=None, converter=_wait)
    wait_for: str | None = attrs.field(default=None, converter=_selector)
    headers: Headers = attrs.field(default=Headers(), converter=_headers, hash=False)
    data: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    plain: bool = False
    truncate: int | None = None


@attrs.frozen
class Unreadable:
    """A line of a list that holds no URL to fetch. It gets a record all the same."""

    text: str
    reason: Reason
    error: str
    data: Mapping[str, Any] = attrs.field(factory=dict, hash=False)


def normalized(request: Request) -> Request:
    """Normalise the URL. A password in it moves to a header, where nothing records it."""
    try:
        url, credentials = urls.split_credentials(urls.normalize_typed(request.url))
    except urls.InvalidURL as why:
        raise RenderError(Reason.INVALID_URL, f"This cannot be fetched: {why}.") from None
    if credentials is None:
        return request if url == request.url else attrs.evolve(request, url=url)
    basic = f"Basic {base64.b64encode(credentials.encode()).decode()}"
    return attrs.evolve(request, url=url, headers={"authorization": basic, **request.headers})


def with_defaults(request: Request, defaults: "PageSettings") -> Request:
    waits = request if request.wait or request.wait_for or request.plain else defaults
    # A plain file may be on a site that the user never listed, such as a redirect's robots.txt.
    headers = request.headers if request.plain else {**defaults.header, **request.headers}
    return attrs.evolve(request, wait=waits.wait, wait_for=waits.wait_for, headers=headers)


def headers_for(request: Request, url: str) -> Mapping[str, str]:
    """The request's headers, if `url` is on its site: the same origin, or that over https."""
    own = urls.origin_of(request.url)
    meant = urls.origin_of(url) in (own, own.replace("http:", "https:", 1))
    return request.headers if meant else {}
