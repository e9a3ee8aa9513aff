"""Which picture an `img` stands for, where a script would load it later."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trawl._content import urls

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_LAZY = ("data-src", "data-lazy-src", "data-original", "data-lazy", "data-lazyload", "data-echo")
_LAZY_SETS = ("data-srcset", "data-lazy-srcset")
# Not a flag such as "true", nor a template such as "{width}.jpg".
_ADDRESS = re.compile(r"[^{./]*+[./][^{]*+")
_PLACEHOLDER = re.compile(r"spacer|blank|placeholder|pixel|transparent|loading|1x1", re.IGNORECASE)
_MAX_SIBLINGS = 10
_SIZE = re.compile(r" (\d{1,6}(?:\.\d{1,6})?)[wx]$", re.ASCII)


def source_of(image: LexborNode, base: urls.Base) -> str | None:
    """An absolute http(s) URL, if there is one."""
    resolved = (base.resolve(each) for each in _candidates(image, base) if each and each.strip())
    return next((url for url in resolved if url and url.startswith(("http:", "https:"))), None)


def _candidates(image: LexborNode, base: urls.Base) -> Iterator[str | None]:
    """The likeliest first."""
    attrs = image.attributes
    yield from (value for name in _LAZY if _ADDRESS.fullmatch(value := attrs.get(name) or ""))
    yield from (_largest(attrs[name], base) for name in _LAZY_SETS if name in attrs)
    source = attrs.get("src") or ""
    if not _PLACEHOLDER.search(source):
        yield source
    yield _largest(attrs.get("srcset"), base)
    parent, after = image.parent, image.next
    if parent is not None and parent.tag == "picture":
        siblings = itertools.islice(parent.iter(), _MAX_SIBLINGS)
        first = next((child for child in siblings if child.tag == "source"), image)
        yield _largest(first.attrs.get("data-srcset") or first.attrs.get("srcset"), base)
    if after is not None and after.tag == "noscript" and (fallback := after.css_first("img")):
        yield fallback.attrs.get("src")
    yield source


def _largest(srcset: str | None, base: urls.Base) -> str:
    return max(base.resolve_srcset(srcset or "").split(", "), key=_size).partition(" ")[0]


def _size(image: str) -> float:
    return float(found[1]) if (found := _SIZE.search(image)) else 1
