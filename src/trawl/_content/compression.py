"""Streams of bytes that may be gzipped, or be in UTF-16 or UTF-32."""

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
    """Like `peek`, with UTF-16 and UTF-32 converted to UTF-8. Other bytes stay as they are."""
    for signature, encoding in _WIDE_ENCODINGS.items():
        if signature.match(start):
            return peek(map(str.encode, codecs.iterdecode(chunks, encoding, "replace")))
    return start, chunks


def inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    # Not gzip.GzipFile, which skips padding a byte at a time: a site could stall the crawl.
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
