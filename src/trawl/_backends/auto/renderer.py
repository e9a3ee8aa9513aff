"""The auto backend: each page by the cheapest method that gets it right.

A page goes to the first `Method` that accepts it and has worked for its URL pattern. One
`Verifier` decides, for every method, whether its page is checked against a full load in the
browser. With no method left, the page gets that full load. A blocked page is tried in a new
session, and then on the managed API.
"""

import collections
import functools
import logging
import math
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager

import attrs
import trio
from cachetools import LRUCache

from trawl._backends.auto.comparison import PageFingerprint, difference_of
from trawl._backends.auto.methods import Method, Why, methods_on
from trawl._backends.auto.sampling import BatchCheck
from trawl._backends.auto.verifier import SAMPLES, PageGroup, SiteStats, UrlPatternStats, Verifier
from trawl._backends.http import open_http
from trawl._backends.local import open_local
from trawl._backends.managed import crawlbase
from trawl._backends.managed.renderer import open_managed
from trawl._config.option import options_of
from trawl._config.settings import PageSettings, RendererSettings, with_defaults
from trawl._content.urls import host_of
from trawl._model.errors import ConfigError, Reason, RenderError
from trawl._model.headers import retry_after
from trawl._model.page import Page, is_a_challenge
from trawl._model.renderer import OPEN_GATE, Gate, Renderer, Tab
from trawl._model.request import Request, identity_of, normalized
from trawl._model.shortcuts import Shortcut
from trawl._model.statistics import RendererStatistics
from trawl._model.version import USER_AGENT
from trawl._net import guard
from trawl._net.dialer import Network
from trawl._net.guard import Guard, endpoint_of

EXTRA_CONCURRENCY = 16  # pages in flight beyond the browser's sessions, unless -c is given
FAST_PAGE = 0.25  # seconds; it sizes the queue that --overflow-after needs
LONGEST_QUEUE = 1000
LONGEST_PAUSE = 60.0  # a longer Retry-After is left to the caller
BUDGET_RECHECK = 60.0  # how long overflow stays off, once it has found the budget spent
SITES_KEPT = 2_000
MOST_WAITS = 2  # of one page, for the samples of others

_RETRY_AFTER_STATUSES = (403, 429, 503)
_NO_BETTER_IN_A_BROWSER = (Reason.TIMEOUT, Reason.TOO_LARGE, Reason.ADDRESS_REFUSED)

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


@attrs.frozen
class _Served:
    page: Page
    why: Why
    is_blocked: bool


@attrs.frozen
class _Route:
    """One request on its way through the backends. Each fetch waits out the site's Retry-After.

    A crawl cannot do that for us, since it sees only the last response of each request.
    """

    request: Request
    gate: Gate
    site: SiteStats

    @property
    def may_retry(self) -> bool:
        return self.request.method == "GET" and self._pause_left() <= LONGEST_PAUSE

    async def fetch(self, backend: Renderer | Method, why: Why) -> _Served:
        await self.wait_out_pause()
        page = await backend.render(self.request, self.gate)
        if page.status in _RETRY_AFTER_STATUSES and (pause := retry_after(page.headers)):
            self.site.paused_until = max(self.site.paused_until, trio.current_time() + pause)
        return _Served(page, why, page.status in (403, 429) or is_a_challenge(page))

    async def wait_out_pause(self) -> None:
        while 0 < self._pause_left() <= LONGEST_PAUSE:  # noqa: ASYNC110
            await trio.sleep_until(self.site.paused_until)  # another page may extend it

    def _pause_left(self) -> float:
        return self.site.paused_until - trio.current_time()


@attrs.frozen
class _MethodPage:
    """A method's page, with the records by which it is judged."""

    method: Method
    served: _Served
    fingerprint: PageFingerprint
    pattern: str
    stats: UrlPatternStats
    group: PageGroup
    number: int  # in the group's batch

    def judge(self, full: Page, request: Request) -> bool:
        """Record whether the page agrees with its full load."""
        name, group = self.method.name, self.group
        difference = difference_of(self.served.page, full, request)
        agrees = difference is None
        is_typical = group.record(self.fingerprint, matched=agrees, now=trio.current_time())
        self.stats.record(success=agrees and not self.fingerprint.is_incomplete)
        if agrees:
            group.batch.pass_up_to(self.number)
            if group.matches == SAMPLES:
                message = "With %s, %d samples of %s in a row matched a full load."
                logger.info(message, name, SAMPLES, self.pattern)
            return True
        if is_typical:
            group.batch.fail_all()
        message = "%s needs a full load: with %s, this sample of %s differs in its %s."
        logger.info(message, request.url, name, self.pattern, difference)
        return False


