"""From the model's chances to the blocks that are kept.

The model judges each block by itself. These rules make the result read as a document: its
headings go with their sections, and its running text, code, tables and lists have no holes.
"""

import collections
import itertools
import re
from collections.abc import Iterable, Sequence

from trawl._content.main_content.features import words_in
from trawl._content.main_content.outline import Box, Outline

# Chances. By itself, a block needs half that of the page's likeliest.
_CERTAIN = 0.8
_POSSIBLE = 0.08

# Shares.
_MANY = 0.35
_HALF = 0.5
_MOSTLY = 0.7
_NEARLY_ALL = 0.9

# Numbers of blocks.
_NEAR = 6
_MIN_SERIES = 5
_MAX_PER_ITEM = 1.5  # with more, a table lays out the page, and a list holds cards or posts

_LANDMARKS = frozenset({"main", "article"})
_NOT_CONTENT = frozenset({"nav", "footer", "form", "control"})
_CONTAINERS = _LANDMARKS | {"html", "body", "div", "header", "footer", "aside", "nav"}
_MANUAL_GENERATOR = re.compile("docutils|sphinx|mkdocs|zensical|docusaurus|vitepress|antora", re.I)
_GROUPS = frozenset({"table", "tr", "ul", "ol", "dl"})
_ITEMS = frozenset({"td", "th", "li", "dt", "dd"})
_TEXT = frozenset({"paragraph", "list", "table", "quote", "figure", "code"})


def select_blocks(outline: Outline, chances: Sequence[float], paths: Sequence[int]) -> list[bool]:
    """Whether each block is kept. At least one is."""
    selection = _Selection(outline, chances)
    selection.fill_running_text()
    selection.fill_series(paths)
    selection.drop_lone_headings()
    selection.fill_manual()
    selection.complete_tables_and_lists()
    selection.add_headings()
    selection.add_title()
    return selection.kept


