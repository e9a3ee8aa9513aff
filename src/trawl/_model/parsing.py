"""Parsers for settings. Each takes a Python value or a flag's text.

A ValueError's message finishes the sentence "--flag must be ...".
"""

import enum
import ipaddress
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from trawl._content import css, xpath
from trawl._content.selectors import InvalidSelector, is_xpath
from trawl._content.text import shorten
from trawl._model.errors import ConfigError
from trawl._model.headers import Headers

_T = TypeVar("_T")
_E = TypeVar("_E", bound=enum.StrEnum)

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")
_SET_BY_THE_CLIENT = ("host", "content-length", "connection", "transfer-encoding", "upgrade")
_NOT_ZONES = {"Factory", "localtime"}
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}


class Expected(ValueError):
    """A parser's error that has a sentence to add, on how to correct the value."""

    def __init__(self, expected: str, remedy: str) -> None:
        super().__init__(expected)
        self.remedy = remedy


def whole(least: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if not re.fullmatch(r"[0-9]{1,15}", str(value).strip()) or int(str(value)) < least:
            raise ValueError(f"a whole number, {least} or more")
        return int(str(value))

    return parse


def _number(value: object) -> float:
    try:
        return float(str(value))
    except ValueError:
        return math.nan


def seconds(value: object) -> float:
    if not 0 <= _number(value) < math.inf:
        raise ValueError("a number of seconds, 0 or more")
    return _number(value)


def positive(value: object) -> float:
    if not 0 < _number(value) < math.inf:
        raise ValueError("a number above 0")
    return _number(value)


def size(value: object) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *([kmg]?)(?:i?b)?", str(value).lower())
    count = int(float(match[1]) * _UNITS[match[2]]) if match else 0
    if count < 1:
        raise ValueError("a size, such as 500000, 800KB or 50MB")
    return count


def switch(value: object) -> bool:
    word = str(value).lower()
    if word not in ("true", "1", "yes", "on", "false", "0", "no", "off"):
        raise ValueError("true or false")
    return word in ("true", "1", "yes", "on")


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("some text")
    return value


def names(value: object) -> tuple[str, ...]:
    given = value if isinstance(value, list | tuple) else str(value).split(",")
    found = tuple(dict.fromkeys(str(name).strip() for name in given if str(name).strip()))
    if not found:
        raise ValueError("one or more names, with commas between them")
    return found


class Allowance(str):
    """A count such as "10", or a share such as "2.5%"."""

    def of(self, total: int) -> float:
        return total * float(self[:-1]) / 100 if self.endswith("%") else int(self)


def allowance(value: object) -> Allowance:
    if not re.fullmatch(r"[0-9]{1,15}|(100|[0-9]{1,2}(\.[0-9]+)?)%", str(value)):
        raise ValueError("a count or a percentage, such as 10 or 2.5%")
    return Allowance(value)


def path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise ValueError("a path")
    return Path(os.path.expanduser(value))  # noqa: PTH111  (Path.expanduser can raise)


def destination(value: object) -> str:
    """A path that keeps its final slash, which says that a folder is meant."""
    return str(path(value)).rstrip("/") + "/" * str(value).endswith(("/", os.sep))


def one_of(choices: type[_E]) -> Callable[[Any], _E]:
    def parse(value: Any) -> _E:
        if value not in list(choices):
            raise ValueError(f"one of {', '.join(choices)}")
        return choices(value)

    return parse


def country(value: object) -> str:
    if not re.fullmatch(r"[A-Za-z]{2}", str(value)):
        raise ValueError("a two-letter country code, such as US")
    return str(value).upper()


def devtools_url(value: object) -> str:
    if not re.fullmatch(r"(ws|http)s?://[^\s/]\S*", str(value)):
        raise ValueError("a DevTools address, such as http://localhost:9222 or ws://…")
    return str(value)


def network(value: object) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    try:
        return ipaddress.ip_network(str(value).strip(), strict=False)
    except ValueError:
        raise ValueError("an address or a range of them, such as 203.0.113.0/24") from None


def selector(value: object) -> str:
    """A selector of elements that a browser can evaluate too."""
    given = css_or_xpath(value)
    if is_xpath(given) and (function := xpath.extension_in(given)):
        remedy = f"The browser evaluates this one, and has no {function}(). Use contains(), or CSS."
        raise Expected("a CSS selector or XPath 1.0", remedy)
    return given


def css_or_xpath(value: object) -> str:
    """A selector of elements that is applied to the page once it has been read."""
    given = text(value)
    try:
        if is_xpath(given):
            xpath.check_selects_elements(given)
        else:
            css.parse(given)
    except InvalidSelector as error:
        raise Expected("a CSS selector or XPath", error.remedy) from None
    return given


def each(parse: Callable[[Any], _T]) -> Callable[[Any], tuple[_T, ...]]:
    """For a repeatable flag. A variable holds one value a line."""

    def parse_all(value: Any) -> tuple[_T, ...]:
        many = isinstance(value, Iterable) and not isinstance(value, str | os.PathLike)
        return tuple(map(parse, value if many else str(value).splitlines()))

    return parse_all


def glob(value: object) -> str:
    if not re.match(r"[/*]|(https?|http\*)://", text(value)):
        raise ValueError("a glob that starts with /, * or a scheme, such as /products/*")
    return str(value)


globs = each(glob)


def file_or_name(value: object) -> str:
    """A file's path is made absolute, so that a job can name it from anywhere."""
    name = str(path(value))
    return os.path.abspath(name) if name.endswith(".py") else name  # noqa: PTH100


def method(value: object) -> str:
    if str(value).upper() not in ("GET", "POST"):
        raise ValueError("GET or POST")
    return str(value).upper()


class Viewport(str):
    """A size such as "1280x720"."""

    @property
    def size(self) -> tuple[int, int]:
        width, height = self.split("x")
        return int(width), int(height)


def viewport(value: object) -> Viewport:
    given = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    match = re.fullmatch(r"([0-9]{1,4}) *[xX\u00d7] *([0-9]{1,4})", given.strip())
    if not match or not all(100 <= int(side) <= 4096 for side in match.groups()):
        raise ValueError("a width and a height from 100 to 4096, such as 1280x720")
    return Viewport(f"{int(match[1])}x{int(match[2])}")


def locale(value: object) -> str:
    match = re.fullmatch(
        r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|[0-9]{3}))?",
        str(value).lower().replace("_", "-"),
    )
    if not match:
        raise ValueError("a language tag, such as de or pt-BR")
    language, script, region = match.groups("")
    return "-".join(filter(None, [language, script.title(), region.upper()]))


