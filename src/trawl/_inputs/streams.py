"""What a file's first bytes say about it: packed or not, and a list or not."""

import codecs
import re
import select
from collections.abc import Iterator
from typing import BinaryIO

from trawl._content.compression import CHUNK, GZIP, inflated, peek
from trawl._model.errors import SetupError

_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_SAVE = "Save it as text, CSV, JSON or xlsx."
_NO_LISTS = {
    rb"\xd0\xcf\x11\xe0": f"an old or password-protected Office file. {_SAVE}",
    rb"%PDF-|\{\\rtf": f"a formatted document. {_SAVE}",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "packed, and not with gzip. Unpack it.",
    rb"(?i)\s*<(?:\?xml|!doctype|html[\s>])": f"HTML or XML, but no sitemap or feed. {_SAVE}",
    rb'\s*\{\s*\n\s*"': "one JSON object. Give the list that is in it: jq '.KEY'",
    rb"\s*\[\s*\{?'": "a list in single quotes, which is not JSON. Write it with json.dump.",
}


def unpacked(stream: BinaryIO) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes of the content, and all of it as it arrives."""
    start, chunks = peek(_chunks(stream))
    for _ in range(2):  # a download can be packed once as a file, and again by its server
        if start.startswith(GZIP):
            start, chunks = peek(inflated(chunks))
    return start, chunks


def check_is_list(start: bytes, name: str) -> None:
    """Refuse what is no list, by its first bytes."""
    start = start.removeprefix(codecs.BOM_UTF8)[:4096]
    for pattern, verdict in _NO_LISTS.items():
        if re.match(pattern, start):
            raise SetupError(f"{name} is {verdict}")
    # A stray control character spoils one line, not the list.
    if len(_CONTROL.findall(start.rstrip(b"\0") or start)) > 2 + len(start) // 50:
        raise SetupError(f"{name} is a binary file, not a list of URLs. {_SAVE}")


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    while (chunk := stream.read(CHUNK)) != b"":
        if chunk is None:  # the parent process left the pipe non-blocking
            select.select([stream], [], [])
        else:
            yield chunk
