"""JSON lists: one value a line, or the items of an array. An array is streamed item by item."""

import collections
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from trawl._content.compression import DamagedData
from trawl._content.text import portable_json
from trawl._inputs.entries import (
    BLANK,
    KEPT_OF_BAD_LINE,
    Entry,
    Line,
    Source,
    is_blank_or_comment,
    line_of,
    url_score,
)
from trawl._inputs.table import name_rank, no_such_column, values_confirm_name
from trawl._model.errors import ConfigError

_ARRAY_START = re.compile(
    rb"""(?:\xef\xbb\xbf|\s|(?:\#|//|```)[^\r\n]*+)*+
         \[\s*+(?:["{\[\]]|//|(?:null|\d++)\s*+[,\]]|\Z)""",
    re.VERBOSE,
)
_MARK_OUTSIDE = re.compile(rb"[\[\r\n]")
_MARK_INSIDE = re.compile(rb'["\[\]{},]')
# A string cannot hold a line's end, so a stray quote spoils no more than its line.
_REST_OF_STRING = re.compile(rb'(?:[^"\\\n]++|\\.)*+', re.DOTALL)


def is_json_lines(sample: Sequence[Line]) -> bool:
    texts = [line.text.lstrip(BLANK) for line in sample if not is_blank_or_comment(line.text)]
    objects = [text for text in texts if text.startswith("{") and '":' in text.replace(" ", "")]
    return bool(objects) and 2 * len(objects) >= len(texts)


def read(sample: Sequence[Line], lines: Iterator[Line], source: Source) -> Iterator[Entry]:
    wanted = source.settings.column
    objects = [value for line in sample if isinstance(value := _parse(line.text), dict)]
    usual_key = _url_key(objects, wanted)
    if wanted is not None and usual_key is None and objects:
        raise no_such_column(source, objects[0])
    for number, text, too_long in lines:
        if too_long:
            yield source.too_long(number, text)
        elif source.unit == "line" and is_blank_or_comment(text):
            continue
        elif isinstance(value := _parse(text), dict):
            key = usual_key if usual_key in value else _url_key([value], wanted, named=usual_key)
            if isinstance(value.get(key), str) and value[key].strip():
                yield source.entry(number, value.pop(key), value)
            else:
                why = f"it has no URL under {usual_key!r}" if usual_key else "it has no URL"
                yield source.invalid(number, text, why, value)
        elif text.lstrip(BLANK).startswith("{"):
            yield source.invalid(number, text, "it is not valid JSON, or is nested too deeply", {})
        elif isinstance(value, str) or source.unit == "line":
            yield source.entry(number, value if isinstance(value, str) else text, {})
        else:
            yield source.invalid(number, text, "it is not one JSON string or object", {})


def _url_key(
    objects: Sequence[dict[str, Any]], wanted: str | None, named: str | None = None
) -> str | None:
    """The key that holds the URLs. In place of a `named` one, only a name like it will do."""
    weights: dict[str, list[int]] = collections.defaultdict(list)
    for value in objects:
        for key, member in value.items():
            weights[key] += [url_score(member)] if member and isinstance(member, str) else []
    ranks = {key: name_rank(key, wanted) for key in weights}
    if wanted is not None or named is not None:
        keys = [key for key in weights if ranks[key]]
    else:
        keys = [key for key in weights if any(weights[key]) or ranks[key] > 1]
        ranks = {
            key: ranks[key] if values_confirm_name(ranks[key], weights[key]) else 0 for key in keys
        }
    return max(keys, key=lambda key: (ranks[key], sum(weights[key])), default=None)


def _parse(text: str) -> Any:
    try:
        return portable_json(json.loads(text.strip(BLANK).removesuffix(",")))
    except (ValueError, RecursionError):
        return None


def is_json_array(start: bytes) -> bool:
    return bool(_ARRAY_START.match(start))


def item_batches(chunks: Iterator[bytes], source: Source) -> Iterator[list[Line]]:
    """The items that each chunk completes, numbered as if they were lines."""
    splitter = _ArraySplitter(source.settings.max_line_size)
    try:
        for chunk in chunks:
            yield list(splitter.feed(chunk))
        splitter.close()
    except DamagedData as damage:
        raise ConfigError(
            f"Cannot read {source.name} past item {splitter.count:,}: {damage}."
        ) from None


class _ArraySplitter:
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
            raise DamagedData("its JSON array does not end. Get a whole copy")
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
        """Outside an array, only comments and further arrays are allowed."""
        text = self._text[:KEPT_OF_BAD_LINE].decode("utf-8-sig", "replace")
        if not is_blank_or_comment(text):
            raise DamagedData("other text follows its JSON array. Remove that")
        if mark != b"[" or not text.strip():  # a bracket in a comment is part of it
            self._text.clear()
            self._depth = int(mark == b"[")
