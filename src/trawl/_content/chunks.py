"""Splitting Markdown for an index: at headings, then between blocks, and only then within one."""

from __future__ import annotations

import functools
import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import attrs

from trawl._content.text import one_line, shorten

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_LONGEST_HEADING = 200  # each chunk of its section repeats it
_LONGEST_PARSED = 2000  # of a heading, with its markup
_CONTAINERS = ("bullet_list_open", "ordered_list_open", "list_item_open", "blockquote_open")
_LINK = r"!?\[(?:[^\[\]\n]|!\[[^\[\]\n]*+\]\([^\s)]*+\))*+\]\((?:(?!!?\[)\S)*+"
# Ever smaller parts of a block. Each takes the spaces before it, and no link is cut if it fits.
_LINES = re.compile(r"\n*+[^\n]++")
_SENTENCES = re.compile(rf"\s*+(?:{_LINK}|[^.!?。\uff01\uff1f]|[.!?](?!\s))*+[.!?。\uff01\uff1f]?")
_WORDS_AND_LINKS = re.compile(rf"\s*+(?:{_LINK}|\S)++")
_LINKS = re.compile(rf"\s*+(?:{_LINK}|(?:(?!{_LINK})\S)++)")  # with no space between them
_WORDS = re.compile(r"\s*+\S++")
_CUTS = (_LINES, _SENTENCES, _WORDS_AND_LINKS, _LINKS, _WORDS)
_BLANK = re.compile(r" *+(?:>(?: ++|\Z))*+")  # also within a quote


@attrs.frozen
class Chunk:
    """A part of a page's Markdown, with the headings that it stands under, the highest first."""

    url: str
    headings: tuple[str, ...]
    text: str

    @property
    def hash(self) -> str:
        """The SHA-256 of `text`, in hexadecimal."""
        return hashlib.sha256(self.text.encode()).hexdigest()


@attrs.frozen
class _Block:
    """A block of Markdown, by its lines."""

    token: Token
    start: int
    end: int
    children: list[_Block] = attrs.Factory(list)

    @property
    def level(self) -> int:
        """That of a heading, or 0."""
        return int(self.token.tag[1]) if self.token.type == "heading_open" else 0


def chunks_of(markdown: str, url: str, max_chars: int) -> list[Chunk]:
    if max_chars < 1:
        raise ValueError(f"max_chars must be 1 or more, not {max_chars}.")
    markdown = re.sub("\r\n?", "\n", markdown)
    lines, chunks = markdown.split("\n"), list[Chunk]()
    for headings, blocks in _sections(_blocks(markdown), lines):
        packer = _Packer(lines, max_chars)
        packer.add_blocks(blocks, blocks[0].start, blocks[-1].end)
        chunks += (Chunk(url, headings, text) for text in packer.finish())
    return chunks


@functools.cache
def _parser(*, inline: bool) -> MarkdownIt:
    from markdown_it import MarkdownIt  # slow to import

    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 100})
    # As a definition, a line such as `[1]: text` would be in no block.
    parser.enable(["table", "strikethrough"]).disable("reference")
    return parser if inline else parser.disable("inline")


def _blocks(markdown: str) -> list[_Block]:
    top: list[_Block] = []
    siblings = [top]  # at each depth
    for token in _parser(inline=False).parse(markdown):
        if token.map and token.level < len(siblings):
            block = _Block(token, token.map[0], token.map[1])
            del siblings[token.level + 1 :]
            siblings[-1].append(block)
            if token.type in _CONTAINERS:
                siblings.append(block.children)
    return top


def _sections(
    blocks: Sequence[_Block], lines: Sequence[str]
) -> Iterator[tuple[tuple[str, ...], list[_Block]]]:
    """Each heading path with its blocks. A heading that opens with a lower one goes with that."""
    path: dict[int, str] = {}
    section: list[_Block] = []
    for block in blocks:
        if block.level:
            if section and not 0 < section[-1].level < block.level:
                yield tuple(path.values()), section
                section = []
            path = {level: text for level, text in path.items() if level < block.level}
            path[block.level] = _heading_text(lines[block.start])
        section.append(block)
    if section:
        yield tuple(path.values()), section


def _heading_text(markdown: str) -> str:
    """Without markup, and without a link such as `¶` to the heading itself."""
    parts: list[str] = []
    link_start = 0
    for token in _parser(inline=True).parse(markdown[:_LONGEST_PARSED])[1].children or ():
        if token.type == "link_open":
            link_start = len(parts)
        elif token.type == "link_close" and not re.search(r"\w", "".join(parts[link_start:])):
            del parts[link_start:]
        else:
            parts.append(token.content)
    return shorten(one_line("".join(parts)), _LONGEST_HEADING)


