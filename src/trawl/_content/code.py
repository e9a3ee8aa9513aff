"""Code blocks as highlighters write them: their lines, line numbers and language."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trawl._content import layout

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_CODE = f'pre, code, [{layout.SPACES}="code"]'
# Elements that a style sheet makes into lines, perhaps with no line break between them.
_LINE = re.compile(r"(?:^|\s)(?:(?:code|token|ec|cm|view|highlight)-)?line(?:\s|$)")
# Lines of code, and columns of line numbers, that may have no `pre` around them.
_WITHOUT_PRE = "div.token-line, div.cm-line, td:is(.blob-code, .blob-num, .linenos, .gutter)"
_COPY_BUTTON = '.highlight > .copybutton, pre + button[class*="copy" i]'
_IN_CODE = '[class*="line"], [class*="ln"], [class*="gutter"], [data-line], [data-linenos], button'
_NUMBERS = re.compile(r"line-?(?:no|num)|gutter|hljs-ln-n|blob-num|(?:^|\s)lnt?(?:\s|$)")
_NUMBER_COLUMN = re.compile("lineno|gutter")
_DIGITS = re.compile(r"[\d\s]*")
_WRAPPERS = frozenset({"pre", "div", "figure", "code", "table", "tbody", "tr", "td"})
_MAX_WRAPPERS = 8
_MAX_NODES = 50  # that are searched for text; nested lines would each read all the others
_MAX_CLASSES = 500  # characters; each block in a wrapper reads them again
_LANGUAGE = re.compile(
    r"(?:^|\s)(?:language-|lang-|highlight-(?:source-)?|brush:\s*|sourceCode\s+)([\w+#-]+)",
    re.ASCII,
)
_NO_LANGUAGE = ("default", "none", "text", "plaintext", "undefined")


def mark(root: LexborNode) -> None:
    """Mark the lines of code blocks, and hide their line numbers and buttons."""
    for node in root.css(_WITHOUT_PRE):
        holder = node.parent.parent if node.tag == "td" and node.parent else node.parent
        if _NUMBERS.search(node.attrs.get("class") or ""):
            _hide_if_numbers(node)
        elif holder is not None:
            holder.attrs[layout.SPACES] = "code"
    for button in root.css(_COPY_BUTTON):
        button.attrs[layout.DISPLAY] = "none"
    seen: set[int] = set()
    for block in root.css(_CODE):
        if block.mem_id not in seen:
            seen.update(inner.mem_id for inner in block.css(_CODE))
            _mark_block(block)


def language_of(block: LexborNode) -> str:
    """As the block, the `code` in it or a highlighter's wrappers name it, or ""."""
    inner = block.css_first("code")
    for node in [*([] if inner is None else [inner]), *_with_wrappers(block)]:
        named = node.attrs.get("data-language") or node.attrs.get("data-lang")
        if found := _LANGUAGE.search(f"lang-{named}" if named else _classes_of(node)):
            return "" if found[1] in _NO_LANGUAGE else found[1].lower()
    return ""


def is_line_numbers(block: LexborNode, text: str) -> bool:
    """Whether a block only numbers the lines of the one beside it."""
    classes = map(_classes_of, _with_wrappers(block))
    return bool(_DIGITS.fullmatch(text)) and any(map(_NUMBER_COLUMN.search, classes))


def _mark_block(block: LexborNode) -> None:
    lines = 0
    for node in block.css(_IN_CODE):
        classes = node.attrs.get("class") or ""
        if node.tag == "button":
            node.attrs[layout.DISPLAY] = "none"
        elif _LINE.search(classes) or ("data-line" in node.attrs and node.tag in ("span", "div")):
            lines += node.mem_id != block.mem_id
            _mark_line(node)
        elif _NUMBERS.search(classes) or "data-linenos" in node.attrs:
            _hide_if_numbers(node)
    laid_out = sum(
        layout.display_of(child.tag or "", child) == "block" for child in _elements(block)
    )
    if block.tag == "code" and max(lines, laid_out) > 1:
        block.attrs[layout.DISPLAY], block.attrs[layout.SPACES] = "block", "code"


def _mark_line(line: LexborNode) -> None:
    if line.attrs.get(layout.DISPLAY) == "none":
        return
    line.attrs[layout.DISPLAY] = "block"
    if not _has_text(line) and not _is_beside_a_line_break(line):
        line.attrs[layout.ROLE] = "br"


def _elements(parent: LexborNode) -> Iterator[LexborNode]:
    return (child for child in parent.iter() if child.is_element_node)


def _has_text(line: LexborNode) -> bool:
    nodes = itertools.islice(line.traverse(include_text=True), _MAX_NODES)
    return any(node.tag in ("-text", "br") for node in nodes)


def _is_beside_a_line_break(line: LexborNode) -> bool:
    return any(node is not None and node.tag in ("-text", "br") for node in (line.prev, line.next))


def _hide_if_numbers(node: LexborNode) -> None:
    # A class such as Prism's `line-numbers` on the block itself only turns them on.
    is_in_hidden = node.parent is not None and node.parent.attrs.get(layout.DISPLAY) == "none"
    if is_in_hidden or (node.tag not in ("pre", "code") and _DIGITS.fullmatch(node.text())):
        node.attrs[layout.DISPLAY] = "none"


def _classes_of(wrapper: LexborNode) -> str:
    return (wrapper.attrs.get("class") or "")[:_MAX_CLASSES]


def _with_wrappers(node: LexborNode) -> list[LexborNode]:
    nodes = [node]
    while len(nodes) < _MAX_WRAPPERS and nodes[-1].tag in _WRAPPERS:
        parent = nodes[-1].parent
        if parent is None or parent.tag in ("body", "html"):
            break
        nodes.append(parent)
    return nodes
