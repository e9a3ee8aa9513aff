"""The half of the Crawlbase double that goes to the target."""

import ipaddress
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import attrs
import trio

from trawl._config.settings import Device, RendererSettings
from trawl._model import parsing
from trawl._model.errors import Reason, RenderError
from trawl._model.nurseries import open_background
from trawl._model.page import Page
from trawl._model.page_options import Action, Click, Evaluate, Scroll, Wait, WaitUntil
from trawl._model.renderer import OPEN_GATE, Bill, Renderer
from trawl._model.request import Request
from trawl._net.fetcher import open_fetcher

TIMEOUT = 90.0
SCROLLS_A_SECOND = 6
USER_AGENT = "Mozilla/5.0 (Crawlbase double)"


class _LoopbackGate:
    """To the double, no name but localhost resolves, and no address but loopback exists."""

    def fetch(
        self, url: str, *, billed: bool = False, timeout: float = TIMEOUT
    ) -> AbstractAsyncContextManager[Bill | None]:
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
    if "post_content_type" in options:
        lines.append(f"content-type:{options['post_content_type']}")
    return parsing.headers(lines)


def actions_in(options: Mapping[str, str]) -> list[Action]:
    """What a call asks the browser to do. Raises SetupError for a bad selector."""
    actions: list[Action] = []
    for selector in filter(None, options.get("css_click_selector", "").split("|")):
        if not selector.endswith(",body"):
            # The API does not wait for a match: with none, this throws.
            actions.append(Evaluate(f"document.querySelector({json.dumps(selector)}).tagName"))
        actions.append(Click(selector.removesuffix(",body"), optional=True))
    if options.get("scroll") == "true":
        actions.append(Scroll(SCROLLS_A_SECOND * int(options.get("scroll_interval", 10))))
    if "page_wait" in options:
        actions.append(Wait(int(options["page_wait"]) / 1000))
    return actions


@attrs.define
class Visitor:
    _nursery: trio.Nursery
    _browser: Path | str | None
    _renderers: dict[tuple[str, Device], Renderer] = attrs.Factory(dict)
    _launching: trio.Lock = attrs.Factory(trio.Lock)

    async def visit(
        self, url: str, options: Mapping[str, str], body: bytes | None, *, scripts: bool
    ) -> Page:
        _refuse_elsewhere(url)
        device = Device(options.get("device", "desktop"))
        agent = options.get("user_agent") or device.user_agent(USER_AGENT)
        method = "GET" if body is None else "POST"
        request = Request(url, method=method, body=body, headers=headers_in(options))
        if not scripts:
            async with open_fetcher(RendererSettings(user_agent=agent, timeout=TIMEOUT)) as fetcher:
                return await fetcher.fetch(request, _LoopbackGate())
        async with self._launching:
            if (agent, device) not in self._renderers:
                started = await self._nursery.start(self._hold_renderer, agent, device)
                self._renderers[agent, device] = started
        request = attrs.evolve(
            request,
            wait=WaitUntil.SETTLED if options.get("ajax_wait") == "true" else WaitUntil.LOAD,
            actions=actions_in(options),
            screenshot=options.get("screenshot") == "true",
        )
        return await self._renderers[agent, device].render(request, _LoopbackGate())

    async def _hold_renderer(
        self, agent: str, device: Device, task_status: trio.TaskStatus[Renderer]
    ) -> None:
        from trawl._backends.local import open_local

        # One use a session, because the API keeps no cookies from call to call.
        settings = RendererSettings(
            browser=None if self._browser is None else Path(self._browser),
            user_agent=agent,
            device=device,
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
