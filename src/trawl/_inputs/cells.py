"""Lines to rows of cells, by the rules of CSV.

Not the csv module: its limit on a cell's size is global to the process, and one stray quote
makes it swallow every later line. Here a quote that does not close properly is just a character.
"""

import collections
import re
from collections.abc import Iterator

from trawl._inputs.lines import Line
from trawl._inputs.table import Row, cells_of

_MAX_LINES_IN_ROW = 10_000
_OPENING = re.compile(r' *"')
_QUOTED = re.compile(r'((?:[^"]++|"")*+)(" *)?')


class _Lookahead:
    """Lines that can be looked at before they are taken."""

    def __init__(self, lines: Iterator[Line]) -> None:
        self._lines = lines
        self._seen: collections.deque[Line] = collections.deque()

    def take(self) -> Line | None:
        return self._seen.popleft() if self._seen else next(self._lines, None)

    def peek(self, distance: int) -> Line | None:
        if distance == len(self._seen) and (line := next(self._lines, None)):
            self._seen.append(line)
        return self._seen[distance] if distance < len(self._seen) else None


def split_rows(lines: Iterator[Line], separator: str, max_size: int) -> Iterator[Row]:
    ahead = _Lookahead(lines)
    while line := ahead.take():
        if line.too_long:
            yield Row(line.number, [line.text], too_long=True)
            continue
        if '"' in line.text and not line.text.startswith("# "):
            cells = cells_of(_split_quoted(line.text, separator, ahead, max_size))
        else:
            cells = cells_of(line.text.split(separator))
        yield Row(line.number, list(filter(None, cells)) if separator == " " else cells)


def _split_quoted(text: str, separator: str, ahead: _Lookahead, room: int) -> Iterator[str]:
    position = 0
    while position <= len(text):
        opening = _OPENING.match(text, position)
        if opening and (closed := _close(text, opening.end(), separator, ahead, room)):
            cell, text, end = closed
        else:
            end = text.find(separator, position)
            end = len(text) if end < 0 else end
            cell = text[position:end]
        yield cell
        room -= len(cell)
        position = end + 1


def _close(
    text: str, position: int, separator: str, ahead: _Lookahead, room: int
) -> tuple[str, str, int] | None:
    """A quoted cell's content, the line on which it ends, and where."""
    parts: list[str] = []
    while (quoted := _QUOTED.match(text, position)) and not quoted[2]:
        line = ahead.peek(len(parts))
        parts.append(quoted[1])
        room -= len(quoted[1])
        if line is None or line.too_long or room < 0 or len(parts) > _MAX_LINES_IN_ROW:
            return None
        text, position = line.text, 0
    assert quoted is not None  # the pattern also matches nothing
    end = quoted.start(2) + 1 if separator == " " else quoted.end()
    if text[end : end + 1] not in ("", separator):
        return None
    for _ in parts:
        ahead.take()
    return "\n".join([*parts, quoted[1]]).replace('""', '"'), text, end
