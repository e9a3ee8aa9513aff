"""What to fetch, and what each hop of it is sent."""

import base64
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs

from trawl._content import urls
from trawl._model import parsing
from trawl._model.credentials import (
    NO_CREDENTIALS,
    Credentials,
    Identity,
    StorageState,
    is_within,
    secret_headers,
)
from trawl._model.errors import Reason, RenderError
from trawl._model.headers import Headers
from trawl._model.page import Page, Redirect, had_credentials
from trawl._model.page_options import Capability, PageOptions
from trawl._model.page_use import PageUse
from trawl._model.parsing import convert
from trawl._model.shortcuts import Shortcut
from trawl._model.visitor import Visitor

FORM = "application/x-www-form-urlencoded"


def _headers(value: Mapping[str, str]) -> Headers:
    if not value and isinstance(value, Headers):
        return value
    return convert(parsing.headers, value, "headers", secret=True)


def _method(value: str) -> str:
    return value if value == "GET" else convert(parsing.method, value, "method")


def _body(value: bytes | str | None) -> bytes | None:
    return value.encode() if isinstance(value, str) else value


def _url(value: object) -> str:
    try:
        return urls.split_credentials(urls.normalize(parsing.text(value)))[0]
    except ValueError:
        raise ValueError("a list of http or https URLs") from None


def _via(value: str | Iterable[str]) -> tuple[str, ...]:
    return convert(parsing.each(_url), value, "via", secret=True) if value else ()


@attrs.frozen(kw_only=True)
class Request(PageOptions):
    """One URL, and how to fetch it.

    `headers` go to the URL's own site only, and `data` is copied to the record.

    A `plain` request asks for a file such as robots.txt, by the cheapest route and with no scripts
    run; its body is cut at `truncate` bytes, where any other would fail as too large.

    `via` names pages that led to this one, and is empty if the user listed it. If any of them is
    on a public host, the request reaches no private address.
    """

    url: str = attrs.field(kw_only=False, repr=lambda url: repr(urls.without_credentials(url)))
    method: str = attrs.field(default="GET", converter=_method)
    body: bytes | None = attrs.field(default=None, converter=_body, repr=False)
    headers: Headers = attrs.field(default=Headers(), converter=_headers, hash=False)
    archive: bool = False  # keep every response that the page needed, where the backend sees them
    login: StorageState | None = None
    data: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    # True for a page, such as a login form, on which neither actions nor `wait_for` can succeed.
    is_dead_end: Callable[[Page], bool] | None = attrs.field(default=None, repr=False)
    plain: bool = False
    truncate: int | None = None
    via: tuple[str, ...] = attrs.field(default=(), converter=_via, repr=False)
    # For the other origins that a redirect may reach. `headers` is for the URL's own origin.
    _credentials: Credentials = attrs.field(
        default=NO_CREDENTIALS, alias="_credentials", repr=False, eq=False
    )
    # See `trawl._model.cookie_rules`.
    _is_isolated: bool = attrs.field(default=False, alias="_is_isolated", repr=False, eq=False)
    _visitor: Visitor | None = attrs.field(default=None, alias="_visitor", repr=False, eq=False)
    # Only a crawl sets it, and so promises to wait for the page's `_check`.
    _use: PageUse | None = attrs.field(default=None, alias="_use", repr=False, eq=False)
    # The page as plain HTTP last gave it. It is the answer, if the site says that it is current.
    _stored: Page | None = attrs.field(default=None, alias="_stored", repr=False, eq=False)
    # By trio's clock. What a browser cached before then is too old for this page.
    _not_before: float = attrs.field(default=-math.inf, alias="_not_before", repr=False, eq=False)
    _has_failed_check: bool = attrs.field(
        default=False, alias="_has_failed_check", repr=False, eq=False
    )
    _shortcuts: Shortcut = attrs.field(
        default=Shortcut.NONE, alias="_shortcuts", repr=False, eq=False
    )

    @property
    def needs(self) -> frozenset[Capability]:
        wanted = {Capability.POST: self.method != "GET", Capability.LOGIN: self.login}
        return super().needs.union(capability for capability, needed in wanted.items() if needed)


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


def with_credentials(request: Request, general: Credentials) -> Request:
    """The request's own credentials, on top of these."""
    return attrs.evolve(
        request,
        headers={**general.headers_for(request.url), **request.headers},
        _credentials=general | request._credentials,
    )


def credentials_of(request: Request) -> Credentials:
    """All that a request carries, with its own headers bound to its URL's origin."""
    own = {name: value for name, value in request.headers.items() if name != "content-type"}
    bound = Credentials.bind(own, [urls.origin_of(request.url)]) if own else NO_CREDENTIALS
    return request._credentials | bound | Credentials(login=request.login)


def identity_of(request: Request) -> Identity:
    """Requests share a session, and so cookies, only if this is the same."""
    secrets = request._credentials.secrets | secret_headers(request.headers)
    return Identity(request.login, frozenset(secrets.items()))


def has_credentials(request: Request) -> bool:
    return request.login is not None or bool(secret_headers(request.headers))


def note_credentials(page: Page, request: Request) -> Page:
    """Whoever adds credentials to a request marks its page, for a login page is then a failure."""
    is_new = has_credentials(request) and not had_credentials(page)
    return attrs.evolve(page, _had_credentials=True) if is_new else page


def headers_for(request: Request, url: str) -> Mapping[str, str]:
    """The headers for one hop of a request."""
    own = urls.origin_of(request.url)
    if urls.origin_of(url) == own:
        return request.headers
    headers = request._credentials.headers_for(url)
    return {**headers, **request.headers} if is_within(url, frozenset([own])) else headers


def on_behalf_of(request: Request, url: str, **options: Any) -> Request:
    """A GET that a request leads to. It has the same credentials and address restrictions."""
    credentials = credentials_of(request)
    return Request(
        url,
        headers=credentials.headers_for(url),
        login=request.login,
        via=(*request.via, request.url),
        _credentials=credentials,
        _visitor=request._visitor,
        **options,
    )


def content_type(request: Request) -> str:
    return request.headers.get("content-type", FORM)


def is_still_posted(request: Request, hops: Iterable[Redirect]) -> bool:
    """Any redirect but 307 and 308 turns a POST into a GET."""
    return request.method == "POST" and all(hop.status in (307, 308) for hop in hops)


def headers_to(url: str, request: Request, *, posted: bool) -> Mapping[str, str]:
    """The request's headers for `url`. The type of its body goes where the body goes."""
    headers = headers_for(request, url)
    if request.method != "POST":
        return headers
    others = {name: value for name, value in headers.items() if name != "content-type"}
    return {**others, "content-type": content_type(request)} if posted else others
