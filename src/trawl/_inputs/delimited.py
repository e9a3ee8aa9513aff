"""Text lists: one URL a line, or cells between separators.

Cells are split by the rules of CSV, except that a quote that does not close is an ordinary
character. The csv module would let one stray quote swallow every later line.
"""

import collections
import re
from collections.abc import Iterator, Mapping, Sequence

import attrs

from trawl._inputs import table
from trawl._inputs.entries import Entry, Line, Source, UrlScore, is_blank_or_comment, url_score
from trawl._inputs.table import Row, TableLayout, cells_of

_SEPARATORS = "\t|;,^~ "  # among equals, the first wins
_ONE_WORD = re.compile(r'\s*[^\s"]+(?:\s+#.*|\s*)')  # one word, and perhaps a comment
_PARAMETER = re.compile(r"[\w.%:\[\]-]+=")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)

_MAX_LINES_IN_ROW = 10_000
_OPENING = re.compile(r' *"')
_QUOTED = re.compile(r'((?:[^"]++|"")*+)(" *)?')


def read(sample: Sequence[Line], lines: Iterator[Line], source: Source) -> Iterator[Entry]:
    separators = _SEPARATORS
    if sample and (hint := _EXCEL_HINT.fullmatch(sample[0].text)):
        separators, sample = hint[1], sample[1:]
        next(lines)
        source = attrs.evolve(source, tabular=True)
    wanted = source.settings.column
    if found := _find_table(sample, separators, source, wanted):
        separator, layout = found
        rows = split_rows(lines, separator, source.settings.max_line_size)
        return table.read(rows, layout, source)
    header = _list_header(sample, source, wanted)
    if (
        wanted is not None
        and not header
        and not all(is_blank_or_comment(line.text) for line in sample)
    ):
        found = _find_table(sample, separators, source, None)
        header = found[1].header if found else _list_header(sample, source, None)
        raise table.no_such_column(source, header.cells if header else ())
    return _read_list(lines, header.number if header else 0, source)


def _read_list(lines: Iterator[Line], header_number: int, source: Source) -> Iterator[Entry]:
    for number, text, too_long in lines:
        if too_long:
            yield source.too_long(number, text)
        elif number > header_number and not is_blank_or_comment(text) and text != '""':
            # Backslashes in quotes are JSON's way to write a slash.
            yield source.entry(number, text.replace("\\/", "/") if text[0] == '"' else text, {})


def _list_header(sample: Sequence[Line], source: Source, wanted: str | None) -> Row | None:
    """In a plain list, a first line that is no URL is a mistake unless it is named like one."""
    rows = [Row(n, table.cells_of([text]), too_long) for n, text, too_long in sample]
    layout = table.find_layout(rows, wanted)
    return layout.header if layout and (layout.name_rank or source.tabular) else None


def _find_table(
    sample: Sequence[Line], separators: str, source: Source, wanted: str | None
) -> tuple[str, TableLayout] | None:
    whole_urls = {line.number: line.text for line in sample if url_score(line.text)}
    tables = []
    for separator in separators:
        if not any(separator in line.text for line in sample):
            continue
        rows = list(split_rows(iter(sample), separator, source.settings.max_line_size))
        layout = table.find_layout(rows, wanted)
        if layout is None:
            continue
        if not _has_header(layout, separator):
            if wanted is not None or not _has_columns(layout, separator, whole_urls, source):
                continue
            layout = attrs.evolve(layout, header=None, name_rank=0)
        tables.append((separator, layout))
    return max(tables, key=_table_rank, default=None)


def _table_rank(found: tuple[str, TableLayout]) -> tuple[int, ...]:
    separator, layout = found
    clean = sum(" " not in row.cell(layout.column) for row in layout.url_rows)
    return separator != " ", layout.name_rank, layout.header is not None, layout.weight, clean


def _has_header(layout: TableLayout, separator: str) -> bool:
    """Whether the header is one, and not a title that happens to contain the separator."""
    if layout.header is None or len(layout.header.cells) < 2:
        return False
    width, _ = _usual_width(layout.url_rows)
    if separator == " ":
        return bool(layout.name_rank) and width == len(layout.header.cells)
    if layout.name_rank:
        return layout.name_rank > 1 or width != 1
    return width > 1 and (layout.column > 0 or width == len(layout.header.cells))


