"""The work that every driver is given."""

from collections.abc import Callable
from functools import partial

import attrs

from tests.sites.react import open_react_shop


@attrs.frozen
class Scenario:
    """`open_site` yields an object with `selector`, and `pages(count)`: each URL's proof."""

    description: str
    open_site: Callable
    drivers: tuple[str, ...]
    pages: int = 200
    concurrency: int = 6  # 0 where each driver brings its own


FRAMEWORKS = ("playwright-pool", "crawlee", "scrapy-playwright", "crawl4ai")
TRAWLS = ("trawl", "trawl-images", "trawl-settled")
FEW, MANY = ("trawl-c2", "trawl-c4", "trawl-c8"), ("trawl-c50", "trawl-c100")

SCENARIOS = {
    "shop": Scenario(
        "One React and Bootstrap shop",
        open_react_shop,
        (*TRAWLS, "bare-cdp", "playwright-tuned", *FRAMEWORKS),
    ),
    "sites": Scenario(
        "50 such shops, 4 pages each", partial(open_react_shop, sites=50), ("trawl", *FRAMEWORKS)
    ),
    "frames": Scenario(
        "A Vue page that waits for an observer and for animation frames",
        partial(open_react_shop, "frames"),
        ("trawl", "trawl-settled", "playwright-tuned", "playwright-pool"),
    ),
    "static": Scenario(
        "Static pages", partial(open_react_shop, "static"), ("trawl-http", "scrapy"), 5000, 16
    ),
    "fast": Scenario("The shop, with no -c", open_react_shop, ("trawl-fitted", *FEW), 200, 0),
    "slow": Scenario(
        "Pages whose data takes 5 s",
        partial(open_react_shop, "slow"),
        ("trawl-fitted", *MANY),
        500,
        0,
    ),
}
