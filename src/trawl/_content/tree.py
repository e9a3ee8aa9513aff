"""Parsing HTML or XHTML into the tree that a visitor sees, walking it, and reading its text."""

from __future__ import annotations

import enum
import itertools
import re
from collections.abc import Container, Iterator
from html import escape
from typing import TYPE_CHECKING

from trawl._content import layout
from trawl._content.limits import ATTRIBUTES, FLAGS, NAME, VOID, bounded
from trawl._content.text import SPACES, unescape_xml, well_formed

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode


_CDATA = r"<!\[CDATA\[(?P<data>.*?)(?:\]\]>|\Z)"
_XHTML_TOKEN = re.compile(
    rf"""{_CDATA} | <!--.*?(?:-->|\Z) | (?P<instruction><\?.*?(?:\?>|\Z))
       | (?P<doctype><!DOCTYPE[^<\[>]*+)\[.*?(?:\]\s*+>|\Z)
       | <(?P<end>/?)(?P<name>{NAME}){ATTRIBUTES}>?""",
    FLAGS,
)
# HTML takes the text of these as it stands.
_XHTML_CODE = {
    name: re.compile(rf"{_CDATA}|(?P<end></{name}\s*+>|\Z)|&\#?\w++;", FLAGS)
    for name in ("script", "style")
}


class Step(enum.Enum):
    OPEN = enum.auto()
    TEXT = enum.auto()
    CLOSE = enum.auto()


def parser_of(html: str) -> LexborHTMLParser:
    """For HTML that passes `exceeded_limit`, this takes linear time and memory."""
    from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser  # slow to import

    # With events, each <option> has the parser look at all the others.
    return LexborHTMLParser(bounded(well_formed(html)), options=LexborDocumentOptions.WO_EVENTS)


def parse(html: str) -> LexborNode:
    """The root element of the tree that a visitor sees."""
    return layout.compose(parser_of(html))


def walk(root: LexborNode, leaves: Container[str] = ()) -> Iterator[tuple[Step, str, LexborNode]]:
    """Each step with its tag and node. Skips what is hidden below `root`, or inside `leaves`."""
    ancestors: list[tuple[str, LexborNode]] = []
    node = root
    while True:
        tag = node.tag or ""
        if tag == "-text":
            yield Step.TEXT, tag, node
        elif not ancestors or (node.is_element_node and layout.display_of(tag, node) != "none"):
            yield Step.OPEN, tag, node
            if tag not in leaves and (child := node.first_child) is not None:
                ancestors.append((tag, node))
                node = child
                continue
            yield Step.CLOSE, tag, node
        while ancestors and (sibling := node.next) is None:
            tag, node = ancestors.pop()
            yield Step.CLOSE, tag, node
        if not ancestors:
            return
        assert sibling is not None
        node = sibling


def text_of(root: LexborNode, *, max_steps: int | None = None) -> str:
    """A line for each block, and a tab between cells. Spaces collapse, except in `pre`."""
    parts: list[str] = []
    gap = ""  # what must come before any more text
    verbatim = 0
    for step, tag, node in itertools.islice(walk(root), max_steps):
        if step is Step.TEXT:
            text = words = node.text_content or ""
            if not verbatim:
                text = SPACES.sub(" ", text)
                words = text.strip(" ")
                gap = gap or " " * text.startswith(" ")
            if words:
                if parts and not parts[-1].endswith("\n"):
                    parts.append(gap)
                parts.append(words)
                gap = " " * (not verbatim and text.endswith(" "))
            continue
        if layout.keeps_spaces(tag, node):
            verbatim += 1 if step is Step.OPEN else -1
        display = layout.display_of(tag, node)
        if display == "block":
            gap = "\n"
        elif display == "cell" and gap != "\n":
            gap = "\t"
        elif tag == "br" and step is Step.OPEN:
            if verbatim:
                parts.append("\n")
            else:
                gap = "\n"
    return "".join(parts)


def xhtml_as_html(source: str) -> str:
    """Rewrite XHTML so that an HTML parser reads what an XML parser would."""
    parts: list[str] = []
    position = 0
    while token := _XHTML_TOKEN.search(source, position):
        parts += source[position : token.start()], _token_as_html(token)
        position = token.end()
        if token["name"] in _XHTML_CODE and not token["end"] and not token[0].endswith("/>"):
            code, position = _xhtml_code(source, position, token["name"])
            parts.append(code)
    return "".join([*parts, source[position:]])


def _token_as_html(token: re.Match[str]) -> str:
    if token["data"] is not None:
        return escape(token["data"], quote=False)
    if token["instruction"]:
        return ""
    if token["doctype"]:
        return f"{token['doctype']}>"
    if token["name"] in VOID:
        return "" if token["end"] else token[0]
    if token["name"] and token[0].endswith("/>"):
        return f"{token[0][:-2]}></{token['name']}>"
    return token[0]


def _xhtml_code(source: str, position: int, name: str) -> tuple[str, int]:
    """The text of a script or a style sheet, and where it ends."""
    parts = []
    for token in _XHTML_CODE[name].finditer(source, position):
        parts.append(source[position : token.start()])
        if token["end"] is not None:
            break
        parts.append(unescape_xml(token[0]) if token["data"] is None else token["data"])
        position = token.end()
    return re.sub(f"(?i)</(?={name})", r"<\\/", "".join(parts)), token.start()
