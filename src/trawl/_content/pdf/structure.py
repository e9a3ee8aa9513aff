"""Headings, paragraphs, lists, code and tables, from where words stand.

Distances are in ems: multiples of the size of a line's font.
"""

import collections
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from trawl._content import layout
from trawl._content.pdf.words import HYPHEN, Word

_SPACE = 0.15  # the narrowest
_COLUMN_GAP = 1.198  # just under that of a table with 6 points of padding and a 10-point font
_COLUMN_GAP_IN_CODE = 1.21  # just over two spaces
_SCRIPT_SHIFT = 0.12
_LINE_SHIFT = 0.6
_PARAGRAPH_STEP = 1.65  # from one baseline to the next
_SENTENCE_STEP = 2.6  # within a sentence, as in double spacing
_ROW_STEP = 3.5
_NARROWEST_PROSE = 15
_HEADING_SCALE = 1.15
_MAX_HEADING_LINES = 3
_MAX_COLUMNS = 40
_MAX_INDENT = 200

_MARKER = re.compile(r"[•◦▪▫●○■‣\uf0b7\uf0a7]|(?P<number>\d{1,3})[.)]", re.ASCII)
_LEADER = "....."  # in a table of contents
_LETTERS = re.compile(r"[^\W\d_]+")
_BROKEN_WORD = re.compile(rf"\b([^\W\d_]++){HYPHEN} ([^\W\d_]+)")


class _Line:
    def __init__(self, words: list[Word]) -> None:
        self.words = words
        self.left = min(word.left for word in words)
        self.right = max(word.right for word in words)
        largest = max(words, key=lambda word: word.font.size)
        self.size, self.baseline = largest.font.size, largest.baseline
        self.usual_size = _commonest_size(words)
        self.text = "".join(word.text for word in words)
        prose = sum(len(word.text) for word in words if not word.font.is_monospace)
        self.is_code = prose < len(self.text) / 20  # a glyph may come from another font
        self.marker = _MARKER.fullmatch(words[0].text) if self._starts_apart() else None
        self.cells = [words[:1]]
        for before, word in itertools.pairwise(words):
            least = _COLUMN_GAP_IN_CODE if before.font.is_monospace else _COLUMN_GAP
            is_far = _gap(before, word) > least * self.size
            if is_far and not (self.marker and before is words[0]):
                self.cells.append([])
            self.cells[-1].append(word)

    def _starts_apart(self) -> bool:
        return len(self.words) > 1 and _is_spaced(*self.words[:2])

    def step_to(self, below: "_Line") -> float:
        return (self.baseline - below.baseline) / self.size


def html_of(title: str, pages: Sequence[list[Word]]) -> str:
    writer = _HtmlWriter([word for words in pages for word in words])
    blocks = (writer.block(lines) for words in pages for lines in _blocks(_lines(words)))
    head = f"<title>{escape(title)}</title>" if title else ""
    return f"{head}<body>{''.join(blocks)}".replace("</ul><ul>", "").replace("</ol><ol>", "")


def _commonest_size(words: Iterable[Word]) -> float:
    counts = collections.Counter[float]()
    for word in words:
        counts[word.font.size] += len(word.text)
    return max(counts, key=lambda size: (counts[size], size), default=0)


def _gap(one: Word, other: Word) -> float:
    return max(other.left - one.right, one.left - other.right)  # a line may run from the right


def _is_spaced(before: Word, word: Word) -> bool:
    return word.follows_space or _gap(before, word) > _SPACE * before.font.size


def _lines(words: list[Word]) -> Iterator[_Line]:
    line: list[Word] = []
    for word in words:
        if not line:
            largest = word
        size = max(word.font.size, largest.font.size)
        if abs(word.baseline - largest.baseline) > _LINE_SHIFT * size:
            yield _Line(line)
            line, largest = [], word
        elif word.font.size > largest.font.size:
            largest = word
        line.append(word)
    if line:
        yield _Line(line)


def _blocks(lines: Iterable[_Line]) -> list[list[_Line]]:
    blocks: list[list[_Line]] = []
    for line in lines:
        if blocks and _continues(blocks[-1][-1], line):
            blocks[-1].append(line)
        elif len(blocks) > 1 and _is_a_wrapped_cell(blocks[-2][-1], blocks[-1], line):
            between = blocks.pop()
            blocks[-1] += [*between, line]
        else:
            blocks.append([line])
    return blocks


def _is_a_wrapped_cell(above: _Line, between: list[_Line], below: _Line) -> bool:
    """Whether lines are the rest of a cell, between two rows of one table."""
    lines = [above, *between, below]
    return (
        min(len(above.cells), len(below.cells)) > 1
        and all(len(line.cells) == 1 for line in between)
        and all(0 < one.step_to(other) < _SENTENCE_STEP for one, other in itertools.pairwise(lines))
        and _columns(lines) is not None
    )


def _continues(above: _Line, line: _Line) -> bool:
    step = above.step_to(line)
    if (above.is_code and line.is_code) or min(len(above.cells), len(line.cells)) > 1:
        return 0 < step < _ROW_STEP
    wraps = _wraps(above, line, line.right)
    is_mid_sentence = wraps and above.text[-1] not in ".:!?" and line.text[0].islower()
    return (
        0 < step < (_SENTENCE_STEP if is_mid_sentence else _PARAGRAPH_STEP)
        and abs(above.usual_size - line.usual_size) < 0.12 * line.size
        and len(above.cells) == len(line.cells)
        and not (line.marker and (above.marker or not wraps))
        and (wraps or line.is_code == above.is_code)
    )


