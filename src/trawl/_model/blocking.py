"""Which of a page's own requests are not made."""

import ipaddress
import re
from collections.abc import Iterable
from pathlib import Path

import attrs

from trawl._content import globs, urls
from trawl._model.textfiles import read_text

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
        return listed or any(globs.matches(glob, url) for glob in self.globs)