class _Packer:
    """Fills the chunks of one section. Whatever fits in a chunk by itself is not cut."""

    def __init__(self, lines: Sequence[str], max_chars: int) -> None:
        self._lines = lines
        self._max_chars = max_chars
        self._chunks: list[str] = []
        self._parts: list[str] = []
        self._room = max_chars

    def finish(self) -> list[str]:
        self._end_chunk()
        return self._chunks

    def add_blocks(self, blocks: Sequence[_Block], start: int, end: int) -> None:
        """Add the lines from `start` to `end`. Those between two blocks go with the second."""
        for block in blocks:
            first, stop = start, end if block is blocks[-1] else block.end
            text, start = "".join(f"\n{line}" for line in self._lines[first:stop]), stop
            if self._add_whole(text):
                continue
            if block.children:
                self.add_blocks(block.children, first, stop)
            elif not self._add_in_parts(block):
                self._add_cut(text, _CUTS)

    def _add_whole(self, text: str) -> bool:
        """False if it is too long for any chunk. It starts with the gap before it."""
        size = len(text)
        if size > self._room or not self._parts:
            if (size := len(_alone(text))) > self._max_chars:
                return False
            self._end_chunk()
            size += len(text) - len(text.rstrip("\n >"))  # a gap at its end stays, if more follows
        if text:
            self._parts.append(text)
            self._room -= size
        return True

    def _add_cut(self, text: str, patterns: Sequence[re.Pattern[str]]) -> None:
        if not patterns:
            text = text.strip()
            for start in range(0, len(text), self._max_chars):
                self._end_chunk()
                self._add_whole(text[start : start + self._max_chars])
            return
        for part in patterns[0].findall(text):
            if not self._add_whole(part):
                self._add_cut(part, patterns[1:])

    def _add_in_parts(self, block: _Block) -> bool:
        """False unless it is a code block or a table, with room to repeat its fence or header."""
        if block.token.type == "fence":
            return self._add_code(block.token)
        return block.token.type == "table_open" and self._add_table(block)

    def _add_code(self, token: Token) -> bool:
        lines = token.content.removesuffix("\n").split("\n")
        head, tail = f"{token.markup}{token.info}\n", f"\n{token.markup}"
        if (width := self._width_within(head, tail)) is None:
            return False
        fitting = re.compile(rf".{{1,{width}}}\Z|.{{0,{width - 1}}} |.{{1,{width}}}")
        self._add_rows(head, (row for line in lines for row in fitting.findall(line) or [""]), tail)
        return True

    def _add_table(self, block: _Block) -> bool:
        lines = [line[line.find("|") :] for line in self._lines[block.start : block.end]]
        head = f"{lines[0]}\n{lines[1]}\n"
        width = self._width_within(head, "")
        if width is None or all(len(row) > width for row in lines[2:]):
            return False
        for fits, rows in itertools.groupby(lines[2:], lambda row: len(row) <= width):
            if fits:
                self._add_rows(head, rows, "")
            else:
                self._add_cut("\n\n" + "\n".join(rows), _CUTS)
        return True

    def _width_within(self, head: str, tail: str) -> int | None:
        """The room for rows in a chunk. None if repeating these would take most of it."""
        width = self._max_chars - len(head) - len(tail)
        return width if 4 * width >= self._max_chars else None

    def _add_rows(self, head: str, rows: Iterable[str], tail: str) -> None:
        """Each part is a code block or table of its own, outside any list or quote."""
        part: list[str] = []
        frame = len(head) + len(tail) - 1  # each row brings a line end, but the last needs none
        size = frame + len("\n\n") * bool(self._parts)
        for row in rows:
            if size + 1 + len(row) > self._room:
                self._add_part(head, part, tail)
                self._end_chunk()
                part, size = [], frame
            part.append(row)
            size += 1 + len(row)
        self._add_part(head, part, tail)
        self._end_chunk()

    def _add_part(self, head: str, rows: Sequence[str], tail: str) -> None:
        if rows:
            self._parts += "\n\n", head, "\n".join(rows), tail

    def _end_chunk(self) -> None:
        if text := _alone("".join(self._parts)):
            self._chunks.append(text)
        self._parts, self._room = [], self._max_chars


def _alone(text: str) -> str:
    """Without blank lines around it, or the indent of list items that began before it."""
    lines, indent = [], len(text)
    for line in itertools.dropwhile(_BLANK.fullmatch, text.split("\n")):
        if line.strip(" "):
            indent = min(indent, len(line) - len(line.lstrip(" ")))
        lines.append(line[indent:])
    while lines and _BLANK.fullmatch(lines[-1]):
        lines.pop()
    return "\n".join(lines).rstrip()
