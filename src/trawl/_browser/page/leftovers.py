"""Whether a page that an app's router built holds anything of the pages before it. No I/O.

A framework leaves a node alone if its value stays the same, and so does an app that forgets it.
Such an item is right if all of the site's pages have it, or if the new page's data does. Otherwise
the page is loaded in full, which also shows whether doubts of that kind are needless.
"""

import collections
import enum
import functools
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Self

import attrs
import msgspec
from cachetools import LRUCache

from trawl._content import traps
from trawl._content.text import printable, shorten
from trawl._content.urls import origin_of

FEWEST_PAGES = 2  # that show what a site's pages share
# What one page lacked counts as shared again, once this many in a row have had it.
LONGEST_MEMORY = 50
_FEWEST_FOR_KINDS = 8  # fewer pages may all have an optional part
_SHORTEST_QUOTE = 4  # any data holds a shorter text by chance
_SHORTEST_UNIQUE = 12  # among many pages, a shorter text comes twice by chance
_SITES_KEPT, _SECTIONS_KEPT, _DOUBTS_KEPT = 50, 20, 100
_MOST_REMEMBERED = 20_000  # of a site's items, shapes, words, doubts and faults, each
_DIGITS = re.compile(r"\d+")
_WORD = re.compile(r"[^\W\d_]{3,}")

Item = str
"""A text or an attribute: its kind, such as `a.next@href`, a tab, and its value."""


class Sign(enum.Enum):
    """Why an item is suspect."""

    KEPT = "{} is as the last page left it"
    REPEATED = "{} is as on an earlier page"
    UNHEARD_OF = "{} has words that neither its data nor a full load has"


@attrs.frozen
class Survey:
    """What a page holds. See app.js."""

    url: str
    texts: list[Item]
    attributes: list[Item]
    kept: list[Item]  # those that the same node had on the last page

    @functools.cached_property
    def items(self) -> frozenset[Item]:
        return frozenset([*self.texts, *self.attributes])

    @functools.cached_property
    def kinds(self) -> frozenset[str]:
        """Of the elements that have text."""
        return frozenset(map(_kind_of, self.texts))

    @functools.cached_property
    def section(self) -> str:
        return traps.shape(self.url).partition("?")[0].rstrip("/").rpartition("/")[0]


@attrs.frozen
class PageData:
    """What a page's calls fetched."""

    text: str
    fields: frozenset[str]  # the paths in its JSON that hold more than null, 0, "" or false

    @classmethod
    def of(cls, bodies: Iterable[str]) -> Self:
        texts, fields = [], set()
        for body in bodies:
            texts.append(body)
            with suppress(ValueError, RecursionError):
                leaves = list(_leaves(msgspec.json.decode(body), ""))
                fields |= {path for path, _ in leaves}
                texts[-1] = "\n".join(str(value) for _, value in leaves)  # without its escapes
        return cls("\n".join(texts), frozenset(_DIGITS.sub("0", field) for field in fields))

    @functools.cached_property
    def words(self) -> frozenset[str]:
        return frozenset(_WORD.findall(self.text.lower()))


@attrs.frozen
class Move:
    """An app's step from one page to the next."""

    page: Survey
    data: PageData
    last: Survey
    last_data: PageData
    shown: Collection[int]  # the hashes of the items of all its pages since it was loaded

    def repeats(self, item: Item) -> bool:
        is_unique = len(_value_of(item)) >= _SHORTEST_UNIQUE
        return item in self.last.items or (is_unique and hash(item) in self.shown)


@attrs.define
class _SharedItems:
    """What all of some pages have, such as their menu."""

    pages: int = 0
    items: frozenset[int] = frozenset()
    kinds: frozenset[int] = frozenset()
    _item_streaks: dict[int, int] = attrs.Factory(dict)
    _kind_streaks: dict[int, int] = attrs.Factory(dict)

    def add(self, page: Survey, *, is_new: bool) -> None:
        def extended(streaks: dict[int, int], found: Iterable[str]) -> dict[int, int]:
            return {key: streaks.get(key, 0) + is_new for key in map(hash, found)}

        def long_enough(streaks: dict[int, int], fewest: int) -> frozenset[int]:
            needed = max(fewest, min(self.pages, LONGEST_MEMORY))
            return frozenset(key for key, pages in streaks.items() if pages >= needed)

        self.pages += is_new
        self._item_streaks = extended(self._item_streaks, page.items)
        self._kind_streaks = extended(self._kind_streaks, page.kinds)
        self.items = long_enough(self._item_streaks, FEWEST_PAGES)
        self.kinds = long_enough(self._kind_streaks, _FEWEST_FOR_KINDS)


