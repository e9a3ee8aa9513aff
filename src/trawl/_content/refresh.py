"""The `Refresh` header, and the meta tag that stands for it."""

import re
from typing import NamedTuple

# The one in <noscript> leads to a page that asks for JavaScript.
REFRESH = 'meta[http-equiv="refresh" i][content]:not(noscript *)'
_ORDER = re.compile(
    r"""\s*+(?=[\d.])(\d*+)[\d.]*+(?=[\s;,])\s*+[;,]?\s*+(?:url\s*+=\s*+)?
        (?:"([^"]*)|'([^']*)|(.*))""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL | re.ASCII,
)


class Refresh(NamedTuple):
    target: str  # as it is written
    is_immediate: bool


def parse_refresh(value: str) -> Refresh | None:
    """None unless it leads to another document."""
    found = _ORDER.match(value)
    if found is None:
        return None
    seconds, *targets = found.groups("")
    target = "".join(targets).strip()
    return Refresh(target, not seconds.strip("0")) if target and target[0] != "#" else None
