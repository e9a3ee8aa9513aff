"""Whether a page that an app's router built holds anything of the page before it. No I/O.

A framework leaves a node alone if its value stays the same, and so does an app that forgets it.
Such an item is right if all of the site's pages have it, if the new page's data has it, or if the
app is known to replace such items and full loads have shown that they recur.
"""

import collections
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Self

import attrs
import msgspec
from cachetools import LRUCache

from trawl._content import traps
from trawl._content.urls import origin_of

FEWEST_PAGES = 2  # that show what a site's pages share
# What one page lacked counts as shared again, once this many in a row have had it.
LONGEST_MEMORY = 50
_SHORTEST_QUOTE = 4  # any data holds a shorter text by chance
_SITES_KEPT, _SECTIONS_KEPT, _DOUBTS_KEPT = 100, 20, 100
_MOST_REMEMBERED = 20_000  # of a site's items, shapes, doubts and faults, each
_DIGITS = re.compile(r"\d+")

Item = str
"""A text or an attribute: the kind of its element, a tab, and its value."""


@attrs.frozen
class Survey:
    """What a page holds, beside the one that the tab showed before. See app.js."""

    url: str
    items: list[Item]
    kept: list[Item]  # in the same node
    repeated: list[Item]  # in a new node, at the same place
    has_new_text: bool

    @property
    def section(self) -> str:
        return _section_of(self.url)


@attrs.frozen
class PageData:
    """What a page's calls fetched."""

    url: str
    text: str
    fields: frozenset[str]  # the paths in its JSON that hold more than null, 0, "" or false

    @classmethod
    def of(cls, url: str, bodies: Iterable[str]) -> Self:
        texts, fields = [url], set()
        for body in bodies:
            texts.append(body)
            with suppress(ValueError, RecursionError):
                for path, value in _leaves(msgspec.json.decode(body), ""):
                    fields.add(path)
                    texts.append(str(value))  # without JSON's escapes
        return cls(url, "\n".join(texts), frozenset(fields))


@attrs.define
class _SharedItems:
    """What all of some pages have, such as their menu."""

    pages: int = 0
    _streaks: dict[int, int] = attrs.Factory(dict)

    def add(self, items: Iterable[int], *, is_new: bool) -> None:
        self.pages += is_new
        self._streaks = {item: self._streaks.get(item, 0) + is_new for item in items}

    def __contains__(self, item: int) -> bool:
        return self._streaks.get(item, 0) >= max(FEWEST_PAGES, min(self.pages, LONGEST_MEMORY))


class AppSite:
    """What one origin's pages have held, and how its app goes from one to the next."""

    def __init__(self) -> None:
        self._shared = _SharedItems()
        self._sections = LRUCache[str, _SharedItems](_SECTIONS_KEPT)
        self._latest_urls: collections.deque[int] = collections.deque(maxlen=2 * LONGEST_MEMORY)
        self._pages_with: collections.Counter[int] = collections.Counter()
        self._replaced: set[int] = set()  # shapes of the items that the app adds or removes
        self._usual_faults: set[str] = set()
        self._was_needless: dict[int, bool] = {}  # every doubt of a kind of item, or of a field
        self._doubts = LRUCache[str, tuple[set[int], set[Item]]](_DOUBTS_KEPT)  # by URL

    @property
    def is_known(self) -> bool:
        return self._shared.pages >= FEWEST_PAGES

    def learn_from_full_load(self, survey: Survey, faults: Collection[str]) -> None:
        self._usual_faults.update(faults)
        causes, leftovers = self._doubts.pop(survey.url, ((), set()))
        were_right = leftovers.issubset(survey.items)
        for cause in causes:
            self._was_needless[cause] = self._was_needless.get(cause, True) and were_right
        self.learn(survey)

    def learn(self, survey: Survey) -> None:
        """From a page that is taken to be right."""
        memories = (self._pages_with, self._replaced, self._usual_faults, self._was_needless)
        for memory in memories:
            if len(memory) > _MOST_REMEMBERED:
                memory.clear()
        is_new = hash(survey.url) not in self._latest_urls  # a sample comes twice
        items = [hash(item) for item in survey.items]
        self._shared.add(items, is_new=is_new)
        self._sections.setdefault(survey.section, _SharedItems()).add(items, is_new=is_new)
        if is_new:
            self._latest_urls.append(hash(survey.url))
            self._pages_with.update(items)

    def unusual_fault(self, faults: Iterable[str]) -> str | None:
        return next((fault for fault in faults if fault not in self._usual_faults), None)

    def leftovers(self, survey: Survey, last: Survey) -> list[Item]:
        """What the page may have only because the last one had it.

        An item that the app wrote anew is suspect only if no page but the last has had it.
        """
        if survey.section == last.section:
            self._replaced.update(
                map(_shape_of, set(survey.items).symmetric_difference(last.items))
            )
        section = self._sections.get(survey.section) or _SharedItems()
        rare = (item for item in survey.repeated if self._pages_with[hash(item)] <= 1)
        return [
            item
            for item in (*survey.kept, *rare)
            if hash(item) not in self._shared and hash(item) not in section
        ]

    def unexplained(self, leftovers: list[Item], data: PageData, last: PageData) -> str | None:
        """The value of a leftover that the two pages cannot be shown to have in common.

        The full load that follows shows whether the doubt was needless.
        """
        route = _section_of(last.url), _section_of(data.url)
        # An app may leave what a field showed, when the next record lacks that field.
        missing = {hash((route, field)) for field in last.fields - data.fields}
        is_whole = all(self._was_needless.get(field) for field in missing)

        def is_explained(item: Item) -> bool:
            kind, _, value = item.partition("\t")
            is_quoted = len(value) >= _SHORTEST_QUOTE and value in data.text
            may_recur = self._was_needless.get(hash(kind)) and _shape_of(item) in self._replaced
            return is_whole and bool(is_quoted or may_recur)

        if not (doubtful := [item for item in leftovers if not is_explained(item)]):
            return None
        kinds = {hash(item.partition("\t")[0]) for item in doubtful}
        self._doubts[data.url] = missing | kinds, set(leftovers)
        return doubtful[0].partition("\t")[2]


class AppSites:
    def __init__(self) -> None:
        self._sites = LRUCache[str, AppSite](_SITES_KEPT)

    def __getitem__(self, url: str) -> AppSite:
        return self._sites.setdefault(origin_of(url), AppSite())


def _shape_of(item: Item) -> int:
    return hash(_DIGITS.sub("0", item))


def _section_of(url: str) -> str:
    return traps.shape(url).partition("?")[0].rstrip("/").rpartition("/")[0]


def _leaves(value: object, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{_DIGITS.sub('0', key)}")
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, path)
    elif value:
        yield path, value
