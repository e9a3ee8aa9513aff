"""One warm renderer for callers who must not see each other: the core of a server."""

import functools
import itertools
import math
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from datetime import UTC, datetime

import attrs
import trio

from trawl._api.admission import AdmissionQueue
from trawl._api.renderers import open_backend
from trawl._api.runner import CrawlRunner
from trawl._api.scraper_options import SCRAPER_OPTIONS
from trawl._backends.local import affinity_of
from trawl._browser.process.resources import measure_usage
from trawl._config.option import changed, flag_of
from trawl._config.settings import Config
from trawl._content.robotstxt import Rules
from trawl._content.urls import host_of, without_credentials
from trawl._engine.attempt import RunCounters
from trawl._engine.frontier import Scope
from trawl._engine.handlers import MAX_PDF_READERS
from trawl._engine.politeness import CrawlGate, Hosts
from trawl._engine.robots import Robots, RobotsCache, SharedPoliteness
from trawl._engine.verdicts import (
    LARGE_PAGE,
    RobotsUnusable,
    Verdict,
    as_page_failure,
    is_logged_out,
    judge_content,
    judge_error,
    logged_out,
)
from trawl._model.errors import ConfigError, Reason, RenderError
from trawl._model.nurseries import open_background
from trawl._model.page import Page, is_pdf, with_pdf_read
from trawl._model.page_options import PageOptions, Wait
from trawl._model.renderer import DEFAULT_TIMEOUT, OPEN_GATE, Budget, Gate, Renderer, Tab, no_tab
from trawl._model.request import Request, has_credentials, normalized
from trawl._model.result import Outcome, Result
from trawl._model.statistics import RendererStatistics, Sample
from trawl._model.visitor import Visitor
from trawl._net.guard import BY_PUBLIC_ONLY, Guard

_BACKENDS = ("local", "http", "auto")


