"""What to fetch."""

import base64
import enum
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from trawl._content import urls
from trawl._model import parsing
from trawl._model.actions import Action
from trawl._model.capability import Capability
from trawl._model.errors import Reason, RenderError, SetupError
from trawl._model.headers import Headers
from trawl._model.login import StorageState
from trawl._model.option import convert

if TYPE_CHECKING:
    from trawl._model.page import Page
    from trawl._model.settings import PageSettings


class WaitUntil(enum.StrEnum):
    """When a page is read."""

    SETTLED = "settled"
    DOMCONTENTLOADED = "domcontentloaded"
    LOAD = "load"


def _wait(value: WaitUntil | str | None) -> WaitUntil | None:
    return None if value is None else convert(parsing.one_of(WaitUntil), value, "wait")


def _selector(value: str | None) -> str | None:
    return None if value is None else convert(parsing.selector, value, "wait_for")


def _headers(value: Mapping[str, str]) -> Headers:
    if not value and isinstance(value, Headers):
        return value
    return convert(parsing.headers, value, "headers", secret=True)


def _method(value: str) -> str:
    return value if value == "GET" else convert(parsing.method, value, "method")


def _body(value: bytes | str | None) -> bytes | None:
    return value.encode() if isinstance(value, str) else value


def _actions(value: Iterable[Action]) -> tuple[Action, ...]:
    actions = tuple(value) if isinstance(value, Iterable) else None
    if actions is None or not all(isinstance(action, Action) for action in actions):
        raise SetupError("actions must be a list of actions, such as [trawl.Scroll()].")
    return actions


def _globs(value: str | Iterable[str]) -> tuple[str, ...]:
    return convert(parsing.globs, value, "capture") if value else ()


def _url(value: object) -> str:
    try:
        return urls.split_credentials(urls.normalize(parsing.text(value)))[0]
    except ValueError:
        raise ValueError("a list of http or https URLs") from None


def _via(value: str | Iterable[str]) -> tuple[str, ...]:
    return convert(parsing.each(_url), value, "via", secret=True) if value else ()


@attrs.frozen(kw_only=True)
class Request:
    """One URL, and how to fetch it.

    `headers` go to the URL's own site only, and `data` is copied to the record. The page is
    awaited (`wait`), then acted on, then searched for `wait_for`, then read.

    A `plain` request asks for a file such as robots.txt, by the cheapest route and with no scripts
    run; its body is cut at `truncate` bytes, where any other would fail as too large.

    `via` names pages that led to this one, and is empty if the user listed it. If any of them is
    on a public host, the request reaches no private address.
    """

    url: str = attrs.field(kw_only=False, repr=lambda url: repr(urls.without_credentials(url)))
    method: str = attrs.field(default="GET", converter=_method)
    body: bytes | None = attrs.field(default=None, converter=_body, repr=False)
    headers: Headers = attrs.field(default=Headers(), converter=_headers, hash=False)
    wait: WaitUntil | None = attrs.field(default=None, converter=_wait)
    wait_for: str | None = attrs.field(default=None, converter=_selector)
    actions: tuple[Action, ...] = attrs.field(default=(), converter=_actions)
    capture: tuple[str, ...] = attrs.field(default=(), converter=_globs)
    screenshot: bool = False
    pdf: bool = False
    archive: bool = False  # keep every response that the page needed, where the backend sees them
    login: StorageState | None = None
    data: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    # Says of a page, such as a login form, that neither actions nor `wait_for` can succeed on it.
    is_dead_end: Callable[["Page"], bool] | None = attrs.field(default=None, repr=False)
    # The items that will be taken from the page, for a backend that must know what matters in it.
    extract: Callable[["Page"], list[dict[str, Any]]] | None = attrs.field(default=None, repr=False)
    plain: bool = False
    truncate: int | None = None
    via: tuple[str, ...] = attrs.field(default=(), converter=_via, repr=False)

    @property
    def needs(self) -> frozenset[Capability]:
        wanted = {
            Capability.POST: self.method != "GET",
            Capability.LOGIN: self.login,
            Capability.CAPTURE: self.capture,
            Capability.SCREENSHOT: self.screenshot,
            Capability.PDF: self.pdf,
        }
        by_options = (capability for capability, needed in wanted.items() if needed)
        return frozenset([*by_options, *(action.needs for action in self.actions)])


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
    login = request.login or defaults.storage_state
    if request.plain:
        # It may be the robots.txt of a stranger's site, for which the headers are not meant.
        return attrs.evolve(request, login=login)
    waits = request if request.wait or request.wait_for else defaults
    wanted: dict[str, Any] = {
        "headers": {**defaults.header, **request.headers} if defaults.header else request.headers,
        "login": login,
        "wait": waits.wait,
        "wait_for": waits.wait_for,
        "actions": request.actions or defaults.actions,
        "capture": request.capture or defaults.capture,
        "screenshot": request.screenshot or defaults.screenshot,
        "pdf": request.pdf or defaults.pdf,
    }
    # A new request is checked all over again, and most need no change.
    is_same = all(value is getattr(request, name) for name, value in wanted.items())
    return request if is_same else attrs.evolve(request, **wanted)


def is_meant_for(own_url: str, url: str) -> bool:
    """Whether headers for one URL may go to another: on the same origin, or that over https."""
    own = urls.origin_of(own_url)
    return urls.origin_of(url) in (own, own.replace("http:", "https:", 1))


def headers_for(request: Request, url: str) -> Mapping[str, str]:
    return request.headers if is_meant_for(request.url, url) else {}
