"""What a format is told of the rows that it will get."""

import enum
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class Kind(enum.Enum):
    TEXT = enum.auto()  # whatever is no string is written as JSON
    WHOLE = enum.auto()
    NUMBER = enum.auto()
    FLAG = enum.auto()
    TIME = enum.auto()
    REDIRECTS = enum.auto()
    LINKS = enum.auto()
    HEADERS = enum.auto()


Record = dict[str, Any]
Columns = Mapping[str, Kind]
Write = Callable[[Record], object]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def without_controls(text: str) -> str:
    """For formats that cannot escape them. Tabs and line ends stay."""
    return _CONTROL.sub(" ", text)
