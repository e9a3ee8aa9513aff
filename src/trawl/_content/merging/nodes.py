"""Layouts as immutable trees, which share the parts that did not change between them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from html import escape
from typing import TYPE_CHECKING, NamedTuple

import attrs

from trawl._content import layout, tree, urls
from trawl._content.limits import VOID

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

# The marks that marks.js adds to a layout. They are gone from the merged one.
PLACE = "trawl-place"  # a serial number, and then the box if there is one
PINNED = "trawl-pinned"  # it does not scroll with its siblings
CONTROL = "trawl-control"  # it matches what is being clicked
SPARE = "trawl-spare"  # a virtual list has put it aside, with the row that it showed last
TEXT = "-text"

_MARKS = re.compile(rf' (?:{PLACE}|{PINNED}|{CONTROL}|{SPARE})="[^"]*"')
_PLACE = re.compile(r"[\d.]+(?:(?: -?\d{1,12}){4})?")
_NOT_COMPARED = frozenset({"head", "script", "style", "noscript", "template"})
_KEPT_WHOLE = frozenset({"svg", "math", "select", "textarea", "xmp", "noembed", "noframes"})
_MAX_DEPTH = 150  # merging is recursive, so anything deeper is kept whole too
_URL_ATTRIBUTES = frozenset({"href", "src", "action", "poster", "data-src", "data-href"})


class Rectangle(NamedTuple):
    """Where an element lies in its parent's content."""

    top: int
    left: int
    height: int
    width: int


@attrs.frozen(eq=False)
class Node:
    """An element or a text. Blank text is part of the markup of the node next to it."""

    tag: str
    start: str  # markup
    end: str = ""
    children: tuple[Node, ...] = ()
    own: str = ""  # what it says without its children: a text, or a link's or an image's URL
    classes: frozenset[str] = frozenset()
    serial: str = ""  # the same for as long as the browser keeps the element
    box: Rectangle | None = None
    is_hidden: bool = False
    is_pinned: bool = False
    is_control: bool = False

    content: int = attrs.field(init=False)  # a hash of all that it says, or 0 for nothing
    shown: int = attrs.field(init=False)  # the same, of what is not hidden
    labels: int = attrs.field(init=False)  # the same, without what links say of the page number
    size: int = attrs.field(init=False)  # how many things it shows
    holds_control: bool = attrs.field(init=False)

    @content.default
    def _content(self) -> int:
        return _digest(self.own, (child.content for child in self.children))

    @shown.default
    def _shown(self) -> int:
        return 0 if self.is_hidden else _digest(self.own, (child.shown for child in self.children))

    @labels.default
    def _labels(self) -> int:
        if self.tag == "thead":
            return hash(self.text)
        own = self.own.partition("?")[0] if self.tag == "a" else self.own
        return 0 if self.is_hidden else _digest(own, (child.labels for child in self.children))

    @size.default
    def _size(self) -> int:
        return 0 if self.is_hidden else bool(self.own) + sum(child.size for child in self.children)

    @holds_control.default
    def _holds_control(self) -> bool:
        return self.is_control or any(child.holds_control for child in self.children)

    def with_children(self, children: Iterable[Node]) -> Node:
        return attrs.evolve(self, children=tuple(children))

    def is_like(self, other: Node) -> bool:
        """Whether the two could be rows of one list, or one element in two states."""
        is_unrelated = self.classes and other.classes and self.classes.isdisjoint(other.classes)
        return self.tag == other.tag and not is_unrelated

    def walk(self) -> Iterator[Node]:
        """This node and its descendants, but for those that are hidden."""
        pending = [self]
        while pending:
            if not (node := pending.pop()).is_hidden:
                yield node
                pending += reversed(node.children)

    @property
    def text(self) -> str:
        return " ".join(node.own for node in self.walk() if node.tag == TEXT)

    @property
    def html(self) -> str:
        return "".join([self.start, *(child.html for child in self.children), self.end])


