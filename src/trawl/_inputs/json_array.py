"""One JSON array, cut into its items as it arrives. No more than one item is held."""

import re
from collections.abc import Iterator

from trawl._content.compression import Damaged
from trawl._inputs.entries import KEPT_OF_BAD_LINE, Origin, is_remark
from trawl._inputs.lines import Line, line_of
from trawl._model.errors import SetupError

_START = re.compile(
    rb"""(?:\xef\xbb\xbf|\s|(?:\#|//|```)[^\r\n]*+)*+
         \[\s*+(?:["{\[\]]|//|(?:null|\d++)\s*+[,\]]|\Z)""",
    re.VERBOSE,
)
_MARK_OUTSIDE = re.compile(rb"[\[\r\n]")
_MARK_INSIDE = re.compile(rb'["\[\]{},]')
# A string cannot hold a line's end, so a stray quote spoils no more than its line.
_REST_OF_STRING = re.compile(rb'(?:[^"\\\n]++|\\.)*+', re.DOTALL)


def fits(start: bytes) -> bool:
    return bool(_START.match(start))


def item_batches(chunks: Iterator[bytes], origin: Origin) -> Iterator[list[Line]]:
    """The items that each chunk completes, numbered as if they were lines."""
    splitter = _Splitter(origin.settings.max_line_size)
    try:
        for chunk in chunks:
            yield list(splitter.feed(chunk))
        splitter.close()
    except Damaged as damage:
        raise SetupError(
            f"Cannot read {origin.name} past item {splitter.count:,}: {damage}."
        ) from None


class _Splitter:
    """Finds the commas between items. Whether an item is valid JSON is left to its reader."""

    def __init__(self, limit: int) -> None:
        self.count = 0
        self._limit = limit
        self._text = bytearray()  # of the item so far or, outside the array, of the line
        self._depth = 0
        self._in_string = False
        self._backslash = b""  # one that ended the last chunk

    def feed(self, chunk: bytes) -> Iterator[Line]:
        chunk, self._backslash = self._backslash + chunk, b""
        start = position = 0
        while position < len(chunk):
            if self._in_string:
                rest = _REST_OF_STRING.match(chunk, position)
                assert rest is not None  # the pattern also matches nothing
                position = rest.end() + 1
                if chunk[rest.end() : position] == b"\\":
                    chunk, self._backslash = chunk[:-1], b"\\"
                self._in_string = position > len(chunk)
                continue
            mark = (_MARK_INSIDE if self._depth else _MARK_OUTSIDE).search(chunk, position)
            if mark is None:
                break
            position = mark.end()
            if self._depth == 0 or (self._depth == 1 and mark[0] in b",]"):
                self._keep(chunk[start : mark.start()])
                start = position
                if self._depth == 0:
                    self._pass_outside(mark[0])
                else:
                    self._depth -= mark[0] == b"]"
                    yield from self._end_item()
            elif mark[0] == b'"':
                self._in_string = True
            elif mark[0] != b",":
                self._depth = max(1, self._depth + (1 if mark[0] in b"[{" else -1))
        self._keep(chunk[start:])

    def close(self) -> None:
        if self._depth:
            raise Damaged("its JSON array does not end. Get a whole copy")
        self._pass_outside(b"\n")

    def _keep(self, text: bytes) -> None:
        if len(self._text) <= self._limit:
            self._text += text if self._text else text.lstrip()

    def _end_item(self) -> Iterator[Line]:
        text = bytes(self._text)
        self._text.clear()
        if text:
            self.count += 1
            yield line_of(self.count, text, self._limit)

    def _pass_outside(self, mark: bytes) -> None:
        """Only remarks may stand around an array, and further arrays."""
        text = self._text[:KEPT_OF_BAD_LINE].decode("utf-8-sig", "replace")
        if not is_remark(text):
            raise Damaged("other text follows its JSON array. Remove that")
        if mark != b"[" or not text.strip():  # a bracket in a remark is part of it
            self._text.clear()
            self._depth = int(mark == b"[")