def _wraps(above: _Line, line: _Line, right: float) -> bool:
    """Whether `above` ends only because the next word had no room."""
    right = max(right, above.right)
    first = itertools.takewhile(lambda word: not word.follows_space, line.words[1:])
    needed = sum(word.right - word.left for word in (line.words[0], *first)) + line.size
    is_prose = right - above.left > _NARROWEST_PROSE * line.size and _LEADER not in above.text
    return above.words[-1].text.endswith(HYPHEN) or (is_prose and above.right + needed > right)


def _columns(rows: list[_Line]) -> list[float] | None:
    """Where each column ends, if the cells stand in columns with a gap between them."""
    ends: list[float] = []
    for left, right in sorted(_extent(cell) for row in rows for cell in row.cells):
        if ends and left < ends[-1]:
            ends[-1] = max(ends[-1], right)
        else:
            ends.append(right)
    return ends if 1 < len(ends) == max(len(row.cells) for row in rows) <= _MAX_COLUMNS else None


def _extent(cell: list[Word]) -> tuple[float, float]:
    return min(word.left for word in cell), max(word.right for word in cell)


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF"


def _shown(text: str) -> str:
    return escape(text.replace(HYPHEN, "-"), quote=False)


class _HtmlWriter:
    """Writes blocks. The whole document tells it what a heading is, and which words exist."""

    def __init__(self, words: list[Word]) -> None:
        body = _commonest_size(word for word in words if not word.font.is_monospace)
        sizes = {word.font.size for word in words if word.font.size >= body * _HEADING_SCALE}
        self._levels = {size: min(n, 6) for n, size in enumerate(sorted(sizes, reverse=True), 1)}
        text = " ".join(word.text for word in words).lower()
        self._known = set(_LETTERS.findall(_BROKEN_WORD.sub("", text)))
        self._is_hyphenated = any(a + b in self._known for a, b in _BROKEN_WORD.findall(text))

    def block(self, lines: list[_Line]) -> str:
        first = lines[0]
        if all(line.is_code for line in lines):
            return f"<pre>{''.join(_code(lines))}</pre>"
        if len(lines) > 1 and (columns := _columns(lines)):
            return f"<table>{''.join(self._row(line, columns) for line in lines)}</table>"
        if len(lines) <= _MAX_HEADING_LINES and (level := self._levels.get(first.usual_size)):
            return f"<h{level}>{self._paragraph(lines)}</h{level}>"
        if first.marker is None:
            return f"<p>{self._paragraph(lines)}</p>"
        item = self._paragraph([_Line(first.words[1:]), *lines[1:]])
        if number := first.marker["number"]:
            marker = f"<span {layout.ROLE}=marker>{first.marker[0]}</span>"
            return f"<ol><li value={number}>{marker} {item}</ol>"
        return f"<ul><li>{item}</ul>"

    def _row(self, line: _Line, columns: list[float]) -> str:
        cells = [""] * len(columns)
        for cell in line.cells:
            column = next(n for n, end in enumerate(columns) if _extent(cell)[1] <= end)
            cells[column] += f" {_inline(cell, line)}"
        return "<tr>" + "".join(f"<td>{cell}" for cell in cells)

    def _paragraph(self, lines: list[_Line]) -> str:
        right = max(line.right for line in lines)
        parts: list[str] = []
        for line, below in itertools.pairwise(lines):
            words, last, following = line.words, line.words[-1], below.words[0].text
            if len(line.cells) > 1 or not _wraps(line, below, right):
                joint = "<br>"
            elif last.text.endswith((HYPHEN, "-")) and last.text != "-":
                joint = ""
                if self._is_one_word(last.text, following):
                    words = [*words[:-1], last._replace(text=last.text[:-1])]
            else:
                joint = "" if _is_wide(last.text[-1]) and _is_wide(following[0]) else " "
            parts += _inline(words, line), joint
        return "".join([*parts, _inline(lines[-1].words, lines[-1])])

    def _is_one_word(self, head: str, tail: str) -> bool:
        """Whether a hyphen is only there for the end of the line, and is not the word's own."""
        if not (broken := _BROKEN_WORD.search(f"{head} {tail}".lower())):
            return False
        are_words = all(part in self._known for part in broken.groups())
        is_likely = self._is_hyphenated and tail[0].islower() and not are_words
        return is_likely or "".join(broken.groups()) in self._known


def _inline(words: list[Word], line: _Line) -> str:
    parts: list[str] = []
    before = None
    for (url, tag), run in itertools.groupby(words, lambda word: (word.url, _tag(word, line))):
        text = ""
        for word in run:
            text += " " * (before is not None and _is_spaced(before, word)) + _shown(word.text)
            before = word
        html = f"<{tag}>{text.lstrip()}</{tag}>" if tag else text.lstrip()
        parts += " " * text.startswith(" "), f'<a href="{escape(url)}">{html}</a>' if url else html
    return "".join(parts)


def _tag(word: Word, line: _Line) -> str | None:
    """A script is smaller than the largest word of its line, and off that word's baseline."""
    shift = (word.baseline - line.baseline) / line.size
    if word.font.size < line.size and abs(shift) > _SCRIPT_SHIFT:
        return "sup" if shift > 0 else "sub"
    return "code" if word.font.is_monospace else None


def _code(lines: list[_Line]) -> Iterator[str]:
    margin = min(line.left for line in lines)
    steps = [above.step_to(line) for above, line in itertools.pairwise(lines)]
    usual = min(steps, default=0)
    for line, step in zip(lines, [0, *steps], strict=True):
        yield "\n" * (bool(step) + (step > 1.6 * usual))
        end = margin
        for word in line.words:
            width = max((word.right - word.left) / len(word.text), 1)
            spaces = min(round((word.left - end) / width), _MAX_INDENT)
            yield " " * max(spaces, word.follows_space and word is not line.words[0])
            yield _shown(word.text)
            end = word.right
