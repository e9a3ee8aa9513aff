"""The work that every driver is given."""

from collections.abc import Callable
from functools import partial

import attrs

from tests.sites.heavy import open_docsify, open_element, open_mui
from tests.sites.react import open_react_shop


@attrs.frozen
class Scenario:
    """`open_site` yields an object with `selector`, and with `pages(count)` for the URLs.

    With `whole_text`, a page's title and text must equal those of a full, settled load. Otherwise
    `pages` maps each URL to words that its HTML must hold.
    """

    description: str
    open_site: Callable
    drivers: tuple[str, ...]
    pages: int = 200
    concurrency: int = 6  # of the peers; 0 if there are none
    whole_text: bool = False
    by_rate: bool = False  # the lead is in pages a second, not in CPU a page


FRAMEWORKS = ("playwright-pool", "crawlee", "scrapy-playwright", "crawl4ai")
DEFAULTS = ("trawl-auto", "trawl-local")
TUNED = ("trawl-selector", "bare-cdp", "playwright-tuned")
FEW, MANY = ("trawl-c2", "trawl-c4", "trawl-c8"), ("trawl-c50", "trawl-c100")

SCENARIOS = {
    "mui": Scenario("React Router with MUI", open_mui, (*DEFAULTS, *FRAMEWORKS), whole_text=True),
    "element": Scenario(
        "Vue Router with Element Plus", open_element, (*DEFAULTS, *FRAMEWORKS), whole_text=True
    ),
    "docsify": Scenario(
        "A manual on docsify", open_docsify, (*DEFAULTS, *FRAMEWORKS), whole_text=True
    ),
    "shop": Scenario(
        "A React shop with no router",
        open_react_shop,
        (*DEFAULTS, "trawl-local-images", *TUNED, *FRAMEWORKS),
        whole_text=True,
    ),
    "sites": Scenario(
        "50 such shops, 4 pages each",
        partial(open_react_shop, sites=50),
        ("trawl-selector", *FRAMEWORKS),
    ),
    "frames": Scenario(
        "A Vue page that waits for an observer and for animation frames",
        partial(open_react_shop, "frames"),
        ("trawl-local", "trawl-selector", "playwright-tuned", "playwright-pool"),
    ),
    "static": Scenario(
        "Static pages",
        partial(open_react_shop, "static"),
        ("trawl-http", "scrapy"),
        pages=5000,
        concurrency=16,
        by_rate=True,
    ),
    "fast": Scenario(
        "The shop, with no -c", open_react_shop, ("trawl-no-c", *FEW), concurrency=0, by_rate=True
    ),
    "slow": Scenario(
        "Pages whose data takes 5 s",
        partial(open_react_shop, "slow"),
        ("trawl-no-c", *MANY),
        pages=500,
        concurrency=0,
        by_rate=True,
    ),
}
