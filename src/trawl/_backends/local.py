"""The local backend: a pool of sessions in your own Chromium."""

import functools
import logging
from collections.abc import AsyncIterator, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import attrs
import trio

from trawl._browser.page.load import needs_images
from trawl._browser.page.tab import SiteMemory
from trawl._browser.pool.limit import (
    FEWEST_FILES,
    MOST_SESSIONS,
    AdaptiveLimit,
    FixedLimit,
    adjust_pool_size,
    sessions_within,
)
from trawl._browser.pool.session import BrowserSession, open_live_tab, open_session
from trawl._browser.process import browser, resources
from trawl._browser.process.browser import Launcher
from trawl._browser.process.contexts import BrowserContext, CrashCheck, open_browsers, open_context
from trawl._browser.process.install import find_browser, find_headed_browser
from trawl._config.settings import RendererSettings, with_defaults
from trawl._content.urls import origin_of
from trawl._model.errors import BrowserError, ConfigError, attributed_to
from trawl._model.nurseries import open_background
from trawl._model.page import Page
from trawl._model.page_options import Capability
from trawl._model.renderer import DEFAULT_TIMEOUT, OPEN_GATE, Gate, Tab, refuse_unsupported
from trawl._model.request import Request, identity_of, normalized, note_credentials
from trawl._model.statistics import RendererStatistics
from trawl._net.dialer import Network, refuse_guard_flags
from trawl._net.fetcher import Fetcher, open_fetcher
from trawl._net.relay import Relay
from trawl._pool import Pool, open_pool

CAPABILITIES = frozenset(Capability) - {Capability.STORED}

logger = logging.getLogger("trawl")


class LocalRenderer:
    """Renders each request in a leased browser session. A plain request needs no browser."""

    capabilities = CAPABILITIES

    def __init__(
        self,
        pool: Pool[BrowserSession],
        limit: FixedLimit | AdaptiveLimit,
        fetcher: Fetcher,
        settings: RendererSettings,
        launcher: Launcher | None,
        crashes: CrashCheck,
    ) -> None:
        self.launcher = launcher  # None for a remote browser
        self._crashes = crashes
        self._pool = pool
        self._limit = limit
        self._fetcher = fetcher
        self._settings = settings

    @property
    def concurrency(self) -> int:
        return max(self._limit.first, self._pool.statistics().ceiling)

    async def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        request = with_defaults(normalized(request), self._settings)
        refuse_unsupported(request.needs, self.capabilities, "This request")
        if request.plain:
            return await self._fetcher.fetch(request, gate)
        with attributed_to("local"):
            async with (
                self._crashes.watching(request),
                self._pool.lease(affinity=affinity_of(request)) as session,
            ):
                began = trio.current_time()
                page = await session.load(request, gate)
                self._limit.note_page(trio.current_time(), trio.current_time() - began)
                return note_credentials(page, request)

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[Tab]:
        async with self._pool.lease() as session, open_live_tab(session, self._settings) as tab:
            yield tab

    def statistics(self) -> RendererStatistics:
        return RendererStatistics(pool=self._pool.statistics())


def affinity_of(request: Request) -> Hashable:
    """Requests that have the same can follow each other in one tab."""
    visitor = request._visitor
    who = visitor and (visitor if visitor.returns else visitor.screen)
    return identity_of(request), origin_of(request.url), needs_images(request), who


def _most_sessions(wanted: int | None) -> int:
    limit, remedy = resources.file_limit(), "Raise it, for example with `ulimit -n 4096`."
    if limit < FEWEST_FILES:
        raise BrowserError(
            f"The limit on open files is {limit}, and a browser needs {FEWEST_FILES}. {remedy}"
        )
    most = sessions_within(limit)
    if wanted is not None and wanted > most:
        logger.warning(
            "The limit of %d open files holds the sessions to %d. %s", limit, most, remedy
        )
    return most


@asynccontextmanager
async def open_local(
    settings: RendererSettings, network: Network | None = None, *, lazy: bool = True
) -> AsyncIterator[LocalRenderer]:
    """Unless `lazy`, a browser that will not start is an error here, before any work."""
    if settings.country is not None:
        raise ConfigError("The local backend cannot choose a --country; use --backend managed.")
    memory = settings.max_memory or resources.memory_limit()
    most = MOST_SESSIONS if settings.cdp else _most_sessions(settings.concurrency)
    timeout = settings.timeout or DEFAULT_TIMEOUT
    limit: FixedLimit | AdaptiveLimit = AdaptiveLimit(resources.cores(), memory, timeout, most)
    if settings.concurrency or settings.cdp:  # a remote browser cannot be measured
        limit = FixedLimit(min(settings.concurrency or limit.first, most), memory)
    images = settings.images or settings.screenshot or settings.pdf
    image_settings = attrs.evolve(settings, images=True)
    network = network or Network(settings)
    launcher = None
    if settings.cdp is not None:
        refuse_guard_flags(settings, "--cdp")
        if settings.headed:
            raise ConfigError("--headed cannot hold with --cdp; start that browser with a window.")
        if settings.proxy:
            raise ConfigError("--proxy cannot hold with --cdp; start that browser with its proxy.")
        start = start_with_images = functools.partial(browser.connect, settings.cdp)
    else:
        find = find_headed_browser if settings.headed else find_browser
        launcher = Launcher(find(settings.browser), memory, headed=settings.headed)
        start = functools.partial(launcher.launch, images=False)
        start_with_images = functools.partial(launcher.launch, images=True)

    def open_session_context(
        images: bool, relay: Relay | None
    ) -> AbstractAsyncContextManager[BrowserContext]:
        if images:
            return open_context(with_images, image_settings, relay)
        return open_context(bare, settings, relay)

    async with (
        open_fetcher(settings, network) as fetcher,
        # Images are on or off for a whole browser. Neither kind starts until it is needed.
        open_browsers(start) as bare,
        open_browsers(start_with_images) as with_images,
        open_pool(
            functools.partial(
                open_session,
                open_session_context,
                None if settings.cdp else network,
                memory=SiteMemory(),
                images=images,
            ),
            size=limit.first,
            max_age=settings.max_session_age,
            max_uses=settings.max_session_uses,
            healthy=BrowserSession.healthy,
        ) as pool,
        open_background() as nursery,
    ):
        if not lazy:
            async with (with_images if images else bare).reserve():
                pass
        if settings.cdp is None:
            nursery.start_soon(adjust_pool_size, pool, limit, memory, bare, with_images)
        crashes = CrashCheck(with_images if images else bare, settings)
        yield LocalRenderer(pool, limit, fetcher, settings, launcher, crashes)
