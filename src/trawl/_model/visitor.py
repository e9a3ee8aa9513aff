"""One caller of a renderer that strangers share."""

import attrs


@attrs.frozen
class Picture:
    """What a screenshot shows. With a `quality` it is a JPEG, and otherwise a PNG."""

    is_whole_page: bool = True
    quality: int | None = None


@attrs.frozen
class Screen:
    """What a visitor's pages are shown on, where that is not the renderer's own device."""

    is_mobile: bool = False
    size: tuple[int, int] | None = None


@attrs.frozen(eq=False, kw_only=True)
class Visitor:
    """No other visitor sees this one's cookies, storage or cache. It equals only itself.

    Unless it `returns` for more pages, as a crawl does, they are wiped after each page.
    """

    returns: bool = False
    screen: Screen = Screen()
    picture: Picture = Picture()
