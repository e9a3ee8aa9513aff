"""All that one page has shown so far."""

from collections.abc import Callable, Sequence

from trawl._content import limits, urls
from trawl._content.merging.clicked import merge_opened, merge_pages
from trawl._content.merging.nodes import LayoutParser, Node
from trawl._content.merging.scrolled import merge_scrolled

Merge = Callable[[Sequence[Node]], Node]


class Collection:
    """The finished pages of a list, and the views of the page that the browser is on."""

    def __init__(self, base: urls.Base, max_size: int) -> None:
        self._parser = LayoutParser(base)
        self._max_size = max_size
        self._pages: list[Node] = []
        self._earlier: list[Node] = []  # what other actions have found on this page
        self._views: list[Node] = []
        self._merge: Merge = merge_scrolled

    @property
    def is_full(self) -> bool:
        return self._parser.size > self._max_size or self._parser.count > limits.MAX_ELEMENTS * 0.9

    def add(self, html: str, base: urls.Base, merge: Merge | None = None) -> None:
        """Add a view. `merge` says how it came about, if not as the one before it did."""
        if merge is not None and merge is not self._merge:
            self._earlier = [self._page()] if self._views else []
            self._views, self._merge = [], merge
        self._views.append(self._parser.parse(html, base))

    def turn_page(self) -> None:
        if self._views:
            self._pages.append(self._page())
        self._earlier, self._views = [], []

    def page_is_new(self) -> bool:
        """Whether this page adds more than a counter to the earlier ones."""
        page = self._page()
        if any(page.shown == earlier.shown for earlier in self._pages):
            return False
        known = list(dict.fromkeys([self._pages[0], *self._pages[-2:]]))
        return merge_pages([*known, page], frame=0).size > merge_pages(known, frame=0).size

    def html(self, *, frame: int) -> str:
        """The merged layout. What lies around the rows is that of the page at the index `frame`."""
        pages = [*self._pages, self._page()] if self._views else self._pages
        return f"<!DOCTYPE html>{merge_pages(pages, frame=frame).html}"

    def _page(self) -> Node:
        return merge_opened([*self._earlier, self._merge(self._views)])
