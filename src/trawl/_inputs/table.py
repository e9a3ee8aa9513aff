"""Rows of cells: which is the header, which column holds the URLs, and what each row asks for."""

import collections
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

from trawl._content.tables import column_names
from trawl._content.text import printable, shorten
from trawl._content.urls import without_credentials
from trawl._inputs.entries import (
    BLANK,
    Entry,
    Source,
    UrlScore,
    is_blank_or_comment,
    unwrapped,
    url_score,
)
from trawl._model.errors import ConfigError

SAMPLE_ROWS = 200
_COLUMNS_TRIED = 32  # by name, and as many by content

_URL_NAME = re.compile(
    r"(?:(?:page|start|seed|target|site|web|website|product|company)[ _-]?)?"
    r"(?:ur[li]|link|href|loc|site|website|domain|host|hostname|homepage|page|address)(?:e?s)?"
)
_NO_NAME = re.compile(r"^\d|[@/]|\w\.\w")


@attrs.define(slots=False)
class Row:
    """One row of a table. A cell past its end is empty."""

    number: int
    cells: list[str]
    too_long: bool = False
    links: Mapping[int, str] = attrs.field(factory=dict)  # behind a workbook's cells, by column

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def weight(self, column: int) -> UrlScore:
        return UrlScore.LINK if column in self.links else url_score(self.cell(column))

    @functools.cached_property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @functools.cached_property
    def names(self) -> int:
        """How many of the cells could name a column."""
        return sum(bool(cell) and not _NO_NAME.search(cell) for cell in self.cells)

    @functools.cached_property
    def has_scheme(self) -> bool:
        return bool(self.links) or any(
            cell.startswith(("http://", "https://")) for cell in self.cells
        )


@attrs.frozen
class TableLayout:
    """A guess at a table's URL column and header, with the evidence for it."""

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


def values_confirm_name(rank: int, found: Sequence[int]) -> bool:
    """Whether a column holds the URLs that its name promises. An "address" may be a street."""
    return not found or max(found) >= (UrlScore.POSSIBLE if rank > 1 else UrlScore.HOST)


def find_layout(sample: Sequence[Row], wanted: str | None) -> TableLayout | None:
    """The best column: one named like URLs, else the one fullest of them, else the leftmost."""
    rows = [row for row in sample if not row.too_long and any(row.cells)]
    layouts = (_layout(rows, column, wanted) for column in _likely_columns(rows, wanted))
    return max(
        (layout for layout in layouts if layout.name_rank or (layout.weight and wanted is None)),
        key=lambda layout: (layout.name_rank, layout.weight),
        default=None,
    )


def no_such_column(source: Source, names: Iterable[str]) -> ConfigError:
    known = shorten(printable(without_credentials(", ".join(filter(None, names)))), 200)
    remedy = f"Give --column one of: {known}." if known else "It has no header; drop --column."
    return ConfigError(f"{source.name} has no column {source.settings.column!r}. {remedy}")


def read(rows: Iterable[Row], layout: TableLayout, source: Source) -> Iterator[Entry]:
    header = layout.header or Row(0, [])
    keys = column_names(header.cells)
    blank = {key: "" for n, key in enumerate(keys) if header.cells[n] and n != layout.column}
    for row in rows:
        if row.too_long:
            yield source.too_long(row.number, row.cell(0))
            continue
        if row.number <= header.number or (row.cells == header.cells and not row.links):
            continue
        if not any(row.cells) or _is_comment(row, layout.column):
            continue
        data = blank.copy()
        for n, cell in enumerate(row.cells):
            if cell and (n != layout.column or row.links.get(n, cell) != cell):
                data[keys[n] if n < len(keys) else f"column_{n + 1}"] = cell
        if text := row.links.get(layout.column) or row.cell(layout.column):
            yield source.entry(row.number, text, data)
        else:
            yield source.invalid(row.number, ", ".join(row.cells), "its URL cell is empty", data)


def cells_of(texts: Iterable[str]) -> list[str]:
    return [text.strip(BLANK) for text in texts]


def _likely_columns(rows: Sequence[Row], wanted: str | None) -> list[int]:
    """One pass over the cells, since a layout takes a pass over the rows for each column."""
    ranks: dict[int, int] = {}
    weights: collections.Counter[int] = collections.Counter()
    for row in rows:
        for n, cell in enumerate(row.cells):
            if cell and (weight := row.weight(n)):
                weights[n] += weight
            if cell and not row.has_scheme and (rank := name_rank(cell, wanted)):
                ranks[n] = max(rank, ranks.get(n, 0))
    by_name = sorted(ranks, key=lambda n: (-ranks[n], -weights[n], n))
    by_content = sorted(weights, key=lambda n: (-weights[n], n))
    return sorted({*by_name[:_COLUMNS_TRIED], *by_content[:_COLUMNS_TRIED]})


def _layout(rows: Sequence[Row], column: int, wanted: str | None) -> TableLayout:
    weights = {row.number: row.weight(column) for row in rows if not _is_comment(row, column)}
    header = _header(rows, column, weights, wanted)
    start = header.number if header else 0
    body = [row for row in rows if row.number in weights and row.number > start]
    url_rows = [row for row in body if weights[row.number]]
    rank = name_rank(header.cell(column), wanted) if header else 0
    found = [weights[row.number] for row in body if row.cell(column)]
    if wanted is None and not values_confirm_name(rank, found):
        rank = 0
    return TableLayout(column, header, rank, sum(weights[row.number] for row in url_rows), url_rows)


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
            row.names,
            gaps_above[row.number],  # a blank row sets a title apart
        ),
        default=None,
    )


def _is_comment(row: Row, column: int) -> bool:
    """`#12` or `#ff0000` in front of a URL is data."""
    first = row.cells[0]
    if not first or not is_blank_or_comment(first) or column in row.links:
        return False
    return column == 0 or first.startswith(("# ", "// ")) or not row.cell(column)
