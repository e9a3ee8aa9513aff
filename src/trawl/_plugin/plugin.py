"""Plugins, and what their handlers are given."""

import collections
import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Self, TypeVar

import attrs
import msgspec

from trawl._content import urls
from trawl._content.document import Link
from trawl._content.text import well_formed
from trawl._model import parsing
from trawl._model.credentials import Credentials
from trawl._model.errors import ConfigError
from trawl._model.page import Page, base_of
from trawl._model.page_options import Action, Capability, PageOptions, WaitUntil
from trawl._model.parsing import convert
from trawl._model.renderer import Tab
from trawl._model.request import Request
from trawl._model.result import Result

Item = dict[str, Any]
Target = str | Link | Request

Render = Callable[[Request], Awaitable[Page]]
Middleware = Callable[[Request, Render], Awaitable[Page]]
LoginHook = Callable[[Tab], Awaitable[None]]
_M = TypeVar("_M", bound=Middleware)
_L = TypeVar("_L", bound=LoginHook)
_S = TypeVar("_S", bound=Callable[[], Any])

_HANDLER_ATTRIBUTE = "__trawl_handler__"
_NAMED_ORIGIN = re.compile(r"[a-z*]+://(\*\.)?[^/*]+")


@attrs.frozen
class Followed:
    """A URL that a handler asked to queue."""

    url: str  # empty if it is invalid
    handler: str | None
    data: Item
    template: Request | None  # if there is more to it than a URL

    @property
    def request(self) -> Request:
        """Made only when it is needed, since a handler runs on the event loop."""
        if self.template is None:
            return Request(self.url, data=self.data)
        return attrs.evolve(self.template, url=self.url, data=self.data)


class Visit:
    """One page, for one handler. What it emits and follows counts only if the handler returns."""

    def __init__(
        self,
        page: Page,
        *,
        data: Mapping[str, Any],
        depth: int = 0,
        state: Any = None,
        tab: Tab | None = None,
        in_scope: Callable[[str], bool] = lambda url: False,
        _handler: str = "",
    ) -> None:
        self.page = page
        self.data = data
        self.depth = depth
        self.state = state  # what the plugin's lifespan yielded
        self.items: list[Item] = []
        self._handler = _handler
        self._tab = tab
        self._in_scope = in_scope
        self._followed: list[Followed] = []

    @property
    def tab(self) -> Tab:
        if self._tab is None:
            raise RuntimeError("visit.tab needs live=True on the handler")
        return self._tab

    @property
    def followed(self) -> list[str]:
        return [followed.url for followed in self._followed]

    def in_scope(self, url: str) -> bool:
        """Whether --follow takes a link to this URL. Without --follow, it takes none."""
        return self._in_scope(base_of(self.page).normalize(url))

    def emit(self, item: object) -> None:
        """Add a dict, an attrs instance or a dataclass to this page's record."""
        self.items.append(as_item(item))

    def follow(
        self,
        targets: Target | Iterable[Target],
        *,
        to: "PageHandler | None" = None,
        data: object = None,
    ) -> None:
        """Queue URLs, which may be relative. `to` names their handler, in place of a pattern."""
        handler = None if to is None else handler_of(to).name
        extra = {} if data is None else as_item(data)
        for target in [targets] if isinstance(targets, Target) else targets:
            if isinstance(target, Request):
                url = self._url_of(_storable(target).url, is_link=False)
                self._followed.append(Followed(url, handler, as_item(target.data) | extra, target))
            elif isinstance(target, Link | str):
                url = target.url if isinstance(target, Link) else self._url_of(target)
                self._followed.append(Followed(url, handler, extra, None))
            else:
                kind = type(target).__name__
                raise TypeError(f"follow takes URLs, Links and Requests, not {kind}")

    def _url_of(self, text: str, *, is_link: bool = True) -> str:
        base = base_of(self.page)
        try:
            return base.link(text) if is_link else base.normalize(text)
        except urls.InvalidURL:
            return ""


