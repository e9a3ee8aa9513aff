"""The auto backend: each page by the cheapest method that gets it right.

`MethodChooser` gets the page. If the site blocks that, it is tried in a new session, and then on
the managed API, which also takes the pages that wait too long for a session.
"""

import collections
import logging
import math
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any

import attrs
import trio

from trawl._backends.auto.choice import MethodChooser
from trawl._backends.auto.methods import Method, Why
from trawl._backends.auto.route import Route, Served
from trawl._backends.auto.sessions import SessionQueue
from trawl._backends.auto.verifier import Verifier
from trawl._backends.http import open_http
from trawl._backends.local import open_local
from trawl._backends.managed import crawlbase
from trawl._backends.managed.renderer import open_managed
from trawl._config.option import options_of
from trawl._config.settings import PageSettings, RendererSettings, with_defaults
from trawl._content.urls import origin_of
from trawl._model.errors import ConfigError, Reason, RenderError
from trawl._model.page import Page
from trawl._model.renderer import OPEN_GATE, Gate, Renderer, Tab
from trawl._model.request import Request, identity_of, normalized
from trawl._model.statistics import RendererStatistics
from trawl._model.version import USER_AGENT
from trawl._net import guard
from trawl._net.dialer import Network
from trawl._net.guard import Guard, endpoint_of

EXTRA_CONCURRENCY = 16  # pages in flight beyond the browser's sessions, unless -c is given
FAST_PAGE = 0.25  # seconds; it sizes the queue that --overflow-after needs
LONGEST_QUEUE = 1000
BUDGET_RECHECK = 60.0  # how long overflow stays off, once it has found the budget spent

logger = logging.getLogger("trawl")


_WHY_MANAGED = {
    Why.BLOCKED: "the site blocked it",
    Why.SITE_BLOCKS: "the site keeps blocking its pages",
    Why.OVERFLOW: "no browser session was free within --overflow-after",
}


@attrs.frozen
class ManagedFallback:
    """The managed API. It never gets a private URL, nor credentials without --send-cookies."""

    renderer: Renderer
    can_do: Callable[[Request], bool]
    is_remote: bool  # false for the double, which is on our own network
    sends_credentials: bool = False
    # This guard resolves names even with --proxy, so that no intranet URL reaches a third party.
    _guard: Guard = attrs.field(init=False, factory=lambda: Guard(RendererSettings()))

    async def accepts(self, request: Request) -> bool:
        is_secret = bool(identity_of(request).secrets) and not self.sends_credentials
        if is_secret or not self.can_do(request):
            return False
        try:
            if self.is_remote:
                await self._guard.admit_hop(request.url, trusted=False)
        except RenderError:
            return False
        return True


