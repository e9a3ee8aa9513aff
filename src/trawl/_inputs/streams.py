"""What a file's first bytes say about it: packed or not, text or not, and in which encoding."""

import codecs
import itertools
import re
import select
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from trawl._model.errors import SetupError

_CHUNK = 64 * 1024
_GZIP = b"\x1f\x8b"
_WIDE_ENCODINGS = {
    re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff"): "utf-32",
    re.compile(rb"\xff\xfe|\xfe\xff"): "utf-16",
    re.compile(rb"(?:[\t-~]\0){3}"): "utf-16-le",
    re.compile(rb"(?:\0[\t-~]){3}"): "utf-16-be",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_SAVE = "Save it as text, CSV, JSON Lines or xlsx."
_NO_LISTS = {
    rb"\xd0\xcf\x11\xe0": f"an old or password-protected Office file. {_SAVE}",
    rb"%PDF-|\{\\rtf": f"a formatted document. {_SAVE}",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "packed, and not with gzip. Unpack it.",
    rb"(?i)\s*<(?:\?xml|!doctype|html[\s>]|urlset)": f"HTML or XML, not a list of URLs. {_SAVE}",
    rb'\s*(?:\[\s*["{]|\{\s*\n\s*")': "one JSON document. Write one value a line: jq -c '.[]'",
}


class Damaged(Exception):
    """The bytes cannot be read past this point."""


def unpacked(stream: BinaryIO) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes of the content, and all of it as it arrives."""
    start, chunks = _peek(_chunks(stream))
    return _peek(_inflated(chunks)) if start.startswith(_GZIP) else (start, chunks)


def as_text(start: bytes, chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """The content in an encoding that keeps ASCII as it is. Refuses what is no list."""
    for signature, encoding in _WIDE_ENCODINGS.items():
        if signature.match(start):
            start, chunks = _peek(map(str.encode, codecs.iterdecode(chunks, encoding, "replace")))
            break
    start = start.removeprefix(codecs.BOM_UTF8)[:4096]
    for pattern, verdict in _NO_LISTS.items():
        if re.match(pattern, start):
            raise SetupError(f"{name} is {verdict}")
    # A stray control character spoils one line, not the list.
    if len(_CONTROL.findall(start.rstrip(b"\0") or start)) > 2 + len(start) // 50:
        raise SetupError(f"{name} is a binary file, not a list of URLs. {_SAVE}")
    return chunks


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    while (chunk := stream.read(_CHUNK)) != b"":
        if chunk is None:  # the parent process left the pipe non-blocking
            select.select([stream], [], [])
        else:
            yield chunk


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= 8 or start.endswith(b"\n"):
            break
    return start, itertools.chain([start], chunks)


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    # Not gzip.GzipFile, which waits for a full block from a pipe.
    inflater = zlib.decompressobj(wbits=31)
    for chunk in chunks:
        while True:
            if inflater.eof:  # another member, or padding, may follow
                if not (chunk := chunk.lstrip(b"\0")):
                    break
                inflater = zlib.decompressobj(wbits=31)
            try:
                content = inflater.decompress(chunk, _CHUNK)
            except zlib.error:
                raise Damaged("its gzip data is corrupt") from None
            chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if content:
                yield content
            elif not chunk:
                break
    if not inflater.eof:
        raise Damaged("its gzip data is cut short")
