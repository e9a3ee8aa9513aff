"""Merging what a page showed while it was scrolled.

A virtual list keeps only the rows near the screen, and may use one element for row after row. So
a row is known by its place in the pane: two rows that say the same are still two.
"""

import bisect
import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from trawl._content.merging.nodes import TEXT, Node, Rectangle

_SLACK = 2  # pixels by which neighbours overlap, through rounding and shared borders


class _View(NamedTuple):
    """A node at one moment, and how far it has moved to follow the screen since it was first seen.

    A list may move its rows' parent, and then the rows' own boxes say nothing about their order.
    """

    node: Node
    down: int = 0
    along: int = 0


class _Child(NamedTuple):
    node: Node
    box: Rectangle | None  # in its parent as that was first seen


@attrs.define(eq=False)
class _Track:
    """One child, through the views that had it."""

    views: list[_View] = attrs.Factory(list)
    box: Rectangle | None = None

    @property
    def node(self) -> Node:
        return self.views[-1].node


def merge_scrolled(layouts: Sequence[Node]) -> Node:
    """The layouts are in order, from the top down, and each overlaps the one before."""
    return _merge([_View(layout) for layout in layouts])


def _merge(views: list[_View]) -> Node:
    # Some lists empty a row when it leaves the screen.
    views = [view for view in views if view.node.shown] or views
    last = views[-1].node
    if all(view.node is last for view in views):
        return last
    tracks = _Tracks()
    for view in views:
        tracks.add(view)
    children = [
        (track.box, _merge(track.views)) if track else (child.box, child)
        for child, track in zip(last.children, tracks.current, strict=True)
    ]
    passed = [] if any(child.tag == TEXT for child in last.children) else tracks.passed()
    children += [(track.box, attrs.evolve(_merge(track.views), serial="")) for track in passed]
    return last.with_children(_as_shown(children) if passed else (node for _, node in children))


def _as_shown(children: list[tuple[Rectangle | None, Node]]) -> Iterator[Node]:
    """From top to bottom, then along the line. What has no place stays after its neighbour."""
    places: list[tuple[float, float]] = []
    for box, _ in children:
        places.append(box[:2] if box else places[-1] if places else (float("-inf"), 0))
    return (children[index][1] for index in sorted(range(len(places)), key=places.__getitem__))


class _Tracks:
    """The children of one element, followed from view to view."""

    def __init__(self) -> None:
        self.current: list[_Track | None] = []  # for each child in the latest view
        self._latest: _View | None = None
        self._by_top: list[_Track] = []
        self._tallest = 0
        self._drift = 0

    def add(self, view: _View) -> None:
        if view == self._latest:
            return
        self._latest = view
        before = [track for track in self.current if track]
        self._drift += _drift(before, _children(view, self._drift))
        children = _children(view, self._drift)
        tracks = _same_elements(before, children)
        taken = set(tracks)
        for index, child in enumerate(children):
            if tracks[index] is None:
                tracks[index] = self._in_place_of(child, taken) or _Track()
                taken.add(tracks[index])
        for track, child in zip(filter(None, tracks), children, strict=True):
            self._extend(track, child, taken)
        found = iter(tracks)
        self.current = [next(found) if node.content else None for node in view.node.children]

    def passed(self) -> list[_Track]:
        """The children that are gone because they left the screen."""
        current = set(self.current)
        boxes = [track.box for track in current if track and track.box]
        # Whatever was further down was a placeholder for rows that did not come.
        bottom = max((box.top + box.height for box in boxes), default=0)
        gone = [track for track in self._by_top if track not in current and _top(track) < bottom]
        return gone if any(not track.node.is_pinned for track in gone) else []

    def _in_place_of(self, child: _Child, taken: set[_Track | None]) -> _Track | None:
        node, box = child
        under = self._under(box) if box and not node.is_pinned else []
        free = [pair for pair in under if pair[1] not in taken and pair[1].node.tag == node.tag]
        return max(free, key=lambda pair: pair[0])[1] if free else None

    def _extend(self, track: _Track, child: _Child, current: set[_Track | None]) -> None:
        """Continue a track, and drop those whose place it takes."""
        node, box = child
        view = track.views[-1]._replace(node=node) if track.views else _View(node)
        stays = box == track.box or (node.is_pinned and track.views)
        if not stays and box and track.box and node.shown != track.node.shown:
            down, along = box.top - track.box.top, box.left - track.box.left
            view = _View(node, view.down + down, view.along + along)
        track.views.append(view)
        if stays:
            return
        self._remove(track)
        if box is None:
            return
        for area, other in [] if node.is_pinned else self._under(box):
            if other not in current and other.box and 2 * area > _overlap(other.box, other.box):
                self._remove(other)
        track.box, self._tallest = box, max(self._tallest, box.height)
        bisect.insort(self._by_top, track, key=_top)

    def _under(self, box: Rectangle) -> list[tuple[int, _Track]]:
        """The tracks that overlap a box, each with the area that they share."""
        start = bisect.bisect_left(self._by_top, box.top - self._tallest, key=_top)
        end = bisect.bisect_right(self._by_top, box.top + box.height, key=_top)
        near = (track for track in self._by_top[start:end] if not track.node.is_pinned)
        return [(area, track) for track in near if (area := _overlap(box, track.box))]

    def _remove(self, track: _Track) -> None:
        if track.box is not None:
            start = bisect.bisect_left(self._by_top, track.box.top, key=_top)
            del self._by_top[self._by_top.index(track, start)]
            track.box = None


