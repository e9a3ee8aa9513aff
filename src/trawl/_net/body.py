"""Collecting a body. The size is counted while inflating, so a bomb never goes off."""

import zlib
from collections.abc import Callable
from typing import IO, cast

from trawl._model.errors import Reason, RenderError

ACCEPT_ENCODING = "gzip, deflate, br, zstd"

_STEP = 2**17  # about the most that is inflated between two looks at the limit

_Feed = Callable[[bytes], object]


class Full(Exception):
    """The body goes on past its limit."""


class Body:
    """Takes the bytes on the wire, and keeps at most `limit` bytes of what they stand for."""

    def __init__(self, content_encoding: str, limit: int) -> None:
        self._chunks: list[bytes] = []
        self._room = limit
        # Like a browser, take an unknown coding such as "utf-8" for a mistake, and read on.
        names = (name.strip() for name in content_encoding.lower().split(","))
        self._codings = [name for name in names if name in _INFLATERS]
        self._inflate: _Feed | None = None

    def __bytes__(self) -> bytes:
        return b"".join(self._chunks)

    def feed(self, data: bytes) -> None:
        """Raises Full, or RenderError if the data cannot be inflated."""
        if len(self._codings) > 1:
            raise RenderError(Reason.CONNECT, "The body is compressed more than once.")
        if self._inflate is None:
            self._inflate = _INFLATERS[self._codings[0]](self) if self._codings else self.write
        self._inflate(data)

    def write(self, inflated: bytes) -> None:
        self._chunks.append(inflated[: self._room])
        if len(inflated) > self._room:
            self._room = 0
            raise Full
        self._room -= len(inflated)


def _corrupt(coding: str) -> RenderError:
    return RenderError(Reason.CONNECT, f"The body is marked as {coding}, but cannot be inflated.")


def _gzip(body: Body) -> _Feed:
    return _zlib(body, "gzip", 16 + zlib.MAX_WBITS)


def _deflate(body: Body) -> _Feed:
    inflate: _Feed | None = None

    def feed(data: bytes) -> None:
        nonlocal inflate
        if inflate is None and data:
            # Servers send it with and without the zlib wrapper, whose first byte ends in 8.
            wrapped = data[0] & 0x0F == 8
            inflate = _zlib(body, "deflate", zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)
        if inflate is not None:
            inflate(data)

    return feed


def _zlib(body: Body, coding: str, wbits: int) -> _Feed:
    inflater = zlib.decompressobj(wbits)

    def feed(data: bytes) -> None:
        try:
            while not inflater.eof and (inflated := inflater.decompress(data, _STEP)):
                body.write(inflated)
                data = inflater.unconsumed_tail
        except zlib.error:
            raise _corrupt(coding) from None

    return feed


def _brotli(body: Body) -> _Feed:
    import brotli  # type: ignore[import-untyped]

    inflater = brotli.Decompressor()

    def feed(data: bytes) -> None:
        try:
            while not inflater.is_finished() and (
                inflated := inflater.process(data, output_buffer_limit=_STEP)
            ):
                body.write(inflated)
                data = b""
        except brotli.error:
            raise _corrupt("brotli") from None

    return feed


def _zstd(body: Body) -> _Feed:
    import zstandard

    inflater = zstandard.ZstdDecompressor().stream_writer(cast(IO[bytes], body), _STEP)

    def feed(data: bytes) -> None:
        try:
            inflater.write(data)
        except zstandard.ZstdError:
            raise _corrupt("zstd") from None

    return feed


_INFLATERS = {"gzip": _gzip, "x-gzip": _gzip, "deflate": _deflate, "br": _brotli, "zstd": _zstd}
