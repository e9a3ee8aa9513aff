"""The numbers that describe a block to the model. Any change here needs a new training."""

import collections
import functools
import itertools
import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from trawl._content.main_content.outline import REGIONS, Block, Outline

Row = tuple[float, ...]
Weights = Mapping[str, float]

_NAME = re.compile("[A-Z]?[a-z]{2,}|[A-Z]{2,}")
_WORD = re.compile(r"[^\W\d]+|\d|[$€£©?:|»→…@%]")
_DIGITS = re.compile(r"\d+")
_PAUSE = re.compile("[,.;\u3001\u3002\uff0c\u060c\u0964]")
_STOPS = tuple('.!?"\u201d\u3002\uff01\uff1f\u0964')
_CURRENCIES = frozenset("$€£")
_KINDS = [("article", "blogposting"), ("product",), ("collection", "itemlist"), ("forum", "qapage")]
_MIN_CARDS = 3
_MAX_NAMES = 300  # characters that are read of an element's names
_MAX_OPENING = 160  # and of a block's words


def names_in(tag: str, names: str) -> set[str]:
    """The tag, and the words in an element's class, id and role."""
    return {f"<{tag}>", *map(str.lower, _NAME.findall(names, 0, _MAX_NAMES))}


def words_in(text: str) -> set[str]:
    """The words that a text opens with."""
    return set(_WORD.findall(text[:_MAX_OPENING].lower()))


class _Lineage(NamedTuple):
    """The scores of the names of a box and of its ancestors."""

    total: float
    lowest: float
    highest: float
    recent: float  # a total in which the nearer count more
    own: float
    depth: float


