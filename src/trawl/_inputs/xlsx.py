"""Excel workbooks, with the hyperlinks and `=HYPERLINK(...)` formulas behind their cells."""

import collections
import contextlib
import datetime
import itertools
import logging
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import attrs

from trawl._content.text import printable, well_formed
from trawl._inputs import table
from trawl._inputs.entries import Entry, Source, UrlScore, url_score
from trawl._inputs.table import SAMPLE_ROWS, Row
from trawl._model.errors import ConfigError

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element
    from zipfile import ZipFile


SIGNATURE = b"PK\x03\x04"

logger = logging.getLogger("trawl")

_TERM = r'"(?:[^"]|"")*+"|\$?[A-Z]{1,3}\$?\d{1,7}'
# The address may be joined from texts and cells. No other formula is worked out.
_FORMULA = re.compile(
    rf"""\W*+HYPERLINK\(\s*+(?: (?:_xlfn\.)?CONCAT(?:ENATE)?\(((?:\s*+(?:{_TERM})\s*+[,&]?)++)\)
                              | ((?:\s*+(?:{_TERM})\s*+&?)++) )\s*+[,)]""",
    re.IGNORECASE | re.VERBOSE,
)
_TERMS = re.compile(_TERM, re.IGNORECASE)
_WRITTEN_OUT = re.compile(r"https?://\S+(?<!…)(?<!\.\.\.)", re.IGNORECASE)


def read(chunks: Iterator[bytes], source: Source) -> Iterator[Entry]:
    """Every visible sheet that has a column of URLs."""
    # A zip file is read from its end, which a pipe does not allow.
    with tempfile.TemporaryFile() as copy:
        copy.writelines(chunks)
        with contextlib.closing(_open_workbook(copy, source.name)) as workbook:
            yield from _read_sheets(workbook.worksheets, source)


def _read_sheets(sheets: list[Any], source: Source) -> Iterator[Entry]:
    wanted = source.settings.column
    found = False
    names: list[str] = []
    for sheet in sheets:
        name = f"{source.name}, sheet {printable(sheet.title)!r},"
        rows = _rows(sheet, name) if sheet.sheet_state == "visible" else iter(())
        sample = list(itertools.islice(rows, SAMPLE_ROWS))
        if layout := table.find_layout(sample, wanted):
            found = True
            place = attrs.evolve(source, name=name, unit="row")
            yield from table.read(itertools.chain(sample, rows), layout, place)
        else:
            logger.info("%s is hidden or has no column of URLs.", name)
            if (guess := table.find_layout(sample, None)) and guess.header:
                names += guess.header.cells
    if not found and wanted is not None:
        raise table.no_such_column(source, names)
    if not found:
        raise ConfigError(
            f"{source.name} has no column of URLs. Write them as text or as hyperlinks."
        )


def _open_workbook(file: IO[bytes], name: str) -> Any:
    try:
        import openpyxl
    except ImportError:
        raise ConfigError(f"Reading {name} needs openpyxl: pip install openpyxl") from None
    # It warns on standard error about styles and extensions, which a list does not need.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")
    try:
        return openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    except Exception:  # openpyxl lets the errors of zipfile, XML and its own lookups through
        raise ConfigError(
            f"{name} is a zip file, but no whole xlsx workbook. Unpack it, or save it as xlsx."
        ) from None


