"""Where a page leads."""

import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import attrs

from trawl._content import urls
from trawl._content.text import one_line

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_OTHER_SCHEME = re.compile(r"\s*(?!https?:)[a-z][a-z0-9+.-]*:", re.IGNORECASE)
_MAX_STEPS_IN_TEXT = 1000  # links can nest, and each would then read all the others


@attrs.frozen
class Link:
    """A link or frame. `url` is absolute and normalised, and `rel` is in lower case."""

    url: str
    text: str = ""
    rel: tuple[str, ...] = ()


def find_links(
    root: "LexborNode", base: urls.Base, refresh: str | None
) -> tuple[tuple[Link, ...], int]:
    """The http(s) links in document order, and how many others could not be parsed.

    `refresh` is where the document sends a browser by itself, which comes first.
    """
    links = []
    invalid = 0
    for target, node in itertools.chain([(refresh, None)] if refresh else [], _targets(root)):
        try:
            url, _ = urls.split_credentials(base.normalize(target))
        except urls.InvalidURL:
            invalid += not _OTHER_SCHEME.match(target)
        else:
            links.append(Link(url) if node is None else Link(url, _label(node), _rel(node)))
    return tuple(links), invalid


def _targets(root: "LexborNode") -> Iterator[tuple[str, "LexborNode"]]:
    for node in root.css("a[href], area[href], frame[src], iframe[src]"):
        is_frame = node.tag in ("frame", "iframe")
        target = node.attrs.get("src" if is_frame else "href") or ""
        if not is_frame or target.strip():
            yield target, node


def _rel(node: "LexborNode") -> tuple[str, ...]:
    rel = node.attrs.get("rel")
    return tuple(rel.lower().replace(",", " ").split()) if rel else ()


def _label(node: "LexborNode") -> str:
    """The text of a link, or else what a screen reader would say."""
    if node.tag == "a" and (text := one_line(_text(node))):
        return text
    image = node.css_first("[alt]")
    alt = None if image is None else image.attrs.get("alt")
    return one_line(node.attrs.get("aria-label") or alt or node.attrs.get("title") or "")


def _text(link: "LexborNode") -> str:
    child = link.first_child
    if child is not None and child.is_text_node and child.next is None:  # as in most links
        return child.text_content or ""
    from trawl._content.readable import text_of

    return text_of(link, max_steps=_MAX_STEPS_IN_TEXT)
