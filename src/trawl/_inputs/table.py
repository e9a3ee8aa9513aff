"""Rows of cells: which is the header, which column holds the URLs, and what each row asks for."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

from trawl._content.text import printable, shorten
from trawl._content.urls import without_credentials
from trawl._inputs.entries import BLANK, Entry, Likeness, Origin, is_remark, likeness, unwrapped
from trawl._model.errors import SetupError

SAMPLE_ROWS = 200

_URL_NAME = re.compile(
    r"(?:(?:page|start|seed|target|site|web|website|product|company)[ _-]?)?"
    r"(?:ur[li]|link|href|loc|site|website|domain|host|hostname|homepage|page|address)(?:e?s)?"
)
_NO_NAME = re.compile(r"^\d|[@/]|\w\.\w")


@attrs.define(slots=False)
class Row:
    number: int
    cells: list[str]
    too_long: bool = False

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @functools.cached_property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @functools.cached_property
    def has_scheme(self) -> bool:
        return any(cell.startswith(("http://", "https://")) for cell in self.cells)


@attrs.frozen
class Layout:
    column: int = 0
    header: Row | None = None
    name_rank: int = 0
    weight: int = 0
    url_rows: Sequence[Row] = ()  # those of the sample that have a URL in the column


def name_rank(name: str, wanted: str | None) -> int:
    """How well a column's name says that it holds the URLs; 0 if it does not."""
    if wanted is not None and name == wanted:
        return 3
    name = unwrapped(name).strip("#: ").casefold()
    if wanted is not None:
        return 2 * (name == wanted.strip("#: ").casefold())
    return 2 if name == "url" else int(bool(_URL_NAME.fullmatch(name)))


def lives_up_to(rank: int, found: Sequence[int]) -> bool:
    """Whether values bear out their column's name. An "address" may be a street, or a file."""
    return not found or max(found) >= (Likeness.POSSIBLE if rank > 1 else Likeness.HOST)


def find_layout(sample: Sequence[Row], wanted: str | None) -> Layout | None:
    """The best column: one named like URLs, else the one fullest of them, else the leftmost."""
    rows = [row for row in sample if not row.too_long and any(row.cells)]
    columns = {n for row in rows for n, cell in enumerate(row.cells) if cell}
    layouts = (_layout(rows, column, wanted) for column in sorted(columns))
    return max(
        (layout for layout in layouts if layout.name_rank or (layout.weight and wanted is None)),
        key=lambda layout: (layout.name_rank, layout.weight),
        default=None,
    )


def no_such_column(origin: Origin, names: Iterable[str]) -> SetupError:
    known = shorten(printable(without_credentials(", ".join(filter(None, names)))), 200)
    remedy = f"Give --column one of: {known}." if known else "It has no header; drop --column."
    return SetupError(f"{origin.name} has no column {origin.settings.column!r}. {remedy}")


def read(rows: Iterable[Row], layout: Layout, origin: Origin) -> Iterator[Entry]:
    header = layout.header or Row(0, [])
    keys = _keys(header.cells)
    blank = {key: "" for n, key in enumerate(keys) if header.cells[n] and n != layout.column}
    for row in rows:
        if row.too_long:
            yield origin.too_long(row.number, row.cell(0))
            continue
        if row.number <= header.number or row.cells == header.cells:
            continue
        if not any(row.cells) or _is_comment(row, layout.column):
            continue
        data = blank.copy()
        for n, cell in enumerate(row.cells):
            if cell and n != layout.column:
                data[keys[n] if n < len(keys) else f"column_{n + 1}"] = cell
        if text := row.cell(layout.column):
            yield origin.entry(row.number, text, data)
        else:
            yield origin.invalid(row.number, ", ".join(row.cells), "its URL cell is empty", data)


def cells_of(texts: Iterable[str]) -> list[str]:
    return [text.strip(BLANK) for text in texts]


def _layout(rows: Sequence[Row], column: int, wanted: str | None) -> Layout:
    weights = {
        row.number: likeness(row.cell(column)) for row in rows if not _is_comment(row, column)
    }
    header = _header(rows, column, weights, wanted)
    start = header.number if header else 0
    body = [row for row in rows if row.number in weights and row.number > start]
    url_rows = [row for row in body if weights[row.number]]
    rank = name_rank(header.cell(column), wanted) if header else 0
    found = [weights[row.number] for row in body if row.cell(column)]
    if wanted is None and not lives_up_to(rank, found):
        rank = 0
    return Layout(column, header, rank, sum(weights[row.number] for row in url_rows), url_rows)


def _header(
    rows: Sequence[Row], column: int, weights: Mapping[int, int], wanted: str | None
) -> Row | None:
    candidates = []
    widest_with_url = 0
    for row in rows:
        name = row.cell(column)
        rank = name_rank(name, wanted)
        # A title may hold a URL too, but it is narrower than the header below it.
        if rank and row.filled > widest_with_url and not row.has_scheme:
            candidates.append(row)
        elif weights.get(row.number) or (row.has_scheme and row.number in weights):
            widest_with_url = max(widest_with_url, row.filled)
        elif not widest_with_url and row.number in weights and name and not _NO_NAME.search(name):
            candidates.append(row)
    gaps_above = {row.number: row.number - position for position, row in enumerate(rows)}
    return max(
        candidates,
        key=lambda row: (
            row.filled > 1,
            name_rank(row.cell(column), wanted),
            sum(bool(cell) and not _NO_NAME.search(cell) for cell in row.cells),
            gaps_above[row.number],  # a blank row sets a title apart
        ),
        default=None,
    )


def _is_comment(row: Row, column: int) -> bool:
    """`#12` or `#ff0000` in front of a URL is data."""
    first = row.cells[0]
    if not first or not is_remark(first):
        return False
    return column == 0 or first.startswith(("# ", "// ")) or not row.cell(column)


def _keys(names: Sequence[str]) -> list[str]:
    keys: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        key = name or f"column_{position}"
        while key in keys:
            key = f"{key}_{position}"
        keys[key] = None
    return list(keys)
