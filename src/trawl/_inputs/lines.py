"""Bytes to numbered lines."""

from collections.abc import Iterator
from typing import NamedTuple

from trawl._content.compression import Damaged
from trawl._content.encoding import decode_undeclared
from trawl._inputs.entries import KEPT_OF_BAD_LINE, Origin
from trawl._model.errors import SetupError


class Line(NamedTuple):
    number: int
    text: str
    too_long: bool = False  # `text` is then only its start


def line_batches(chunks: Iterator[bytes], origin: Origin) -> Iterator[list[Line]]:
    """The lines that each chunk completes. Of a line over the limit, the rest is thrown away."""
    limit = origin.settings.max_line_size
    number = 0
    unfinished = bytearray()
    after_cr = False
    try:
        for chunk in chunks:
            # A line ends at its CR, without waiting to see whether an LF follows.
            parts = (chunk.removeprefix(b"\n") if after_cr else chunk).splitlines()
            after_cr = chunk.endswith(b"\r") if chunk else after_cr
            rest = parts.pop() if parts and not chunk.endswith((b"\r", b"\n")) else b""
            if parts and unfinished:
                parts[0] = bytes(unfinished) + parts[0]
                unfinished.clear()
            if len(unfinished) <= limit:
                unfinished += rest
            yield [line_of(n, part, limit) for n, part in enumerate(parts, number + 1)]
            number += len(parts)
    except Damaged as damage:
        raise SetupError(
            f"Cannot read {origin.name} past line {number:,}: {damage}. Get a whole copy."
        ) from None
    if unfinished:
        yield [line_of(number + 1, bytes(unfinished), limit)]


def line_of(number: int, raw: bytes, limit: int) -> Line:
    if len(raw) > limit:
        return Line(number, raw[:KEPT_OF_BAD_LINE].decode(errors="replace"), too_long=True)
    # Line by line, since joined files may each have an encoding and a byte order mark.
    return Line(number, decode_undeclared(raw.removeprefix(b"\xef\xbb\xbf")))
