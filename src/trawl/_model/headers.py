"""HTTP header fields."""

import time
from collections.abc import Iterable, Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING


class Headers(Mapping[str, str]):
    """Fields by name, in any case. Repeated fields are joined into one."""

    def __init__(self, fields: Mapping[str, str] | Iterable[tuple[str, str]] = ()) -> None:
        self._fields: dict[str, str] = {}
        for name, value in fields.items() if isinstance(fields, Mapping) else fields:
            earlier = self._fields.get(name.lower())
            separator = "; " if name.lower() == "cookie" else ", "
            self._fields[name.lower()] = value if earlier is None else earlier + separator + value

    def __getitem__(self, name: str) -> str:
        return self._fields[name.lower()]

    if not TYPE_CHECKING:  # these do what Mapping's own do, several times as fast

        def __contains__(self, name):
            return name.lower() in self._fields

        def get(self, key, default=None):
            return self._fields.get(key.lower(), default)

        def items(self):
            return self._fields.items()

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        # Values can be secrets.
        return f"<Headers {', '.join(self._fields)}>"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The pause that a Retry-After field asks for, in seconds."""
    value = headers.get("retry-after", "").strip()
    if value.isascii() and value.isdigit():
        return float(value[:12])
    return None if (at := time_in(value)) is None else max(0.0, at - time.time())


def time_in(value: str) -> float | None:
    """An HTTP date as Unix time."""
    try:
        date = parsedate_tz(value)
        return None if date is None else float(mktime_tz(date))
    except (ValueError, OverflowError):
        return None
