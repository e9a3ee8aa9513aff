"""Streams of bytes that may be packed with gzip, or be in a wide encoding."""

import codecs
import itertools
import re
import zlib
from collections.abc import Iterator

CHUNK = 64 * 1024
GZIP = b"\x1f\x8b"
_WIDE_ENCODINGS = {
    re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff"): "utf-32",
    re.compile(rb"\xff\xfe|\xfe\xff"): "utf-16",
    re.compile(rb"(?:[\t-~]\0){3}"): "utf-16-le",
    re.compile(rb"(?:\0[\t-~]){3}"): "utf-16-be",
}


class DamagedData(Exception):
    """The bytes cannot be read past this point."""


def peek(chunks: Iterator[bytes], size: int | None = None) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes, and all of them. With no `size`, waits only for a signature or a line."""
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= (size or 8) or (size is None and start.endswith(b"\n")):
            break
    return start, itertools.chain([start], chunks)


def ascii_compatible(start: bytes, chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Like `peek`, in an encoding that keeps ASCII as it is."""
    for signature, encoding in _WIDE_ENCODINGS.items():
        if signature.match(start):
            return peek(map(str.encode, codecs.iterdecode(chunks, encoding, "replace")))
    return start, chunks


def inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    # Not gzip.GzipFile, which waits for a full block from a pipe.
    inflater = zlib.decompressobj(wbits=31)
    for chunk in chunks:
        while True:
            if inflater.eof:  # another member, or padding, may follow
                if not (chunk := chunk.lstrip(b"\0")):
                    break
                inflater = zlib.decompressobj(wbits=31)
            try:
                content = inflater.decompress(chunk, CHUNK)
            except zlib.error:
                raise DamagedData("its gzip data is corrupt") from None
            chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if content:
                yield content
            elif not chunk:
                break
    if not inflater.eof:
        raise DamagedData("its gzip data is cut short")
