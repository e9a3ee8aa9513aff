"""Items as flat rows. They wait on disk until the last has named its columns."""

from collections.abc import Iterator, Mapping
from typing import IO, Any

import msgspec

from trawl._model.result import Result
from trawl._outputs.columns import Columns, Kind, Record


def flatten(item: Mapping[str, Any]) -> Record:
    row: Record = {}
    for key, value in item.items():
        nested = flatten(value) if isinstance(value, Mapping) else {}
        dotted = {f"{key}.{name}": inner for name, inner in nested.items()}
        # {"a": {"b": 1}} stays whole beside a key "a.b", which it would overwrite.
        is_free = dotted and not any(name in item or name in row for name in dotted)
        row |= dotted if is_free else {key: value}
    return row


def rows_of(result: Result) -> list[Record]:
    return [{"url": result.url} | flatten(item) for item in result.items]


def _kinds_that_hold(value: object) -> set[Kind]:
    if isinstance(value, bool):
        return {Kind.FLAG}
    if isinstance(value, int) and abs(value) < 2**63:
        return {Kind.WHOLE, Kind.NUMBER} if abs(value) <= 2**53 else {Kind.WHOLE}
    return {Kind.NUMBER} if isinstance(value, float) else set()


class Spool:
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
