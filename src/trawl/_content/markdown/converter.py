"""What each element of a tree is in Markdown."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from trawl._content import code, forms, formulas, images, layout, tables, tree, urls
from trawl._content.markdown import blocks, inline
from trawl._content.markdown.inline import LinkStyle, Span, SpanKind, Style

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_EMPHASIS = {"b": inline.BOLD, "strong": inline.BOLD, "i": inline.ITALIC, "em": inline.ITALIC}
_CODE = frozenset({"code", "kbd", "samp", "tt"})
_LEAVES = frozenset({"pre", "svg", "select"})
_SCHEMES = ("http:", "https:", "mailto:", "tel:", "ftp:")
_BOXES = ("[x]", "[ ]")
_GAPS = ("", " ", "\t", "  \n")  # from the weakest to the strongest
_BREAK = _GAPS[-1]

_MAX_PADDING = 50_000  # the cells of a page's tables that are not its own, as under a rowspan
# A table with one of these lays out a page, or has what no cell can hold.
_NOT_IN_A_GRID = (
    f'table, pre, h1, [{layout.SPACES}="code"], :is(table, thead, tbody, tfoot, tr) > '
    ":not(caption, colgroup, thead, tbody, tfoot, tr, td, th, script, style, template, :empty)"
)


def markdown_of(root: LexborNode, base: urls.Base) -> str:
    return _Converter(base).convert(root)


class _Converter:
    """Gathers spans until a block ends. In a table's cell or a heading, blocks make one line."""

    def __init__(self, base: urls.Base, *, is_cell: bool = False) -> None:
        self._base = base
        self._blocks = blocks.BlockWriter()
        self._padding_left = _MAX_PADDING
        self._spans: list[Span] = []
        self._gap = ""  # held back until more follows
        self._edge = ""  # the role of an element that began or ended since the last text
        # For each open element, what to do at its end.
        self._endings: list[list[Callable[[], object]]] = []
        self._skipped = 0  # the depth within an element that has been written whole
        self._styles: tuple[Style, ...] = ()
        self._linked: set[tuple[LinkStyle, str]] = set()
        self._lists = [blocks.List()]
        self._is_cell = is_cell
        self._level = 0  # of the heading
        self._in_code = False
        self._keeps_lines = False

    def convert(self, root: LexborNode) -> str:
        for step, tag, node in tree.walk(root, _LEAVES):
            if self._skipped:
                self._skipped += (step is tree.Step.OPEN) - (step is tree.Step.CLOSE)
                if self._skipped:
                    continue
            if step is tree.Step.TEXT:
                self._add_lines(node.text_content or "")
            elif step is tree.Step.OPEN:
                self._endings.append([])
                self._open(tag, node)
            else:
                for ending in reversed(self._endings.pop()):
                    ending()
        self._flush()
        return self._blocks.markdown()

    def _until_end(self, name: str, value: object) -> None:
        """Set an attribute for as long as the element is open."""
        before = getattr(self, name)
        self._endings[-1].append(lambda: setattr(self, name, before))
        setattr(self, name, value)

    def _open(self, tag: str, node: LexborNode) -> None:
        display = layout.display_of(tag, node)
        if display == "formula":
            self._add_formula(node)
            return
        if layout.keeps_spaces(tag, node):
            if tag == "pre" or node.attrs.get(layout.SPACES) == "code":
                self._add_code_block(node)
                return
            self._until_end("_keeps_lines", True)
        if display == "block" or tag in ("td", "th"):
            self._open_block(tag, node)
        elif display == "cell":
            self._separate("\t")
            self._endings[-1].append(lambda: self._separate("\t"))
        if role := tree.role_of(tag, node):
            self._open_role(role, node)
        if tag == "a":
            self._open_link(node)
        elif tag == "img":
            self._add_image(node)
        elif tag in _CODE:
            self._until_end("_in_code", True)
        elif tag in _EMPHASIS and not self._in_code:
            self._open_style(_EMPHASIS[tag])

    def _open_block(self, tag: str, node: LexborNode) -> None:
        self._end_block()
        endings = self._endings[-1]
        if self._is_cell or self._level:
            pass
        elif tag in _HEADINGS:
            self._until_end("_level", _HEADINGS[tag])
            endings.append(self._flush)
        elif tag in ("ul", "ol", "menu"):
            self._lists.append(_list_of(tag, node))
            endings.append(self._lists.pop)
        elif tag in ("li", "blockquote"):
            self._open_container(tag, node)
        elif tag == "table":
            self._add_table(node)
        elif tag == "hr":
            self._blocks.add_rule()
        endings.append(self._end_block)

    def _open_container(self, tag: str, node: LexborNode) -> None:
        self._flush()
        if tag == "blockquote":
            self._blocks.open_quote()
        else:
            if (items := self._lists[-1]).number is not None:
                items.number = _number(node, "value", items.number)
            self._blocks.open_item(items)
        self._endings[-1] += self._blocks.close, self._flush

    def _open_role(self, role: str, node: LexborNode) -> None:
        match role:
            case "br":
                self._add_break()
                return
            case "marker":
                self._skipped = 1  # the list writes its own
            case "input":
                value = forms.value_of(node)
                self._add_apart(value, SpanKind.MARKUP if forms.is_box(node) else SpanKind.TEXT)
            case "select":
                choices = forms.choices_of(node)
                self._add_apart(", ".join(choices if "multiple" in node.attrs else choices[:1]))
            case "sup" | "sub":
                before = self._gap or (self._spans[-1].text[-1] if self._spans else "")
                first, last = tree.script_marks(role, node, before)
                self._add_text(first)
                self._endings[-1] += lambda: self._note_edge(role), lambda: self._add_text(last)
                return
            case "del":
                self._open_style(inline.STRUCK)
        self._note_edge(role)
        self._endings[-1].append(lambda: self._note_edge(role))

    def _open_style(self, style: Style) -> None:
        if style not in self._styles:
            self._until_end("_styles", (*self._styles, style))

    def _open_link(self, node: LexborNode) -> None:
        href = node.attrs.get("href")
        if href and "#" in href and tree.text_of(node, max_steps=12) in tree.PERMALINKS:
            self._skipped = 1  # the mark that a heading shows under the pointer
        elif href and (url := self._base.resolve(href)) and url.startswith(_SCHEMES):
            others = (style for style in self._styles if not isinstance(style, LinkStyle))
            self._until_end("_styles", (*others, LinkStyle(url, node.mem_id)))

    def _add_image(self, node: LexborNode) -> None:
        alt = node.attrs.get("alt") or ""
        if url := images.source_of(node, self._base):
            self._add(SpanKind.MARKUP, "!" + inline.link(alt, url))
        else:
            self._add_apart(alt)

    def _add_formula(self, node: LexborNode) -> None:
        tex, is_block = formulas.tex_of(node)
        if is_block:
            self._end_block()
            self._endings[-1].append(self._end_block)
        if tex:
            self._add(SpanKind.MARKUP, tex)

    def _add_code_block(self, node: LexborNode) -> None:
        self._skipped = 1
        self._flush()
        text = tree.text_of(node).removesuffix("\n")
        if text.strip() and not code.is_line_numbers(node, text):
            self._blocks.add(blocks.fenced(text, code.language_of(node)))

    def _add_table(self, table: LexborNode) -> None:
        """One that Markdown cannot hold is left to the walk, and its cells become blocks."""
        if not _is_a_grid(table):
            return
        own = len(table.css("td, th"))
        rows = tables.grid_of(table, self._one_line, own + self._padding_left)
        self._padding_left -= self._padding_left if rows is None else sum(map(len, rows)) - own
        if rows is None:
            return
        self._skipped = 1
        self._flush()
        for caption in table.css("caption"):
            if text := markdown_of(caption, self._base).removesuffix("\n"):
                self._blocks.add(text)
        if any(map(any, rows)):
            self._blocks.add(blocks.table(rows))

    def _one_line(self, cell: LexborNode) -> str:
        converter = _Converter(self._base, is_cell=True)
        converter._styles = tuple(style for style in self._styles if style == inline.STRUCK)
        return converter.convert(cell).removesuffix("\n")

    def _add_lines(self, text: str) -> None:
        if self._keeps_lines:
            *lines, text = text.split("\n")
            for line in lines:
                self._add_text(line)
                self._add_break()
        self._add_text(text)

    def _add_text(self, text: str, kind: SpanKind = SpanKind.TEXT) -> None:
        text = inline.SPACES.sub(" ", text)
        if text.startswith(" "):
            self._separate(" ")
        if words := text.strip(" "):
            self._add(SpanKind.CODE if self._in_code else kind, words)
            self._gap = " " * text.endswith(" ")

    def _add_apart(self, text: str, kind: SpanKind = SpanKind.TEXT) -> None:
        if text:
            self._add_text(f" {text} ", kind)

    def _add(self, kind: SpanKind, text: str) -> None:
        if self._spans:
            last = self._spans[-1]
            if self._gap or (self._edge and tree.would_merge(self._edge, last.text[-1], text[0])):
                self._spans.append(_gap_between(last, kind, self._styles, self._gap or " "))
        self._spans.append(Span(kind, text, self._styles))
        self._gap = self._edge = ""

    def _note_edge(self, role: str) -> None:
        self._edge = role

    def _separate(self, gap: str) -> None:
        self._gap = max(self._gap, gap, key=_GAPS.index)

    def _add_break(self) -> None:
        if self._is_cell or self._level or self._gap == _BREAK:
            self._end_block()
        else:
            self._gap = _BREAK

    def _end_block(self) -> None:
        # A task's box belongs to the text after it, even if that is in a block of its own.
        is_box = len(self._spans) == 1 and self._spans[0].text in _BOXES
        if self._is_cell or self._level or (is_box and self._spans[0].kind is SpanKind.MARKUP):
            self._separate(" ")
        else:
            self._flush()

    def _flush(self) -> None:
        if self._spans:
            spans = self._without_repeated_links(self._spans)
            text = inline.paragraph(spans, starts_line=not (self._is_cell or self._level))
            self._blocks.add(inline.heading(self._level, text) if self._level else text)
            self._spans = []
        self._gap = ""

    def _without_repeated_links(self, spans: list[Span]) -> list[Span]:
        """A link around a card is written on its first picture, heading and paragraph."""
        kind = "heading" if self._level else "picture"
        if not self._level and any(span.kind in (SpanKind.TEXT, SpanKind.CODE) for span in spans):
            kind = "paragraph"
        links = {(s, kind) for span in spans for s in span.styles if isinstance(s, LinkStyle)}
        repeated = {link for link, _ in links & self._linked}
        self._linked |= links
        if not repeated:
            return spans
        return [
            span._replace(styles=tuple(style for style in span.styles if style not in repeated))
            for span in spans
        ]


