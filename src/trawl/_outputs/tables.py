"""Tabular outputs: CSV, Parquet, and items as flat rows."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import msgspec

from trawl._outputs.record import Columns, Kind, Record, Write, as_text, without_controls

_EXCEL_CELL = 32_767
_FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*+[-+=@\uff0d\uff0b\uff1d\uff20]")
_NUMBER = re.compile(r"[-+][$€£¥]?[0-9.,]*+(?:[eE][-+]?[0-9]+)? ?[%€]?")

logger = logging.getLogger("trawl")

_GROUP_ROWS = 10_000
_GROUP_BYTES = 16 * 2**20


def cell(value: object) -> str:
    text = "" if value is None else without_controls(as_text(value))
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


@contextmanager
def open_csv(path: Path, columns: Columns) -> Iterator[Write]:
    """CSV that a spreadsheet can open, and in which no cell runs as a formula."""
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
        logger.warning(
            "%s has a cell of %s characters, and Excel holds %s. Nothing was cut.",
            path.name,
            f"{longest:,}",
            f"{_EXCEL_CELL:,}",
        )


@contextmanager
def open_parquet(path: Path, columns: Columns) -> Iterator[Write]:
    """The schema follows from the columns alone, and never from the rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    text, whole = pa.string(), pa.int64()
    types = {
        Kind.TEXT: text,
        Kind.WHOLE: whole,
        Kind.NUMBER: pa.float64(),
        Kind.FLAG: pa.bool_(),
        Kind.TIME: pa.timestamp("ms", "UTC"),
        Kind.REDIRECTS: pa.list_(pa.struct({"url": text, "status": whole})),
        Kind.WARNINGS: pa.list_(pa.struct({"kind": text, "message": text})),
        Kind.LINKS: pa.list_(pa.struct({"url": text, "text": text, "rel": pa.list_(text)})),
        Kind.HEADERS: pa.map_(text, text),
    }
    schema = pa.schema({name: types[kind] for name, kind in columns.items()})
    group: list[Record] = []
    size = 0

    def flush() -> None:
        nonlocal size
        if group:
            writer.write_table(pa.Table.from_pylist(group, schema))
        group.clear()
        size = 0

    def write(record: Record) -> None:
        nonlocal size
        row = {name: _parquet_value(record[name], kind) for name, kind in columns.items()}
        size += len(msgspec.json.encode(row))  # first, as it fails for text that Parquet refuses
        group.append(row)
        if len(group) >= _GROUP_ROWS or size >= _GROUP_BYTES:
            flush()

    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        yield write
        flush()


def flatten(item: Mapping[str, Any]) -> Record:
    row: Record = {}
    for key, value in item.items():
        nested = flatten(value) if isinstance(value, Mapping) else {}
        dotted = {f"{key}.{name}": inner for name, inner in nested.items()}
        # {"a": {"b": 1}} stays whole beside a key "a.b", which it would overwrite.
        is_free = dotted and not any(name in item or name in row for name in dotted)
        row |= dotted if is_free else {key: value}
    return row


def rows_of(url: str, items: Iterable[Mapping[str, Any]]) -> list[Record]:
    return [{"url": url} | flatten(item) for item in items]


class Spool:
    """Holds rows in a file until the last has come, since any row may add a column."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._kinds: dict[str, set[Kind] | None] = {}  # None while a column has only nulls
        self.count = 0

    def add(self, row: Record) -> None:
        for name, value in row.items():
            kinds = self._kinds.setdefault(name, None)
            if value is not None:
                fitting = _kinds_that_hold(value)
                self._kinds[name] = fitting if kinds is None else fitting & kinds
        self._file.write(msgspec.json.encode(row) + b"\n")
        self.count += 1

    @property
    def columns(self) -> Columns:
        def narrowest(kinds: set[Kind] | None) -> Kind:
            return next((kind for kind in Kind if kind in (kinds or ())), Kind.TEXT)

        return {name: narrowest(kinds) for name, kinds in (self._kinds or {"url": None}).items()}

    def __iter__(self) -> Iterator[Record]:
        blank = dict.fromkeys(self._kinds)
        self._file.seek(0)
        return (blank | msgspec.json.decode(line) for line in self._file)


def _parquet_value(value: Any, kind: Kind) -> object:
    if value is None:
        return None
    if kind is Kind.TIME:
        return datetime.fromisoformat(value)
    return as_text(value) if kind is Kind.TEXT else value


def _kinds_that_hold(value: object) -> set[Kind]:
    if isinstance(value, bool):
        return {Kind.FLAG}
    if isinstance(value, int) and abs(value) < 2**63:
        return {Kind.WHOLE, Kind.NUMBER} if abs(value) <= 2**53 else {Kind.WHOLE}
    return {Kind.NUMBER} if isinstance(value, float) else set()
