"""Parsing HTML or XHTML into the tree that a visitor sees, walking it, and reading its text."""

from __future__ import annotations

import enum
import itertools
import re
import unicodedata
from collections.abc import Container, Iterator
from html import escape
from typing import TYPE_CHECKING

from trawl._content import code, forms, formulas, layout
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

PERMALINKS = frozenset({"¶", "#", "§", "🔗", "\u200b"})
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_READINGS = frozenset({"rt", "rp", "rtc"})  # of ruby: between the characters they would split words
_PLAYERS = ("video", "audio")  # what is in them is for browsers that have none
_ROLES = {tag: tag for tag in ("sup", "sub", "del", "br", "input", "select", "button")}
_ROLES |= {"s": "del", "strike": "del", "label": "button"}
_MAX_STEPS_IN_SCRIPT = 40
_SLASHES = ("/", "\u2044")
_ORDINAL = re.compile("st|nd|rd|th|er|re|ère|ème")
_ONE_TERM = re.compile(r"[-+\u2212]?[^\W_]+[-+\u2212]?|\([^()]*\)")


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
    root = layout.compose(parser_of(html))
    formulas.mark(root)
    code.mark(root)
    return root


def walk(root: LexborNode, leaves: Container[str] = ()) -> Iterator[tuple[Step, str, LexborNode]]:
    """Each step with its tag and node.

    Skips what is hidden below `root`, and what is inside a formula, a player or one of `leaves`.
    """
    ancestors: list[tuple[str, LexborNode]] = []
    node = root
    while True:
        tag = node.tag or ""
        if tag == "-text":
            yield Step.TEXT, tag, node
        elif node.is_element_node:
            display = "none" if tag in _READINGS else layout.display_of(tag, node)
            if display != "none" or not ancestors:
                yield Step.OPEN, tag, node
                is_leaf = tag in leaves or tag in _PLAYERS or display == "formula"
                if not is_leaf and (child := node.first_child) is not None:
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
    text = _TextWriter()
    for step, tag, node in itertools.islice(walk(root, ("select",)), max_steps):
        if step is Step.TEXT:
            words = node.text_content or ""
            if not (words in PERMALINKS and _is_permalink(node, root)):
                text.add(words)
        elif step is Step.OPEN:
            text.open(tag, node)
        else:
            text.close()
    return "".join(text.parts)


def _is_permalink(mark: LexborNode, root: LexborNode) -> bool:
    """Style sheets show it only under the pointer, which plain HTTP cannot know."""
    link = mark.parent
    if link is None or link.parent is None or link.mem_id == root.mem_id:
        return False
    is_on_a_heading = mark.text_content == "¶" or link.parent.tag in _HEADINGS
    return is_on_a_heading and link.tag == "a" and "#" in (link.attrs.get("href") or "")


def role_of(tag: str, node: LexborNode) -> str | None:
    """The tag that an element acts as, if that is more than to hold text."""
    return _ROLES.get(tag) or node.attrs.get(layout.ROLE)


def script_marks(role: str, node: LexborNode, before: str) -> tuple[str, str]:
    """What to write around a "sup" or "sub" that follows the character `before`, as in `2^64`."""
    steps = itertools.islice(walk(node), _MAX_STEPS_IN_SCRIPT)
    text = "".join(each.text_content or "" for step, _, each in steps if step is Step.TEXT).strip()
    if _is_in_a_fraction(role, node):
        return " " * (role == "sup" and before.isdigit()), ""
    is_attached = bool(before.strip())
    if (
        not any(map(str.isalnum, text))  # ® or †
        or text[0] in "[.,"  # a reference, or cents
        or (before.isdigit() and _ORDINAL.fullmatch(text))
        or not (is_attached or text.isdigit())  # small print
    ):
        return "", ""
    sign = "^" if role == "sup" else "_"
    return (sign, "") if _ONE_TERM.fullmatch(text) else (f"{sign}(", ")")


def _is_in_a_fraction(role: str, node: LexborNode) -> bool:
    """As in `<sup>1</sup>/<sub>2</sub>`."""
    slash = node.next if role == "sup" else node.prev
    if slash is None or slash.text_content not in _SLASHES or not (slash.prev and slash.next):
        return False
    return (slash.prev.tag, slash.next.tag) == ("sup", "sub")