class Scraper:
    """Scrapes single pages and runs crawls on one renderer. Made by `open_scraper`.

    Callers share no cookies, storage or cache. They do share robots.txt and each host's pace, and
    a single page goes before the pages of crawls.
    """

    def __init__(self, renderer: Renderer, config: Config) -> None:
        self.config = config
        self.capabilities = renderer.capabilities
        self.counters = RunCounters()
        self._renderer = renderer
        # A caller is waiting, so robots.txt gets no long series of attempts.
        self._settings = attrs.evolve(config.crawl, retries=0, max_outage=0)
        hosts = Hosts(config.crawl.per_host, config.crawl.delay)
        self._shared = SharedPoliteness(hosts, RobotsCache(is_shared=True))
        self._queue = AdmissionQueue(lambda: renderer.concurrency, hosts, config.crawl.per_host)
        self._guard = Guard(config.renderer)
        self._pdf_readers = trio.CapacityLimiter(min(os.cpu_count() or 1, MAX_PDF_READERS))
        self._began = trio.current_time()

    async def scrape(self, request: Request | str, *, timeout: float | None = None) -> Result:
        """One URL's record, as a crawl would make it. It raises only SetupError.

        `timeout` is for the fetch, and does not count the wait for a session or for the host.
        """
        request = Request(request) if isinstance(request, str) else request
        url, attempts, elapsed = without_credentials(request.url), 0, 0.0
        try:
            request = normalized(request)
        except RenderError as error:
            verdict = judge_error(error)
        else:
            url = request.url
            for attempts in itertools.count(1):
                verdict, elapsed = await self._attempt(request, timeout)
                if attempts > self.config.crawl.retries or not _is_bad_luck(request, verdict):
                    break
                self.counters.retries += 1
        result = Result(
            url=url,
            outcome=verdict.outcome,
            reason=verdict.reason,
            error=verdict.error,
            page=verdict.page,
            backend=verdict.page.backend if verdict.page else verdict.backend,
            attempts=attempts,
            elapsed=round(elapsed, 3),
            fetched_at=datetime.now(UTC),
            data=request.data,
        )
        self.counters.note_results([result])
        return result

    async def check_address(self, url: str) -> None:
        """Raise RenderError if the guard refuses a normalised URL, or if its host is not found."""
        try:
            await self._guard.admit(Request(url))
        except RenderError as error:
            raise _with_our_remedy(error) from None

    async def is_allowed(self, url: str) -> bool:
        """Whether robots.txt allows a normalised URL. Raises RenderError if that is unknown."""
        return self._settings.ignore_robots or (await self._rules(url)).allows(url)

    async def sitemaps_for(self, url: str) -> tuple[str, ...]:
        """Those that the robots.txt of a normalised URL names. It may raise RenderError."""
        return (await self._rules(url)).sitemaps

    def new_runner(
        self,
        options: Mapping[str, object],
        page_options: PageOptions,
        visitor: Visitor,
        scope: Scope | None = None,
        *,
        concurrency: int | None = None,
    ) -> CrawlRunner:
        """A crawl with these settings. Its job does not store `page_options`."""
        own = changed(self.config.crawl)
        view = _VisitorsRenderer(self, visitor, page_options, concurrency, is_urgent=False)
        config = Config.parse({**own, **options})
        return CrawlRunner(config, renderer=view, shared=self._shared, scope=scope)

    async def sample(self, pending: int = 0) -> Sample:
        """For metrics. `pending` is the number of URLs that crawls have yet to do."""
        counters, renderer = self.counters, self._renderer.statistics()
        return Sample(
            worker="",
            at=time.time(),
            elapsed=trio.current_time() - self._began,
            is_last=False,
            endings=counters.endings,
            latency=tuple(counters.latency),
            fetch_seconds=counters.fetch_seconds,
            retries=counters.retries,
            crashes=counters.crashes,
            pending=pending,
            in_flight=self._queue.in_flight,
            concurrency=self._renderer.concurrency,
            pool=renderer.pool and attrs.evolve(renderer.pool, waiting=self._queue.waiting),
            billed_calls=0,
            free_calls=0,
            usage=await trio.to_thread.run_sync(measure_usage),
        )

    async def _rules(self, url: str) -> Rules:
        robots, _ = self._politeness(_VisitorsRenderer(self, Visitor()))
        return await robots.rules(Request(url), url)

    def _politeness(self, files: Renderer) -> tuple[Robots, Callable[..., CrawlGate]]:
        """Each scrape is a run of its own, so that one's failure gives no host up for the next."""
        hosts = Hosts(self._settings.per_host, 0.0, shared=self._shared.hosts)
        new_gate = functools.partial(CrawlGate, hosts, Budget(None), self._settings.timeout)
        return Robots(self._shared.robots, files, hosts, new_gate, self._settings), new_gate

    async def _attempt(self, request: Request, timeout: float | None) -> tuple[Verdict, float]:
        pause = self._shared.hosts[host_of(request.url)].pacer.asked_until - trio.current_time()
        if pause > (timeout or self._settings.timeout or DEFAULT_TIMEOUT):
            why = f"The host has asked for a pause. Try again in {math.ceil(pause):,} s."
            return Verdict(Outcome.BLOCKED, Reason.HTTP_STATUS, why), 0.0
        renderer = _VisitorsRenderer(self, request._visitor or Visitor())
        robots, new_gate = self._politeness(renderer)
        via = list(request.via)  # grows with each redirect, for the address guard on robots.txt

        async def permit(url: str) -> None:
            await robots.permit(attrs.evolve(request, via=via) if via else request, url)
            via.append(url)

        gate = new_gate(permit)
        gate.timeout = timeout or gate.timeout  # not for robots.txt, which all callers depend on
        try:
            with as_page_failure(request.url):
                await permit(request.url)
                is_dead_end = functools.partial(is_logged_out, request)
                page = await renderer.render(attrs.evolve(request, is_dead_end=is_dead_end), gate)
                verdict = await self._judge(page)
        except RenderError as error:
            verdict = judge_error(error)
            if error.unauthorized and has_credentials(request):
                verdict = attrs.evolve(judge_error(logged_out(error.message)), page=error.page)
        if gate.last_turn is not None:
            host, began = gate.last_turn
            host.learn(verdict, began)
        return verdict, gate.elapsed

    async def _judge(self, page: Page) -> Verdict:
        if is_pdf(page):
            async with self._pdf_readers:
                page = await with_pdf_read(page)
        if len(page.body) > LARGE_PAGE:
            return await trio.to_thread.run_sync(judge_content, page, abandon_on_cancel=True)
        return judge_content(page)

    async def _render(self, request: Request, gate: Gate, *, is_urgent: bool) -> Page:
        host = host_of(request.url)
        if verdict := self._shared.hosts[host].pacer.given_up(trio.current_time()):
            raise RobotsUnusable(verdict)
        # A page keeps its place while it needs the robots.txt of a redirect, so that cannot queue.
        if request.plain:
            return await self._renderer.render(request, gate)
        is_slow = not is_urgent and any(isinstance(each, Wait) for each in request.actions)
        turn = self._queue.turn(host, affinity_of(request), is_urgent=is_urgent, is_slow=is_slow)
        async with turn:
            began, reason = trio.current_time(), None
            try:
                return await self._renderer.render(request, gate)
            except RenderError as error:
                reason = error.reason
                raise
            finally:
                self.counters.note_attempt(trio.current_time() - began, reason)


