"""Parquet, whose schema follows from the columns alone and never from the rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from trawl._outputs.columns import Columns, Kind, Record, Write, as_text

_GROUP_ROWS = 10_000
_GROUP_BYTES = 16 * 2**20


def _value(value: Any, kind: Kind) -> object:
    if value is None:
        return None
    if kind is Kind.TIME:
        return datetime.fromisoformat(value)
    return as_text(value) if kind is Kind.TEXT else value


@contextmanager
def open_parquet(path: Path, columns: Columns) -> Iterator[Write]:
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
        row = {name: _value(record[name], kind) for name, kind in columns.items()}
        size += len(msgspec.json.encode(row))  # first, as it fails for text that Parquet refuses
        group.append(row)
        if len(group) >= _GROUP_ROWS or size >= _GROUP_BYTES:
            flush()

    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        yield write
        flush()