def _rows(sheet: Any, name: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers state too small a range
    number = 0
    try:
        # In read-only mode, openpyxl has no public way to a sheet's hyperlinks or its XML.
        hyperlinks = _Hyperlinks(sheet.parent._archive, sheet._worksheet_path)
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            cells = table.cells_of(map(_text, values))
            links = hyperlinks.of_row(number, cells)
            for column, link in links.items():  # a formula that no program has run has no text
                cells[column] = cells[column] or link
            if any(cells):
                yield Row(number, cells, links=links)
    except Exception:
        raise ConfigError(f"{name} is damaged past row {number:,}. Get a whole copy.") from None


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return "" if value is None else well_formed(str(value))


class _Cell(NamedTuple):
    row: int
    column: int  # from 0, as in a row's list of cells


class _Link(NamedTuple):
    first: _Cell
    last: _Cell
    parts: Sequence[str | _Cell]


class _Hyperlinks:
    """A sheet's links. They are read before its rows, since the file lists them last."""

    def __init__(self, archive: "ZipFile", path: str) -> None:
        links = sorted(_links(archive, path), key=lambda link: link.first)
        self._pending = collections.deque(links)
        self._current: dict[int, _Link] = {}  # by column
        self._texts: dict[int, dict[int, str]] = {}  # of the cells that formulas name
        self._named: dict[int, set[int]] = collections.defaultdict(set)
        for cell in (part for link in links for part in link.parts if isinstance(part, _Cell)):
            self._named[cell.row].add(cell.column)

    def of_row(self, number: int, cells: Sequence[str]) -> dict[int, str]:
        """The web links by column. Rows must be given in order."""
        if named := self._named.pop(number, None):
            self._texts[number] = {column: cells[column] for column in named if column < len(cells)}
        while self._pending and self._pending[0].first.row <= number:
            link = self._pending.popleft()
            self._current |= dict.fromkeys(range(link.first.column, link.last.column + 1), link)
        found = {}
        for column, text in enumerate(cells if self._current else ()):
            cell_link = self._current.get(column)
            if (
                cell_link is None
                or cell_link.last.row < number
                or (not text and cell_link.first != cell_link.last)
            ):
                continue
            # Typing over a URL leaves its old link behind.
            if not _WRITTEN_OUT.fullmatch(text) and (address := self._address(cell_link)):
                found[column] = address
        return found

    def _address(self, link: _Link) -> str | None:
        address = ""
        for part in link.parts:
            text = part if isinstance(part, str) else self._texts.get(part.row, {}).get(part.column)
            if text is None:
                return None
            address += text
        return address if url_score(address) >= UrlScore.HOST else None


def _links(archive: "ZipFile", path: str) -> Iterator[_Link]:
    from openpyxl.formula.translate import Translator

    folder, _, name = path.rpartition("/")
    relations = f"{folder}/_rels/{name}.rels"
    targets = {}
    if relations in archive.namelist():
        targets = {each.get("Id"): each.get("Target") for each in _elements(archive, relations)}
    shared: dict[str | None, Translator] = {}
    formula = None
    for element in _elements(archive, path):
        if element.tag.endswith("}f"):
            formula = (element.text, element.get("si"))
        elif element.tag.endswith("}c") and formula:
            (text, group), formula, place = formula, None, element.get("r")
            if place and not text and group in shared:
                text = shared[group].translate_formula(place)
            elif place and group and _FORMULA.match(text or ""):
                shared[group] = Translator(f"={text}", place)
            if place and (found := _FORMULA.match(text or "")):
                yield _link(place, [_part(term) for term in _TERMS.findall(found[1] or found[2])])
        elif element.tag.endswith("}hyperlink"):
            relation = next((value for key, value in element.items() if key.endswith("}id")), None)
            if relation and (target := targets.get(relation)):
                fragment = element.get("location")
                yield _link(element.attrib["ref"], [f"{target}#{fragment}" if fragment else target])


def _elements(archive: "ZipFile", path: str) -> Iterator["Element"]:
    from openpyxl.xml.functions import iterparse

    with archive.open(path) as file:
        for _, element in iterparse(file):
            yield element
            element.clear()


def _link(cells: str, parts: Sequence[str | _Cell]) -> _Link:
    first, _, last = cells.partition(":")
    return _Link(_cell(first), _cell(last or first), parts)


def _part(term: str) -> str | _Cell:
    return term[1:-1].replace('""', '"') if term.startswith('"') else _cell(term)


def _cell(name: str) -> _Cell:
    from openpyxl.utils import coordinate_to_tuple

    row, column = coordinate_to_tuple(name.replace("$", "").upper())
    return _Cell(row, column - 1)