class _VisitorsRenderer:
    """The scraper's renderer, as one caller sees it."""

    def __init__(
        self,
        scraper: Scraper,
        visitor: Visitor,
        page_options: PageOptions | None = None,
        concurrency: int | None = None,
        *,
        is_urgent: bool = True,
    ) -> None:
        self.capabilities = scraper.capabilities
        self._scraper = scraper
        self._visitor = visitor
        self._page_options = page_options
        self._is_urgent = is_urgent
        self._slots = trio.CapacityLimiter(concurrency or math.inf)

    @property
    def concurrency(self) -> int:
        return int(min(self._scraper._renderer.concurrency, self._slots.total_tokens))

    async def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        if self._page_options is not None and not request.plain:
            request = self._page_options.merge(request)
        # Visitors are told apart by identity, so with a copy for each page, no two pages share.
        visitor = self._visitor if self._visitor.returns else attrs.evolve(self._visitor)
        request = attrs.evolve(request, _visitor=visitor)
        try:
            async with nullcontext() if request.plain else self._slots:
                return await self._scraper._render(request, gate, is_urgent=self._is_urgent)
        except RenderError as error:
            _with_our_remedy(error)
            raise

    def lease(self) -> AbstractAsyncContextManager[Tab]:
        raise no_tab()

    def statistics(self) -> RendererStatistics:
        return self._scraper._renderer.statistics()


@asynccontextmanager
async def open_scraper(
    options: Mapping[str, object], *, allow_private: bool
) -> AsyncIterator[Scraper]:
    """`options` are those of SCRAPER_OPTIONS. A browser that will not start is an error here."""
    if unknown := options.keys() - SCRAPER_OPTIONS:
        raise ConfigError(f"A server takes no {flag_of(min(unknown))}; drop it.")
    config = Config.parse({**options, "public_only": not allow_private})
    if config.renderer.backend not in _BACKENDS:
        raise ConfigError(f"A server's --backend must be one of {', '.join(_BACKENDS)}.")
    if config.renderer.proxy and not allow_private:
        raise ConfigError(
            "A proxy resolves names itself, so trawl cannot refuse private addresses behind it. "
            "Restrict the proxy's network, and add --allow-private."
        )
    async with open_backend(config.renderer) as renderer, open_background() as nursery:
        scraper = Scraper(renderer, config)
        nursery.start_soon(scraper._queue.keep_admitting)
        yield scraper


def _is_bad_luck(request: Request, verdict: Verdict) -> bool:
    """Whether to try again at once. What the site itself said goes straight to the caller."""
    has_broken = verdict.reason is Reason.CONNECT and verdict.is_transient and not request.actions
    return verdict.reason is Reason.CRASHED or (has_broken and not verdict.unreachable)


def _with_our_remedy(error: RenderError) -> RenderError:
    remedy = "is at a private address. To reach it, start the server with --allow-private"
    error.message = error.message.replace(BY_PUBLIC_ONLY, remedy)
    return error