class Features:
    """Describes the blocks of one page, in time that is linear in its size."""

    def __init__(self, outline: Outline, names: Weights, words: Weights) -> None:
        self._outline = outline
        self._blocks = blocks = outline.blocks
        self._sizes = [float(len(block.text)) for block in blocks]
        self._chars = _running(self._sizes)
        self._words = [words_in(block.text) for block in blocks]
        self._word_scores = [_score(words, one) / math.sqrt(len(one) or 1) for one in self._words]
        self._prices = _running(not _CURRENCIES.isdisjoint(one) for one in self._words)
        self._title = words_in(outline.title)
        self._read_boxes(names)
        # For each block, the three smallest boxes that each hold more than the one before.
        self._parents = [self._parent_of(block) for block in blocks]
        self._grandparents = [self._wider[box] for box in self._parents]
        self._great_grandparents = [self._wider[box] for box in self._grandparents]
        self._ancestors = {*self._parents, *self._grandparents, *self._great_grandparents}
        # Blocks at the same path are peers, such as all the posts of a thread.
        self.paths = [self._box_paths[block.box] for block in blocks]
        self._levels = [float(outline.boxes[block.box].heading) for block in blocks]
        self._regions = [outline.boxes[block.box].regions for block in blocks]
        self._sections = list(itertools.accumulate(map(bool, self._levels)))
        self._headline = self._find_headline()

    def alone(self) -> list[Row]:
        """A row for each block, from the page alone."""
        blocks, sizes = self._blocks, self._sizes
        prose = [max(0.0, len(block.text) - 2.0 * block.link_chars - 40) for block in blocks]
        brief = [
            (size, block.link_chars / size, score, level, self._lineage[block.box].total)
            for block, size, score, level in zip(
                blocks, sizes, self._word_scores, self._levels, strict=True
            )
        ]
        nothing = (0.0,) * 5
        around = self._describe_ancestors(prose)
        return _joined(
            brief,
            [nothing, *brief[:-1]],
            [*brief[1:], nothing],
            self._describe_texts(),
            [self._lineage[block.box] for block in blocks],
            [_flags(regions) for regions in self._regions],
            [around[box] for box in self._parents],
            [around[box] for box in self._grandparents],
            [around[box] for box in self._great_grandparents],
            self._describe_peers(prose),
            self._describe_cards(),
            self._describe_topic(),
            self._describe_places(prose),
            self._describe_ways_to_headline(),
            self._describe_distances(prose, 0.6),
            [self._describe_page(prose)] * len(blocks),
        )

    def in_context(self, chances: Sequence[float]) -> list[Row]:
        """More for each row, from a first estimate of which blocks are content."""
        boxes, chars = self._outline.boxes, self._chars
        masses = [chance * size for chance, size in zip(chances, self._sizes, strict=True)]
        mass = _running(masses)
        total = mass[-1] + 1
        around = {}
        for index in self._ancestors:
            start, end = boxes[index].start, boxes[index].end
            inside = mass[end] - mass[start]
            around[index] = (inside / (chars[end] - chars[start]), inside / total)
        padded = [0.0, 0.0, *chances, 0.0, 0.0]
        best = max(chances)
        return _joined(
            list(zip(*(padded[shift:] for shift in range(5)), strict=False)),
            [around[box] for box in self._parents],
            [around[box] for box in self._grandparents],
            [around[box] for box in self._great_grandparents],
            self._means_by(self.paths, masses),
            self._means_by(self._sections, masses),
            list(
                zip(
                    _trailing_means(chances, self._sizes),
                    _trailing_means(chances[::-1], self._sizes[::-1])[::-1],
                    strict=True,
                )
            ),
            [
                (mass[n] / total, 1 - mass[n + 1] / total, total, chance / best)
                for n, chance in enumerate(chances)
            ],
            self._describe_distances(masses, 0.8),
        )

    def _read_boxes(self, weights: Weights) -> None:
        """Hand down to each box with text what its ancestors say of it."""
        boxes = self._outline.boxes
        self._lineage = {0: _Lineage(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)}
        self._wider = {0: 0}
        self._box_paths = {0: 0}  # equal for boxes with the same tags and first classes above them
        paths: dict[tuple[int, str, str], int] = {}

        @functools.cache
        def read(tag: str, names: str) -> tuple[float, str]:
            # The classes of the body describe the whole page.
            score = 0.0 if tag == "body" else _score(weights, names_in(tag, names))
            return score, _DIGITS.sub("", names.partition(" ")[0])

        for index, box in enumerate(boxes):
            if box.start == box.end or not index:
                continue
            up, parent = box.parent, boxes[box.parent]
            score, kind = read(box.tag, box.names)
            total, lowest, highest, recent, _, depth = self._lineage[up]
            self._lineage[index] = _Lineage(
                total + score,
                score if score < lowest else lowest,
                score if score > highest else highest,
                0.6 * recent + score,
                score,
                depth + 1,
            )
            is_wrapped = parent.end - parent.start == box.end - box.start
            self._wider[index] = self._wider[up] if is_wrapped else up
            self._box_paths[index] = paths.setdefault((self._box_paths[up], box.tag, kind), index)

    def _parent_of(self, block: Block) -> int:
        box = self._outline.boxes[block.box]
        return block.box if box.end - box.start > 1 else self._wider[block.box]

    def _describe_texts(self) -> list[Row]:
        title, description = self._title, words_in(self._outline.description)
        copies = collections.Counter(block.text for block in self._blocks)
        seen: dict[str, int] = {}
        return [
            (
                float(text.count(" ")),
                float(len(_PAUSE.findall(text))),
                float(text.endswith(_STOPS)),
                float(text.endswith(("...", "\u2026", "\u2026]"))),
                float(text.istitle() + 2 * text.isupper()),
                float(block.links),
                float(block.fragment_links),
                float(block.images),
                float(block.controls),
                float(copies[text]),
                float(n - seen.setdefault(text, n)),
                len(words & title) / (len(words | title) + 1),
                len(words & description) / (len(words | description) + 1),
            )
            for n, (block, words) in enumerate(zip(self._blocks, self._words, strict=True))
            for text in [block.text]
        ]

    def _describe_ancestors(self, prose: Sequence[float]) -> dict[int, Row]:
        blocks, chars, proses = self._blocks, self._chars, _running(prose)
        linked = _running(block.link_chars for block in blocks)
        images = _running(block.images for block in blocks)
        controls = _running(block.controls for block in blocks)
        scores = _running(self._word_scores)
        rows: dict[int, Row] = {}
        for index in self._ancestors:
            box = self._outline.boxes[index]
            start, end = box.start, box.end
            count, size = float(end - start), chars[end] - chars[start]
            rows[index] = (
                count,
                size / count,
                (linked[end] - linked[start]) / size,
                (proses[end] - proses[start]) / (proses[-1] + 1),
                (images[end] - images[start]) / count,
                (controls[end] - controls[start]) / count,
                (scores[end] - scores[start]) / count,
                self._word_scores[start],
            )
        return rows

    def _describe_peers(self, prose: Sequence[float]) -> list[Row]:
        peers = self.paths
        counts = collections.Counter(peers)
        sizes, proses = _sums_by(peers, self._sizes), _sums_by(peers, prose)
        scores = _sums_by(peers, self._word_scores)
        most, total = max(proses.values()) + 1, self._chars[-1]
        rows = {
            path: (
                float(n),
                sizes[path] / n,
                sizes[path] / total,
                proses[path] / most,
                scores[path] / n,
            )
            for path, n in counts.items()
        }
        return [rows[path] for path in peers]

    def _describe_cards(self) -> list[Row]:
        """Of the most repeated box around each block, such as a product in a grid."""
        boxes, chars = self._outline.boxes, self._chars
        alike = collections.defaultdict(list)
        for index, path in self._box_paths.items():
            if boxes[index].end - boxes[index].start > 1:
                alike[boxes[index].parent, path].append(index)
        ranks = {
            index: (len(cards), rank)
            for cards in alike.values()
            if len(cards) >= _MIN_CARDS
            for rank, index in enumerate(cards)
        }
        ranks[0] = (0, 0)
        card_of = {0: 0}
        for index in self._box_paths:
            outer = card_of[boxes[index].parent]
            is_card = index in ranks and ranks[index][0] >= ranks[outer][0]
            card_of[index] = index if is_card else outer
        rows: list[Row] = []
        for n, block in enumerate(self._blocks):
            card = boxes[index := card_of[block.box]]
            grid = boxes[card.parent]
            row = (
                *ranks[index],
                card.end - card.start,
                n - card.start,
                self._sizes[n] / (chars[card.end] - chars[card.start]),
                self._prices[card.end] - self._prices[card.start],
                (chars[grid.end] - chars[grid.start]) / chars[-1],
                self._word_scores[max(0, grid.start - 1)],
            )
            rows.append(row if index else (0.0,) * len(row))
        return rows

    def _describe_topic(self) -> list[Row]:
        """How many of the title's words are in each block, in its peers, and around it."""
        topic = {word for word in self._title | self._words[self._headline] if len(word) > 3}
        hits = [float(len(words & topic)) for words in self._words]
        before, boxes = _running(hits), self._outline.boxes
        around = {
            index: (before[box.end] - before[box.start]) / (box.end - box.start)
            for index in self._ancestors
            for box in [boxes[index]]
        }
        sums, counts = _sums_by(self.paths, hits), collections.Counter(self.paths)
        return [
            (hit, sums[path] / counts[path], around[near], around[far])
            for hit, path, near, far in zip(
                hits, self.paths, self._grandparents, self._great_grandparents, strict=True
            )
        ]

    def _describe_ways_to_headline(self) -> list[Row]:
        """Of the smallest box that holds both a block and the headline."""
        boxes, chars, lineage = self._outline.boxes, self._chars, self._lineage
        rows: list[Row] = [()] * len(self._blocks)
        index, start, end = self._blocks[self._headline].box, self._headline, self._headline
        for step in itertools.count():
            box, shared = boxes[index], lineage[index]
            size = chars[box.end] - chars[box.start]
            for n in itertools.chain(range(box.start, start), range(end, box.end)):
                own = lineage[self._blocks[n].box]
                rows[n] = (
                    step,
                    size,
                    size / chars[-1],
                    own.depth - shared.depth,
                    own.total - shared.total,
                )
            if not index:
                break
            index, start, end = self._wider[index], box.start, box.end
        return rows

    def _describe_places(self, prose: Sequence[float]) -> list[Row]:
        """Where each block is on the page, from its headline, and under which heading."""
        chars, proses, headline = self._chars, _running(prose), self._headline
        heading, score, lowest = 0, 0.0, 0.0
        rows: list[Row] = []
        for n, level in enumerate(self._levels):
            if level:
                heading, score = n, self._word_scores[n]
                lowest = min(lowest, score) if n > headline else 0.0
            rows.append(
                (
                    chars[n] / chars[-1],
                    proses[n] / (proses[-1] + 1),
                    float(n - headline),
                    proses[n] - proses[headline],
                    float(n - heading),
                    self._levels[heading],
                    score,
                    lowest,
                )
            )
        return rows

    def _find_headline(self) -> int:
        """The block that is most like the page's title."""
        title = self._title
        likeness = [
            len(words & title) / (len(words | title) + 1) + 0.5 * (level == 1) + 0.1 * bool(level)
            for words, level in zip(self._words, self._levels, strict=True)
        ]
        return likeness.index(max(likeness))

    def _describe_distances(self, amounts: Sequence[float], share: float) -> list[Row]:
        """How far each block is from the smallest box with a share of an amount, and its depth."""
        boxes, amount = self._outline.boxes, _running(amounts)
        enough, core = share * amount[-1], 0
        for index in self._ancestors:
            if index > core and amount[boxes[index].end] - amount[boxes[index].start] > enough:
                core = index
        start, end, depth = boxes[core].start, boxes[core].end, self._lineage[core].depth
        return [
            (
                float(n - start if n < start else n - end + 1 if n >= end else 0),
                self._lineage[block.box].depth - depth,
                self._lineage[block.box].total - self._lineage[core].total,
            )
            for n, block in enumerate(self._blocks)
        ]

    def _describe_page(self, prose: Sequence[float]) -> Row:
        inside = [
            sum(itertools.compress(prose, (region in each for each in self._regions)))
            for region in ("main", "article")
        ]
        total, kinds = sum(prose), self._outline.kinds
        return (
            total,
            *(amount / (total + 1) for amount in inside),
            *(float(any(name in kinds for name in names)) for names in _KINDS),
            self._prices[-1] / len(prose),
        )

    def _means_by(self, groups: Sequence[Hashable], masses: Sequence[float]) -> list[Row]:
        """The mean chance of each block's group, and of the group without the block."""
        mass, chars = _sums_by(groups, masses), _sums_by(groups, self._sizes)
        return [
            (mass[group] / chars[group], (mass[group] - own + 0.5) / (chars[group] - size + 1))
            for group, own, size in zip(groups, masses, self._sizes, strict=True)
        ]


def _score(weights: Weights, keys: set[str]) -> float:
    # An exact sum, since the order of a set differs from one process to the next.
    return math.fsum(map(weights.get, keys, itertools.repeat(0.0)))


@functools.lru_cache(maxsize=1024)
def _flags(regions: frozenset[str]) -> Row:
    return tuple(float(region in regions) for region in REGIONS)


def _running(values: Iterable[float]) -> list[float]:
    """The sum of the values before each index."""
    return list(itertools.accumulate(values, initial=0.0))


def _sums_by(groups: Sequence[Hashable], values: Sequence[float]) -> dict[Hashable, float]:
    sums: dict[Hashable, float] = dict.fromkeys(groups, 0.0)
    for group, value in zip(groups, values, strict=True):
        sums[group] += value
    return sums


def _trailing_means(chances: Sequence[float], sizes: Sequence[float]) -> list[float]:
    """The mean chance of the few hundred characters before each block."""
    means, mean = [], 0.0
    for chance, size in zip(chances, sizes, strict=True):
        means.append(mean)
        mean += (chance - mean) * size / (size + 200)
    return means


def _joined(*parts: Sequence[Row]) -> list[Row]:
    return [sum(pieces, ()) for pieces in zip(*parts, strict=True)]
