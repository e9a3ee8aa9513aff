"""Merging what a page showed after each click: its opened panels, or the pages of its list."""

import collections
import enum
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import attrs

from trawl._content.merging.nodes import TEXT, Node

_LOOKAHEAD = 20  # siblings
_NUMBER = re.compile(r"\d[\d,.]*")
_LETTER = re.compile(r"[^\W\d_]")
_PAGER_CLASS = re.compile(r"pag(er|ination|inator|ing)$", re.IGNORECASE)
_ROWS = frozenset({"tr", "li", "article"})
_HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
_CONTROLS = frozenset({"a", "button"})
_ROOTS = frozenset({"html", "body"})


class _Change(enum.Enum):
    NONE = enum.auto()  # or only additions
    NUMBERS = enum.auto()  # as in "Showing 11 to 20"
    REWRITTEN = enum.auto()  # it said different things in turn
    ROWS = enum.auto()  # it holds a list that showed different rows in turn
    MORE_ROWS = enum.auto()  # it holds a list that grew


class _Merged(NamedTuple):
    nodes: list[Node]
    change: _Change = _Change.NONE


def merge_opened(layouts: Sequence[Node]) -> Node:
    """Every panel as it was when open. One that showed several things is there once for each."""
    return _PanelMerger().merge(list(layouts)).nodes[0]


def merge_pages(layouts: Sequence[Node], *, frame: int) -> Node:
    """The rows of all pages. What lies around them is that of the page at the index `frame`."""
    nodes, change = _PageMerger(frame, has_counters=True).merge(list(layouts))
    if change not in (_Change.ROWS, _Change.MORE_ROWS):
        # With one thing on each page, a number that changes is that thing's.
        nodes, _ = _PageMerger(frame, has_counters=False).merge(list(layouts))
    return nodes[0]


class _PanelMerger:
    """Merges the versions of a node. The smallest part that holds all rewritten text repeats."""

    def __init__(self, frame: int = -1) -> None:
        self._frame = frame

    def merge(self, versions: list[Node]) -> _Merged:
        versions = [node for node in versions if node.shown] or versions
        frame = versions[self._frame]
        if all((node.content, node.shown) == (frame.content, frame.shown) for node in versions):
            return _Merged([frame])
        if any(node.is_control for node in versions) and not frame.children[1:]:
            return _Merged([frame])  # its label went from "More" to "Less"
        return self._merge_leaves(versions) if not frame.children else self._merge_parents(versions)

    def _merge_leaves(self, versions: list[Node]) -> _Merged:
        longest = max(versions, key=lambda node: len(node.own))
        are_teasers = all(longest.own.startswith(node.own.rstrip(".… ")) for node in versions)
        if are_teasers and not _is_counter(versions):
            return _Merged([longest])
        return _Merged(_distinct(versions), _Change.REWRITTEN)

    def _merge_parents(self, versions: list[Node]) -> _Merged:
        tracks = _align(versions)
        merged = [self.merge(track) for track in tracks]
        is_frame = any(node.holds_control or node.tag in _ROOTS for node in versions)
        if not is_frame and self._repeats(versions, tracks, merged):
            return _Merged(_distinct(versions), _Change.REWRITTEN)
        children = itertools.chain.from_iterable(nodes for nodes, _ in merged)
        change = max((change for _, change in merged), key=lambda c: c.value, default=_Change.NONE)
        return _Merged([versions[self._frame].with_children(children)], change)

    def _repeats(
        self, versions: list[Node], tracks: list[list[Node]], merged: list[_Merged]
    ) -> bool:
        """Whether this is one part, which was rewritten as a whole."""
        if len({node.own for node in versions}) > 1:
            return True
        changed = [
            (track, change)
            for track, (_, change) in zip(tracks, merged, strict=True)
            if change is not _Change.NONE or (track[0].shown and len(track) < len(versions))
        ]
        rewritten = [track[0].tag for track, change in changed if change is _Change.REWRITTEN]
        return bool(rewritten) and (
            len(changed) > 1 or TEXT in rewritten or versions[0].tag in _ROWS
        )


