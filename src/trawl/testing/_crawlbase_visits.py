"""The half of the Crawlbase double that goes to the target."""

import ipaddress
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import attrs
import trio

from trawl._model import parsing
from trawl._model.errors import Reason, RenderError
from trawl._model.page import Page
from trawl._model.renderer import OPEN_GATE, Renderer
from trawl._model.request import Request, WaitUntil
from trawl._model.scopes import open_background
from trawl._model.settings import RendererSettings
from trawl._net.fetcher import open_fetcher

TIMEOUT = 90.0
USER_AGENT = "Mozilla/5.0 (Crawlbase double)"


class _LoopbackGate:
    """To the double, no name but localhost resolves, and no address but loopback exists."""

    def fetch(
        self, url: str, *, billed: bool = False, timeout: float = TIMEOUT
    ) -> AbstractAsyncContextManager[None]:
        _refuse_elsewhere(url)
        return OPEN_GATE.fetch(url, timeout=timeout)

    async def check(self, url: str) -> None:
        await trio.lowlevel.checkpoint()
        _refuse_elsewhere(url)


def _refuse_elsewhere(url: str) -> None:
    host = urlsplit(url).hostname or ""
    try:
        loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        loopback = host == "localhost"
    if not loopback:
        raise RenderError(Reason.DNS)


def headers_in(options: Mapping[str, str]) -> Mapping[str, str]:
    """The headers that a call asks to pass on. Raises ValueError if they are malformed."""
    lines = options["request_headers"].split("|") if "request_headers" in options else []
    if "cookies" in options:
        lines.append(f"cookie:{options['cookies']}")
    return parsing.headers(lines)


@attrs.define
class Visitor:
    _nursery: trio.Nursery
    _browser: Path | str | None
    _renderers: dict[str, Renderer] = attrs.Factory(dict)  # by user agent
    _launching: trio.Lock = attrs.Factory(trio.Lock)

    async def visit(self, url: str, options: Mapping[str, str], *, scripts: bool) -> Page:
        _refuse_elsewhere(url)
        agent = options.get("user_agent", USER_AGENT)
        request = Request(url, headers=headers_in(options))
        if not scripts:
            async with open_fetcher(RendererSettings(user_agent=agent, timeout=TIMEOUT)) as fetcher:
                return await fetcher.fetch(request, _LoopbackGate())
        async with self._launching:
            if agent not in self._renderers:
                self._renderers[agent] = await self._nursery.start(self._hold_renderer, agent)
        # A Renderer cannot wait for a set time, so settling stands in for page_wait too.
        waits = options.get("ajax_wait") == "true" or "page_wait" in options
        request = attrs.evolve(request, wait=WaitUntil.SETTLED if waits else WaitUntil.LOAD)
        return await self._renderers[agent].render(request, _LoopbackGate())

    async def _hold_renderer(self, agent: str, task_status: trio.TaskStatus[Renderer]) -> None:
        from trawl._backends.local import open_local

        # One use a session, because the API keeps no cookies from call to call.
        settings = RendererSettings(
            browser=None if self._browser is None else Path(self._browser),
            user_agent=agent,
            timeout=TIMEOUT,
            max_session_uses=1,
        )
        async with open_local(settings) as renderer:
            task_status.started(renderer)
            await trio.sleep_forever()


@asynccontextmanager
async def open_visitor(browser: Path | str | None) -> AsyncIterator[Visitor]:
    async with open_background() as nursery:
        yield Visitor(nursery, browser)
