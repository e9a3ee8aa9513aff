"""The auto backend: each page by the cheapest method that gets it right."""

import collections
import logging
import math
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import attrs
import trio

from trawl._backends.auto.verifier import (
    Recent,
    SiteStats,
    Template,
    UrlPatternStats,
    are_alike,
    look_of,
)
from trawl._backends.http import open_http
from trawl._backends.local import open_local
from trawl._backends.managed import crawlbase
from trawl._backends.managed.renderer import open_managed
from trawl._config.option import options_of
from trawl._config.settings import PageSettings, RendererSettings, with_defaults
from trawl._content.urls import host_of
from trawl._model.errors import Reason, RenderError, SetupError
from trawl._model.headers import retry_after
from trawl._model.page import Page, is_a_challenge
from trawl._model.renderer import OPEN_GATE, Gate, Renderer, Tab
from trawl._model.request import Request, identity_of, normalized
from trawl._model.statistics import RendererStatistics
from trawl._model.version import USER_AGENT
from trawl._net import guard
from trawl._net.dialer import Network
from trawl._net.guard import Guard, endpoint_of

# SECTION: Which pages `auto` may send to the managed API.


@attrs.frozen
class ManagedFallback:
    renderer: Renderer
    can_do: Callable[[Request], bool]
    is_remote: bool  # unlike the double, which shares our network
    sends_credentials: bool = False
    # It resolves names itself, also behind a proxy: a stranger must not learn an intranet's URLs.
    _guard: Guard = attrs.field(init=False, factory=lambda: Guard(RendererSettings()))

    async def takes(self, request: Request) -> bool:
        is_secret = bool(identity_of(request).secrets) and not self.sends_credentials
        if is_secret or not self.can_do(request):
            return False
        try:
            if self.is_remote:
                await self._guard.admit_hop(request.url, trusted=False)
        except RenderError:
            return False
        return True


def is_private(url: str) -> bool:
    """As far as that shows without a look-up."""
    return any(map(guard.is_private, guard.literal_addresses(endpoint_of(url)[0])))


# SECTION: The auto backend: each page from the cheapest backend that gets it right.

CHEAP_PAGES = 16  # in flight beside the browser's, unless -c says how many
QUICK_PAGE = 0.25  # seconds
LONGEST_LINE = 1000
LONGEST_PAUSE = 60.0  # a longer one is left to the caller
SPENT_FOR = 60.0  # how long overflow rests, once it has found the budget spent

_PAUSING = (403, 429, 503)
_FINAL = (Reason.TIMEOUT, Reason.TOO_LARGE, Reason.ADDRESS_REFUSED)  # no browser mends these

logger = logging.getLogger("trawl")


@attrs.frozen
class _Answer:
    page: Page
    why: str  # it came from this backend
    is_block: bool