class _PageMerger(_PanelMerger):
    """Also knows a list, whose rows add up, from the counters and page numbers around it."""

    def __init__(self, frame: int, *, has_counters: bool) -> None:
        super().__init__(frame)
        self._has_counters = has_counters

    def merge(self, versions: list[Node]) -> _Merged:
        # Such as a table's header, whose links sort the list and carry the page's number.
        is_alike = versions[0].shown and len({node.labels for node in versions}) == 1
        if is_alike and not _has_rows_of_links(versions[0], versions[-1]):
            return _Merged([versions[self._frame]])
        return super().merge(versions)

    def _merge_leaves(self, versions: list[Node]) -> _Merged:
        if self._has_counters and _is_counter(versions):
            return _Merged([versions[self._frame]], _Change.NUMBERS)
        return _Merged(_distinct(versions), _Change.REWRITTEN)

    def _merge_parents(self, versions: list[Node]) -> _Merged:
        if _is_pager(versions):
            return _Merged([versions[self._frame]])
        is_sentence = any(child.tag == TEXT for child in versions[0].children)
        if self._has_counters and is_sentence and _is_a_line(versions[0]) and _is_counter(versions):
            return _Merged([versions[self._frame]], _Change.NUMBERS)
        if _is_list(versions):
            return _concatenate(versions, self._frame)
        return super()._merge_parents(versions)

    def _repeats(
        self, versions: list[Node], tracks: list[list[Node]], merged: list[_Merged]
    ) -> bool:
        changes = {change for _, change in merged}
        if _Change.ROWS not in changes:
            return _Change.MORE_ROWS not in changes and super()._repeats(versions, tracks, merged)
        # A list under a heading that changes with it is a part of that page's one thing.
        return any(
            change is _Change.REWRITTEN and track[0].tag in _HEADINGS
            for track, (_, change) in zip(tracks, merged, strict=True)
        )


def _distinct(versions: list[Node]) -> list[Node]:
    return list({node.shown: node for node in versions}.values())


def _is_counter(versions: list[Node]) -> bool:
    return len({_NUMBER.sub("0", node.text) for node in versions}) == 1 and bool(versions[0].text)


def _align(versions: list[Node]) -> list[list[Node]]:
    """The versions of each child, in an order that agrees with every version of the parent."""
    tracks: list[list[Node]] = [[]]  # the first stands before all children
    following: dict[int, int | None] = {0: None}
    by_serial: dict[str, int] = {}

    def after(index: int) -> Iterator[int]:
        while (index := following[index] or 0) != 0:
            yield index

    def is_free(index: int) -> bool:
        return index not in taken

    for version in versions:
        known = [by_serial.get(child.serial) for child in version.children]
        if not any(known):  # the page made all of them anew
            known = _by_content(version, tracks)
        taken, previous = set(known), 0
        for child, index in zip(version.children, known, strict=True):
            if index is None or index == previous:
                ahead = itertools.islice(after(previous), _LOOKAHEAD)
                free = itertools.takewhile(is_free, ahead)
                index = next((i for i in free if tracks[i][-1].is_like(child)), None)
            if index is None:
                index = len(tracks)
                tracks.append([])
                following[index], following[previous] = following[previous], index
            tracks[index].append(child)
            taken.add(previous := index)
            if child.serial:
                by_serial[child.serial] = index
    return [tracks[index] for index in after(0)]


def _by_content(version: Node, tracks: list[list[Node]]) -> list[int | None]:
    """For each child, the track that says the same, where no other child or track does."""
    found = collections.defaultdict(list)
    for index, track in enumerate(tracks[1:], 1):
        found[track[-1].tag, track[-1].content].append(index)
    keys = [(child.tag, child.content) for child in version.children]
    counts = collections.Counter(keys)
    return [
        found[key][0] if key[1] and counts[key] == len(found[key]) == 1 else None for key in keys
    ]


