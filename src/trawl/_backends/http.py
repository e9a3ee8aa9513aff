"""Plain HTTP, with no scripts run."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from trawl._backends.unsupported import refuse_defaults, refuse_flags
from trawl._model.errors import attributed_to
from trawl._model.page import Page
from trawl._model.renderer import OPEN_GATE, Gate, Tab, no_tab
from trawl._model.request import Request, normalized, with_defaults
from trawl._model.settings import RendererSettings
from trawl._model.statistics import RendererStatistics
from trawl._net.fetcher import CAPABILITIES, Fetcher, open_fetcher


class HttpRenderer:
    capabilities = CAPABILITIES

    def __init__(self, fetcher: Fetcher, settings: RendererSettings) -> None:
        self._fetcher = fetcher
        self._settings = settings
        self.concurrency = fetcher.concurrency

    async def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        with attributed_to("http"):
            return await self._fetcher.fetch(
                with_defaults(normalized(request), self._settings), gate
            )

    def lease(self) -> AbstractAsyncContextManager[Tab]:
        raise no_tab()

    def statistics(self) -> RendererStatistics:
        return RendererStatistics()


@asynccontextmanager
async def open_http(settings: RendererSettings) -> AsyncIterator[HttpRenderer]:
    refuse_flags(settings, "http", "device", "viewport", "timezone", "block")
    refuse_defaults(settings, CAPABILITIES)
    async with open_fetcher(settings) as fetcher:
        yield HttpRenderer(fetcher, settings)
