"""robots.txt, by RFC 9309.

protego matches paths. The group is chosen here, because protego takes `tr` for `trawl` but not
`trawl/1.0`, ends a group at any unknown line, and copies every rule to every agent of a group.
"""

import math
import re
from collections.abc import Iterator
from typing import Self

import attrs
from protego import Protego

from trawl._content.compression import ascii_compatible

_BYTE_ORDER_MARK = re.compile(rb"\A\xef(?:\xbb\xbf?)?")  # whole, or cut short
_UNPRINTABLE = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\xff]")
_RECORD = re.compile(
    rb"(?:(?P<agent>user[- ]?agent)|(?P<allow>allow)|(?P<disallow>diss?all?ow)"
    rb"|(?P<delay>crawl[- ]?delay)|(?P<sitemap>site-?map))(?:\s*:|\s)",
    re.IGNORECASE,
)
_PRODUCT_TOKEN = re.compile(r"\*(?!\S)|[a-z_-]*")


@attrs.define
class _Group:
    rules: list[str] = attrs.field(factory=list)
    delay: float | None = None


@attrs.frozen
class Rules:
    """What one robots.txt says to one crawler."""

    _paths: Protego = attrs.field(repr=False)
    delay: float | None = None
    sitemaps: tuple[str, ...] = ()

    @classmethod
    def parse(cls, body: bytes, *, product: str = "trawl", truncated: bool = False) -> Self:
        """Never raises. If the body was `truncated`, its unfinished last line is dropped."""
        product = product.lower()
        groups: dict[str, _Group] = {}
        current: dict[str, _Group] = {}  # the groups of ours that the next rule belongs to
        paced: dict[str, _Group] = {}  # and those that the next delay belongs to
        sitemaps = []
        previous = None
        for field, value in _records(body, truncated):
            if field == "sitemap":
                sitemaps.append(value)
                continue
            if field == "agent":
                # Only a rule ends a group, but a delay is not meant for agents named after it.
                if previous != "agent":
                    paced = {}
                if previous in ("allow", "disallow"):
                    current = {}
                token = _PRODUCT_TOKEN.findall(value.lower())[0]
                if token in (product, "*"):
                    current[token] = paced[token] = groups.setdefault(token, _Group())
            elif field == "delay":
                if (delay := _seconds(value)) is not None:
                    for group in paced.values():
                        group.delay = max(delay, group.delay or 0.0)
                if previous in ("allow", "disallow"):
                    continue
            else:
                for group in current.values():
                    group.rules.append(f"{field}: {value}")
            previous = field
        group = groups.get(product) or groups.get("*") or _Group()
        paths = Protego.parse("\n".join(["user-agent: *", *group.rules]))
        return cls(paths, group.delay, tuple(dict.fromkeys(filter(None, sitemaps))))

    def allows(self, url: str) -> bool:
        return self._paths.can_fetch(url, "*")


def _records(body: bytes, truncated: bool) -> Iterator[tuple[str | None, str]]:
    """The field and value of each line that has a known field."""
    # Paths are compared as bytes, so a file in a legacy encoding is not decoded.
    body = b"".join(ascii_compatible(body, iter([body]))[1])
    lines = _BYTE_ORDER_MARK.sub(b"", body).splitlines()
    if truncated and not body.endswith((b"\n", b"\r")):
        del lines[-1:]
    for line in lines:
        line = line.partition(b"#")[0].strip()
        if record := _RECORD.match(line):
            value = line[record.end() :].strip()
            yield record.lastgroup, _UNPRINTABLE.sub(_escape, value).decode("ascii")


def _escape(byte: re.Match[bytes]) -> bytes:
    return b"%%%02X" % byte[0][0]


def _seconds(text: str) -> float | None:
    try:
        seconds = float(text)
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None


ALLOW_ALL = Rules.parse(b"")