class AutoRenderer:
    """Made by `open_auto`."""

    def __init__(
        self,
        settings: RendererSettings,
        http: Renderer,
        local: Renderer,
        paid: ManagedFallback | None,
    ) -> None:
        self._settings = settings
        self._http = http
        self._local = local
        self._paid = paid
        # Pages wait here and not in the pool, so that one can leave without harm to a session.
        self._sessions = trio.CapacityLimiter(local.concurrency)
        self._sites = Recent(SiteStats, 2_000)
        self._families = Recent(UrlPatternStats, 10_000)
        self._templates = Recent(Template, 2_000)
        self._served: collections.Counter[tuple[str, str]] = collections.Counter()
        self._spent_until = -math.inf
        self.capabilities = local.capabilities

    @property
    def concurrency(self) -> int:
        sessions, after = self._local.concurrency, self._settings.overflow_after
        own = self._settings.concurrency or sessions + CHEAP_PAGES
        if self._paid is None or after is None:
            return own
        # A page can overflow only if there is room for a line in which it waits that long.
        line = min(sessions * after / QUICK_PAGE, LONGEST_LINE)
        return own + math.ceil(line) + self._paid.renderer.concurrency

    async def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        request = with_defaults(normalized(request), self._settings)
        site = self._sites[host_of(request.url)]
        if request.plain:
            return await self._fetch_file(request, gate, site)
        answer = await self._choose(request, gate, site)
        if not answer.is_block and answer.page.status < 500:  # the others are asked for again
            self._served[answer.page.backend or "", answer.why] += 1
        return answer.page

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[Tab]:
        async with self._session(math.inf), self._local.lease() as tab:
            yield tab

    def statistics(self) -> RendererStatistics:
        paid = self._paid.renderer.statistics() if self._paid else RendererStatistics()
        return attrs.evolve(paid, pool=self._local.statistics().pool, served=dict(self._served))

    async def _choose(self, request: Request, gate: Gate, site: SiteStats) -> _Answer:
        if (
            site.keeps_blocking(trio.current_time())
            and await self._may_buy(request)
            and (bought := await self._buy_if_funded(request, gate, site, "site blocks"))
        ):
            return bought
        answer = await self._fetch_for_free(request, gate, site)
        is_first_try = answer.why not in ("new session", "overflow")
        if answer.is_block and is_first_try and _may_ask_again(request, site):
            logger.info("%s was blocked; trying a new session.", request.url)
            answer = await self._render(request, gate, site, "new session")
        if answer.why == "overflow":
            return answer
        site.learn(blocked=answer.is_block, now=trio.current_time())
        if answer.is_block and _may_ask_again(request, site) and await self._may_buy(request):
            return await self._buy(request, gate, site, "blocked")
        return answer

    async def _fetch_for_free(self, request: Request, gate: Gate, site: SiteStats) -> _Answer:
        if request.needs or request.archive or "#" in request.url:
            return await self._render(request, gate, site, "asked for")
        family = self._families[site.family_of(request.url)]
        if not family.take_try():
            logger.info("%s goes to the browser. Plain HTTP did not do for its like.", request.url)
            return await self._render(request, gate, site, "scripted")
        unconditional = attrs.evolve(request, wait=None, wait_for=None)
        try:
            sent = await _ask(self._http, unconditional, gate, site, "static")
        except RenderError as error:
            if error.reason is Reason.TIMEOUT:
                family.rest()
            if error.unreachable or error.reason in _FINAL:
                raise
            logger.info("%s goes to the browser. %s", request.url, error)
            rendered = await self._render(request, gate, site, "HTTP failed")
            family.learn(sufficed=False)
            return rendered
        page = sent.page
        if page.status in _PAUSING and not _may_ask_again(request, site):
            return sent
        if sent.is_block:
            if page.status != 429:  # which is about our pace, whatever the client
                family.learn(sufficed=False)
            return sent
        if page.html is None and page.body and 200 <= page.status < 300:
            family.learn(sufficed=True)
            return attrs.evolve(sent, why="not HTML")
        return await self._verify(page, family, request, gate, site) or sent

    async def _verify(
        self, sent: Page, family: UrlPatternStats, request: Request, gate: Gate, site: SiteStats
    ) -> _Answer | None:
        """The rendered page, or None if the one that was sent will do."""
        look = look_of(sent, request)
        # With no script, only the server can tell a browser from us, and it does so site-wide.
        where = site.family_of(sent.final_url) if look.scripts else host_of(sent.final_url)
        terms = (sent.status, look.scripts, request.wait, request.wait_for, request.extract)
        template = self._templates[where, terms]
        if template.vouch_for(look, trio.current_time()):
            family.learn(sufficed=True)
            return None
        logger.info("%s goes to the browser, to see if plain HTTP gets it right.", request.url)
        answer = await self._render(request, gate, site, "sampled")
        if answer.why == "overflow" or answer.is_block or answer.page.status >= 500 > sent.status:
            return answer
        alike = are_alike(sent, answer.page, request)
        template.learn(look, alike=alike, now=trio.current_time())
        family.learn(sufficed=alike and not look.is_wanting)
        if alike:
            return answer
        logger.info("%s needs the browser: it differs over plain HTTP.", request.url)
        return attrs.evolve(answer, why="scripted")

    async def _render(self, request: Request, gate: Gate, site: SiteStats, why: str) -> _Answer:
        """In a local session or, if none comes in time, on managed."""
        await _sit_out_pause(site)
        patience = await self._patience(request)
        while True:
            async with self._session(patience) as held:
                if held:
                    return await _ask(self._local, request, gate, site, why)
            if bought := await self._buy_if_funded(request, gate, site, "overflow"):
                return bought
            patience = math.inf

    async def _patience(self, request: Request) -> float:
        after = self._settings.overflow_after
        # The API relays a POST without its browser.
        if after is None or request.method != "GET":
            return math.inf
        return after if await self._may_buy(request) else math.inf

    @asynccontextmanager
    async def _session(self, patience: float) -> AsyncIterator[bool]:
        if pool := self._local.statistics().pool:
            self._sessions.total_tokens = pool.ceiling  # which follows the machine
        holder = object()
        try:
            self._sessions.acquire_on_behalf_of_nowait(holder)
            held = True
        except trio.WouldBlock:
            is_funded = trio.current_time() >= self._spent_until
            with trio.move_on_after(patience if is_funded else math.inf) as scope:
                await self._sessions.acquire_on_behalf_of(holder)
            held = not scope.cancelled_caught
        try:
            yield held
        finally:
            if held:
                self._sessions.release_on_behalf_of(holder)

    async def _may_buy(self, request: Request) -> bool:
        return self._paid is not None and await self._paid.takes(request)

    async def _buy(self, request: Request, gate: Gate, site: SiteStats, why: str) -> _Answer:
        assert self._paid is not None
        logger.info("%s goes to managed (%s).", request.url, why)
        return await _ask(self._paid.renderer, request, gate, site, why)

    async def _buy_if_funded(
        self, request: Request, gate: Gate, site: SiteStats, why: str
    ) -> _Answer | None:
        try:
            return await self._buy(request, gate, site, why)
        except RenderError as error:
            if error.reason is not Reason.BUDGET:
                raise
            logger.info("%s stays here. %s", request.url, error)
            self._spent_until = trio.current_time() + SPENT_FOR
            return None

    async def _fetch_file(self, request: Request, gate: Gate, site: SiteStats) -> Page:
        file = await _ask(self._http, request, gate, site, "not HTML")
        if file.is_block and _may_ask_again(request, site) and await self._may_buy(request):
            file = await self._buy_if_funded(request, gate, site, "blocked") or file
        return file.page


