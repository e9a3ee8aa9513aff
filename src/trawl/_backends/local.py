"""The local backend: a pool of sessions in your own Chromium."""

import functools
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import psutil
import trio

from trawl._browser import browser, health, machine
from trawl._browser.browsers import Browsers, open_browsers
from trawl._browser.find import find_browser
from trawl._browser.flags import is_root
from trawl._browser.profiles import sweep_profiles
from trawl._browser.session import Session, open_session
from trawl._content.urls import origin_of
from trawl._model.capability import Capability
from trawl._model.errors import SetupError, attributed_to
from trawl._model.page import Page
from trawl._model.renderer import OPEN_GATE, Gate, Tab, no_tab
from trawl._model.request import Request, normalized, with_defaults
from trawl._model.scopes import open_background
from trawl._model.settings import RendererSettings
from trawl._model.statistics import RendererStatistics
from trawl._net.fetcher import Fetcher, open_fetcher
from trawl._pool import Pool, open_pool

MEMORY_INTERVAL = 2.0

logger = logging.getLogger("trawl")


class LocalRenderer:
    capabilities = frozenset({Capability.SCRIPTS, Capability.PLAIN})

    def __init__(self, pool: Pool[Session], fetcher: Fetcher, settings: RendererSettings) -> None:
        self._pool = pool
        self._fetcher = fetcher
        self._settings = settings
        self.concurrency = pool.statistics().ceiling

    async def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        request = with_defaults(normalized(request), self._settings)
        if request.plain:
            return await self._fetcher.fetch(request, gate)
        with attributed_to("local"):
            async with self._pool.lease(affinity=origin_of(request.url)) as session:
                return await session.load(request, gate)

    def lease(self) -> AbstractAsyncContextManager[Tab]:
        raise no_tab()

    def statistics(self) -> RendererStatistics:
        return RendererStatistics(pool=self._pool.statistics())


async def _keep_within(budget: int, pool: Pool[Session], browsers: Browsers) -> None:
    wanted = pool.statistics().ceiling
    while True:
        await trio.sleep(MEMORY_INTERVAL)
        processes = [psutil.Process(), *browsers.processes()]
        used = await trio.to_thread.run_sync(health.memory_used, processes, budget)
        now = pool.statistics()
        ceiling = health.next_ceiling(
            now.ceiling, wanted=wanted, live=now.live, used=used, budget=budget
        )
        if ceiling < now.ceiling:
            logger.warning(
                "Memory is short (%d of %d MB): going on with %d sessions.",
                used >> 20,
                budget >> 20,
                ceiling,
            )
        await pool.resize(ceiling)


@asynccontextmanager
async def open_local(
    settings: RendererSettings, *, lazy: bool = True
) -> AsyncIterator[LocalRenderer]:
    """Unless `lazy`, a browser that will not start is an error here, before any work."""
    if settings.country is not None:
        raise SetupError("The local backend cannot choose a --country; use --backend managed.")
    memory = settings.max_memory or machine.memory_limit()
    if settings.cdp is not None:
        start = functools.partial(browser.connect, settings.cdp)
    else:
        executable = find_browser(settings.browser)
        start = functools.partial(browser.launch, executable, images=settings.images, memory=memory)
        sweep_profiles()
    async with (
        open_fetcher(settings) as fetcher,
        open_browsers(start) as browsers,
        open_pool(
            functools.partial(open_session, browsers, settings),
            size=settings.concurrency or machine.sessions_that_fit(machine.cores(), memory),
            max_age=settings.max_session_age,
            max_uses=settings.max_session_uses,
            healthy=Session.healthy,
        ) as pool,
        open_background() as nursery,
    ):
        if not lazy:
            async with browsers.seat():
                pass
        if settings.cdp is None:
            nursery.start_soon(_keep_within, memory, pool, browsers)
            if is_root():
                logger.warning("Chromium runs without its sandbox, because trawl runs as root.")
        yield LocalRenderer(pool, fetcher, settings)
