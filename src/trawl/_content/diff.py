"""Unified diffs of a page's text and of its items, in time that grows about as they do."""

import bisect
import collections
import difflib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

LONGEST_DIFF = 1_000_000  # characters
# difflib takes up to cubic time, so it gets only stretches of this many pairs of lines.
_MOST_PAIRS = 20_000

Item = Mapping[str, Any]


def unified_diff(
    old_text: str, new_text: str, old_items: Sequence[Item], new_items: Sequence[Item]
) -> str | None:
    """The items' hunks come first: they are short, and what was asked for by name."""
    lines = itertools.chain(_item_hunks(old_items, new_items), _text_hunks(old_text, new_text))
    kept, size = [], 0
    for line in lines:
        kept.append(line[: LONGEST_DIFF - size])
        if (size := size + len(line) + 1) > LONGEST_DIFF:
            kept.append(f"\\ The diff is cut at {LONGEST_DIFF:,} characters.")
            break
    return "\n".join(kept) + "\n" if kept else None


def item_key(item: Item) -> str:
    """Equal for items that are stored alike, whatever the order of their fields."""
    return _json(dict(item))


def _json(value: object) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()


def _text_hunks(old_text: str, new_text: str) -> Iterator[str]:
    old, new = old_text.splitlines(), new_text.splitlines()
    for hunk in _AnchoredMatcher(old, new).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        yield f"@@ -{_range(old_start, old_end)} +{_range(new_start, new_end)} @@"
        for tag, i, old_stop, j, new_stop in hunk:
            if tag == "equal":
                yield from (f" {line}" for line in old[i:old_stop])
            else:
                yield from (f"-{line}" for line in old[i:old_stop])
                yield from (f"+{line}" for line in new[j:new_stop])


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _item_hunks(old: Sequence[Item], new: Sequence[Item]) -> Iterator[str]:
    matcher = _AnchoredMatcher([*map(item_key, old)], [*map(item_key, new)])
    for tag, i, old_stop, j, new_stop in matcher.get_opcodes():
        if tag != "equal":
            for was, now in _pairs(old, range(i, old_stop), new, range(j, new_stop)):
                yield f"@@ item {(was if now is None else now) + 1} @@"  # type: ignore[operator]
                yield from _fields({} if was is None else old[was], {} if now is None else new[now])


def _pairs(
    old: Sequence[Item], were: range, new: Sequence[Item], are: range
) -> Iterator[tuple[int | None, int | None]]:
    """Items that differ. Those with one first field, such as a name, belong together."""
    names = (
        [_json(next(iter(items[n].values()), None)) for n in numbers]
        for items, numbers in ((old, were), (new, are))
    )
    for _, i, old_stop, j, new_stop in _AnchoredMatcher(*names).get_opcodes():
        yield from itertools.zip_longest(were[i:old_stop], are[j:new_stop])


def _fields(old: Item, new: Item) -> Iterator[str]:
    for name in {**old, **new}:
        if name in old and name in new and _json(old[name]) == _json(new[name]):
            yield f" {_field(name, new[name])}"
        else:
            sides = (("-", old), ("+", new))
            yield from (sign + _field(name, item[name]) for sign, item in sides if name in item)


def _field(name: str, value: object) -> str:
    """On one line, so that no value can pass for a line of the diff."""
    shown = value if isinstance(value, str) and value.isprintable() and value else _json(value)
    return " ".join(f"{name}: {shown}".splitlines())


class _AnchoredMatcher(difflib.SequenceMatcher[str]):
    """A patience diff: lines that each side has once are matched first, and then the gaps."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        blocks = [[0, 0, 0]]
        for i, j in _matching_lines(self._old, self._new):
            old_start, new_start, size = blocks[-1]
            if (old_start + size, new_start + size) != (i, j):
                blocks.append([i, j, 0])
            blocks[-1][2] += 1
        return [difflib.Match(*block) for block in (*blocks, (len(self._old), len(self._new), 0))]


def _matching_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    old_start = new_start = 0
    for i, j in (*_anchors(old, new), (len(old), len(new))):
        if i > old_start and j > new_start:
            gap = _matches_in_gap(old[old_start:i], new[new_start:j])
            yield from ((old_start + m, new_start + n) for m, n in gap)
        if i < len(old):
            yield i, j
        old_start, new_start = i + 1, j + 1


def _matches_in_gap(old: Sequence[str], new: Sequence[str]) -> Iterable[tuple[int, int]]:
    if len(old) * len(new) <= _MOST_PAIRS:
        blocks = difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
        return [(i + n, j + n) for i, j, size in blocks for n in range(size)]
    # Many lines that repeat: match them by their place, from the start and from the end.
    if len(old) == len(new):
        return [(n, n) for n in range(len(old)) if old[n] == new[n]]
    head = common_start(old, new)
    tail = common_start(old[head:][::-1], new[head:][::-1])
    ends = ((len(old) - n, len(new) - n) for n in range(tail, 0, -1))
    return [*((n, n) for n in range(head)), *ends]


def common_start(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (n for n, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The most lines that each side has once, and in the same order."""
    in_old, in_new = collections.Counter(old), collections.Counter(new)
    places = {line: j for j, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    ends: list[int] = []  # for each length, the lowest place at which such a run ends
    ranked = []
    for i, line in enumerate(old):
        if (j := places.get(line)) is not None:
            rank = bisect.bisect(ends, j)
            ends[rank : rank + 1] = [j]
            ranked.append((rank, i, j))
    anchors: list[tuple[int, int]] = []
    for rank, i, j in reversed(ranked):
        if rank == len(ends) - len(anchors) - 1:
            anchors.append((i, j))
    return anchors[::-1]