class AppSite:
    """What one origin's pages have held, and which doubts of its app have been needless."""

    def __init__(self) -> None:
        self._shared = _SharedItems()
        self._sections = LRUCache[str, _SharedItems](_SECTIONS_KEPT)
        self._latest_urls: collections.deque[int] = collections.deque(maxlen=2 * LONGEST_MEMORY)
        self._pages_with: collections.Counter[int] = collections.Counter()
        self._replaced: set[int] = set()  # the shapes of items that the app adds or removes
        self._words: set[str] = set()  # of full loads
        self._usual_faults: set[str] = set()  # of full loads
        self._was_needless: dict[int, bool] = {}  # every doubt so far, by its cause
        self._doubts = LRUCache[str, tuple[set[int], set[Item]]](_DOUBTS_KEPT)  # by URL

    @property
    def is_known(self) -> bool:
        return self._shared.pages >= FEWEST_PAGES

    def learn_from_full_load(self, page: Survey, faults: Collection[str]) -> None:
        causes, suspects = self._doubts.pop(page.url, ((), set()))
        for cause in causes:
            self._was_needless[cause] = (
                self._was_needless.get(cause, True) and suspects <= page.items
            )
        self.learn(page)
        self._usual_faults.update(faults)
        self._words.update(_WORD.findall(" ".join(map(_value_of, page.texts)).lower()))

    def learn(self, page: Survey) -> None:
        """From a page that is taken to be right."""
        of_full_loads = (self._words, self._usual_faults, self._was_needless)
        for memory in (self._pages_with, self._replaced, *of_full_loads):
            if len(memory) > _MOST_REMEMBERED:
                memory.clear()
        is_new = hash(page.url) not in self._latest_urls  # a sample comes twice
        self._shared.add(page, is_new=is_new)
        self._sections.setdefault(page.section, _SharedItems()).add(page, is_new=is_new)
        if is_new:
            self._latest_urls.append(hash(page.url))
            self._pages_with.update(map(hash, page.items))

    def unusual_fault(self, faults: Iterable[str]) -> str | None:
        return next((fault for fault in faults if fault not in self._usual_faults), None)

    def doubt_of(self, move: Move) -> str | None:
        page, last = move.page, move.last
        if last.items.issuperset(page.texts):
            return "it has no new text"
        section = self._sections.get(page.section) or _SharedItems()
        if not section.kinds.issubset(map(hash, page.kinds)):
            return "it lacks a part that the pages like it have"
        if page.section == last.section:
            self._replaced.update(map(_shape_of, page.items ^ last.items))
        # An app may leave what a field showed, when the next record lacks that field.
        missing = move.last_data.fields - move.data.fields
        causes = {hash((last.section, page.section, field)) for field in missing}
        is_whole = all(self._was_needless.get(cause) for cause in causes)
        may_be_stale = frozenset() if is_whole else last.items
        suspects = {
            item: sign
            for item, sign in self._suspects(move, self._shared.items | section.items)
            if item in may_be_stale or not self._is_excused(item, sign, move.data)
        }
        if not suspects:
            return None
        causes |= {_cause_of(item, sign) for item, sign in suspects.items()}
        self._doubts[page.url] = causes, set(suspects)
        item, sign = next(iter(suspects.items()))
        return sign.value.format(printable(shorten(_kind_of(item), 60)))  # a value may be a secret

    def _suspects(self, move: Move, shared: frozenset[int]) -> Iterator[tuple[Item, Sign]]:
        page, kept = move.page, set(move.page.kept)
        for item in (*page.texts, *page.attributes):
            key = hash(item)
            if key in shared:
                continue
            if item in kept:
                yield item, Sign.KEPT
            elif self._pages_with[key] <= 1 and move.repeats(item):
                yield item, Sign.REPEATED
        unseen = (item for item in page.texts if hash(item) not in self._pages_with)
        for item in unseen:
            if set(_WORD.findall(_value_of(item).lower())) - self._words - move.data.words:
                yield item, Sign.UNHEARD_OF

    def _is_excused(self, item: Item, sign: Sign, data: PageData) -> bool:
        # A node that the app never rewrites is stale, however often its value is right.
        is_live = sign is not Sign.KEPT or _shape_of(item) in self._replaced
        if is_live and self._was_needless.get(_cause_of(item, sign)):
            return True
        value = _value_of(item)
        return len(value) >= _SHORTEST_QUOTE and value in data.text


class AppSites:
    def __init__(self) -> None:
        self._sites = LRUCache[str, AppSite](_SITES_KEPT)

    def __getitem__(self, url: str) -> AppSite:
        return self._sites.setdefault(origin_of(url), AppSite())


def _kind_of(item: Item) -> str:
    return item.partition("\t")[0]


def _value_of(item: Item) -> str:
    return item.partition("\t")[2]


def _shape_of(item: Item) -> int:
    return hash(_DIGITS.sub("0", item))


def _cause_of(item: Item, sign: Sign) -> int:
    return hash((_kind_of(item), sign))


def _leaves(value: object, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, path)
    elif value:
        yield path, value
