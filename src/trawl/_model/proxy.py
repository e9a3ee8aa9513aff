"""An upstream proxy, as --proxy names it. A ValueError finishes "--proxy must be ..."."""

import re
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes, urlsplit

import attrs

from trawl._model import parsing
from trawl._model.textfiles import read_text

_PORTS = {"http": 80, "https": 443, "socks5": 1080}
_EXPECTED = "an http, https or socks5 URL, such as http://user:password@host:8080"
_LONGEST_IN_SOCKS = 255


@attrs.frozen
class Proxy:
    scheme: str
    host: str
    port: int
    credentials: tuple[bytes, bytes] | None = attrs.field(default=None, repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{authority(self.host, self.port)}"


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def proxies(value: object) -> tuple[Proxy, ...]:
    """URLs, and files that hold one a line."""
    given = [value] if isinstance(value, Proxy) else value
    return tuple(dict.fromkeys(one for some in parsing.each(_named)(given) for one in some))


def _named(value: object) -> Iterable[Proxy]:
    if isinstance(value, Proxy):
        return [value]
    if "://" in str(value):
        return [_parse(str(value).strip(), f"{_EXPECTED}, with the password percent-encoded")]
    try:
        lines = [line.strip() for line in read_text(parsing.path(value)).splitlines()]
    except ValueError as expected:
        raise ValueError(f"{_EXPECTED}, or {expected}") from None
    found = [
        _parse(line, f"a file with {_EXPECTED}, on each line (see line {number})")
        for number, line in enumerate(lines, 1)
        if line and not line.startswith("#")
    ]
    if not found:
        raise ValueError("a file that names at least one proxy")
    return found


def _parse(url: str, expected: str) -> Proxy:
    try:
        parts = urlsplit(url)
        scheme = "socks5" if parts.scheme == "socks5h" else parts.scheme
        host, port = parts.hostname or "", parts.port or _PORTS[scheme]
        user, password = (unquote_to_bytes(text or "") for text in (parts.username, parts.password))
    except (ValueError, KeyError):  # whose messages can quote the password
        raise ValueError(expected) from None
    # With a bare / or # in the password, the user's name would pass for the host.
    ends_there = parts.path in ("", "/") and not parts.query and not parts.fragment
    fits = scheme != "socks5" or max(len(user), len(password)) <= _LONGEST_IN_SOCKS
    if not (scheme in _PORTS and re.fullmatch(r"[a-z0-9_.:-]+", host) and ends_there and fits):
        raise ValueError(expected)
    return Proxy(scheme, host, port, (user, password) if user or password else None)