def _digest(own: str, children: Iterable[int]) -> int:
    parts = tuple(filter(None, children))
    return hash((own, parts)) if own or parts else 0


class LayoutParser:
    """Parses the layouts of one list. What two of them have in common is held once."""

    def __init__(self, base: urls.Base) -> None:
        self._nodes: dict[tuple[object, ...], Node] = {}
        self._merged_base = self._base = base
        self.size = 0  # of all the markup that it holds

    @property
    def count(self) -> int:
        return len(self._nodes)

    def parse(self, html: str, base: urls.Base) -> Node:
        root = tree.parser_of(html).root
        assert root is not None  # the parser supplies one
        self._base = base
        return self._element(root, "", 0)

    def _element(self, element: LexborNode, blank: str, depth: int) -> Node:
        name, attributes = element.tag or "", element.attributes
        tag = attributes.get(layout.TAG) or name
        place = attributes.pop(PLACE, None) or ""
        flags = attributes.pop(PINNED, None) is not None, attributes.pop(CONTROL, None) is not None
        children: tuple[Node, ...] = ()
        shadows = element.template_fragments() if "shadowrootmode" in attributes else []
        if shadows:
            tag, place = "#shadow-root", "0"
        if tag in _NOT_COMPARED or tag in _KEPT_WHOLE or depth > _MAX_DEPTH:
            start, end = _MARKS.sub("", element.html or ""), ""
            own = "" if tag in _NOT_COMPARED else " ".join(element.text().split())
        else:
            own = self._target(tag, attributes)
            if self._base != self._merged_base:
                self._make_absolute(attributes)
            fields = (f' {key}="{escape(value or "")}"' for key, value in attributes.items())
            # The parser drops a line break at the start of <pre>.
            start = f"<{name}{''.join(fields)}>" + "\n" * (name == "pre")
            children, end = self._children(shadows[0] if shadows else element, depth + 1)
            end += "" if name in VOID else f"</{name}>"
        key = blank, start, end, children, place, flags
        if key not in self._nodes:
            self.size += len(start) + len(end)
            serial, *box = place.split(" ") if _PLACE.fullmatch(place) else [""]
            self._nodes[key] = Node(
                tag,
                blank + start,
                end,
                children,
                own,
                frozenset((attributes.get("class") or "").split()),
                serial,
                Rectangle(*map(int, box)) if box else None,
                layout.display_of(tag, element) == "none",
                *flags,
            )
        return self._nodes[key]

    def _children(self, element: LexborNode, depth: int) -> tuple[tuple[Node, ...], str]:
        """The children, and the blank text after the last."""
        children, blank = [], ""
        for child in element.iter(include_text=True):
            if child.is_element_node and SPARE not in child.attrs:
                children.append(self._element(child, blank, depth))
                blank = ""
            elif child.is_text_node:
                text = blank + (child.text_content or "")
                blank = "" if text.strip() else text
                if not blank and text:
                    children.append(self._text(text))
        return tuple(children), blank

    def _text(self, text: str) -> Node:
        if (text,) not in self._nodes:
            self.size += len(text)
            self._nodes[text,] = Node(TEXT, escape(text, quote=False), own=" ".join(text.split()))
        return self._nodes[text,]

    def _target(self, tag: str, attributes: dict[str, str | None]) -> str:
        """Where a link or an image leads, however each page writes that."""
        reference = attributes.get({"a": "href", "img": "src"}.get(tag, "")) or ""
        if not reference or reference.startswith(("#", "data:")):
            return reference
        return self._base.resolve(reference) or reference

    def _make_absolute(self, attributes: dict[str, str | None]) -> None:
        for name in _URL_ATTRIBUTES.intersection(attributes):
            if reference := attributes[name]:
                attributes[name] = self._base.resolve(reference) or reference
        for name in {"srcset", "data-srcset"}.intersection(attributes):
            attributes[name] = self._base.resolve_srcset(attributes[name] or "")