class AutoRenderer:
    """Routes each request. A method's page is returned only if the verifier trusts it."""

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
        self._methods = methods_on(http, local)
        self._verifier = Verifier()
        # Pages queue here and not in the pool, so that one can overflow without ending a session.
        self._sessions = trio.CapacityLimiter(local.concurrency)
        self._sites = LRUCache[int, SiteStats](SITES_KEPT)  # by the host's hash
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
        site = self._sites.setdefault(hash(host_of(request.url)), SiteStats())
        route = _Route(request, gate, site)
        if request.plain:
            return await self._fetch_file(route)
        served = await self._fetch_page(route)
        if served.page._check is None:
            self._count(served)
        return served.page

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[Tab]:
        async with self._session(math.inf), self._local.lease() as tab:
            yield tab

    def statistics(self) -> RendererStatistics:
        calls = self._managed.renderer.statistics() if self._managed else RendererStatistics()
        return attrs.evolve(calls, pool=self._local.statistics().pool, served=dict(self._served))

    async def _fetch_file(self, route: _Route) -> Page:
        file = await route.fetch(self._http, Why.NOT_HTML)
        if file.is_blocked and route.may_retry and await self._managed_accepts(route):
            file = await self._fetch_managed_within_budget(route, Why.BLOCKED) or file
        return file.page

    async def _fetch_page(self, route: _Route) -> _Served:
        """Try the methods, and escalate if the site blocks them."""
        if (
            route.site.keeps_blocking(trio.current_time())
            and await self._managed_accepts(route)
            and (served := await self._fetch_managed_within_budget(route, Why.SITE_BLOCKS))
        ):
            return served
        served = await self._try_methods(route)
        if served.is_blocked and served.why is not Why.OVERFLOW and route.may_retry:
            logger.info("Rendering %s in a new session: the site blocked it.", route.request.url)
            served = await self._load_in_full(route, Why.NEW_SESSION)
        if served.why is Why.OVERFLOW:
            return served
        route.site.record(blocked=served.is_blocked, now=trio.current_time())
        if served.is_blocked and route.may_retry and await self._managed_accepts(route):
            return await self._fetch_managed(route, Why.BLOCKED)
        return served

    async def _try_methods(self, route: _Route) -> _Served:
        if route.request._has_failed_check:
            return await self._load_in_full(route, Why.LOADED_AGAIN)
        url, why, served = route.request.url, Why.ASKED_FOR, None
        pattern = route.site.pattern_of(url)
        candidates: list[_MethodPage] = []
        failed: list[UrlPatternStats] = []
        for method in (method for method in self._methods if method.accepts(route.request)):
            stats = self._verifier.pattern_stats(method.name, pattern)
            if not stats.should_try():
                message = "Skipping %s for %s: recent pages of %s failed or differed with it."
                logger.info(message, method.name, url, pattern)
                why = Why.SCRIPTED
                continue
            try:
                tried = await self._fetch_by(method, route, why)
            except RenderError as error:
                if method.shortcuts:  # the browser has met this error as in a full load
                    raise
                if error.reason is Reason.TIMEOUT:
                    stats.record_timeout()
                if error.unreachable or error.reason in _NO_BETTER_IN_A_BROWSER:
                    raise
                logger.info("Rendering %s: %s failed. %s", url, method.name, error)
                why = Why.HTTP_FAILED
                failed.append(stats)
                continue
            if served := self._served_as_it_is(route, method, tried, stats):
                break
            candidate = self._candidate(route, method, tried, stats)
            if served := await self._served_on_trust(route, candidate):
                failed += (earlier.stats for earlier in candidates)
                candidates = []
                break
            candidates.append(candidate)
            if not (candidate.fingerprint.is_incomplete or candidate.group.is_failing):
                break  # its sample is worth a full load
            why = Why.SCRIPTED
        if served is None:
            served = await self._sample(route, candidates, why)
        else:
            served = self._compare(route, candidates, served)
        for stats in failed:  # only if the page could be had: else the method was not at fault
            stats.record(success=False)
        return served

    async def _fetch_by(self, method: Method, route: _Route, why: Why) -> _Served:
        """`why` is for a full load, which a browser may make in the method's place."""
        if not method.shortcuts:
            return await route.fetch(method, method.why)
        served = await self._in_session(route, method, why)
        return attrs.evolve(served, why=method.why) if served.page._shortcuts else served

    def _served_as_it_is(
        self, route: _Route, method: Method, tried: _Served, stats: UrlPatternStats
    ) -> _Served | None:
        """A full load, a block or a file needs no sample."""
        page = tried.page
        if tried.why is not method.why:
            if page._doubt is None:
                stats.try_next()
                return tried
            logger.info("Loaded %s in full, without %s: %s.", page.url, method.name, page._doubt)
            stats.record(success=False)
            return attrs.evolve(tried, why=Why.IN_DOUBT)
        if page.status in _RETRY_AFTER_STATUSES and not route.may_retry:
            return tried
        if tried.is_blocked:
            if page.status != 429:  # which is about our rate, whatever the method
                stats.record(success=False)
            return tried
        if page.html is None and page.body and 200 <= page.status < 300:
            stats.record(success=True)
            return attrs.evolve(tried, why=Why.NOT_HTML)
        return None

    def _candidate(
        self, route: _Route, method: Method, served: _Served, stats: UrlPatternStats
    ) -> _MethodPage:
        page, request = served.page, route.request
        pattern = route.site.pattern_of(page.final_url)
        fingerprint = method.fingerprint(page, request, pattern)
        group = self._verifier.group(method.name, pattern, page, fingerprint, request)
        number = group.batch.next_number()
        return _MethodPage(method, served, fingerprint, pattern, stats, group, number)

    async def _served_on_trust(self, route: _Route, candidate: _MethodPage) -> _Served | None:
        """In a crawl, the page carries a check, which it must pass before anything reads it."""
        served, group, fingerprint = candidate.served, candidate.group, candidate.fingerprint
        is_held = route.request._use is not None and served.page.status < 500
        for _ in range(MOST_WAITS):
            if group.should_await_samples(fingerprint, is_held=is_held):
                await group.template.running.wait()
        if not group.trusts(fingerprint, trio.current_time(), is_held=is_held):
            return None
        candidate.stats.record(success=True)
        if not is_held:
            return served
        sample = functools.partial(self._sample, route, [candidate], Why.SAMPLED)
        count = functools.partial(self._count, served)
        check = BatchCheck(group.batch, candidate.number, sample, count)
        return attrs.evolve(served, page=attrs.evolve(served.page, _check=check))

    async def _sample(self, route: _Route, candidates: list[_MethodPage], why: Why) -> _Served:
        """Load the page in full, and judge by that what the methods gave."""
        with ExitStack() as stack:
            for one in candidates:
                message = "Rendering %s to check %s on %s."
                logger.info(message, route.request.url, one.method.name, one.pattern)
                stack.enter_context(one.group.template.running.one(one.fingerprint.traits))
                if Shortcut.IN_APP in one.method.shortcuts:
                    request = attrs.evolve(route.request, _shortcuts=Shortcut.KEEP_APP)
                    route = attrs.evolve(route, request=request)
            return self._compare(route, candidates, await self._load_in_full(route, why))

    def _compare(self, route: _Route, candidates: list[_MethodPage], full: _Served) -> _Served:
        if full.why is Why.OVERFLOW or full.is_blocked:
            return full  # it is no reference to compare with
        agreements = [
            candidate.judge(full.page, route.request)
            for candidate in candidates
            if not full.page.status >= 500 > candidate.served.page.status
        ]
        if not agreements or full.why is Why.IN_DOUBT:
            return full
        return attrs.evolve(full, why=Why.SAMPLED if any(agreements) else Why.SCRIPTED)

    async def _load_in_full(self, route: _Route, why: Why) -> _Served:
        return await self._in_session(route, self._local, why)

    async def _in_session(self, route: _Route, backend: Renderer | Method, why: Why) -> _Served:
        """In a local session or, if none is free within --overflow-after, on the managed API."""
        await route.wait_out_pause()  # before it holds a session
        wait = self._settings.overflow_after
        # The API relays a POST without its browser.
        if wait is None or route.request.method != "GET" or not await self._managed_accepts(route):
            wait = math.inf
        while True:
            async with self._session(wait) as acquired:
                if acquired:
                    return await route.fetch(backend, why)
            if served := await self._fetch_managed_within_budget(route, Why.OVERFLOW):
                return served
            wait = math.inf

    def _count(self, served: _Served) -> None:
        if not served.is_blocked and served.page.status < 500:  # the others will be retried
            self._served[served.page.backend or "", served.why.value] += 1

    @asynccontextmanager
    async def _session(self, wait: float) -> AsyncIterator[bool]:
        """Yields whether a session was free within `wait` seconds."""
        if pool := self._local.statistics().pool:
            self._sessions.total_tokens = pool.ceiling  # which adapts to the machine's load
        borrower = object()
        try:
            self._sessions.acquire_on_behalf_of_nowait(borrower)
            acquired = True
        except trio.WouldBlock:
            has_budget = trio.current_time() >= self._budget_spent_until
            with trio.move_on_after(wait if has_budget else math.inf) as scope:
                await self._sessions.acquire_on_behalf_of(borrower)
            acquired = not scope.cancelled_caught
        try:
            yield acquired
        finally:
            if acquired:
                self._sessions.release_on_behalf_of(borrower)

    async def _managed_accepts(self, route: _Route) -> bool:
        return self._managed is not None and await self._managed.accepts(route.request)

    async def _fetch_managed(self, route: _Route, why: Why) -> _Served:
        assert self._managed is not None
        logger.info("Sending %s to the managed API: %s.", route.request.url, _WHY_MANAGED[why])
        return await route.fetch(self._managed.renderer, why)

    async def _fetch_managed_within_budget(self, route: _Route, why: Why) -> _Served | None:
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