def _top(track: _Track) -> int:
    assert track.box is not None
    return track.box.top


def _overlap(one: Rectangle, other: Rectangle | None) -> int:
    if other is None:
        return 0
    height = min(one.top + one.height, other.top + other.height) - max(one.top, other.top)
    width = min(one.left + one.width, other.left + other.width) - max(one.left, other.left)
    if min(height, width) > _SLACK:
        return height * width
    return int(one[:2] == other[:2])  # a parent of positioned rows may have no size


def _children(view: _View, drift: int) -> list[_Child]:
    def moved(box: Rectangle) -> Rectangle:
        return box._replace(top=box.top + view.down + drift, left=box.left + view.along)

    return [
        _Child(node, node.box and moved(node.box)) for node in view.node.children if node.content
    ]


def _same_elements(before: list[_Track], children: list[_Child]) -> list[_Track | None]:
    """For each child, its element's track, unless the element has been reused for another row."""
    by_serial = {track.node.serial: track for track in before if track.node.serial}
    kinds = collections.Counter((node.tag, node.classes) for node, _ in children)

    def track_of(node: Node, box: Rectangle | None) -> _Track | None:
        if (track := by_serial.pop(node.serial, None)) is None:
            return None
        stays = node.is_pinned or not (box and track.box) or _overlap(box, track.box)
        # Such as a footer that new rows have pushed down.
        was_pushed = kinds[node.tag, node.classes] == 1 and node.shown == track.node.shown
        return track if stays or was_pushed else None

    return [track_of(*child) for child in children]


def _drift(before: list[_Track], children: list[_Child]) -> int:
    """How far the rows have moved up: a list may drop its first rows, or correct their heights."""
    old = [(track.node.shown, track.box) for track in before if track.box]
    new = [(node.shown, box) for node, box in children if box and not node.is_pinned]
    old_places, new_places = _unique(old), _unique(new)
    moves = collections.Counter(
        old_places[shown].top - box.top for shown, box in new_places.items() if shown in old_places
    )
    at = {box[:2]: shown for shown, box in old}

    def agreement(move: int) -> int:
        pairs = ((at.get((box.top + move, box.left)), shown) for shown, box in new)
        return sum(1 if was == shown else -1 for was, shown in pairs if was is not None)

    # One thing alone that has moved says nothing about its siblings.
    return max([0, *(move for move, count in moves.most_common(2) if count > 1)], key=agreement)


def _unique(rows: list[tuple[int, Rectangle]]) -> dict[int, Rectangle]:
    counts = collections.Counter(shown for shown, _ in rows)
    return {shown: box for shown, box in rows if counts[shown] == 1}