def _gap_between(last: Span, kind: SpanKind, styles: tuple[Style, ...], gap: str) -> Span:
    shared = tuple(style for style in styles if style in last.styles)
    if gap == _BREAK:
        return Span(SpanKind.BREAK, gap, shared)
    is_in_code = last.kind is kind is SpanKind.CODE and last.styles == styles
    return Span(SpanKind.CODE if is_in_code else SpanKind.SPACE, gap, shared)


def _is_a_grid(table: LexborNode) -> bool:
    if table.attrs.get("role") in ("presentation", "none"):
        return False
    if any(child.css_first(_NOT_IN_A_GRID) for child in table.iter() if child.is_element_node):
        return False
    return len(table.css("tr")) > 1 or table.css_first("p, h2, h3, ul, ol") is None


def _list_of(tag: str, node: LexborNode) -> blocks.List:
    if tag != "ol":
        return blocks.List()
    if "reversed" not in node.attrs:
        return blocks.List(_number(node, "start", 1))
    count = sum(child.tag == "li" for child in node.iter())
    return blocks.List(_number(node, "start", count), step=-1)


def _number(node: LexborNode, name: str, default: int) -> int:
    found = re.fullmatch(r"\s*(\d{1,8})\s*", node.attrs.get(name) or "", re.ASCII)
    return int(found[1]) if found else default
