"""CSS selectors, with `:scope` and `:has-text()`.

The parser's engine knows neither. So the elements that they stand for get a mark, and the engine
looks for that. A mark means the same to every query, so it stays, and threads need no lock.
"""

from __future__ import annotations

import bisect
import functools
import re
import secrets
import string
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from trawl._content import layout, tree
from trawl._content.selectors import InvalidSelector, remedy_for, tokens_of

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_ESCAPE = re.compile(r"\\(?:([0-9a-fA-F]{1,6})\s?|\n|(.))")
_SPACES = re.compile(r"\s+")


def _new_mark() -> str:
    """An attribute's name that no page can have."""
    return layout.PREFIX + "".join(secrets.choice(string.ascii_lowercase) for _ in range(12))


_SCOPE = _new_mark()  # its value tells the element from others that were the scope before


class Selector(NamedTuple):
    """A selector list as the engine takes it, once `_SCOPE` is given its value."""

    text: str
    scoped: str  # the members of the list that name :scope
    marks: dict[str, str]  # the text that each mark stands for


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Selector:
    """Raises InvalidSelector."""
    from selectolax.lexbor import SelectolaxError

    members, marks, depth = [""], {}, 0
    for token in tokens_of(text):
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and not depth:
            members.append("")
        elif token.text.lower() == ":scope":
            members[-1] += f"[{_SCOPE}]"
        elif token.pseudo == ":has-text" and token.argument:
            marks[mark := _new_mark()] = _words_of(token.argument)
            members[-1] += f"[{mark}]"
        else:
            members[-1] += token.text
    scoped = ",".join(member for member in members if _SCOPE in member)
    selector = Selector(",".join(members), scoped, marks)
    try:
        tree.parse("").css(selector.text)
    except (SelectolaxError, UnicodeError):
        raise InvalidSelector(f"{text!r} is not a CSS selector.", remedy_for(text)) from None
    return selector


class CssEngine:
    """Runs selectors on one tree."""

    def __init__(self, root: LexborNode) -> None:
        self._root = root
        self._marked: set[str] = set()
        self._texts: TextIndex | None = None

    def select(self, text: str, scope: LexborNode | None = None) -> list[LexborNode]:
        """The matches below `scope`, in document order. It matches itself only as `:scope`."""
        selector = parse(text)
        for mark, words in selector.marks.items():
            self._mark(mark, words)
        top = self._root if scope is None else scope
        if selector.scoped:
            top.attrs[_SCOPE] = str(top.mem_id)

        def run(css: str) -> dict[int, LexborNode]:
            # An element comes once for each member of a list that it matches.
            found = top.css(css.replace(_SCOPE, f'{_SCOPE}="{top.mem_id}"'))
            return {node.mem_id: node for node in found}

        nodes = run(selector.text)
        is_own_match = scope is not None and scope.mem_id in nodes
        if is_own_match and not (selector.scoped and top.mem_id in run(selector.scoped)):
            del nodes[top.mem_id]
        return list(nodes.values())

    def _mark(self, mark: str, words: str) -> None:
        if mark not in self._marked:
            self._texts = self._texts or TextIndex(self._root)
            for node in self._texts.containing(words):
                node.attrs[mark] = ""
            self._marked.add(mark)


class TextIndex:
    """A tree's text as one string, and each element's place in it. That keeps a search linear."""

    def __init__(self, root: LexborNode) -> None:
        self._spans: list[tuple[LexborNode, int, int]] = []
        self._parts = [" "]
        self._length = 1
        self._add_tree(root)
        # What is hidden is no part of its parent's text, but has its own.
        for node in root.traverse():
            if node.is_element_node and layout.display_of(node.tag or "", node) == "none":
                self._add_tree(node)
        self._text = "".join(self._parts)
        self._parts.clear()

    def containing(self, words: str) -> Iterator[LexborNode]:
        starts = [found.start() for found in re.finditer(f"(?={re.escape(words)})", self._text)]
        for node, start, end in self._spans:
            first = bisect.bisect_left(starts, start)
            if first < len(starts) and starts[first] + len(words) <= end:
                yield node

    def _add_tree(self, root: LexborNode) -> None:
        starts = []
        for step, tag, node in tree.walk(root):
            if step is tree.Step.TEXT:
                self._add(_folded(node.text_content or ""))
                continue
            if tag == "br" or layout.display_of(tag, node) != "inline":
                self._add(" ")
            if step is tree.Step.OPEN:
                starts.append(self._length)
            else:
                self._spans.append((node, starts.pop(), self._length))

    def _add(self, text: str) -> None:
        if text := text.lstrip(" ") if self._parts[-1].endswith(" ") else text:
            self._parts.append(text)
            self._length += len(text)


def _folded(text: str) -> str:
    return _SPACES.sub(" ", text).casefold()


def _words_of(argument: str) -> str:
    if argument.startswith(('"', "'")):
        argument = argument[1:-1]
    return _folded(_ESCAPE.sub(_unescaped, argument)).strip()


def _unescaped(escape: re.Match[str]) -> str:
    return chr(min(int(escape[1], 16), sys.maxunicode)) if escape[1] else escape[2] or ""