class Finish:
    """All of a job's results, failures too, for `async for`. It can be read more than once."""

    def __init__(
        self,
        read: Callable[[int], Awaitable[list[tuple[int, Result]]]],
        keep: Callable[[list[Item]], Awaitable[None]],
        state: Any,
    ) -> None:
        self.state = state
        self._read = read
        self._keep = keep
        self._items: list[Item] = []

    def __aiter__(self) -> AsyncIterator[Result]:
        return _ResultIterator(self)

    def emit(self, item: object) -> None:
        """Add an item that belongs to the whole crawl."""
        self._items.append(as_item(item))

    async def _flush(self) -> None:
        items, self._items = self._items, []
        if items:
            await self._keep(items)


class _ResultIterator:
    """One pass over a job's results, in batches. Emitted items are saved before each batch."""

    def __init__(self, finish: Finish) -> None:
        self._finish = finish
        self._batch: collections.deque[tuple[int, Result]] = collections.deque()
        self._after = 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Result:
        if not self._batch:
            await self._finish._flush()
            self._batch += await self._finish._read(self._after)
        if not self._batch:
            raise StopAsyncIteration
        self._after, result = self._batch.popleft()
        return result


PageHandler = Callable[[Visit], Awaitable[None]]
FinishHook = Callable[[Finish], Awaitable[None]]

_P = TypeVar("_P", bound=PageHandler)
_F = TypeVar("_F", bound=FinishHook)


@attrs.frozen(eq=False)
class Handler:
    """A function registered with `@plugin.page`, and the options for its pages."""

    plugin: "Plugin"
    name: str  # how a job refers to it
    function: PageHandler
    pattern: str | None
    options: PageOptions
    headers: Mapping[str, str] = attrs.field(repr=False)
    live: bool

    @property
    def needs(self) -> frozenset[Capability]:
        return self.options.needs | ({Capability.LIVE} if self.live else set())

    def credentials_for(self, url: str, home: Iterable[str]) -> Credentials:
        """Its headers go to the origins that its glob names or, if it names none, to `home`."""
        named = _NAMED_ORIGIN.match(self.pattern or "")
        if named is None:
            return Credentials.bind(self.headers, home)
        # A star in a glob also stands for slashes, so the origin is matched by itself.
        is_named = urls.matches_glob(named[0], origin := urls.origin_of(url))
        return Credentials.bind(self.headers, [origin] if is_named else home)


@attrs.frozen
class Login:
    function: LoginHook
    expired: Callable[[Page], object]


