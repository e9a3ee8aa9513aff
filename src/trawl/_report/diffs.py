"""A diff's lines as the report shows them: short, with the words that differ marked."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trawl._content.diff import common_start
from trawl._content.text import shorten

_CONTEXT = 100  # characters of what did not change
_LONGEST_CHANGE = 1000
_WORD = re.compile(r"\S+|\s+")


class DiffLine(NamedTuple):
    sign: str
    before: str
    marked: str = ""
    after: str = ""


def shown_lines(lines: Sequence[str]) -> Iterator[DiffLine]:
    for is_edit, group in itertools.groupby(lines, key=lambda line: line.startswith(("-", "+"))):
        if is_edit:
            yield from _edited(list(group))
        else:
            yield from (DiffLine(line[:1], shorten(line[1:], _CONTEXT)) for line in group)


def _edited(lines: Sequence[str]) -> Iterator[DiffLine]:
    """If as many lines came as went, each is compared with the one in its place."""
    old, new = ([line[1:] for line in lines if line[0] == sign] for sign in "-+")
    others = {"-": iter(new), "+": iter(old)}
    for line in lines:
        sign, text = line[0], line[1:]
        if len(old) == len(new):
            yield _against(sign, _WORD.findall(text), _WORD.findall(next(others[sign])))
        else:
            yield DiffLine(sign, shorten(text, _LONGEST_CHANGE))


def _against(sign: str, words: list[str], others: list[str]) -> DiffLine:
    start = common_start(words, others)
    end = len(words) - common_start(words[start:][::-1], others[start:][::-1])
    before, marked, after = (
        "".join(part) for part in (words[:start], words[start:end], words[end:])
    )
    before = shorten(before[::-1], _CONTEXT)[::-1]
    return DiffLine(sign, before, shorten(marked, _LONGEST_CHANGE), shorten(after, _CONTEXT))
