"""Ending walks that no URL gives away, such as `?page=N` past the last result. No I/O."""

import collections
import re

import attrs

from trawl._content.traps import shape
from trawl._model.page import Page

FROM_DEPTH = 100  # sites are shallow, so only a long walk is looked at
IN_A_ROW = 100
_REMEMBERED = 1000


@attrs.define
class _Walk:
    seen: collections.deque[int] = attrs.Factory(lambda: collections.deque(maxlen=_REMEMBERED))
    barren: int = 0


class Walks:
    def __init__(self) -> None:
        self._by_shape: dict[str, _Walk] = {}

    def exhausted_shape(self, page: Page, depth: int) -> str | None:
        """The page's shape of URL, if such pages have long brought nothing but more of it."""
        if depth < FROM_DEPTH:
            return None
        own = shape(page.url)
        if own not in self._by_shape and len(self._by_shape) >= _REMEMBERED:
            del self._by_shape[next(iter(self._by_shape))]
        walk = self._by_shape.setdefault(own, _Walk())
        others = frozenset(link.url for link in page.links if shape(link.url) != own)
        content = hash((re.sub(r"\d+", "", page.text or ""), others))
        if content in walk.seen:
            walk.barren += 1
        else:
            walk.seen.append(content)
            walk.barren = 0
        return own if walk.barren >= IN_A_ROW else None