class _Selection:
    def __init__(self, outline: Outline, chances: Sequence[float]) -> None:
        self._outline = outline
        self._boxes, self._blocks = outline.boxes, outline.blocks
        self._holders = [outline.boxes[block.box] for block in outline.blocks]
        self._sizes = [len(block.text) for block in outline.blocks]
        self._chances = _within_landmarks(self._holders, chances)
        self._is_generated = bool(_MANUAL_GENERATOR.search(outline.generator))
        threshold = max(self._chances) / 2
        self.kept = [chance >= threshold for chance in self._chances]

    def fill_running_text(self) -> None:
        """Close the gaps among blocks that share a container, if it is mostly content."""
        containers = [0]
        for index, box in enumerate(self._boxes[1:], 1):
            containers.append(index if box.tag in _CONTAINERS else containers[box.parent])
        for flow in _grouped(containers[block.box] for block in self._blocks):
            if self._share(flow) >= _MOSTLY:
                kept = [n for n in flow if self.kept[n]]
                self._keep_possible(n for n in flow if kept[0] < n < kept[-1])

    def fill_series(self, paths: Sequence[int]) -> None:
        """Treat alike the same part of each product or post, if many of them are content."""
        for series in _grouped(paths):
            kept = sum(self.kept[n] for n in series)
            if len(series) >= _MIN_SERIES and kept >= _MANY * len(series):
                self._keep_possible(series)

    def drop_lone_headings(self) -> None:
        """Drop those whose section is all dropped, such as "Related posts"."""
        needed = min(_CERTAIN, max(self._chances))
        has_content = [False] * 7  # by level: whether a section that began here would have any
        is_above_text = False
        for n in reversed(range(len(self.kept))):
            level = self._holders[n].heading
            is_lone = level > 1 and is_above_text and not has_content[level]
            if is_lone and not self._blocks[n].links:
                self.kept[n] &= self._chances[n] >= needed
            if self.kept[n]:
                has_content = [True] * 7
            if level:
                has_content[level:] = [False] * (7 - level)
            is_above_text = not level

    def fill_manual(self) -> None:
        """Keep all the text of a manual. The model takes signatures and terse notes for clutter."""
        self._keep_possible(n for n, box in enumerate(self._holders) if "code" in box.regions)
        core = self._core()
        regions = {n: self._holders[n].regions - core.regions for n in _span(core)}
        inside = [n for n, within in regions.items() if not within & _NOT_CONTENT]
        is_landmark = bool(core.regions & _LANDMARKS)
        if self._is_generated and is_landmark:
            self._keep(inside)
        elif any(map(self._is_sign_of_manual, inside)) and (
            is_landmark or self._share(inside) >= _HALF
        ):
            text = (n for n in inside if self._holders[n].heading or regions[n] & _TEXT)
            self._keep(n for n in text if "code" in regions[n] or not self._is_stray_link(n))

    def complete_tables_and_lists(self) -> None:
        """Keep all of each that has much content."""
        items = [0] * len(self._boxes)
        for index, box in reversed([*enumerate(self._boxes)]):
            items[box.parent] += items[index] + (box.tag in _ITEMS and box.start < box.end)
        chars, before, done = [0, *itertools.accumulate(self._sizes)], self._kept_before(), 0
        for box, count in zip(self._boxes, items, strict=True):
            blocks = box.end - box.start
            is_plain = box.tag in _GROUPS and 0 < blocks <= _MAX_PER_ITEM * count
            if is_plain and box.start >= done:
                kept = before[box.end] - before[box.start]
                if kept >= _MANY * (chars[box.end] - chars[box.start]):
                    self._keep(_span(box))
                    done = box.end

    def add_headings(self) -> None:
        """Keep those that content soon follows, perhaps after a date or an author."""
        reach = 0  # how many blocks further up such a heading can be
        for n in reversed(range(len(self.kept))):
            level = self._holders[n].heading
            if level > 1 and reach > 0:
                self._keep_possible([n])
            if level:
                reach = 1 if self.kept[n] else 0
            elif self.kept[n]:
                reach = _NEAR
            else:
                reach -= 1

    def add_title(self) -> None:
        """Keep the likeliest of the headings that could be the title, if none is kept."""
        kept, title = self._kept_before(), words_in(self._outline.title)
        body = _span(self._containers()[0])
        is_article = "article" in self._outline.kinds
        candidates = []
        for n, block in enumerate(self._blocks):
            level = self._holders[n].heading
            if not level or not self._chances[n] or block.target == "/":  # the site's name
                continue
            is_in_title = words_in(block.text) <= title
            if is_article and is_in_title and n not in body:
                continue  # a headline that stands apart from its article is left to `title`
            if (level == 1 and kept[n] <= kept[-1] / 2) or (is_in_title and not kept[n]):
                candidates.append(n)
        if candidates and not any(self.kept[n] for n in candidates):
            self.kept[max(candidates, key=self._chances.__getitem__)] = True

    def _containers(self) -> list[Box]:
        """The boxes that hold nearly all that is kept, from the smallest."""
        kept = self._kept_before()
        return [
            box
            for box in reversed(self._boxes)
            if box.tag in _CONTAINERS and kept[box.end] - kept[box.start] >= _NEARLY_ALL * kept[-1]
        ]

    def _core(self) -> Box:
        """The smallest container, or the landmark around it if that adds little else."""
        containers = self._containers()
        for box in containers:
            if (box.regions - self._boxes[box.parent].regions) & _LANDMARKS:
                if self._is_generated or self._share(_span(box)) >= _MOSTLY:
                    return box
                break
        return containers[0]

    def _is_sign_of_manual(self, n: int) -> bool:
        """Whether it is a code block, or a heading with a link to itself."""
        holder = self._holders[n]
        return "code" in holder.regions or bool(holder.heading and self._blocks[n].fragment_links)

    def _is_stray_link(self, n: int) -> bool:
        is_link = self._blocks[n].link_chars >= _NEARLY_ALL * self._sizes[n]
        return is_link and self._chances[n] < _POSSIBLE / 2

    def _keep(self, blocks: Iterable[int]) -> None:
        for n in blocks:
            self.kept[n] = True

    def _keep_possible(self, blocks: Iterable[int]) -> None:
        self._keep(n for n in blocks if self._chances[n] >= _POSSIBLE)

    def _kept_before(self) -> list[int]:
        """For each block, how many characters are kept before it."""
        return [0, *itertools.accumulate(map(int.__mul__, self._sizes, self.kept))]

    def _share(self, blocks: Sequence[int]) -> float:
        """How much of their text is kept."""
        kept = sum(self._sizes[n] for n in blocks if self.kept[n])
        return kept / sum(self._sizes[n] for n in blocks)


def _within_landmarks(holders: Sequence[Box], chances: Sequence[float]) -> Sequence[float]:
    """Where the model is in doubt, believe what the page calls its navigation and its main part."""
    no_nav = [
        0.0 if "nav" in holder.regions and chance < _CERTAIN else chance
        for holder, chance in zip(holders, chances, strict=True)
    ]
    in_main = [
        chance if "main" in holder.regions else 0.0
        for holder, chance in zip(holders, no_nav, strict=True)
    ]
    outside = (chance for chance, inside in zip(no_nav, in_main, strict=True) if not inside)
    if any(in_main) and max(outside, default=0) < _CERTAIN:
        return in_main
    return no_nav if any(no_nav) else chances


def _span(box: Box) -> range:
    return range(box.start, box.end)


def _grouped(keys: Iterable[int]) -> Iterable[list[int]]:
    """For each key, the blocks that have it."""
    groups = collections.defaultdict(list)
    for n, key in enumerate(keys):
        groups[key].append(n)
    return groups.values()
