"""The Plugin object, and its decorators."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar

import attrs

from trawl._content import globs, urls
from trawl._model import parsing
from trawl._model.actions import Action
from trawl._model.capability import Capability
from trawl._model.credentials import Credentials
from trawl._model.errors import SetupError
from trawl._model.option import convert
from trawl._model.page import Page
from trawl._model.page_options import PageOptions, WaitUntil
from trawl._model.renderer import Tab
from trawl._model.request import Request
from trawl._plugin.visit import Finish, Visit

Render = Callable[[Request], Awaitable[Page]]
PageHandler = Callable[[Visit], Awaitable[None]]
Middleware = Callable[[Request, Render], Awaitable[Page]]
LoginHook = Callable[[Tab], Awaitable[None]]
FinishHook = Callable[[Finish], Awaitable[None]]

_P = TypeVar("_P", bound=PageHandler)
_M = TypeVar("_M", bound=Middleware)
_L = TypeVar("_L", bound=LoginHook)
_F = TypeVar("_F", bound=FinishHook)
_S = TypeVar("_S", bound=Callable[[], Any])

_MARK = "__trawl_handler__"
_NAMED_ORIGIN = re.compile(r"[a-z*]+://(\*\.)?[^/*]+")


@attrs.frozen(eq=False)
class Handler:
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
        is_named = globs.matches(named[0], origin := urls.origin_of(url))
        return Credentials.bind(self.headers, [origin] if is_named else home)


@attrs.frozen
class Login:
    function: LoginHook
    expired: Callable[[Page], object]


def handler_of(function: object) -> Handler:
    handler = getattr(function, _MARK, None)
    if not isinstance(handler, Handler):
        raise TypeError(f"{function!r} is no handler; decorate it with @plugin.page()")
    return handler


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
            raise SetupError('Write @plugin.page("/path/*"), or @plugin.page() for no pattern.')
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
            name = f"{self.name}.{_checked(function, 'visit')}"
            if any(h.name == name and h.function is not function for h in self._handlers):
                raise SetupError(f"Two handlers are named {name}; rename one.")
            self._handlers.append(Handler(self, name, function, pattern, options, fields, live))
            setattr(function, _MARK, self._handlers[-1])
            return function

        return register

    def around(self, function: _M) -> _M:
        """Middleware: `async def (request, render) -> Page`. The first one is the outermost."""
        _checked(function, "request", "render")
        self._middleware.append(function)
        return function

    def login(self, *, expired: Callable[[Page], object]) -> Callable[[_L], _L]:
        """`async def (tab)`. It runs before the first page, and whenever a page is `expired`."""
        if not callable(expired) or inspect.iscoroutinefunction(expired):
            raise SetupError("expired must be a plain function, such as lambda page: ...")

        def register(function: _L) -> _L:
            _checked(function, "tab")
            self._login = Login(function, expired)
            return function

        return register

    def lifespan(self, function: _S) -> _S:
        """`async def ()` that yields once, around the crawl. It yields `visit.state`."""
        if self._lifespan is not None or not inspect.isasyncgenfunction(inspect.unwrap(function)):
            raise SetupError("A plugin has one lifespan: an `async def` that yields once.")
        is_bare = inspect.isasyncgenfunction(function)
        self._lifespan = asynccontextmanager(function) if is_bare else function
        return function

    def finish(self, function: _F) -> _F:
        """`async def (results)`. It runs each time that the job is complete."""
        _checked(function, "results")
        self._finish.append(function)
        return function

    def _handler_for(self, url: str, named: str | None) -> Handler | None:
        by_name = (handler for handler in self._handlers if handler.name == named)
        by_pattern = (h for h in self._handlers if h.pattern and globs.matches(h.pattern, url))
        return next(by_name, None) or next(by_pattern, None)


def _checked(function: Callable[..., object], *parameters: str) -> str:
    """The function's name, if it can be called in that way."""
    name = getattr(function, "__name__", type(function).__name__)
    try:
        inspect.signature(function).bind(*parameters)
        if inspect.iscoroutinefunction(function):
            return name
    except TypeError:
        pass
    raise SetupError(f"{name} must be written as `async def {name}({', '.join(parameters)})`.")
