"""CSV that a spreadsheet can open."""

import csv
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trawl._outputs.columns import Columns, Record, Write, as_text, without_controls

_EXCEL_CELL = 32_767
_FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*+[-+=@\uff0d\uff0b\uff1d\uff20]")
_NUMBER = re.compile(r"[-+][$€£¥]?[0-9.,]*+(?:[eE][-+]?[0-9]+)? ?[%€]?")

_log = logging.getLogger("trawl")


def cell(value: object) -> str:
    text = "" if value is None else without_controls(as_text(value))
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


@contextmanager
def open_csv(path: Path, columns: Columns) -> Iterator[Write]:
    longest = 0

    def write(record: Record) -> None:
        nonlocal longest
        cells = [cell(record[name]) for name in columns]
        longest = max(longest, *map(len, cells))
        writer.writerow(cells)

    # Without the byte order mark, Excel takes UTF-8 for the local code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(cell, columns))
        yield write
    if longest > _EXCEL_CELL:
        _log.warning(
            "%s has a cell of %s characters, and Excel holds %s. Nothing was cut.",
            path.name,
            f"{longest:,}",
            f"{_EXCEL_CELL:,}",
        )
