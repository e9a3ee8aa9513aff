"""The test kit. The public names are those in `__all__`."""

from trawl.testing._conformance import RendererConformance
from trawl.testing._crawlbase import CrawlbaseDouble, open_crawlbase_double

__all__ = ["CrawlbaseDouble", "RendererConformance", "open_crawlbase_double"]
