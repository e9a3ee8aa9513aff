"""Making untrusted text safe to encode and to show."""

import math
import re
from typing import Any

SPACES = re.compile(r"[ \t\n\f\r]+")  # those that HTML collapses
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

_XML_REFERENCE = re.compile(r"&(?:(amp|lt|gt|quot|apos)|#(\d{1,7})|#x([0-9a-fA-F]{1,6}));")
_XML_ENTITIES = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}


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


def has_more_than(most: int, part: str, text: str) -> bool:
    """Unlike a count, this stops searching once it knows."""
    position = 0
    for _ in range(most + 1):
        position = text.find(part, position) + 1
        if not position:
            return False
    return True


def portable_json(value: Any, depth: int = 64) -> Any:
    """Replace what Python's JSON parser accepts and writers refuse: lone surrogates and NaN.

    Raises ValueError if the value is nested deeper than `depth`.
    """
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if depth < 0:
        raise ValueError("nested too deeply")
    if isinstance(value, dict):
        return {well_formed(key): portable_json(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [portable_json(item, depth - 1) for item in value]
    return value


def unescape_xml(text: str) -> str:
    """Not html.unescape_xml, which would read the `&copy` of a query as ©."""
    return _XML_REFERENCE.sub(_character, text)


def _character(reference: re.Match[str]) -> str:
    name, decimal, hexadecimal = reference.groups()
    if name:
        return _XML_ENTITIES[name]
    code = int(decimal) if decimal else int(hexadecimal, 16)
    return chr(code) if 0 < code <= 0x10FFFF else "\ufffd"
