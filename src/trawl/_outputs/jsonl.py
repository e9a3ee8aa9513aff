"""JSON Lines: appended as pages finish, or written whole. Everything here blocks."""

import functools
import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import zstandard

from trawl._model.result import Result
from trawl._outputs.columns import Columns, Write
from trawl._outputs.record import Layout

_TAIL = 256
# Legal in JSON, but some readers split lines at them and some terminals obey them.
_UNSAFE = re.compile(rb"\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]")  # C1 controls, U+2028, U+2029


def encode_line(record: object) -> bytes:
    line = msgspec.json.encode(record) + b"\n"
    if line.isascii():
        return line
    return _UNSAFE.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), line)


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


class JsonLinesStream:
    mark = None

    def __init__(self, descriptor: int, layout: Layout) -> None:
        self._descriptor = descriptor
        self._layout = layout

    def write(self, results: Sequence[Result]) -> None:
        for result in results:
            write_all(self._descriptor, encode_line(self._layout.record(result)))


class JsonLinesFile:
    """Its `mark` names the end of the last whole line, so that a later run can go on there."""

    def __init__(self, descriptor: int, layout: Layout, mark: Any) -> None:
        self._descriptor = descriptor
        self._layout = layout
        self._size = mark["size"] if mark else 0
        self.mark = mark
        if mark != self._mark_for(self._read_tail()):
            self._size, self.mark = 0, None
        self._cut()

    def write(self, results: Sequence[Result]) -> None:
        lines = b"".join(encode_line(self._layout.record(result)) for result in results)
        try:
            write_all(self._descriptor, lines)
        except OSError:
            with suppress(OSError):
                self._cut()
            raise
        self._size += len(lines)
        self.mark = self._mark_for(self._read_tail())

    def _cut(self) -> None:
        os.ftruncate(self._descriptor, self._size)
        os.lseek(self._descriptor, self._size, os.SEEK_SET)

    def _read_tail(self) -> bytes:
        os.lseek(self._descriptor, max(0, self._size - _TAIL), os.SEEK_SET)
        return os.read(self._descriptor, min(_TAIL, self._size))

    def _mark_for(self, tail: bytes) -> dict[str, object]:
        return {"size": self._size, "tail": zlib.crc32(tail), "layout": self._layout.signature}


@contextmanager
def open_jsonl(path: Path, layout: Layout, mark: Any) -> Iterator[JsonLinesFile]:
    with path.open("a+b", buffering=0) as file:
        yield JsonLinesFile(file.fileno(), layout, mark)


open_gzip = functools.partial(gzip.open, compresslevel=6)
open_zstd = zstandard.open


@contextmanager
def open_lines(
    path: Path, columns: Columns, *, opener: Callable[[Path, str], Any] = open
) -> Iterator[Write]:
    with opener(path, "wb") as file:
        yield lambda record: file.write(encode_line(record))
