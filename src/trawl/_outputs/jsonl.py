"""JSON Lines: appended as pages finish, or written whole. Everything here blocks."""

import functools
import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import zstandard

from trawl._model.flushing import flush_descriptor
from trawl._outputs import disk
from trawl._outputs.record import Columns, Layout, Write

# Legal in JSON, but some readers split lines at them and some terminals obey them.
# They are C1 controls, U+2028 and U+2029. One pattern for both would be seven times as slow.
_UNSAFE = (re.compile(rb"\xc2[\x80-\x9f]"), re.compile(rb"\xe2\x80[\xa8\xa9]"))


def encode_line(record: object) -> bytes:
    line = msgspec.json.encode(record) + b"\n"
    if not line.isascii():
        for unsafe in _UNSAFE:
            line = unsafe.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), line)
    return line


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


class JsonLinesStream:
    """Standard output, a pipe or a device. If it is a file, it can be flushed on every write."""

    mark = None

    def __init__(self, descriptor: int, *, always_flush: bool) -> None:
        self._descriptor = descriptor
        self._always_flush = always_flush

    def write(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            write_all(self._descriptor, line)
        if self._always_flush:
            self.flush()

    def flush(self) -> None:
        flush_descriptor(self._descriptor)


class JsonLinesFile:
    """A growing file that a later run can append to. `mark` names the end of its last whole line.

    The mark's checksum covers every byte, so a file that lost data in a power cut is written again
    from the start.
    """

    def __init__(self, file: BinaryIO, layout: Layout, mark: Any) -> None:
        self._descriptor = file.fileno()
        self._layout = layout
        self._size = mark.get("size", 0) if mark else 0
        self._crc = disk.crc_of(file, self._size) or 0
        self.mark = mark
        if mark != self._mark_now() or os.fstat(self._descriptor).st_size < self._size:
            self._size, self._crc, self.mark = 0, 0, None
        os.ftruncate(self._descriptor, self._size)

    def write(self, lines: Iterable[bytes]) -> None:
        data = b"".join(lines)
        try:
            write_all(self._descriptor, data)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self._size)
            raise
        self._size, self._crc = self._size + len(data), zlib.crc32(data, self._crc)
        self.mark = self._mark_now()

    def _mark_now(self) -> dict[str, object]:
        return {"size": self._size, "crc": self._crc, "layout": self._layout.signature}


@contextmanager
def open_jsonl(path: Path, layout: Layout, mark: Any) -> Iterator[JsonLinesFile]:
    with path.open("a+b", buffering=0) as file:
        disk.lock(file.fileno(), path)  # whatever other names it has
        yield JsonLinesFile(file, layout, mark)


def whole_lines(file: BinaryIO) -> Iterator[bytes]:
    """The lines, without those that a kill has torn or a power cut has filled with zeros."""
    for line in file:
        is_torn = not line.endswith(b"\n") and line.startswith(b"{")
        if line.strip() and not is_torn and b"\0" not in line:
            yield line


open_gzip = functools.partial(gzip.open, compresslevel=6)
open_zstd = zstandard.open


@contextmanager
def open_lines(
    path: Path, columns: Columns, *, opener: Callable[[Path, str], Any] = open
) -> Iterator[Write]:
    with opener(path, "wb") as file:
        yield lambda record: file.write(encode_line(record))
