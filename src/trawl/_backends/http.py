"""Plain HTTP, with no scripts run."""

import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import attrs

from trawl._backends import refuse_defaults, refuse_flags, require_selector
from trawl._config.settings import RendererSettings, with_defaults
from trawl._content import urls
from trawl._model.errors import ConfigError, attributed_to, too_many_redirects
from trawl._model.page import Page, Redirect, document_of
from trawl._model.renderer import DEFAULT_TIMEOUT, OPEN_GATE, Bill, Gate, Tab, no_tab
from trawl._model.request import Request, credentials_of, headers_for, normalized, note_credentials
from trawl._model.statistics import RendererStatistics
from trawl._net.cookies import PageCookies
from trawl._net.dialer import Network
from trawl._net.failures import sent_if
from trawl._net.fetcher import CAPABILITIES, Fetcher, open_fetcher
from trawl._net.guard import Guard

# Of `http-equiv`. A pattern is many times faster if its first character has no case.
_REFRESH = re.compile(r"""-(?i:equiv\s*=\s*["']?refresh)""")


class HttpRenderer:
    """Fetches pages without a browser, and follows redirects and refreshes as one would."""

    capabilities = CAPABILITIES

    def __init__(self, fetcher: Fetcher, guard: Guard, settings: RendererSettings) -> None:
        self._fetcher = fetcher
        self._guard = guard
        self._settings = settings
        self.concurrency = fetcher.concurrency

    async def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        with attributed_to("http"):
            request = with_defaults(normalized(request), self._settings)
            if request.plain:
                return await self._fetcher.fetch(request, gate)
            page = await self._follow_refreshes(
                request, _HopLimitGate(gate, self._settings.max_redirects)
            )
            hint = "in the page as it was sent. If a script adds it, use --backend auto."
            require_selector(page, request, hint)
        return note_credentials(page, request)

    def lease(self) -> AbstractAsyncContextManager[Tab]:
        raise no_tab()

    def statistics(self) -> RendererStatistics:
        return RendererStatistics()

    async def _follow_refreshes(self, request: Request, gate: Gate) -> Page:
        cookies = PageCookies(request)
        page = await self._fetcher.fetch(request, gate, cookies)
        while target := refresh_target(page):
            hops = (*page.redirects, Redirect(page.final_url, page.status))
            via = (*request.via, *(hop.url for hop in hops))
            headers = dict(headers_for(request, target))
            headers.pop("content-type", None)
            onward = attrs.evolve(
                request,
                url=target,
                method="GET",
                body=None,
                headers=headers,
                via=via,
                _credentials=credentials_of(request),
            )
            with sent_if(request, lambda: True):
                # Before the gate, which would ask that host for its robots.txt.
                await self._guard.admit(onward)
                await gate.check(target)
                page = await self._fetcher.fetch(onward, gate, cookies)
            page = attrs.evolve(page, url=request.url, redirects=hops + page.redirects)
        return page


@asynccontextmanager
async def open_http(
    settings: RendererSettings, network: Network | None = None
) -> AsyncIterator[HttpRenderer]:
    refuse_flags(
        settings, "http", "device", "viewport", "timezone", "block", "images", "wait", "headed"
    )
    if settings.country is not None:
        raise ConfigError("The http backend cannot choose a --country; use --backend managed.")
    refuse_defaults(settings, CAPABILITIES)
    network = network or Network(settings)
    async with open_fetcher(settings, network) as fetcher:
        yield HttpRenderer(fetcher, network.guard, settings)


@attrs.define
class _HopLimitGate:
    """Wraps a gate, to count redirects and refreshes against one limit."""

    gate: Gate
    limit: int
    taken: int = 0

    def fetch(
        self, url: str, *, billed: bool = False, timeout: float = DEFAULT_TIMEOUT
    ) -> AbstractAsyncContextManager[Bill | None]:
        return self.gate.fetch(url, billed=billed, timeout=timeout)

    async def check(self, url: str) -> None:
        if self.taken == self.limit:
            raise too_many_redirects(self.limit)
        self.taken += 1
        await self.gate.check(url)


def refresh_target(page: Page) -> str | None:
    """Where a refresh of zero seconds leads, if that can be fetched."""
    if page.html is None or not ("refresh" in page.headers or _REFRESH.search(page.html)):
        return None
    refresh = document_of(page).refresh
    if refresh is None or not refresh.is_immediate:
        return None
    try:
        return urls.normalize(refresh.target)
    except urls.InvalidURL:
        return None
