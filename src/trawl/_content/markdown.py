"""HTML to Markdown.

The converter is given a plain copy of the tree. Left to itself it drops what is nested deeply,
flattens code in tables, fills in any colspan, and lets a site's text pass for markup.
"""

import html
import re
from collections.abc import Iterator

import html_to_markdown
from selectolax.lexbor import LexborNode

from trawl._content import urls
from trawl._content.layout import BLOCKS
from trawl._content.tree import Step, text_of, walk

_OPTIONS = html_to_markdown.ConversionOptions(
    extract_metadata=False, compact_tables=True, autolinks=False, bullets="-"
)
_MAX_DEPTH = 100
# Unclosed tags pile up. Past this depth they are flattened, so that what is in them has room.
_DEEP = 24
_MAX_INDENTS = 12  # of one kind of list or quote, in a deep place
_NEXT_BLOCK = "</div><div>"
_MAX_CELLS = 200_000  # in all the tables of a page, once their rows are equally wide
_MAX_SPAN = 50

_TABLE_PARTS = frozenset({"table", "caption", "thead", "tbody", "tfoot", "tr", "td", "th"})
_KEPT = _TABLE_PARTS | (
    {"p", "blockquote", "ul", "ol", "li", "dl", "dt", "dd", "h1", "h2", "h3", "h4", "h5", "h6"}
    | {"a", "b", "strong", "i", "em", "del", "s", "code"}
)
_RENAMED = dict.fromkeys(BLOCKS - _KEPT - {"pre", "hr", "textarea"}, "div") | dict.fromkeys(
    ("kbd", "samp", "tt"), "code"
)
_AROUND_CODE = frozenset({"ul", "ol", "li", "dl", "dd", "blockquote"})
_LEAVES = frozenset({"pre", "svg", "select", "textarea", "img", "br", "hr"})
_PERMALINKS = ("¶", "#", "§", "🔗", "\u200b")
_LANGUAGE = re.compile(
    r"(?:^|\s)(?:language-|lang-|highlight-(?:source-)?|brush:\s*|sourceCode\s+)([\w+#-]+)",
    re.ASCII,
)
_NO_LANGUAGE = ("default", "none", "text", "plaintext")

# Text that would read as markup passes the converter as noncharacters, and is escaped after it.
_MARKUP = re.compile(r"[*`]|<(?![\s\d=])|\\(?!\w)|(?<![^\W_])_|(?<=\])\(|&(?=#?\w+;)")
_STAND_INS = {character: chr(0xFDD0 + n) for n, character in enumerate("*`<\\_(&")}
_ESCAPES = {stand_in: f"\\{character}" for character, stand_in in _STAND_INS.items()}
_STAND_IN = re.compile(f"[{''.join(_ESCAPES)}]")
# Code passes it as one word a line, which it indents as the block's place requires.
_CODE_LINE = re.compile("\ufde0(\\d+)\ufde0 *")
_RESERVED = re.compile("[\ufdd0-\ufdef]")


def markdown_of(root: LexborNode, base: urls.Base) -> str:
    copy = _PlainCopy(base, _holders_of_code(root))
    markdown = html_to_markdown.convert("".join(copy.of(root)), _OPTIONS).content or ""
    markdown = _STAND_IN.sub(lambda found: _ESCAPES[found[0]], markdown)
    return _CODE_LINE.sub(lambda found: copy.code_lines[int(found[1])], markdown)


