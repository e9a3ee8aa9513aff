"""A result as a flat record."""

import difflib
from collections.abc import Callable, Sequence
from typing import Any

from trawl._model.errors import SetupError
from trawl._model.page import Page
from trawl._model.result import Result

Record = dict[str, Any]


def _of_page(read: Callable[[Page], object]) -> Callable[[Result], object]:
    return lambda result: None if result.page is None else read(result.page)


_ALWAYS: dict[str, Callable[[Result], object]] = {
    "url": lambda result: result.url,
    "final_url": _of_page(lambda page: page.final_url),
    "redirects": lambda result: [
        {"url": hop.url, "status": hop.status}
        for hop in (result.page.redirects if result.page else ())
    ],
    "referrer": lambda result: result.referrer,
    "depth": lambda result: result.depth,
    "outcome": lambda result: result.outcome.value,
    "reason": lambda result: result.reason and result.reason.value,
    "error": lambda result: result.error,
    "status": _of_page(lambda page: page.status),
    "content_type": _of_page(lambda page: page.content_type),
    "title": _of_page(lambda page: page.title),
    "html": _of_page(lambda page: page.html),
    "text": _of_page(lambda page: page.text),
    "backend": lambda result: result.backend,
    "attempts": lambda result: result.attempts,
    "elapsed": lambda result: result.elapsed,
    "fetched_at": lambda result: f"{result.fetched_at:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z",
    "data": lambda result: dict(result.data),
    "items": lambda result: list(result.items),
}
_ON_REQUEST: dict[str, Callable[[Result], object]] = {
    "headers": _of_page(lambda page: dict(page.headers)),
}


class Layout:
    """The keys of a record, in order."""

    def __init__(self, fields: Sequence[str] | None) -> None:
        known = _ALWAYS | _ON_REQUEST
        for name in fields or ():
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                remedy = (
                    f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}."
                )
                raise SetupError(f"--fields names {name!r}, which no record has; {remedy}")
        self._readers = {name: known[name] for name in fields} if fields else _ALWAYS
        self.fields = list(self._readers)

    def record(self, result: Result) -> Record:
        return {name: read(result) for name, read in self._readers.items()}
