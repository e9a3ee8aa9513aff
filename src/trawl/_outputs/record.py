"""A result as a flat record with typed columns. A page is parsed only for the keys that need it."""

import difflib
import enum
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from trawl._content.chunks import Chunk, chunks_of
from trawl._content.document import Link, MainContent
from trawl._model.errors import ConfigError
from trawl._model.page import Page, Resource, is_pdf
from trawl._model.page_use import Narrowing, joined
from trawl._model.result import Result, is_good
from trawl._outputs.files import FILE_KEYS, Files

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")

Record = dict[str, Any]
Write = Callable[[Record], object]

_Read = Callable[[Result], object]

FIELDS = (
    *("url", "final_url", "redirects", "referrer", "depth", "outcome", "reason", "error"),
    *("status", "content_type", "title", "html", "text", "backend", "attempts", "elapsed"),
    *("fetched_at", "data", "items", "warnings", "duplicate_of"),
)
FIELDS_WITHOUT_BODIES = tuple(name for name in FIELDS if name not in ("html", "text"))


class Kind(enum.Enum):
    """A column's type, for the formats that have a schema."""

    TEXT = enum.auto()  # any other value than a string is written as JSON
    WHOLE = enum.auto()
    NUMBER = enum.auto()
    FLAG = enum.auto()
    TIME = enum.auto()
    REDIRECTS = enum.auto()
    WARNINGS = enum.auto()
    LINKS = enum.auto()
    HEADERS = enum.auto()


Columns = Mapping[str, Kind]


def as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def without_controls(text: str) -> str:
    """For formats that cannot escape them. Tabs and line ends stay."""
    return _CONTROL.sub(" ", text)


def _of_page(read: Callable[[Page], object]) -> _Read:
    return lambda result: None if result.page is None else read(result.page)


def _of_document(read: Callable[[Page], object]) -> _Read:
    """For HTML and PDFs."""
    return _of_page(lambda page: read(page) if page.html or is_pdf(page) else None)


def _of_html(read: Callable[[Page], object]) -> _Read:
    return _of_page(lambda page: None if page.html is None else read(page))


def _links(links: Sequence[Link]) -> list[Record]:
    return [{"url": link.url, "text": link.text, "rel": list(link.rel)} for link in links]


def _main(page: Page) -> MainContent | Page:
    return page.main_content or page


def _main_html(result: Result) -> str | None:
    """A failed page stays whole, as evidence."""
    page = result.page
    return None if page is None else page.html if result.error else _main(page).html


def _chunk_item(chunk: Chunk) -> Record:
    headings = list(chunk.headings)
    return {"url": chunk.url, "headings": headings, "text": chunk.text, "hash": chunk.hash}


def _captured(response: Resource) -> Record:
    try:
        content = response.json()
    except (ValueError, RecursionError):
        content = None
    return {"url": response.url, "status": response.status, "json": content}


_READERS: dict[str, _Read] = {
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
    "text": _of_page(lambda page: page.text if page.html is None else None),
    "backend": lambda result: result.backend,
    "attempts": lambda result: result.attempts,
    "elapsed": lambda result: result.elapsed,
    "fetched_at": lambda result: f"{result.fetched_at:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z",
    "data": lambda result: dict(result.data),
    "warnings": lambda result: [
        {"kind": warning.kind.value, "message": warning.message} for warning in result.warnings
    ],
    "duplicate_of": lambda result: result.duplicate_of,
    "markdown": _of_document(lambda page: page.markdown),
    "links": _of_html(lambda page: _links(page.links)),
    "meta": _of_html(lambda page: page.meta),
    "headers": _of_page(lambda page: dict(page.headers)),
    "captured": _of_page(lambda page: [_captured(response) for response in page.captured]),
    "change": lambda result: result.change and result.change.value,
    "diff": lambda result: result.diff,
}
_MAIN_CONTENT_READERS: dict[str, _Read] = {
    "html": _main_html,
    "markdown": _of_document(lambda page: _main(page).markdown),
    "links": _of_html(lambda page: _links(_main(page).links)),
}
_KINDS = {
    "redirects": Kind.REDIRECTS,
    "depth": Kind.WHOLE,
    "status": Kind.WHOLE,
    "attempts": Kind.WHOLE,
    "elapsed": Kind.NUMBER,
    "fetched_at": Kind.TIME,
    "warnings": Kind.WARNINGS,
    "links": Kind.LINKS,
    "headers": Kind.HEADERS,
}


class Layout:
    """Turns results into records with a fixed list of keys.

    For an HTML page, `text` is filled in only with `html_as_text`.
    """

    def __init__(
        self,
        fields: Sequence[str] = FIELDS,
        *,
        html_as_text: bool = False,
        select: str | None = None,
        main_content: bool = False,
        chunks: int | None = None,
        changed_only: bool = False,
        files: Files | None = None,
    ) -> None:
        self._narrowing = Narrowing(select, main_content)
        self._chunks = chunks
        self._files = files
        self.select_matched: bool | None = None  # None until a page has been searched
        known = _READERS | {key: self._path_of(key) for key in sorted(FILE_KEYS)}
        known |= {"items": self.items, "content_hash": _of_page(self._content_hash)}
        if main_content:
            known |= _MAIN_CONTENT_READERS
        if select is not None:
            known["markdown"] = _of_document(self._markdown)
        self._read_markdown = known["markdown"]
        if html_as_text:
            known["text"] = _of_page(self._text)
        for name in fields:
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                remedy = (
                    f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}."
                )
                raise ConfigError(f"--fields names {name!r}, which no record has; {remedy}")
        self._readers = {name: known[name] for name in fields}
        self.columns: Columns = {name: _KINDS.get(name, Kind.TEXT) for name in fields}
        # Records of two layouts with the same signature can share a file.
        part = [select, "main content"] if main_content else select
        self.signature: list[object] = [
            *self.columns,
            html_as_text,
            part,
            files and str(files.folder),
        ]
        self.signature += [chunks] if chunks else []
        self.signature += ["changed only"] if changed_only else []

    def record(self, result: Result) -> Record:
        return {name: read(result) for name, read in self._readers.items()}

    def items(self, result: Result) -> list[Mapping[str, Any]]:
        """What the crawl emitted for a page, and then its chunks."""
        if self._chunks is None or not is_good(result) or result.duplicate_of:
            return list(result.items)
        chunks = chunks_of(str(self._read_markdown(result) or ""), result.url, self._chunks)
        return [*result.items, *map(_chunk_item, chunks)]

    def _text(self, page: Page) -> str | None:
        if self._narrowing.select and page.html:
            return self._selected(page, "text")
        return self._narrowing.text(page)

    def _content_hash(self, page: Page) -> str:
        content = page.body if page.html is None else (self._text(page) or "").encode()
        return hashlib.sha256(content).hexdigest()

    def _markdown(self, page: Page) -> str | None:
        return self._selected(page, "markdown") if page.html else page.markdown

    def _selected(self, page: Page, form: str) -> str:
        matches = self._narrowing.parts(page)
        self.select_matched = self.select_matched or bool(matches)
        return joined(getattr(match, form) for match in matches)

    def _path_of(self, key: str) -> _Read:
        def read(result: Result) -> str | None:
            found = self._files and self._files.of(result).get(key)
            return str(found[0]) if found else None

        return read