def would_merge(role: str, before: str, after: str) -> bool:
    """Whether two characters at the edge of an element would read as one number, word or price."""
    if role in ("sup", "sub"):
        return (before.isdigit() and after.isdigit()) or (before.isalpha() and after.isalpha())
    return all(each.isalnum() or unicodedata.category(each) == "Sc" for each in (before, after))


class _TextWriter:
    """Plain text from the steps of a walk. Each gap is held back until more text follows."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self._gap = ""
        self._edge = ""  # the role of an element that began or ended since the last text
        self._has_line_ended = False  # by a block's end, so a line break next adds no other
        self._verbatim = 0
        # For each open element: its display, whether it keeps spaces, its role and its last mark.
        self._open: list[tuple[str, bool, str | None, str]] = []

    def add(self, text: str) -> None:
        if self._verbatim:
            if self._has_line_ended and text.startswith("\n"):
                self._gap = ""
            self._write(text)
            return
        if not text.startswith(words := text.strip(" \t\n\f\r")) or (text and not words):
            self._gap = self._gap or " "
        if words:
            self._write(SPACES.sub(" ", words))
            self._gap = "" if text.endswith(words) else " "

    def open(self, tag: str, node: LexborNode) -> None:
        display = layout.display_of(tag, node)
        keeps_spaces = layout.keeps_spaces(tag, node)
        role = role_of(tag, node)
        if display == "formula":
            tex, is_block = formulas.tex_of(node)
            display = "block" if is_block else "inline"
            self._separate(display)
            self._write(tex)
        elif display != "inline":
            self._separate(display)
            self._has_line_ended = False
        self._verbatim += keeps_spaces
        self._open.append((display, keeps_spaces, role, self._begin(role, node) if role else ""))

    def close(self) -> None:
        display, keeps_spaces, role, mark = self._open.pop()
        self._verbatim -= keeps_spaces
        if role:
            self.parts += [mark] if mark else []
            self._edge = role
        if display != "inline":
            self._separate(display)
            self._has_line_ended = display == "block"

    def _begin(self, role: str, node: LexborNode) -> str:
        """Write what an element with a role starts with. Returns what it ends with."""
        match role:
            case "sup" | "sub":
                before = self._gap or (self.parts[-1][-1] if self.parts else "")
                first, last = script_marks(role, node, before)
                self._write(first)
                return last
            case "del" | "button":
                self._edge = role
            case "br" if self._verbatim:
                self.add("\n")
            case "br":
                self._gap = "\n"
            case "input":
                self._write_apart(forms.value_of(node), " ")
            case "select":
                choices = forms.choices_of(node)
                self._write_apart("\n".join(choices), "\n" if len(choices) > 1 else " ")
        return ""

    def _separate(self, display: str) -> None:
        if display == "block":
            self._gap = "\n"
        elif display == "cell" and self._gap != "\n":
            self._gap = "\t"

    def _write_apart(self, words: str, gap: str) -> None:
        if words:
            self._gap = gap if gap == "\n" else self._gap or gap
            self._write(words)
            self._gap = gap

    def _write(self, words: str) -> None:
        if not words:
            return
        if self.parts and (last := self.parts[-1][-1]) != "\n":
            if self._gap:
                self.parts.append(self._gap)
            elif self._edge and would_merge(self._edge, last, words[0]):
                self.parts.append(" ")
        self.parts.append(words)
        self._gap = self._edge = ""
        self._has_line_ended = False


def xhtml_as_html(source: str) -> str:
    """Rewrite XHTML so that an HTML parser reads what an XML parser would."""
    parts: list[str] = []
    position = 0
    while token := _XHTML_TOKEN.search(source, position):
        parts += source[position : token.start()], _token_as_html(token)
        position = token.end()
        if token["name"] in _XHTML_CODE and not token["end"] and not token[0].endswith("/>"):
            script, position = _xhtml_code(source, position, token["name"])
            parts.append(script)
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