def timezone(value: object) -> str:
    import zoneinfo

    known = {name.lower(): name for name in zoneinfo.available_timezones() - _NOT_ZONES}
    # Where Python has no list of zones, the browser is the judge.
    if known and str(value).lower() not in known:
        raise ValueError("an IANA time zone, such as Europe/Berlin or UTC")
    return known.get(str(value).lower()) or text(value)


def header_value(value: object) -> str:
    if not _HEADER_VALUE.fullmatch(text(value)):
        raise ValueError("one line of ASCII text")
    return str(value).strip()


def headers(value: Any) -> Headers:
    if isinstance(value, Mapping):
        fields = [(str(name), ":", str(content)) for name, content in value.items()]
    else:
        lines = value if isinstance(value, list | tuple) else str(value).splitlines()
        fields = [str(line).partition(":") for line in lines]
    for name, colon, content in fields:
        if not (colon and _HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(content)):
            raise ValueError("'Name: value', in one line of ASCII text")
        if name.lower() in _SET_BY_THE_CLIENT:
            raise ValueError(f"a header other than {name}, which belongs to the connection")
    return Headers((name, content.strip()) for name, _, content in fields)


def convert(parse: Callable[[Any], _T], value: object, label: str, *, secret: bool = False) -> _T:
    try:
        return parse(value)
    except ValueError as expected:
        if isinstance(value, tuple) and len(value) == 1:  # a repeatable flag that was given once
            [value] = value
        found = "" if secret else f", not {shorten(repr(value), 60)}"
        remedy = expected.remedy if isinstance(expected, Expected) else ""
        raise ConfigError(f"{label} must be {expected}{found}. {remedy}".strip()) from None
