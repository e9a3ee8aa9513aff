"""The work that every driver is given."""

from collections.abc import Callable

import attrs

from tests.sites.react import open_react_shop


@attrs.frozen
class Scenario:
    """`open_site` yields an object with `selector`, and `pages(count)`: each URL's proof."""

    description: str
    open_site: Callable
    pages: int = 200
    concurrency: int = 6
    trawl_flags: tuple[str, ...] = ()


SCENARIOS = {
    "shop": Scenario("One React and Bootstrap shop", open_react_shop),
    "shop-images": Scenario(
        "The same shop, with trawl loading images too", open_react_shop, trawl_flags=("--images",)
    ),
}
