"""Cutting a tree down to the blocks that are kept."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from trawl._content import tree
from trawl._content.main_content.outline import BOUNDARIES, Box, Outline

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_ROOTS = frozenset({"body", "main", "article", "section", "div"})
_MOSTLY = 0.7


def prune(outline: Outline, kept: Sequence[bool]) -> LexborNode:
    """Remove the other blocks from the outline's tree. Returns the container of what is left."""
    return _Pruner(outline, kept).prune()


class _Pruner:
    def __init__(self, outline: Outline, kept: Sequence[bool]) -> None:
        self._boxes, self._kept = outline.boxes, kept
        self._box_of = {box.node.mem_id: box for box in outline.boxes}
        blocks = list(zip(outline.blocks, kept, strict=True))
        self._dropped = {node.mem_id for block, keep in blocks if not keep for node in block.nodes}
        sizes = [len(block.text) for block in outline.blocks]
        self._chars = [0, *itertools.accumulate(sizes)]
        self._kept_chars = [0, *itertools.accumulate(map(int.__mul__, sizes, kept))]
        self._break = tree.parse("<br>").css("br")[0]

    def prune(self) -> LexborNode:
        pending = [self._boxes[0]]
        while pending:
            box = pending.pop()
            if self._share(box) < 1:
                pending += self._prune_children(box)
        return self._top().node

    def _top(self) -> Box:
        top = self._boxes[0]
        for box in self._boxes:
            if self._kept_in(box) == self._kept_chars[-1]:
                if box.tag in ("pre", "table", "ul", "ol", "a", "blockquote"):
                    break
                top = box if box.tag in _ROOTS else top
        return top

    def _prune_children(self, parent: Box) -> list[Box]:
        """Remove those with no content, and return the others that have text."""
        remaining = []
        is_in_line = is_cut = False
        for node in list(parent.node.iter(include_text=True)):
            box = self._box_of.get(node.mem_id)
            if node.is_text_node and node.mem_id not in self._dropped:
                if node.is_empty_text_node:
                    continue
            elif box is None or not self._stays(box, parent):
                node.decompose(recursive=False)
                is_cut = is_cut or (
                    box is not None and (box.tag in BOUNDARIES or box.start < box.end)
                )
                continue
            elif box.start < box.end:
                remaining.append(box)
            is_inline = box is None or box.tag not in BOUNDARIES
            if is_cut and is_in_line and is_inline:  # or two lines would run together
                node.insert_before(self._break)
            is_in_line, is_cut = is_inline, False
        return remaining

    def _stays(self, box: Box, parent: Box) -> bool:
        if self._kept_in(box) or box.tag in ("td", "th", "br"):  # cells hold the columns in place
            return True
        # A picture belongs to the text around it, whatever becomes of its caption.
        is_picture = box.start == box.end or box.tag == "figure"
        is_by_content = any(self._kept[max(0, box.start - 1) : box.end + 1])
        is_in_content = is_by_content and self._share(parent) >= _MOSTLY
        return is_picture and (parent.tag == "figure" or is_in_content)

    def _kept_in(self, box: Box) -> int:
        return self._kept_chars[box.end] - self._kept_chars[box.start]

    def _share(self, box: Box) -> float:
        return self._kept_in(box) / (self._chars[box.end] - self._chars[box.start])
