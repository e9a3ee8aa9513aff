"""Saying where a plugin went wrong, in one line."""

import inspect
import sysconfig
import traceback
from pathlib import Path

from trawl._content.text import shorten, well_formed
from trawl._content.urls import without_credentials

_NOT_THEIRS = (str(Path(__file__).parents[1]) + "/", sysconfig.get_path("stdlib"), "<")


def source_of(function: object) -> str | None:
    code = getattr(inspect.unwrap(function) if callable(function) else None, "__code__", None)
    return None if code is None else str(code.co_filename)


def describe(error: BaseException, file: str | None) -> str:
    """The error, and the last line of `file` that it passed through."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    what = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
        what = error.msg
    theirs = [place for place in places if place[0] == file] or [
        place for place in places if not place[0].startswith(_NOT_THEIRS)
    ]
    where = "{}:{}: ".format(*theirs[-1]) if theirs else ""
    what = shorten(without_credentials(well_formed(what)), 500).rstrip(".")
    return f"{where}{type(error).__name__}{what and ': '}{what}."
