"""Ending endless walks, such as a calendar, or `?page=N` past the last result. No I/O."""

import collections
import re
import threading
from collections.abc import Callable

import attrs

from trawl._content import traps
from trawl._model.page import Page

FROM_DEPTH = 100  # sites are shallow, so only a long walk is looked at
IN_A_ROW = 100
FAR_IN_A_ROW = 200  # pages with a far date, at any depth
FAR_DEPTH = 1000  # ends a calendar whose every page has new text
_REMEMBERED = 1000
_SITE_SECTION = re.compile(r"[^/]*/(?:[^/?]*/)?")


@attrs.define
class _Walk:
    seen: collections.deque[int] = attrs.Factory(lambda: collections.deque(maxlen=_REMEMBERED))
    barren: int = 0


class Walks:
    """Counts the pages of each kind that have brought nothing new. Threads may share it."""

    def __init__(self, year: int) -> None:
        self._year = year
        self._by_kind: dict[str, _Walk] = {}
        self._lock = threading.Lock()

    def endless_links(self, page: Page, depth: int, *, is_bounded: bool) -> Callable[[str], bool]:
        """Take note of a page. Returns a test of whether a link on it goes on with a trap.

        `is_bounded` says that the user has set a depth, and so may know that the walk is long.
        """
        url = page.final_url
        is_growing = depth > 1 and traps.is_large(url)
        out = traps.years_out(url, self._year)
        is_too_far = bool(out) and (
            self._is_far_exhausted(page, out) or (depth >= FAR_DEPTH and not is_bounded)
        )
        is_exhausted = depth >= FROM_DEPTH and not is_bounded and self._is_exhausted(page)
        own = traps.shape(page.url) if is_exhausted else None

        def is_endless(link: str) -> bool:
            return (
                (is_growing and traps.keeps_growing(url, link))
                or (is_too_far and traps.years_out(link, self._year) / out > 1)
                or (is_exhausted and traps.shape(link) == own)
            )

        return is_endless

    def _is_exhausted(self, page: Page) -> bool:
        """Whether pages of this shape of URL have long brought nothing but more of it."""
        own = traps.shape(page.url)
        content = _content(page, lambda link: traps.shape(link) != own)
        return self._count_barren(own, content) >= IN_A_ROW

    def _is_far_exhausted(self, page: Page, out: int) -> bool:
        """A calendar's views of days, weeks and months count together, in each direction."""
        section = _SITE_SECTION.findall(traps.shape(page.final_url))[0]
        if out > 0:  # no archive goes on into the future, whatever its pages say
            return self._count_barren(f"future {section}", 0) >= FAR_IN_A_ROW
        content = _content(page, lambda link: not traps.years_out(link, self._year))
        return self._count_barren(f"past {section}", content) >= FAR_IN_A_ROW

    def _count_barren(self, kind: str, content: int) -> int:
        with self._lock:
            if kind not in self._by_kind and len(self._by_kind) >= _REMEMBERED:
                del self._by_kind[next(iter(self._by_kind))]
            walk = self._by_kind.setdefault(kind, _Walk())
            if content in walk.seen:
                walk.barren += 1
            else:
                walk.seen.append(content)
                walk.barren = 0
            return walk.barren


def _content(page: Page, leads_elsewhere: Callable[[str], bool]) -> int:
    """A hash of the text without its numbers, and of the links that leave the walk."""
    others = frozenset(link.url for link in page.links if leads_elsewhere(link.url))
    return hash((re.sub(r"\d+", "", page.text or ""), others))
