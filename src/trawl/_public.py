"""The names that `trawl` offers. Whatever is listed here stays offered."""

from trawl._api.blocking import BlockingRenderer, BlockingTab, Results, crawl, renderer
from trawl._api.crawl import Crawl, open_crawl
from trawl._api.renderers import open_renderer
from trawl._content.chunks import Chunk
from trawl._content.document import Element, Link, MainContent
from trawl._model.credentials import StorageState
from trawl._model.errors import (
    AccountError,
    BrowserError,
    ConfigError,
    Reason,
    RenderError,
    SetupError,
    StorageError,
    TrawlError,
)
from trawl._model.page import Page, PageWarning, Redirect, Resource, WarningKind
from trawl._model.page_options import (
    Action,
    Capability,
    Click,
    ClickAll,
    Evaluate,
    Fill,
    Paginate,
    Press,
    Scroll,
    Wait,
    WaitUntil,
)
from trawl._model.renderer import OPEN_GATE, Gate, Renderer, Tab
from trawl._model.request import Request
from trawl._model.result import Change, Outcome, Result
from trawl._model.statistics import CrawlStatistics, PoolStatistics, RendererStatistics
from trawl._plugin.plugin import Finish, Plugin, Render, Visit
from trawl._pool import Pool, open_pool

__all__ = [
    "OPEN_GATE",
    "AccountError",
    "Action",
    "BlockingRenderer",
    "BlockingTab",
    "BrowserError",
    "Capability",
    "Change",
    "Chunk",
    "Click",
    "ClickAll",
    "ConfigError",
    "Crawl",
    "CrawlStatistics",
    "Element",
    "Evaluate",
    "Fill",
    "Finish",
    "Gate",
    "Link",
    "MainContent",
    "Outcome",
    "Page",
    "PageWarning",
    "Paginate",
    "Plugin",
    "Pool",
    "PoolStatistics",
    "Press",
    "Reason",
    "Redirect",
    "Render",
    "RenderError",
    "Renderer",
    "RendererStatistics",
    "Request",
    "Resource",
    "Result",
    "Results",
    "Scroll",
    "SetupError",
    "StorageError",
    "StorageState",
    "Tab",
    "TrawlError",
    "Visit",
    "Wait",
    "WaitUntil",
    "WarningKind",
    "crawl",
    "open_crawl",
    "open_pool",
    "open_renderer",
    "renderer",
]