def _has_columns(
    layout: TableLayout, separator: str, whole_urls: Mapping[int, str], source: Source
) -> bool:
    """Whether lines with no header are rows, and not URLs that contain the separator."""
    rows = layout.url_rows
    if layout.column > 0:
        sure = separator != " " or layout.weight == UrlScore.URL * len(rows)
        return sure and len(rows) > len(whole_urls)
    if separator == " " or len(rows) < len(whole_urls):
        return False
    if separator == "\t":
        return any(row.filled > 1 for row in rows)
    width, share = _usual_width(rows)
    if width < 2 or share < 0.75:
        return False
    split = [row for row in rows if len(row.cells) > 1]
    one_word = [row for row in split if _ONE_WORD.fullmatch(whole_urls.get(row.number, ""))]
    is_spreadsheet = source.tabular and separator in ",;"
    # As in `/shop/;id=1`.
    if 2 * sum(any(map(_PARAMETER.match, row.cells[1:])) for row in one_word) >= len(split):
        return is_spreadsheet and separator == ","
    has_one_name = layout.header is not None and layout.name_rank > 0 and layout.header.filled == 1
    return (
        is_spreadsheet
        or len(one_word) < len(split)
        or any(
            (row.cells[0].endswith("/") and separator != "~" and not has_one_name)
            or not row.cells[-1]
            or any(cell.startswith(("http://", "https://")) for cell in row.cells[1:])
            for row in split
        )
    )


def _usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it."""
    for width, count in collections.Counter(len(row.cells) for row in rows).most_common(1):
        return width, count / len(rows)
    return 0, 0.0


class _Lookahead:
    """Lines that can be looked at before they are taken."""

    def __init__(self, lines: Iterator[Line]) -> None:
        self._lines = lines
        self._seen: collections.deque[Line] = collections.deque()

    def take(self) -> Line | None:
        return self._seen.popleft() if self._seen else next(self._lines, None)

    def peek(self, distance: int) -> Line | None:
        if distance == len(self._seen) and (line := next(self._lines, None)):
            self._seen.append(line)
        return self._seen[distance] if distance < len(self._seen) else None


def split_rows(lines: Iterator[Line], separator: str, max_size: int) -> Iterator[Row]:
    ahead = _Lookahead(lines)
    while line := ahead.take():
        if line.too_long:
            yield Row(line.number, [line.text], too_long=True)
            continue
        if '"' in line.text and not line.text.startswith("# "):
            cells = cells_of(_split_quoted(line.text, separator, ahead, max_size))
        else:
            cells = cells_of(line.text.split(separator))
        yield Row(line.number, list(filter(None, cells)) if separator == " " else cells)


def _split_quoted(text: str, separator: str, ahead: _Lookahead, room: int) -> Iterator[str]:
    position = 0
    while position <= len(text):
        opening = _OPENING.match(text, position)
        if opening and (closed := _close(text, opening.end(), separator, ahead, room)):
            cell, text, end = closed
        else:
            end = text.find(separator, position)
            end = len(text) if end < 0 else end
            cell = text[position:end]
        yield cell
        room -= len(cell)
        position = end + 1


def _close(
    text: str, position: int, separator: str, ahead: _Lookahead, room: int
) -> tuple[str, str, int] | None:
    """A quoted cell's content, the line on which it ends, and where."""
    parts: list[str] = []
    while (quoted := _QUOTED.match(text, position)) and not quoted[2]:
        line = ahead.peek(len(parts))
        parts.append(quoted[1])
        room -= len(quoted[1])
        if line is None or line.too_long or room < 0 or len(parts) > _MAX_LINES_IN_ROW:
            return None
        text, position = line.text, 0
    assert quoted is not None  # the pattern also matches nothing
    end = quoted.start(2) + 1 if separator == " " else quoted.end()
    if text[end : end + 1] not in ("", separator):
        return None
    for _ in parts:
        ahead.take()
    return "\n".join([*parts, quoted[1]]).replace('""', '"'), text, end