class AutoRenderer:
    """Routes each request to plain HTTP, a browser session or the managed API."""

    def __init__(
        self,
        settings: RendererSettings,
        http: Renderer,
        local: Renderer,
        managed: ManagedFallback | None,
    ) -> None:
        self._settings = settings
        self._http = http
        self._local = local
        self._managed = managed
        self._verifier = Verifier()
        self._chooser = MethodChooser(http, local, self._verifier, self._in_session, self._count)
        # A page that is passed over might overflow, which costs money.
        self._sessions = SessionQueue(
            local.concurrency, is_strict=settings.overflow_after is not None
        )
        self._served: collections.Counter[tuple[str, str]] = collections.Counter()
        self._budget_spent_until = -math.inf
        self.capabilities = local.capabilities

    @property
    def concurrency(self) -> int:
        sessions, after = self._local.concurrency, self._settings.overflow_after
        own = self._settings.concurrency or sessions + EXTRA_CONCURRENCY
        if self._managed is None or after is None:
            return own
        # A page can overflow only if the queue is long enough for it to wait that long.
        queue = min(sessions * after / FAST_PAGE, LONGEST_QUEUE)
        return own + math.ceil(queue) + self._managed.renderer.concurrency

    async def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        request = with_defaults(normalized(request), self._settings)
        route = Route(request, gate, self._verifier.site(request.url))
        if request.plain:
            return await self._fetch_file(route)
        served = await self._fetch_page(route)
        if served.page._check is None:
            self._count(served)
        return served.page

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[Tab]:
        async with self._session(None, math.inf), self._local.lease() as tab:
            yield tab

    def statistics(self) -> RendererStatistics:
        calls = self._managed.renderer.statistics() if self._managed else RendererStatistics()
        return attrs.evolve(calls, pool=self._local.statistics().pool, served=dict(self._served))

    def learned(self) -> object:
        return self._verifier.learned()

    def recall(self, learned: Any) -> None:
        self._verifier.recall(learned)

    async def _fetch_file(self, route: Route) -> Page:
        file = await route.fetch(self._http, Why.NOT_HTML)
        if file.is_blocked and route.may_retry and await self._managed_accepts(route):
            file = await self._fetch_managed_within_budget(route, Why.BLOCKED) or file
        return file.page

    async def _fetch_page(self, route: Route) -> Served:
        """Try the methods, and escalate if the site blocks them."""
        if (
            route.site.keeps_blocking(trio.current_time())
            and await self._managed_accepts(route)
            and (served := await self._fetch_managed_within_budget(route, Why.SITE_BLOCKS))
        ):
            return served
        served = await self._chooser.serve(route)
        if served.is_blocked and served.why is not Why.OVERFLOW and route.may_retry:
            logger.info("Rendering %s in a new session: the site blocked it.", route.request.url)
            served = await self._in_session(route, self._local, Why.NEW_SESSION)
        if served.why is Why.OVERFLOW:
            return served
        route.site.record(blocked=served.is_blocked, now=trio.current_time())
        if served.is_blocked and route.may_retry and await self._managed_accepts(route):
            return await self._fetch_managed(route, Why.BLOCKED)
        return served

    async def _in_session(self, route: Route, backend: Renderer | Method, why: Why) -> Served:
        """In a local session or, if none is free within --overflow-after, on the managed API."""
        await route.wait_out_pause()  # before it holds a session
        wait = self._settings.overflow_after
        # The API relays a POST without its browser.
        if wait is None or route.request.method != "GET" or not await self._managed_accepts(route):
            wait = math.inf
        while True:
            async with self._session(origin_of(route.request.url), wait) as acquired:
                if acquired:
                    return await route.fetch(backend, why)
            if served := await self._fetch_managed_within_budget(route, Why.OVERFLOW):
                return served
            wait = math.inf

    def _count(self, served: Served) -> None:
        if not served.is_blocked and served.page.status < 500:  # the others will be retried
            self._served[served.page.backend or "", served.why.value] += 1

    def _session(self, origin: str | None, wait: float) -> AbstractAsyncContextManager[bool]:
        if pool := self._local.statistics().pool:
            self._sessions.resize(pool.ceiling)  # which adapts to the machine's load
        has_budget = trio.current_time() >= self._budget_spent_until
        return self._sessions.turn(origin, wait if has_budget else math.inf)

    async def _managed_accepts(self, route: Route) -> bool:
        return self._managed is not None and await self._managed.accepts(route.request)

    async def _fetch_managed(self, route: Route, why: Why) -> Served:
        assert self._managed is not None
        logger.info("Sending %s to the managed API: %s.", route.request.url, _WHY_MANAGED[why])
        return await route.fetch(self._managed.renderer, why)

    async def _fetch_managed_within_budget(self, route: Route, why: Why) -> Served | None:
        try:
            return await self._fetch_managed(route, why)
        except RenderError as error:
            if error.reason is not Reason.BUDGET:
                raise
            logger.info("Not sending %s to the managed API. %s", route.request.url, error)
            self._budget_spent_until = trio.current_time() + BUDGET_RECHECK
            return None


@asynccontextmanager
async def open_auto(settings: RendererSettings) -> AsyncIterator[AutoRenderer]:
    if settings.overflow_after is not None and settings.max_managed is None:
        raise ConfigError("--overflow-after spends money; set a limit with --max-managed.")
    # Each request carries the page options, and goes only where they can be honoured.
    bare = _without(settings, *options_of(PageSettings).keys() - {"timeout"})
    for_http = _without(bare, "device", "viewport", "timezone", "block", "images", "headed")
    if settings.device is not None and settings.user_agent is None:
        for_http = attrs.evolve(for_http, user_agent=settings.device.user_agent(USER_AGENT))
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        network = Network(settings)  # so that both share one guard and one proxy rotation
        local = await enter(open_local(settings, network))
        managed = None if settings.max_managed is None else await enter(_open_fallback(bare))
        yield AutoRenderer(settings, await enter(open_http(for_http, network)), local, managed)


@asynccontextmanager
async def _open_fallback(settings: RendererSettings) -> AsyncIterator[ManagedFallback]:
    account = crawlbase.account_in(os.environ)
    if not account.for_pages.renders:
        if settings.overflow_after is not None:
            raise ConfigError("--overflow-after needs Crawlbase's browser; set CRAWLBASE_JS_TOKEN.")
        logger.warning("Without CRAWLBASE_JS_TOKEN, the pages that go to managed are not rendered.")
    async with open_managed(attrs.evolve(settings, concurrency=None)) as managed:
        addresses = guard.literal_addresses(endpoint_of(account.endpoint)[0])
        is_remote = not any(map(guard.is_private, addresses))
        yield ManagedFallback(
            managed, managed.can_do, is_remote, sends_credentials=settings.send_cookies
        )


def _without(settings: RendererSettings, *names: str) -> RendererSettings:
    return attrs.evolve(settings, **dict.fromkeys(names))  # type: ignore[arg-type]