class _PlainCopy:
    """A copy of a tree as simple HTML, with only what the converter turns into good Markdown."""

    def __init__(self, base: urls.Base, holders_of_code: set[int]) -> None:
        self.code_lines: list[str] = []
        self._base = base
        self._holders_of_code = holders_of_code
        self._cells_left = _MAX_CELLS
        self._open: list[str] = []  # the tags that are open in the copy
        self._grids: list[bool] = []  # for each open table, whether it stays one

    def of(self, root: LexborNode) -> Iterator[str]:
        endings: list[str | None] = []  # what each open element ends with; None is its end tag
        for step, tag, node in walk(root, _LEAVES):
            if step is Step.TEXT:
                yield self._text(node)
            elif step is Step.OPEN:
                if tag == "table":
                    self._grids.append(len(self._open) < _MAX_DEPTH and self._is_grid(node))
                name = self._name(tag, node)
                if name is None:
                    endings.append("")
                    yield self._leaf(tag, node)
                elif name == "div" and len(self._open) >= _DEEP and self._open[-1] == name:
                    endings.append(_NEXT_BLOCK)
                    yield _NEXT_BLOCK
                else:
                    endings.append(None)
                    self._open.append(name)
                    yield f"<{name}{self._attributes(name, node)}>"
            else:
                if tag == "table":
                    self._grids.pop()
                ending = endings.pop()
                yield f"</{self._open.pop()}>" if ending is None else ending

    def _name(self, tag: str, node: LexborNode) -> str | None:
        """What an element is in the copy. None leaves only its content."""
        name = tag if tag in _KEPT else _RENAMED.get(tag)
        if name is None:
            return None
        if tag in _TABLE_PARTS:
            if self._grids and self._grids[-1]:
                return tag
            name = "div"
        if len(self._open) >= _MAX_DEPTH or "code" in self._open:
            return None
        if name == "a" and (self._url(node, "href") is None or _is_permalink(node)):
            return None
        if len(self._open) >= _DEEP and name not in BLOCKS and name in self._open:
            return None
        if len(self._open) >= _DEEP and self._open.count(name) >= _MAX_INDENTS:
            return "div"
        # A fence cannot stand inside a line.
        if node.mem_id in self._holders_of_code and name not in _AROUND_CODE:
            return "div"
        return name

    def _attributes(self, name: str, node: LexborNode) -> str:
        if name == "a":
            return f' href="{self._url(node, "href")}"'
        if name == "ol":
            return f' start="{_number(node, "start", 10**6)}"'
        if name in ("td", "th"):
            return f' colspan="{_span(node, "colspan")}" rowspan="{_span(node, "rowspan")}"'
        return ""

    def _text(self, node: LexborNode) -> str:
        text = node.text_content or ""
        if text in _PERMALINKS and node.parent is not None and _is_permalink(node.parent):
            return ""
        return _plain(text) if "code" in self._open else _escaped(text)

    def _leaf(self, tag: str, node: LexborNode) -> str:
        if tag == "pre":
            return self._code_block(node)
        if tag == "img":
            alt = _escaped(node.attrs.get("alt") or "")
            source = self._url(node, "src") or self._url(node, "data-src")
            return f'<img src="{source}" alt="{alt}">' if source else alt
        if tag in ("br", "hr"):
            return f"<{tag}>"
        return " " if tag in BLOCKS and len(self._open) >= _MAX_DEPTH else ""

    def _code_block(self, pre: LexborNode) -> str:
        code = text_of(pre).removesuffix("\n")
        if not code.strip() or _is_line_numbers(pre):
            return ""
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
        first = len(self.code_lines)
        self.code_lines += [fence + _language(pre), *re.split("\r\n?|\n", code), fence]
        words = (f"\ufde0{n}\ufde0" for n in range(first, len(self.code_lines)))
        return f"<p>{'<br>'.join(words)}</p>"

    def _is_grid(self, table: LexborNode) -> bool:
        """Whether Markdown can hold a table. One that lays out a page becomes blocks."""
        if table.mem_id in self._holders_of_code or _holds_a_table(table):
            return False
        rows = table.css("tr")
        width = max((sum(_span(cell, "colspan") for cell in row.iter()) for row in rows), default=0)
        tall = sum(_span(cell, "colspan") for cell in table.css('[rowspan]:not([rowspan="1"])'))
        cells = len(rows) * (width + min(tall, _MAX_SPAN * width))
        # Real cells are paid for by the page's size; only padding draws on the allowance.
        padding = cells - len(table.css("td, th"))
        if padding > self._cells_left:
            return False
        self._cells_left -= padding
        return True

    def _url(self, node: LexborNode, attribute: str) -> str | None:
        value = node.attrs.get(attribute)
        url = self._base.resolve(value) if value else None
        if url is None or not url.startswith(("http:", "https:", "mailto:", "tel:", "ftp:")):
            return None
        return html.escape(url)


def _plain(text: str) -> str:
    return html.escape(_RESERVED.sub("\ufffd", text))


def _escaped(text: str) -> str:
    text = _RESERVED.sub("\ufffd", text)
    return html.escape(_MARKUP.sub(lambda found: _STAND_INS[found[0]], text))


def _holders_of_code(root: LexborNode) -> set[int]:
    holders: set[int] = set()
    for pre in root.css("pre"):
        node = pre.parent
        while node is not None and node.mem_id not in holders:
            holders.add(node.mem_id)
            node = None if node.mem_id == root.mem_id else node.parent
    return holders


def _holds_a_table(table: LexborNode) -> bool:
    return any(child.css_first("table") for child in table.iter() if child.is_element_node)


def _is_permalink(node: LexborNode) -> bool:
    """Whether this is the mark that a heading shows under the pointer."""
    return node.tag == "a" and "#" in (node.attrs.get("href") or "") and node.text() in _PERMALINKS


def _is_line_numbers(pre: LexborNode) -> bool:
    return bool(re.search("lineno|gutter", _classes_around(pre))) and (
        "".join(pre.text().split()).isdigit()
    )


def _language(pre: LexborNode) -> str:
    code = pre.css_first("code")
    inner = "" if code is None else code.attrs.get("class") or ""
    names = _LANGUAGE.findall(f"{inner} {_classes_around(pre)}")
    return names[0].lower() if names and names[0] not in _NO_LANGUAGE else ""


def _classes_around(node: LexborNode) -> str:
    """Those of an element and of the wrappers that a highlighter puts around it."""
    classes: list[str] = []
    around: LexborNode | None = node
    while around is not None and around.tag not in ("body", "html") and len(classes) < 8:
        classes.append(around.attrs.get("class") or "")
        if around.tag not in ("pre", "div", "figure", "code", *_TABLE_PARTS):
            break
        around = around.parent
    return " ".join(classes)


def _span(cell: LexborNode, name: str) -> int:
    return max(1, _number(cell, name, _MAX_SPAN)) if cell.is_element_node else 0


def _number(node: LexborNode, name: str, most: int) -> int:
    value = (node.attrs.get(name) or "").strip()
    return min(int(value[:9]), most) if value.isascii() and value.isdigit() else 1
