"""Reading HTML."""

import functools
import re
from typing import Any

from selectolax.lexbor import LexborNode, SelectolaxError

from trawl._content import tree, urls
from trawl._content.element import Element
from trawl._content.links import Link, find_links
from trawl._content.meta import meta_of
from trawl._content.refresh import REFRESH, Refresh, parse_refresh
from trawl._content.text import one_line

# A top that needs no parser: nothing in it can hide a title, or change its text.
_PLAIN_TOP = re.compile(
    r"""(?: \s++ | <(?:!doctype|html|head|meta|link)
                   (?:\s++[\w:-]++(?:="[^"<>]*+"|=[\w-]++)?)*+ \s*+/?> )*+
        <title>([^<&\0\ud800-\udfff]*+)</title>""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_TITLE_END = re.compile("</title>", re.IGNORECASE)


class Document:
    """A page's HTML, parsed once for all its views. With no HTML, nothing is found in it."""

    def __init__(self, html: str | None, url: urls.Base, refresh_header: str | None = None) -> None:
        self._url = url
        self._refresh_header = refresh_header
        # Not cached_property: in Python 3.11 its one lock would make all documents take turns.
        self._links: tuple[tuple[Link, ...], int] | None = None
        self._is_html = html is not None
        self._node = tree.parse(html or "")
        self.base = _base_of(self._node, url)
        self.root = Element(self._node, self.base)

    def css(self, selector: str) -> list[Element]:
        nodes = select(self._node, selector)  # first, so that a bad selector is always refused
        return [Element(node, self.base) for node in nodes] if self._is_html else []

    def first(self, selector: str) -> Element | None:
        return next(iter(self.css(selector)), None)

    @property
    def refresh(self) -> Refresh | None:
        """Where the header, or else a meta tag, sends a browser. The target is absolute."""
        value, base = self._refresh_header, self._url
        if value is None and (tag := self._node.css_first(REFRESH)) is not None:
            value, base = tag.attrs.get("content"), self.base
        order = parse_refresh(value or "")
        target = order and base.resolve(order.target)
        return order._replace(target=target) if order and target else None

    @property
    def links(self) -> tuple[tuple[Link, ...], int]:
        """The links, and the number of those that could not be parsed."""
        if self._links is None:
            refresh = self.refresh
            self._links = find_links(self._node, self.base, refresh.target if refresh else None)
        return self._links

    def meta(self, robots_header: str) -> dict[str, Any]:
        return meta_of(self._node, self.base, robots_header)


def select(root: LexborNode, selector: str) -> list[LexborNode]:
    """The matches in document order, which may include `root`."""
    try:
        nodes = root.css(selector)
    except (SelectolaxError, UnicodeError):
        raise ValueError(f"{selector!r} is not a CSS selector.") from None
    # An element comes once for each part of a selector list that it matches.
    return list({node.mem_id: node for node in nodes}.values())


def _base_of(root: LexborNode, url: urls.Base) -> urls.Base:
    tag = root.css_first("base[href]")
    base = None if tag is None else url.resolve(tag.attrs.get("href") or "")
    return url._replace(url=base) if base and base.startswith(("http://", "https://")) else url


def title_of(html: str) -> str | None:
    # Every record has a title, and it is nearly always near the top: try the top alone first.
    if plain := _PLAIN_TOP.match(html):
        return one_line(plain[1])
    end = _TITLE_END.search(html)
    for part in (html[: end.end()], html) if end else ():
        node = tree.parse(part).css_first("title:not(svg title)")
        if node is not None:
            return one_line(node.text())
    return None


def has_match(html: str, selector: str) -> bool:
    return tree.parse(html).css_first(selector) is not None


@functools.lru_cache(maxsize=256)
def is_selector(text: str) -> bool:
    try:
        has_match("", text)
    except (SelectolaxError, UnicodeError):
        return False
    return True
