"""A page as a flat list of what it shows, for telling what kind of page it is."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import attrs

from trawl._content import layout
from trawl._content.tree import Step, walk

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode


@attrs.frozen
class Fetched:
    """What came for `url`. Most pages can be told apart without `parse`, which is expensive."""

    url: str
    final_url: str
    html: str  # empty for any other type
    title: str | None
    parse: Callable[[], LexborNode]


class PartKind(enum.Enum):
    TEXT = enum.auto()
    HEADING = enum.auto()
    LINK = enum.auto()
    BUTTON = enum.auto()
    LABEL = enum.auto()
    FIELD = enum.auto()
    MEDIA = enum.auto()


_KINDS = {
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6", "legend"), PartKind.HEADING),
    **dict.fromkeys(("input", "select", "textarea"), PartKind.FIELD),
    **dict.fromkeys(("img", "video", "audio", "canvas", "embed", "object"), PartKind.MEDIA),
    "a": PartKind.LINK,
    "button": PartKind.BUTTON,
    "label": PartKind.LABEL,
}
_BUTTON_TYPES = ("submit", "button", "image", "reset")
_MARGIN_TAGS = ("header", "nav", "aside", "footer", "dialog")
_MARGIN_ROLES = ("banner", "navigation", "complementary", "contentinfo", "dialog")
_MARGIN_NAME = re.compile(
    r"(?:^|\s)(?:(?:site|page|main|top|global)[-_]?)?"
    r"(?:header|masthead|nav|navbar|menu|topbar|sidebar|footer|modal|dropdown|popup)(?:\s|$)"
)
_TITLE_SEPARATOR = re.compile(r"\s[-\u2013\u2014/]\s|[|·•»\u203a]|:+\s")


@attrs.define(eq=False)
class Part:
    """A line of text, a control or a picture. Its text is in lower case."""

    kind: PartKind
    node: LexborNode
    in_margin: bool  # in a header, menu, sidebar, footer or dialog
    text: str = ""

    @property
    def is_prose(self) -> bool:
        return self.kind in (PartKind.TEXT, PartKind.HEADING)


class PageOutline:
    """The visible parts of a page, in order."""

    def __init__(self, root: LexborNode) -> None:
        self.parts: list[Part] = []
        self._spans: dict[int, range] = {}
        texts: dict[int, list[str]] = {}  # by the part's index
        line: int | None = None
        # For each open element: its first part, whether it is a margin, and who gets its text.
        stack: list[tuple[int, bool, int | None]] = [(0, False, None)]
        for step, tag, node in walk(root, ("select", "textarea", "svg")):
            start, in_margin, owner = stack[-1]
            if step is Step.TEXT:
                text = node.text_content or ""
                if owner is None and line is None and text.strip():
                    line = self._add(PartKind.TEXT, node, in_margin)
                if (index := line if owner is None else owner) is not None:
                    texts.setdefault(index, []).append(text)
                continue
            if layout.display_of(tag, node) != "inline":
                line = None
            if step is Step.CLOSE:
                self._spans[node.mem_id] = range(start, len(self.parts))
                stack.pop()
                continue
            start, in_margin = len(self.parts), in_margin or _is_margin(tag, node)
            kind = _kind_of(tag, node)
            if kind and (owner is None or kind is not PartKind.LINK):
                owner = self._add(kind, node, in_margin)
            stack.append((start, in_margin, owner))
        for index, part in enumerate(self.parts):
            part.text = plain("".join(texts.get(index, ()))) or _label(part)

    @property
    def content(self) -> list[Part]:
        return [part for part in self.parts if not part.in_margin]

    def span_of(self, element: LexborNode) -> range:
        """The indexes of an element's parts."""
        return self._spans.get(element.mem_id, range(0))

    def _add(self, kind: PartKind, node: LexborNode, in_margin: bool) -> int:
        self.parts.append(Part(kind, node, in_margin))
        return len(self.parts) - 1


def plain(text: str) -> str:
    return " ".join(text.lower().replace("\u2019", "'").split())


def title_parts(title: str | None) -> list[str]:
    """`Log in | Shop` gives `log in` and `shop`."""
    return [part.strip() for part in _TITLE_SEPARATOR.split(plain((title or "")[:300]))]


def prose_length(parts: list[Part]) -> int:
    return sum(len(part.text) for part in parts if part.is_prose)


def attribute(node: LexborNode, *names: str) -> str:
    """The values of these attributes, in lower case."""
    return " ".join(filter(None, (node.attrs.get(name) for name in names))).lower()


def ancestors(node: LexborNode) -> Iterator[LexborNode]:
    """From the nearest, and short of `body`."""
    parent = node.parent
    while parent is not None and parent.is_element_node and parent.tag not in ("body", "html"):
        yield parent
        parent = parent.parent


def _kind_of(tag: str, node: LexborNode) -> PartKind | None:
    if tag == "input" and (input_type := attribute(node, "type")) in ("hidden", *_BUTTON_TYPES):
        return None if input_type == "hidden" else PartKind.BUTTON
    return PartKind.BUTTON if node.attrs.get("role") == "button" else _KINDS.get(tag)


def _is_margin(tag: str, node: LexborNode) -> bool:
    return tag not in ("html", "body") and (
        tag in _MARGIN_TAGS
        or node.attrs.get("role") in _MARGIN_ROLES
        or bool(_MARGIN_NAME.search(attribute(node, "id", "class")))
    )


def _label(part: Part) -> str:
    """What a button or link with no text is called."""
    if part.kind not in (PartKind.BUTTON, PartKind.LINK):
        return ""
    return plain(attribute(part.node, "value") or attribute(part.node, "aria-label"))
