"""Making strangers' text safe to encode and to show."""

import re

SPACES = re.compile(r"[ \t\n\f\r]+")  # those that HTML collapses
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    return _CONTROL.sub(" ", well_formed(text))


def one_line(text: str) -> str:
    return SPACES.sub(" ", text).strip(" ")


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
