"""The links behind a worksheet's cells: hyperlinks, and `=HYPERLINK(...)` formulas."""

import collections
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from trawl._inputs.entries import Likeness, likeness

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element
    from zipfile import ZipFile

_TERM = r'"(?:[^"]|"")*+"|\$?[A-Z]{1,3}\$?\d{1,7}'
# The address may be joined from texts and cells. No other formula is worked out.
_FORMULA = re.compile(
    rf"""\W*+HYPERLINK\(\s*+(?: (?:_xlfn\.)?CONCAT(?:ENATE)?\(((?:\s*+(?:{_TERM})\s*+[,&]?)++)\)
                              | ((?:\s*+(?:{_TERM})\s*+&?)++) )\s*+[,)]""",
    re.IGNORECASE | re.VERBOSE,
)
_TERMS = re.compile(_TERM, re.IGNORECASE)
_WRITTEN_OUT = re.compile(r"https?://\S+(?<!…)(?<!\.\.\.)", re.IGNORECASE)


class _Cell(NamedTuple):
    row: int
    column: int  # from 0, as in a row's list of cells


class _Link(NamedTuple):
    first: _Cell
    last: _Cell
    parts: Sequence[str | _Cell]


class Hyperlinks:
    """Read ahead of the rows, since a sheet lists its hyperlinks after them."""

    def __init__(self, archive: "ZipFile", path: str) -> None:
        links = sorted(_links(archive, path), key=lambda link: link.first)
        self._coming = collections.deque(links)
        self._current: dict[int, _Link] = {}  # by column
        self._texts: dict[int, dict[int, str]] = {}  # of the cells that formulas name
        self._named: dict[int, set[int]] = collections.defaultdict(set)
        for cell in (part for link in links for part in link.parts if isinstance(part, _Cell)):
            self._named[cell.row].add(cell.column)

    def of_row(self, number: int, cells: Sequence[str]) -> dict[int, str]:
        """The web links by column. Rows must be given in order."""
        if named := self._named.pop(number, None):
            self._texts[number] = {column: cells[column] for column in named if column < len(cells)}
        while self._coming and self._coming[0].first.row <= number:
            link = self._coming.popleft()
            self._current |= dict.fromkeys(range(link.first.column, link.last.column + 1), link)
        found = {}
        for column, text in enumerate(cells if self._current else ()):
            behind = self._current.get(column)
            if (
                behind is None
                or behind.last.row < number
                or (not text and behind.first != behind.last)
            ):
                continue
            # Typing over a URL leaves its old link behind.
            if not _WRITTEN_OUT.fullmatch(text) and (address := self._address(behind)):
                found[column] = address
        return found

    def _address(self, link: _Link) -> str | None:
        address = ""
        for part in link.parts:
            text = part if isinstance(part, str) else self._texts.get(part.row, {}).get(part.column)
            if text is None:
                return None
            address += text
        return address if likeness(address) >= Likeness.HOST else None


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
