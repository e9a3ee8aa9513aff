"""Telling a hash router's heading anchors, such as `#/fees?id=mooring`, from its pages."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_PARAMETER = re.compile(r"(?<=[?&])(?:id|anchor)=([^&]*)&?")
_HEADINGS = ":is(h1,h2,h3,h4,h5,h6)"
_DOCSIFY_PERMALINK = f"{_HEADINGS} > a.anchor[data-id]"


class _Target(NamedTuple):
    page: str  # the URL without the parameter
    id: str | None


def without_anchors(links: list[str], root: LexborNode, page_url: str) -> list[str]:
    """The normalised links of a page, each without what only scrolls to a heading.

    `?id=` may as well choose a product. So it is dropped only where this page shows that the
    router takes it for a heading, and never if it is a number.
    """
    links = ["#".join(link.split("#", 2)[:2]) for link in links]  # as in `#/fees#mooring`
    targets = [_target_of(link) for link in links]
    if not any(target.id for target in targets):
        return links
    here = _target_of(page_url)
    headings = {node.id for node in root.css(f"{_HEADINGS}[id], {_HEADINGS} > [id]")}
    is_docsify = root.css_first(_DOCSIFY_PERMALINK) is not None
    own = {
        target
        for target in targets
        if target.id and target.id in headings and target.page == here.page and target != here
    }
    other_pages = set(links) - {here.page} if own else set()
    document = page_url.partition("#")[0]

    def is_anchor(target: _Target) -> bool:
        is_same_app = target.page.partition("#")[0] == document
        return is_same_app and (is_docsify or target in own or target.page in other_pages)

    return [
        target.page if target.id and is_anchor(target) else link
        for link, target in zip(links, targets, strict=True)
    ]


def _target_of(url: str) -> _Target:
    document, _, route = url.partition("#")
    found = _PARAMETER.search(route)
    if found is None or found[1].isdecimal():
        return _Target(f"{document}#{route or '/'}", None)
    route = (route[: found.start()] + route[found.end() :]).rstrip("?&")
    return _Target(f"{document}#{route}", unquote(found[1]))