class Plugin:
    """Handlers and hooks for a crawl. `start` is the URLs that the plugin brings along."""

    def __init__(self, name: str, *, start: Iterable[str | Request] = ()) -> None:
        self.name = convert(parsing.text, name, "A plugin's name")
        self.start = [start] if isinstance(start, str | Request) else list(start)
        self._handlers: list[Handler] = []
        self._middleware: list[Middleware] = []
        self._login: Login | None = None
        self._lifespan: Callable[[], AbstractAsyncContextManager[Any]] | None = None
        self._finish: list[FinishHook] = []

    def __repr__(self) -> str:
        return f"<Plugin {self.name}>"

    def page(
        self,
        pattern: str | None = None,
        *,
        wait: WaitUntil | str | None = None,
        wait_for: str | None = None,
        actions: Iterable[Action] = (),
        capture: str | Iterable[str] = (),
        headers: Mapping[str, str] | None = None,
        screenshot: bool = False,
        pdf: bool = False,
        live: bool = False,
    ) -> Callable[[_P], _P]:
        """Handle the 2xx pages whose queued URL matches: by its path, unless the glob has a scheme.

        With no pattern, the handler gets only what `visit.follow(..., to=handler)` sends it.
        """
        if callable(pattern):
            raise ConfigError('Write @plugin.page("/path/*"), or @plugin.page() for no pattern.')
        if pattern is not None:
            convert(parsing.glob, pattern, "A handler's pattern")
        fields = convert(parsing.headers, headers or {}, "headers", secret=True)
        options = PageOptions(
            wait=wait,
            wait_for=wait_for,
            actions=actions,
            capture=capture,
            screenshot=screenshot,
            pdf=pdf,
        )

        def register(function: _P) -> _P:
            name = f"{self.name}.{_check_signature(function, 'visit')}"
            if any(h.name == name and h.function is not function for h in self._handlers):
                raise ConfigError(f"Two handlers are named {name}; rename one.")
            self._handlers.append(Handler(self, name, function, pattern, options, fields, live))
            setattr(function, _HANDLER_ATTRIBUTE, self._handlers[-1])
            return function

        return register

    def around(self, function: _M) -> _M:
        """Middleware: `async def (request, render) -> Page`. The first one is the outermost."""
        _check_signature(function, "request", "render")
        self._middleware.append(function)
        return function

    def login(self, *, expired: Callable[[Page], object]) -> Callable[[_L], _L]:
        """`async def (tab)`. It runs before the first page, and whenever a page is `expired`."""
        if not callable(expired) or inspect.iscoroutinefunction(expired):
            raise ConfigError("expired must be a plain function, such as lambda page: ...")

        def register(function: _L) -> _L:
            _check_signature(function, "tab")
            self._login = Login(function, expired)
            return function

        return register

    def lifespan(self, function: _S) -> _S:
        """`async def ()` that yields once, around the crawl. It yields `visit.state`."""
        if self._lifespan is not None or not inspect.isasyncgenfunction(inspect.unwrap(function)):
            raise ConfigError("A plugin has one lifespan: an `async def` that yields once.")
        is_bare = inspect.isasyncgenfunction(function)
        self._lifespan = asynccontextmanager(function) if is_bare else function
        return function

    def finish(self, function: _F) -> _F:
        """`async def (results)`. It runs each time that the job is complete."""
        _check_signature(function, "results")
        self._finish.append(function)
        return function

    def _handler_for(self, url: str, named: str | None) -> Handler | None:
        by_name = (handler for handler in self._handlers if handler.name == named)
        by_pattern = (h for h in self._handlers if h.pattern and urls.matches_glob(h.pattern, url))
        return next(by_name, None) or next(by_pattern, None)


def as_item(value: object) -> Item:
    """A copy that JSON can hold, so that it is the same whether fresh or read from a job."""
    try:
        item = msgspec.json.decode(
            msgspec.json.encode(_well_formed_values(value), enc_hook=_encode_mapping)
        )
    except (TypeError, ValueError) as error:
        raise TypeError(f"This cannot be stored as JSON: {error}") from None
    if not isinstance(item, dict):
        raise TypeError(
            f"Expected a dict, an attrs class or a dataclass, not {type(value).__name__}"
        )
    return item


def handler_of(function: object) -> Handler:
    handler = getattr(function, _HANDLER_ATTRIBUTE, None)
    if not isinstance(handler, Handler):
        raise TypeError(f"{function!r} is no handler; decorate it with @plugin.page()")
    return handler


def _well_formed_values(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _well_formed_values(inner) for key, inner in value.items()}
    return well_formed(value) if isinstance(value, str) else value


def _encode_mapping(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} is no JSON type")


def _storable(request: Request) -> Request:
    if request.login or request.headers.keys() - {"content-type"}:
        raise ValueError(
            "A job stores no headers or logins, so a followed request cannot carry them; "
            "put headers= on its handler"
        )
    return request


def _check_signature(function: Callable[..., object], *parameters: str) -> str:
    """Return the function's name. Raise unless it is async and takes these parameters."""
    name = getattr(function, "__name__", type(function).__name__)
    try:
        inspect.signature(function).bind(*parameters)
        if inspect.iscoroutinefunction(function):
            return name
    except TypeError:
        pass
    raise ConfigError(f"{name} must be written as `async def {name}({', '.join(parameters)})`.")