def _changed(versions: list[Node]) -> list[list[Node]]:
    """For each version, the children that some other version lacks, or has fewer of."""
    counts = [collections.Counter(child.content for child in node.children) for node in versions]
    constant = {key for key, n in counts[0].items() if all(other[key] == n for other in counts)}
    return [
        [child for child in node.children if child.shown and child.content not in constant]
        for node in versions
    ]


def _has_rows_of_links(one: Node, other: Node) -> bool:
    """Whether links with one label each change in their own way, and not by a page number."""
    if one.shown == other.shown or one.tag == "thead":
        return False
    links = ([link for link in node.walk() if link.tag == "a"] for node in (one, other))
    changes = collections.defaultdict(set)
    for old, new in zip(*links, strict=False):
        before, after = (frozenset(re.split("[?&]", link.own)) for link in (old, new))
        if before != after:
            changes[new.text].add(after - before)
    return any(len(kinds) > 1 for kinds in changes.values())


def _is_pager(versions: list[Node]) -> bool:
    """Whether it is a line of page numbers, with perhaps "Previous" and "Next"."""
    if not any(node.holds_control or _is_a_line(node) for node in versions):
        return False
    for node in versions:
        labels = [child.text for child in node.children if child.shown]
        words = [label for label in labels if _LETTER.search(label)]
        is_marked = node.tag == "nav" or any(_PAGER_CLASS.search(name) for name in node.classes)
        if not (is_marked or _is_a_line(node)):
            return False
        if len(words) > 4 or max(map(len, labels), default=0) > 20:
            return False
    links = (n for node in versions for n in node.walk() if n.tag in _CONTROLS)
    return any(node.holds_control for node in versions) or any(n.text.isdecimal() for n in links)


def _is_a_line(node: Node) -> bool:
    boxes = [child.box for child in node.children if child.box and child.shown]
    is_level = all(box.top < boxes[0].top + boxes[0].height > 0 for box in boxes)
    return len(boxes) > 1 and is_level and node.tag != "tr"


def _is_list(versions: list[Node]) -> bool:
    """Whether what changed is mostly children that are like each other."""
    if versions[0].tag == "tr":
        return False
    for changed in _changed(versions):
        changed = [child for child in changed if not child.holds_control]
        if rows := _rows_among(changed):
            size = sum(child.size for child in changed)
            is_even = 3 * max(row.size for row in rows) < 2 * size
            if 2 * sum(row.size for row in rows) > size and (is_even or _are_twins(rows)):
                return True
    return False


def _rows_among(children: list[Node]) -> list[Node]:
    """The largest group of two or more that are like each other."""
    elements = [child for child in children if child.tag != TEXT]
    groups = ([row for row in elements if row.is_like(model)] for model in elements[:_LOOKAHEAD])
    return max((group for group in groups if len(group) > 1), key=len, default=[])


def _are_twins(rows: list[Node]) -> bool:
    shapes = {(row.classes, frozenset((c.tag, c.classes) for c in row.children)) for row in rows}
    return rows[0].tag in _ROWS or (len(shapes) == 1 and bool(rows[0].classes))


def _concatenate(versions: list[Node], frame: int) -> _Merged:
    """The rows of each version in turn, between the frame's first and last children."""
    model = max((_rows_among(changed) for changed in _changed(versions)), key=len)[0]
    is_frame = _frame_test(versions, model)
    parts = [_split(node, is_frame) for node in versions]
    # Each list that was shown, at its longest, with its lengths on the way there.
    lists: list[tuple[list[Node], list[int]]] = []
    for _, rows, _ in parts:
        lengths = lists.pop()[1] if lists and _extends(rows, lists[-1][0]) else [0]
        lists.append((rows, [*lengths, len(rows)]))
    for rows, _ in lists[1:]:  # inline rows of two pages must not run together
        rows[:1] = [attrs.evolve(row, start=f" {row.start}") for row in rows[:1]]
    pages = [rows[a:b] for rows, lengths in lists for a, b in itertools.pairwise(lengths)]
    before, _, after = parts[frame]
    node = versions[frame].with_children([*before, *_without_repeats(pages, model), *after])
    return _Merged([node], _Change.ROWS if len(lists) > 1 else _Change.MORE_ROWS)


