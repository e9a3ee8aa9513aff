"""The names that `trawl` offers. Whatever is listed here stays offered."""

from trawl._api.blocking import Results, crawl
from trawl._api.crawls import Crawl, open_crawl
from trawl._api.renderers import open_renderer
from trawl._content.element import Element
from trawl._content.links import Link
from trawl._model.actions import Action, Click, Evaluate, Fill, Press, Scroll, Wait
from trawl._model.capability import Capability
from trawl._model.errors import Reason, RenderError, SetupError, TrawlError
from trawl._model.login import StorageState
from trawl._model.page import Page, Redirect, Resource
from trawl._model.page_options import WaitUntil
from trawl._model.renderer import OPEN_GATE, Gate, Renderer, Tab
from trawl._model.request import Request
from trawl._model.result import Change, Outcome, Result
from trawl._model.statistics import CrawlStatistics, PoolStatistics, RendererStatistics
from trawl._plugin.plugin import Plugin, Render
from trawl._plugin.visit import Finish, Visit
from trawl._pool import Pool, open_pool

__all__ = [
    "OPEN_GATE",
    "Action",
    "Capability",
    "Change",
    "Click",
    "Crawl",
    "CrawlStatistics",
    "Element",
    "Evaluate",
    "Fill",
    "Finish",
    "Gate",
    "Link",
    "Outcome",
    "Page",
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
    "StorageState",
    "Tab",
    "TrawlError",
    "Visit",
    "Wait",
    "WaitUntil",
    "crawl",
    "open_crawl",
    "open_pool",
    "open_renderer",
]
