"""Proxies and blocklists, as --proxy and --block give them.

A ValueError finishes the sentence "--flag must be ...".
"""

import ipaddress
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

import attrs

from trawl._config.files import read_text
from trawl._content import urls
from trawl._model import parsing

# Chromium's name for each type. It does not tell fetch() from XMLHttpRequest.
_TYPES = {
    "image": "Image",
    "media": "Media",
    "font": "Font",
    "stylesheet": "Stylesheet",
    "script": "Script",
    "xhr": "XHR",
    "frame": "Document",
}
_HOST = re.compile(r"[\w-]+(\.[\w-]+)*", re.ASCII)
_THIS_MACHINE = {"localhost", "localhost.localdomain", "local", "broadcasthost", "0.0.0.0"}
_PORTS = {"http": 80, "https": 443, "socks5": 1080}
_PROXY_URL = "an http, https or socks5 URL, such as http://user:password@host:8080"
_MAX_SOCKS_CREDENTIAL = 255


class Rule(str):
    """One --block, as it was typed. For a hosts file, it also holds the hosts."""

    hosts: frozenset[str] = frozenset()


def rule(value: object) -> Rule:
    if isinstance(value, Rule):
        return value
    parsed = Rule(value)
    if parsed in _TYPES or "*" in parsed or "://" in parsed:
        return parsed
    try:
        path = Path(parsed).expanduser()
        found = bool(parsed) and path.exists()
    except (OSError, RuntimeError):
        found = False
    if not found:
        raise ValueError(
            f"a resource type ({', '.join(_TYPES)}), a URL glob such as '*://ads.example/*', "
            "or a hosts file that exists"
        )
    parsed.hosts = _hosts_in(read_text(path))
    return parsed


def _hosts_in(text: str) -> frozenset[str]:
    hosts: set[str] = set()
    addresses: set[str] = set()
    for number, line in enumerate(text.lower().split("\n"), 1):
        names = re.split(r"(?:^|\s)#", line, maxsplit=1)[0].split()
        if len(names) > 1 and (names[0] in addresses or _is_address(names[0])):
            addresses.add(names.pop(0))
        elif len(names) > 1:
            raise _not_hosts(number)
        for name in names:
            if not _HOST.fullmatch(host := name.removesuffix(".")):
                raise _not_hosts(number)
            hosts.add(host)
    if not hosts - _THIS_MACHINE:
        raise ValueError("a hosts file that names a host")
    return frozenset(hosts - _THIS_MACHINE)


def _not_hosts(line: int) -> ValueError:
    return ValueError(f"a hosts file with 'HOST' or 'ADDRESS HOST' on each line (see line {line})")


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


@attrs.frozen
class Blocklist:
    """Decides which of a page's own requests are not made."""

    types: frozenset[str]
    globs: tuple[str, ...]
    host_lists: tuple[frozenset[str], ...]

    @classmethod
    def of(cls, rules: Iterable[Rule]) -> "Blocklist":
        rules = list(rules)
        return cls(
            frozenset(_TYPES[rule] for rule in rules if rule in _TYPES),
            tuple(rule for rule in rules if rule not in _TYPES and not rule.hosts),
            tuple(rule.hosts for rule in rules if rule.hosts),
        )

    @property
    def judges_urls(self) -> bool:
        return bool(self.globs or self.host_lists)

    def blocks(self, url: str, kind: str) -> bool:
        if ("XHR" if kind in ("Fetch", "EventSource") else kind) in self.types:
            return True
        if not self.judges_urls or not url.startswith("http"):
            return False
        labels = urls.host_of(url).partition(":")[0].removesuffix(".").split(".")
        domains = [".".join(labels[start:]) for start in range(len(labels))]
        listed = any(not hosts.isdisjoint(domains) for hosts in self.host_lists)
        return listed or any(urls.matches_glob(glob, url) for glob in self.globs)


@attrs.frozen
class Proxy:
    """An upstream proxy. Neither its text nor its repr shows the credentials."""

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
    return tuple(dict.fromkeys(one for some in parsing.each(_proxies_in)(given) for one in some))


def _proxies_in(value: object) -> Iterable[Proxy]:
    if isinstance(value, Proxy):
        return [value]
    if "://" in str(value):
        return [
            _parse_proxy(str(value).strip(), f"{_PROXY_URL}, with the password percent-encoded")
        ]
    try:
        lines = [line.strip() for line in read_text(parsing.path(value)).splitlines()]
    except ValueError as expected:
        raise ValueError(f"{_PROXY_URL}, or {expected}") from None
    found = [
        _parse_proxy(line, f"a file with {_PROXY_URL}, on each line (see line {number})")
        for number, line in enumerate(lines, 1)
        if line and not line.startswith("#")
    ]
    if not found:
        raise ValueError("a file that names at least one proxy")
    return found


def _parse_proxy(url: str, expected: str) -> Proxy:
    try:
        parts = urlsplit(url)
        scheme = "socks5" if parts.scheme == "socks5h" else parts.scheme
        host, port = parts.hostname or "", parts.port or _PORTS[scheme]
        user, password = (unquote_to_bytes(text or "") for text in (parts.username, parts.password))
    except (ValueError, KeyError):  # whose messages can quote the password
        raise ValueError(expected) from None
    # With a bare / or # in the password, the user's name would pass for the host.
    ends_there = parts.path in ("", "/") and not parts.query and not parts.fragment
    fits = scheme != "socks5" or max(len(user), len(password)) <= _MAX_SOCKS_CREDENTIAL
    if not (scheme in _PORTS and re.fullmatch(r"[a-z0-9_.:-]+", host) and ends_there and fits):
        raise ValueError(expected)
    return Proxy(scheme, host, port, (user, password) if user or password else None)
