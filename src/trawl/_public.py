"""The names that `trawl` offers. Whatever is listed here stays offered."""

from trawl._api.crawls import Crawl, open_crawl
from trawl._api.renderers import open_renderer
from trawl._model.capability import Capability
from trawl._model.errors import Reason, RenderError, SetupError, TrawlError
from trawl._model.page import Page, Redirect
from trawl._model.renderer import OPEN_GATE, Gate, Renderer
from trawl._model.request import Request, WaitUntil
from trawl._model.result import Outcome, Result
from trawl._model.statistics import CrawlStatistics, PoolStatistics, RendererStatistics
from trawl._pool import Pool, open_pool

__all__ = [
    "OPEN_GATE",
    "Capability",
    "Crawl",
    "CrawlStatistics",
    "Gate",
    "Outcome",
    "Page",
    "Pool",
    "PoolStatistics",
    "Reason",
    "Redirect",
    "RenderError",
    "Renderer",
    "RendererStatistics",
    "Request",
    "Result",
    "SetupError",
    "TrawlError",
    "WaitUntil",
    "open_crawl",
    "open_pool",
    "open_renderer",
]
