"""Collecting a body. The size is counted while inflating, so a bomb never goes off.

urllib3's decoders are bounded too, but take a gzip or brotli stream that is cut short for whole.
"""

import zlib
from collections.abc import Callable, Iterator
from typing import Protocol

from trawl._model.errors import Reason, RenderError

ACCEPT_ENCODING = "gzip, deflate, br, zstd"
MOST_CODINGS = 10

_STEP = 2**17  # about the most that is inflated between two looks at the limit
_ZSTD_STEP = 32  # zstandard cannot bound its output, but four bytes give at most 128 kB


class Full(Exception):
    """The body goes on past its limit."""


class _Inflater(Protocol):
    @property
    def is_finished(self) -> bool: ...

    def inflate(self, data: bytes) -> Iterator[bytes]: ...


class Body:
    """Takes the bytes on the wire, and keeps at most `limit` bytes of what they stand for."""

    def __init__(self, content_encoding: str, limit: int) -> None:
        # Like a browser, take an unknown coding such as "utf-8" for a mistake, and read on.
        names = (name.strip() for name in content_encoding.lower().split(","))
        codings = [name for name in names if name in _INFLATERS]
        if len(codings) > MOST_CODINGS:
            raise RenderError(Reason.CONNECT, f"The body is compressed {len(codings)} times.")
        self._layers = [_INFLATERS[name]() for name in reversed(codings)]
        # Compression makes some data a little longer.
        self._rooms = [limit + limit // 64 + 1024] * len(codings)
        self._limit = limit
        self._kept = bytearray()

    def __bytes__(self) -> bytes:
        return bytes(self._kept)

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def is_whole(self) -> bool:
        """Whether each compressed stream has come to an end."""
        return all(layer.is_finished for layer in self._layers)

    def has_ended(self, announced: int | None) -> bool:
        """Whether it is compressed, and nothing more can belong to it."""
        if not (self._layers and self.is_whole):
            return False
        # Any frame of zstd can be followed by another.
        return not isinstance(self._layers[0], _Zstd) or len(self._kept) == announced

    def feed(self, data: bytes, depth: int = 0) -> None:
        """Raises Full, or RenderError if the data cannot be inflated."""
        if depth == len(self._layers):
            room = self._limit - len(self._kept)
            self._kept += data[:room]
            if len(data) > room:
                raise Full
            return
        for inflated in self._layers[depth].inflate(data):
            self.feed(inflated, depth + 1)
        self._rooms[depth] -= len(data)
        if self._rooms[depth] < 0:
            raise Full


def _corrupt(coding: str) -> RenderError:
    return RenderError(Reason.CONNECT, f"The body is marked as {coding}, but cannot be inflated.")


class _Gzip:
    name = "gzip"

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(16 + zlib.MAX_WBITS)

    @property
    def is_finished(self) -> bool:
        return self._zlib.eof

    def inflate(self, data: bytes) -> Iterator[bytes]:
        try:
            while not self._zlib.eof and (inflated := self._zlib.decompress(data, _STEP)):
                yield inflated
                data = self._zlib.unconsumed_tail
        except zlib.error:
            raise _corrupt(self.name) from None


class _Deflate(_Gzip):
    name = "deflate"
    _has_begun = False

    def inflate(self, data: bytes) -> Iterator[bytes]:
        if data and not self._has_begun:
            # Servers send it with and without the zlib wrapper, whose first byte ends in 8.
            wrapped = data[0] & 0x0F == 8
            self._zlib = zlib.decompressobj(zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)
            self._has_begun = True
        return super().inflate(data)


class _Brotli:
    def __init__(self) -> None:
        import brotli  # type: ignore[import-untyped]

        self._brotli = brotli.Decompressor()
        self._error: type[Exception] = brotli.error

    @property
    def is_finished(self) -> bool:
        return bool(self._brotli.is_finished())

    def inflate(self, data: bytes) -> Iterator[bytes]:
        try:
            while not self.is_finished and (
                inflated := self._brotli.process(data, output_buffer_limit=_STEP)
            ):
                yield inflated
                data = b""
        except self._error:
            raise _corrupt("brotli") from None


class _Zstd:
    def __init__(self) -> None:
        import zstandard

        self._zstd = zstandard.ZstdDecompressor()
        self._frame = self._zstd.decompressobj()
        self._error = zstandard.ZstdError

    @property
    def is_finished(self) -> bool:
        return self._frame.eof

    def inflate(self, data: bytes) -> Iterator[bytes]:
        try:
            for start in range(0, len(data), _ZSTD_STEP):
                piece = data[start : start + _ZSTD_STEP]
                while piece:
                    if self._frame.eof:
                        self._frame = self._zstd.decompressobj()
                    if inflated := self._frame.decompress(piece):
                        yield inflated
                    piece = self._frame.unused_data
        except self._error:
            raise _corrupt("zstd") from None


_INFLATERS: dict[str, Callable[[], _Inflater]] = {
    "gzip": _Gzip,
    "x-gzip": _Gzip,
    "deflate": _Deflate,
    "br": _Brotli,
    "zstd": _Zstd,
}
