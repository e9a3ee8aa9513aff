"""What handlers are given."""

import collections
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import attrs
import msgspec

from trawl._content import urls
from trawl._content.links import Link
from trawl._content.text import well_formed
from trawl._model.page import Page, base_of
from trawl._model.renderer import Tab
from trawl._model.request import Request
from trawl._model.result import Result

if TYPE_CHECKING:
    from trawl._plugin.plugin import PageHandler

Item = dict[str, Any]
Target = str | Link | Request


def as_item(value: object) -> Item:
    """A copy that JSON can hold, so that it is the same whether fresh or read from a job."""
    try:
        item = msgspec.json.decode(msgspec.json.encode(_mended(value), enc_hook=_plain))
    except (TypeError, ValueError) as error:
        raise TypeError(f"This cannot be stored as JSON: {error}") from None
    if not isinstance(item, dict):
        raise TypeError(
            f"Expected a dict, an attrs class or a dataclass, not {type(value).__name__}"
        )
    return item


def _mended(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _mended(inner) for key, inner in value.items()}
    return well_formed(value) if isinstance(value, str) else value


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} is no JSON type")


@attrs.frozen
class Followed:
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
    ) -> None:
        self.page = page
        self.data = data
        self.depth = depth
        self.state = state  # what the plugin's lifespan yielded
        self.items: list[Item] = []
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
        from trawl._plugin.plugin import handler_of

        handler = None if to is None else handler_of(to).name
        extra = {} if data is None else as_item(data)
        for target in [targets] if isinstance(targets, Target) else targets:
            if isinstance(target, Request):
                url, own = self._url_of(_storable(target).url), as_item(target.data)
                self._followed.append(Followed(url, handler, own | extra, target))
            elif isinstance(target, Link | str):
                url = target.url if isinstance(target, Link) else self._url_of(target)
                self._followed.append(Followed(url, handler, extra, None))
            else:
                kind = type(target).__name__
                raise TypeError(f"follow takes URLs, Links and Requests, not {kind}")

    def _url_of(self, text: str) -> str:
        try:
            return base_of(self.page).normalize(text)
        except urls.InvalidURL:
            return ""


def _storable(request: Request) -> Request:
    if request.login or request.headers.keys() - {"content-type"}:
        raise ValueError(
            "A job stores no headers or logins, so a followed request cannot carry them; "
            "put headers= on its handler"
        )
    return request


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
        return _Results(self)

    def emit(self, item: object) -> None:
        """Add an item that belongs to the whole crawl."""
        self._items.append(as_item(item))

    async def _flush(self) -> None:
        items, self._items = self._items, []
        if items:
            await self._keep(items)


class _Results:
    def __init__(self, finish: Finish) -> None:
        self._finish = finish
        self._taken: collections.deque[tuple[int, Result]] = collections.deque()
        self._after = 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Result:
        if not self._taken:
            await self._finish._flush()
            self._taken += await self._finish._read(self._after)
        if not self._taken:
            raise StopAsyncIteration
        self._after, result = self._taken.popleft()
        return result