def _may_ask_again(request: Request, site: SiteStats) -> bool:
    return request.method == "GET" and site.paused_until - trio.current_time() <= LONGEST_PAUSE


async def _sit_out_pause(site: SiteStats) -> None:
    while 0 < site.paused_until - trio.current_time() <= LONGEST_PAUSE:  # noqa: ASYNC110
        await trio.sleep_until(site.paused_until)  # which may be put off meanwhile


async def _ask(
    renderer: Renderer, request: Request, gate: Gate, site: SiteStats, why: str
) -> _Answer:
    """The gate hears only of a page's last answer, so the pauses that others ask for are ours."""
    await _sit_out_pause(site)
    page = await renderer.render(request, gate)
    if page.status in _PAUSING and (pause := retry_after(page.headers)):
        site.paused_until = max(site.paused_until, trio.current_time() + pause)
    return _Answer(page, why, page.status in (403, 429) or is_a_challenge(page))


@asynccontextmanager
async def _open_paid(settings: RendererSettings) -> AsyncIterator[ManagedFallback]:
    account = crawlbase.account_in(os.environ)
    if not account.for_pages.renders:
        if settings.overflow_after is not None:
            raise SetupError("--overflow-after needs Crawlbase's browser; set CRAWLBASE_JS_TOKEN.")
        logger.warning("Without CRAWLBASE_JS_TOKEN, the pages that go to managed are not rendered.")
    async with open_managed(attrs.evolve(settings, concurrency=None)) as managed:
        is_remote = not is_private(account.endpoint)
        yield ManagedFallback(
            managed, managed.can_do, is_remote, sends_credentials=settings.send_cookies
        )


def _without(settings: RendererSettings, *names: str) -> RendererSettings:
    return attrs.evolve(settings, **dict.fromkeys(names))  # type: ignore[arg-type]


@asynccontextmanager
async def open_auto(settings: RendererSettings) -> AsyncIterator[AutoRenderer]:
    if settings.overflow_after is not None and settings.max_managed is None:
        raise SetupError("--overflow-after spends money; say how much with --max-managed N.")
    # Each request carries the page options, and goes only where they can be honoured.
    bare = _without(settings, *options_of(PageSettings).keys() - {"timeout"})
    for_http = _without(bare, "device", "viewport", "timezone", "block", "images")
    if settings.device is not None and settings.user_agent is None:
        for_http = attrs.evolve(for_http, user_agent=settings.device.user_agent(USER_AGENT))
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        network = Network(settings)  # one guard, and one turn among the proxies
        local = await enter(open_local(settings, network))
        paid = None if settings.max_managed is None else await enter(_open_paid(bare))
        yield AutoRenderer(settings, await enter(open_http(for_http, network)), local, paid)
