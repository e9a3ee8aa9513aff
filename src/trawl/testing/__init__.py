"""The test kit. The public names are those in `__all__`."""

from trawl.testing._conformance import RendererConformance
from trawl.testing._crawlbase import CrawlbaseDouble, open_crawlbase_double
from trawl.testing._handlers import visit
from trawl.testing._shop import Shop, open_shop

__all__ = [
    "CrawlbaseDouble",
    "RendererConformance",
    "Shop",
    "open_crawlbase_double",
    "open_shop",
    "visit",
]
