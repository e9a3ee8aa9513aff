"""A page as a list of text blocks, and the elements around them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import attrs

from trawl._content import layout
from trawl._content.tree import Step, walk

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

# The parts of a page that a block can be within, by the tags and the roles that make them.
REGIONS = {
    "main": ("main",),
    "article": ("article",),
    "nav": ("nav", "navigation", "menu"),
    "header": ("header", "banner"),
    "footer": ("footer", "contentinfo"),
    "aside": ("aside", "complementary"),
    "form": ("form",),
    "control": ("button", "label"),
    "paragraph": ("p",),
    "list": ("li", "dl"),
    "table": ("table",),
    "code": ("pre",),
    "figure": ("figure", "figcaption"),
    "quote": ("blockquote",),
}
_REGION_OF = {name: region for region, names in REGIONS.items() for name in names}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
# By tag alone, so that a page is cut alike with and without a browser's layout.
BOUNDARIES = layout.BLOCKS | {"body", "td", "th", "iframe"}
_LEAVES = frozenset({"svg", "select"})
_NAMING = ("class", "id", "itemprop", "data-testid", "aria-label")
_SCHEMA_TYPE = re.compile(r'"@type"\s*:[\s\[]*"(\w+)"')


@attrs.define(eq=False)
class Box:
    """A visible element. It holds text of the blocks from `start` up to `end`."""

    node: LexborNode
    tag: str
    names: str  # its role, class, id and the like
    parent: int  # the root is its own parent
    regions: frozenset[str]  # those that it makes or is within
    heading: int  # the level of the one that it is or is within, or 0
    start: int
    end: int = 0


@attrs.define(eq=False)
class Block:
    """A run of text between two boundaries, such as a paragraph. A code block is always one."""

    box: int  # the innermost that holds all of it
    nodes: list[LexborNode]
    text: str = ""
    link_chars: int = 0
    links: int = 0
    target: str = ""  # of the first link
    fragment_links: int = 0  # those that stay on the page
    images: int = 0  # since the block before
    controls: int = 0  # likewise


@attrs.frozen
class Outline:
    """Boxes and blocks are in document order, so a box comes after its parent."""

    boxes: list[Box]
    blocks: list[Block]
    title: str
    description: str
    kinds: str  # what Open Graph and JSON-LD say that the page is or has
    generator: str  # the program that wrote it


def outline_of(root: LexborNode) -> Outline:
    reader = _Reader(root)
    for step, tag, node in walk(root, _LEAVES):
        if step is Step.TEXT:
            reader.text(node)
        elif step is Step.OPEN:
            reader.open(tag, node)
        else:
            reader.close(tag)
    reader.end_block()
    title = root.css_first("title")
    schema = "".join(script.text() for script in root.css('script[type="application/ld+json"]'))
    kinds = {_meta(root, '[property="og:type"]'), *_SCHEMA_TYPE.findall(schema)}
    return Outline(
        reader.boxes,
        reader.blocks,
        title="" if title is None else title.text(),
        description=_meta(root, '[name="description" i], [property="og:description"]'),
        kinds=" ".join(sorted(kinds)).lower(),
        generator=_meta(root, '[name="generator" i]'),
    )


def _meta(root: LexborNode, selector: str) -> str:
    tag = root.css_first(f"meta:is({selector})")
    return "" if tag is None else tag.attrs.get("content") or ""


class _Reader:
    def __init__(self, root: LexborNode) -> None:
        self.boxes: list[Box] = []
        self.blocks: list[Block] = []
        # The root's box needs something to be within.
        self._open = [0]
        self._innermost = Box(root, "", "", 0, frozenset(), 0, 0)
        self._filled = 1  # how many of the open boxes have text so far
        self._block: Block | None = None
        self._parts: list[str] = []
        self._targets: list[str] = []  # of the open links
        self._is_new_link = False
        self._images = self._controls = 0

    def open(self, tag: str, node: LexborNode) -> None:
        outer = self._innermost
        if tag in BOUNDARIES and "code" not in outer.regions:
            self.end_block()
        get = node.attributes.get
        if tag == "a":
            self._targets.append(get("href") or "")
            self._is_new_link = True
        elif tag == "br":
            self._parts.append(" ")
        elif tag == "img":
            self._images += 1
        elif tag in ("input", "button", "select", "textarea"):
            self._controls += 1
        names, region = " ".join(filter(None, map(get, _NAMING))), _REGION_OF.get(tag)
        if role := get("role"):
            names, region = f"role{role} {names}", _REGION_OF.get(role, region)
        if get("aria-hidden") == "true":
            names += " ariahidden"
        if tag in BOUNDARIES and get(layout.SPACES) == "code":
            region = "code"
        regions = outer.regions | {region} if region else outer.regions
        heading = _HEADINGS.get(tag, outer.heading)
        self._innermost = Box(node, tag, names, self._open[-1], regions, heading, len(self.blocks))
        self._open.append(len(self.boxes))
        self.boxes.append(self._innermost)

    def close(self, tag: str) -> None:
        box = self.boxes[self._open.pop()]
        self._innermost = self.boxes[box.parent]
        has_text = self._filled > len(self._open)
        box.end = len(self.blocks) if has_text else box.start
        self._filled -= has_text
        if tag == "a":
            self._targets.pop()
        if tag in BOUNDARIES and "code" not in self._innermost.regions:
            self.end_block()

    def text(self, node: LexborNode) -> None:
        text = node.text_content or ""
        self._parts.append(text)
        if not text or text.isspace():
            return
        block = self._block
        if block is None:
            block = self._block = Block(self._open[-1], [])
            self.blocks.append(block)
        else:
            block.box = min(block.box, self._open[self._filled - 1])
        block.nodes.append(node)
        for index in self._open[self._filled :]:
            self.boxes[index].start = len(self.blocks) - 1
        self._filled = len(self._open)
        if self._targets and (target := self._targets[-1]):
            block.link_chars += len(text.strip())
            block.links += self._is_new_link
            block.target = block.target or target
            block.fragment_links += self._is_new_link and target[0] == "#"
            self._is_new_link = False

    def end_block(self) -> None:
        if block := self._block:
            block.text = " ".join("".join(self._parts).split())
            block.link_chars = min(block.link_chars, len(block.text))
            block.images, block.controls = self._images, self._controls
            self._images = self._controls = 0
            self._block = None
        self._parts.clear()