def _frame_test(versions: list[Node], model: Node) -> Callable[[Node], bool]:
    """Tells whether a child before or after the rows stands around them, and is none of them."""
    # What stands between rows, such as a `dd`, belongs to them after the last one too.
    row_parts: set[tuple[str, frozenset[str]]] = set()
    for node in versions:
        rows = [index for index, child in enumerate(node.children) if child.is_like(model)] or [0]
        row_parts.update((child.tag, child.classes) for child in node.children[rows[0] : rows[-1]])
    wordings = [{_wording(c) for c in node.children if not c.is_like(model)} for node in versions]
    pages_with = collections.Counter(itertools.chain.from_iterable(wordings))

    def is_frame(child: Node) -> bool:
        if child.holds_control or not child.content:
            return True
        if child.is_like(model) or (child.tag, child.classes) in row_parts:
            return False
        wording = _wording(child)
        is_constant = wording in wordings[0] and wording in wordings[-1]
        is_a_way_back = child.tag in _CONTROLS and pages_with[wording] == len(versions) - 1 > 1
        return is_constant or is_a_way_back or _is_pager([child])

    return is_frame


def _split(
    node: Node, is_frame: Callable[[Node], bool]
) -> tuple[list[Node], list[Node], list[Node]]:
    """The children before the rows, the rows, and the children after them."""
    children = list(node.children)
    inner = [index for index, child in enumerate(children) if not is_frame(child)]
    start, end = (inner[0], inner[-1] + 1) if inner else (len(children), len(children))
    rows = [child for child in children[start:end] if not child.holds_control]
    return children[:start], rows, children[end:]


def _wording(node: Node) -> str:
    return _NUMBER.sub("0", node.text)


def _extends(rows: list[Node], earlier: list[Node]) -> bool:
    """Whether the earlier rows are still there. A few may have changed, as "2 minutes ago" does."""
    old, new = ([row.content for row in page if row.content] for page in (earlier, rows))
    kept = (collections.Counter(old) & collections.Counter(new)).total()
    serials = {row.serial for row in rows}
    stayed = all(row.serial in serials for row in earlier if row.content) and 2 * kept > len(old)
    return len(new) > len(old) and (kept == len(old) or stayed)


def _without_repeats(pages: list[list[Node]], model: Node) -> Iterator[Node]:
    """Leaves out a row that came before, if it has a link, is pinned, or is in an overlap.

    Other rows may be alike by chance, as is a row that one page has twice.
    """
    counts = (collections.Counter(row.content for row in page) for page in pages)
    common = {content for count in counts for content, n in count.items() if n > 1}
    seen: set[int] = set()
    previous: list[int] = []
    for page in pages:
        rows = [row for row in page if row.content and row.is_like(model)]
        contents = [row.content for row in rows]
        if rows and seen.issuperset(contents):
            continue
        head = max(_shared_start(previous, contents), _overlap(previous, contents))
        tail = _shared_start(previous[::-1], contents[::-1])
        repeats = {*rows[:head], *rows[len(rows) - tail :]}
        repeats.update(row for row in rows if row.content in seen and _has_link(row))
        yield from (row for row in page if row not in repeats or row.content in common)
        seen.update(contents)
        previous = contents


def _shared_start(one: list[int], other: list[int]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))


def _overlap(earlier: list[int], later: list[int]) -> int:
    """How many of the first rows of a page were the last ones of the page before."""
    rest = earlier[earlier.index(later[0]) :] if later and later[0] in earlier else []
    return len(rest) if later[: len(rest)] == rest else 0


def _has_link(row: Node) -> bool:
    return any(node.tag == "a" and node.own for node in row.walk())
