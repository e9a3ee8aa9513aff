"""Where a page leads."""

import re
from typing import TYPE_CHECKING

import attrs

from trawl._content import urls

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


def find_links(root: "LexborNode", base: str) -> tuple[tuple[Link, ...], int]:
    """The http(s) links in document order, and how many others could not be parsed."""
    links = []
    invalid = 0
    for node in root.css("a[href], area[href], frame[src], iframe[src]"):
        attributes = node.attributes
        is_frame = node.tag in ("frame", "iframe")
        target = attributes.get("src" if is_frame else "href") or ""
        if is_frame and not target.strip():
            continue
        try:
            url, _ = urls.split_credentials(urls.normalize(target, base))
        except urls.InvalidURL:
            invalid += not _OTHER_SCHEME.match(target)
        else:
            rel = (attributes.get("rel") or "").lower().replace(",", " ").split()
            links.append(Link(url, _label(node), tuple(rel)))
    return tuple(links), invalid


def _label(node: "LexborNode") -> str:
    """The text of a link, or else what a screen reader would say."""
    from trawl._content.readable import one_line, text_of

    if node.tag == "a" and (text := one_line(text_of(node, max_steps=_MAX_STEPS_IN_TEXT))):
        return text
    image = node.css_first("[alt]")
    alt = None if image is None else image.attrs.get("alt")
    return one_line(node.attrs.get("aria-label") or alt or node.attrs.get("title") or "")
