"""Excel workbooks."""

import contextlib
import datetime
import itertools
import logging
import tempfile
import warnings
from collections.abc import Iterator
from typing import IO, Any

import attrs

from trawl._content.text import printable, well_formed
from trawl._inputs import table
from trawl._inputs.entries import Entry, Origin
from trawl._inputs.hyperlinks import Hyperlinks
from trawl._inputs.table import SAMPLE_ROWS, Row
from trawl._model.errors import SetupError

SIGNATURE = b"PK\x03\x04"

logger = logging.getLogger("trawl")


def read(chunks: Iterator[bytes], origin: Origin) -> Iterator[Entry]:
    """Every visible sheet that has a column of URLs."""
    # A zip file is read from its end, which a pipe does not allow.
    with tempfile.TemporaryFile() as copy:
        copy.writelines(chunks)
        with contextlib.closing(_open_workbook(copy, origin.name)) as workbook:
            yield from _read_sheets(workbook.worksheets, origin)


def _read_sheets(sheets: list[Any], origin: Origin) -> Iterator[Entry]:
    wanted = origin.settings.column
    found = False
    names: list[str] = []
    for sheet in sheets:
        name = f"{origin.name}, sheet {printable(sheet.title)!r},"
        rows = _rows(sheet, name) if sheet.sheet_state == "visible" else iter(())
        sample = list(itertools.islice(rows, SAMPLE_ROWS))
        if layout := table.find_layout(sample, wanted):
            found = True
            place = attrs.evolve(origin, name=name, unit="row")
            yield from table.read(itertools.chain(sample, rows), layout, place)
        else:
            logger.info("%s is hidden or has no column of URLs.", name)
            if (guess := table.find_layout(sample, None)) and guess.header:
                names += guess.header.cells
    if not found and wanted is not None:
        raise table.no_such_column(origin, names)
    if not found:
        raise SetupError(
            f"{origin.name} has no column of URLs. Write them as text or as hyperlinks."
        )


def _open_workbook(file: IO[bytes], name: str) -> Any:
    try:
        import openpyxl
    except ImportError:
        raise SetupError(f"Reading {name} needs openpyxl: pip install openpyxl") from None
    # It warns on standard error about styles and extensions, which a list does not need.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")
    try:
        return openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    except Exception:  # openpyxl lets the errors of zipfile, XML and its own lookups through
        raise SetupError(
            f"{name} is a zip file, but no whole xlsx workbook. Unpack it, or save it as xlsx."
        ) from None


def _rows(sheet: Any, name: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers state too small a range
    number = 0
    try:
        # In read-only mode, openpyxl has no public way to a sheet's hyperlinks or its XML.
        hyperlinks = Hyperlinks(sheet.parent._archive, sheet._worksheet_path)
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            cells = table.cells_of(map(_text, values))
            links = hyperlinks.of_row(number, cells)
            for column, link in links.items():  # a formula that no program has run has no text
                cells[column] = cells[column] or link
            if any(cells):
                yield Row(number, cells, links=links)
    except Exception:
        raise SetupError(f"{name} is damaged past row {number:,}. Get a whole copy.") from None


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return "" if value is None else well_formed(str(value))
