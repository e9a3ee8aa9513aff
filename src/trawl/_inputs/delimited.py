"""Text with one URL a line, or with cells between separators: which it is, and how to read it."""

import collections
import re
from collections.abc import Iterator, Mapping, Sequence

import attrs

from trawl._inputs import table
from trawl._inputs.cells import split_rows
from trawl._inputs.entries import Entry, Likeness, Origin, is_remark, likeness
from trawl._inputs.lines import Line
from trawl._inputs.table import Layout, Row

_SEPARATORS = "\t|;,^~ "  # among equals, the first wins
_UNBROKEN = re.compile(r'\s*[^\s"]+(?:\s+#.*|\s*)')  # one word, and perhaps a comment
_PARAMETER = re.compile(r"[\w.%:\[\]-]+=")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)


def read(sample: Sequence[Line], lines: Iterator[Line], origin: Origin) -> Iterator[Entry]:
    separators = _SEPARATORS
    if sample and (hint := _EXCEL_HINT.fullmatch(sample[0].text)):
        separators, sample = hint[1], sample[1:]
        next(lines)
        origin = attrs.evolve(origin, tabular=True)
    wanted = origin.settings.column
    if found := _find_table(sample, separators, origin, wanted):
        separator, layout = found
        rows = split_rows(lines, separator, origin.settings.max_line_size)
        return table.read(rows, layout, origin)
    header = _list_header(sample, origin, wanted)
    if wanted is not None and not header and not all(is_remark(line.text) for line in sample):
        found = _find_table(sample, separators, origin, None)
        header = found[1].header if found else _list_header(sample, origin, None)
        raise table.no_such_column(origin, header.cells if header else ())
    return _read_list(lines, header.number if header else 0, origin)


def _read_list(lines: Iterator[Line], header_number: int, origin: Origin) -> Iterator[Entry]:
    for number, text, too_long in lines:
        if too_long:
            yield origin.too_long(number, text)
        elif number > header_number and not is_remark(text) and text != '""':
            # Backslashes in quotes are JSON's way to write a slash.
            yield origin.entry(number, text.replace("\\/", "/") if text[0] == '"' else text, {})


def _list_header(sample: Sequence[Line], origin: Origin, wanted: str | None) -> Row | None:
    """In a plain list, a first line that is no URL is a mistake unless it is named like one."""
    rows = [Row(n, table.cells_of([text]), too_long) for n, text, too_long in sample]
    layout = table.find_layout(rows, wanted)
    return layout.header if layout and (layout.name_rank or origin.tabular) else None


def _find_table(
    sample: Sequence[Line], separators: str, origin: Origin, wanted: str | None
) -> tuple[str, Layout] | None:
    whole_urls = {line.number: line.text for line in sample if likeness(line.text)}
    tables = []
    for separator in separators:
        if not any(separator in line.text for line in sample):
            continue
        rows = list(split_rows(iter(sample), separator, origin.settings.max_line_size))
        layout = table.find_layout(rows, wanted)
        if layout is None:
            continue
        if not _has_header(layout, separator):
            if wanted is not None or not _has_columns(layout, separator, whole_urls, origin):
                continue
            layout = attrs.evolve(layout, header=None, name_rank=0)
        tables.append((separator, layout))
    return max(tables, key=_merit, default=None)


def _merit(found: tuple[str, Layout]) -> tuple[int, ...]:
    separator, layout = found
    clean = sum(" " not in row.cell(layout.column) for row in layout.url_rows)
    return separator != " ", layout.name_rank, layout.header is not None, layout.weight, clean


def _has_header(layout: Layout, separator: str) -> bool:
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
    layout: Layout, separator: str, whole_urls: Mapping[int, str], origin: Origin
) -> bool:
    """Whether lines with no header are rows, and not URLs that contain the separator."""
    rows = layout.url_rows
    if layout.column > 0:
        sure = separator != " " or layout.weight == Likeness.URL * len(rows)
        return sure and len(rows) > len(whole_urls)
    if separator == " " or len(rows) < len(whole_urls):
        return False
    if separator == "\t":
        return any(row.filled > 1 for row in rows)
    width, share = _usual_width(rows)
    if width < 2 or share < 0.75:
        return False
    split = [row for row in rows if len(row.cells) > 1]
    unbroken = [row for row in split if _UNBROKEN.fullmatch(whole_urls.get(row.number, ""))]
    is_saved_so = origin.tabular and separator in ",;"
    # As in `/shop/;id=1`.
    if 2 * sum(any(map(_PARAMETER.match, row.cells[1:])) for row in unbroken) >= len(split):
        return is_saved_so and separator == ","
    has_one_name = layout.header is not None and layout.name_rank > 0 and layout.header.filled == 1
    return (
        is_saved_so
        or len(unbroken) < len(split)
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
