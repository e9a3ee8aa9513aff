"""HTML tables as rows by column name."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Callable, Container, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from trawl._content import layout, tree
from trawl._content.text import one_line, shorten

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

Table = list[dict[str, str]]
_Read = Callable[["LexborNode"], str]

MAX_SLOTS = 2_000_000  # rows times columns, in all of a page's tables
MAX_NESTING = 20  # each level reads the text of all those in it
_MAX_COLSPAN = 1000  # as in the HTML standard
_LONGEST_NAME = 200
_LONGEST_REPEATED = 100
_SPAN = re.compile(r"\s*+\+?0*(\d{1,9})", re.ASCII)
_SECTION_ORDER = {"thead": 0, "tbody": 1, "tfoot": 2}


class _PlacedCell(NamedTuple):
    start: int  # its first column, and the one after its last
    end: int
    last_row: int  # within its section
    text: str
    is_header: bool


class _Row(NamedTuple):
    cells: list[_PlacedCell]  # from left to right, with those that reach down from the rows above
    is_in_head: bool


def tables_in(root: LexborNode) -> list[Table]:
    """One for each table element, in document order. Past a limit, raises ValueError."""
    tables, room = [], MAX_SLOTS
    for table in _tables_below(root):
        if (found := _grid(table, tree.text_of, room)) is None:
            raise ValueError(
                f"The tables have more than {MAX_SLOTS:,} cells, once the merged ones are "
                "resolved. Read one element's tables, or select the rows with css()."
            )
        rows, columns = found
        room -= len(rows) * len(columns)
        tables.append(_by_name(rows, columns))
    return tables


def grid_of(table: LexborNode, read: _Read, room: int) -> list[list[str]] | None:
    """A header and the other rows, equally wide, or None if they need more cells than `room`."""
    if (found := _grid(table, read, room)) is None:
        return None
    rows, columns = found
    grid, before = [], set[int]()
    if rows and _has_labels_beside_values(rows):
        grid.append([""] * len(columns))
    for row in rows:
        # A merged cell is repeated, unless it is long or heads a group of rows.
        cells = [
            cell._replace(end=cell.start + 1, text="" if id(cell) in before else cell.text)
            if len(cell.text) > _LONGEST_REPEATED or len(row.cells) == 1
            else cell
            for cell in row.cells
        ]
        grid.append(_texts(row._replace(cells=cells), columns))
        before = {id(cell) for cell in row.cells}
    return grid


def _has_labels_beside_values(rows: list[_Row]) -> bool:
    return not _count_header_rows(rows) and any(cell.is_header for cell in rows[0].cells)


def _grid(table: LexborNode, read: _Read, room: int) -> tuple[list[_Row], list[int]] | None:
    """The rows, and the columns that are shown: those in which a cell starts."""
    rows: list[_Row] = []
    starts: set[int] = set()
    for row in _rows_of(table, read):
        rows.append(row)
        starts.update(cell.start for cell in row.cells)
        if len(rows) * len(starts) > room:
            return None
    return rows, sorted(starts)


def column_names(names: Sequence[str]) -> list[str]:
    """A missing name becomes `column_N`, and a repeated one gets `_N`, by its position."""
    keys: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        key = name or f"column_{position}"
        while key in keys:
            key = f"{key}_{position}"
        keys[key] = None
    return list(keys)


def _tables_below(root: LexborNode) -> list[LexborNode]:
    tables = root.css("table")
    depths: dict[int, int] = {}
    for table in tables:
        outer = table.parent
        while outer is not None and outer.tag != "table":
            outer = outer.parent
        depths[table.mem_id] = 1 + (0 if outer is None else depths.get(outer.mem_id, 0))
        if depths[table.mem_id] > MAX_NESTING:
            raise ValueError(
                f"Tables are nested more than {MAX_NESTING} deep. Read one element's tables."
            )
    return tables


def _shown(parent: LexborNode, tags: Container[str]) -> Iterator[LexborNode]:
    for child in parent.iter():
        if (tag := child.tag or "") in tags and layout.display_of(tag, child) != "none":
            yield child


def _rows_of(table: LexborNode, read: _Read) -> Iterator[_Row]:
    sections = list(_shown(table, _SECTION_ORDER))
    # A script can put rows right in the table, which the parser would not.
    for section in sorted([table, *sections], key=lambda n: _SECTION_ORDER.get(n.tag or "", 1)):
        cells: list[_PlacedCell] = []
        for number, row in enumerate(_shown(section, ["tr"])):
            cells = _place(row, number, [cell for cell in cells if cell.last_row >= number], read)
            if cells:
                yield _Row(cells, section.tag == "thead")


def _place(
    row: LexborNode, number: int, from_above: list[_PlacedCell], read: _Read
) -> list[_PlacedCell]:
    """Put each of a row's cells in the next free column."""
    cells, column, waiting = [], 0, from_above[::-1]
    for node in _shown(row, ["td", "th"]):
        while waiting and waiting[-1].start <= column:
            cells.append(waiting.pop())
            column = cells[-1].end
        end = column + min(_span(node, "colspan") or 1, _MAX_COLSPAN)
        if waiting:
            end = min(end, waiting[-1].start)  # cells that overlap are a page's mistake
        last_row = number + (_span(node, "rowspan") or MAX_SLOTS) - 1  # 0 is "to the end"
        cells.append(_PlacedCell(column, end, last_row, read(node), node.tag == "th"))
        column = end
    return cells + waiting[::-1]


def _span(cell: LexborNode, name: str) -> int:
    found = _SPAN.match(cell.attrs.get(name) or "")
    return int(found[1]) if found else 1


def _by_name(rows: list[_Row], columns: list[int]) -> Table:
    count = _count_header_rows(rows)
    header = [_texts(row, columns) for row in rows[:count]]
    names = column_names([_name([texts[n] for texts in header]) for n in range(len(columns))])
    repeats = {tuple(texts) for texts in header}  # of the header, as long tables have
    return [
        dict(zip(names, texts, strict=True))
        for row in rows[count:]
        for texts in [_texts(row, columns)]
        if not (_is_header(row) and tuple(texts) in repeats)
    ]


def _texts(row: _Row, columns: list[int]) -> list[str]:
    texts = [""] * len(columns)
    for cell in row.cells:
        first, end = (bisect.bisect_left(columns, edge) for edge in (cell.start, cell.end))
        texts[first:end] = [cell.text] * (end - first)
    return texts


def _is_header(row: _Row) -> bool:
    """Its cells are all `th`, except for empty ones before them, as in a corner."""
    cells = list(itertools.dropwhile(lambda cell: not (cell.is_header or cell.text), row.cells))
    while len(cells) > 2 and not (cells[-1].is_header or cells[-1].text):
        cells.pop()  # above buttons; but one `th` and an empty cell are a label with no value
    return bool(cells) and all(cell.is_header for cell in cells)


def _count_header_rows(rows: list[_Row]) -> int:
    if in_head := sum(row.is_in_head for row in rows):
        return in_head
    count = 0
    for row in itertools.takewhile(_is_header, rows):
        if count and len(row.cells) == 1 < len(rows[count - 1].cells):
            break  # it heads a group of rows
        count += 1
    return count if count < len(rows) else min(count, 1)


def _name(texts: list[str]) -> str:
    """A column's headers from top to bottom."""
    parts = (one_line(text[: _LONGEST_NAME + 1]) for text in dict.fromkeys(texts))
    return shorten(" / ".join(filter(None, parts)), _LONGEST_NAME)
