"""A fetched page, and the responses that came with it."""

import enum
import functools
import json
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, cast

import attrs
import msgspec

from trawl._content import fingerprint, limits, media, tree, urls
from trawl._content.challenge import is_challenge
from trawl._content.chunks import Chunk, chunks_of
from trawl._content.document import Document, Element, Link, MainContent, title_of
from trawl._content.outline import Fetched
from trawl._content.pdf import process as pdf_process
from trawl._content.text import well_formed
from trawl._model.headers import Headers
from trawl._model.shortcuts import PendingCheck, Shortcut

NOT_FOUND_STATUSES = (404, 410)

logger = logging.getLogger("trawl")


@attrs.frozen
class Redirect:
    """A URL that sent the fetch elsewhere. Its status is 200 if a script or a refresh did it."""

    url: str
    status: int


class WarningKind(enum.StrEnum):
    """What a warning is about. More kinds may come."""

    MISSING_SCRIPT = "missing_script"
    SCRIPT_ERROR = "script_error"
    FAILED_CALL = "failed_call"
    OPEN_CALL = "open_call"
    STILL_LOADING = "still_loading"
    SOFT_404 = "soft_404"
    LOGIN_PAGE = "login_page"
    UNREAD_PDF = "unread_pdf"
    LIMIT = "limit"


@attrs.frozen
class PageWarning:
    """A sign that a page may lack something, where trawl cannot know, or a limit that cut it."""

    kind: WarningKind = attrs.field(converter=WarningKind)
    message: str


def _without_cookies(fields: Mapping[str, str] | Iterable[tuple[str, str]]) -> Headers:
    headers = fields if isinstance(fields, Headers) else Headers(fields)
    if "set-cookie" not in headers:
        return headers
    # Cookies are login state, which stays in the session.
    return Headers(field for field in headers.items() if field[0] != "set-cookie")


@attrs.frozen(kw_only=True)
class Resource:
    """A response that a page fetched. Its body is inflated.

    The request's method, content type and body tell it from other responses at the same URL.
    The last two are kept only for `Request.archive`, and not where they may hold a secret.
    """

    url: str
    status: int
    headers: Headers = attrs.field(converter=_without_cookies, repr=False, hash=False)
    body: bytes = attrs.field(repr=False)
    method: str = "GET"
    request_type: str = attrs.field(default="", repr=False)
    request_body: bytes = attrs.field(default=b"", repr=False)

    def json(self) -> Any:
        return _parse_json(self.body)


def _parse_json(data: bytes | str) -> Any:
    try:
        return msgspec.json.decode(data)
    except ValueError:
        # A byte order mark or half a surrogate pair, which the slower parser accepts.
        return json.loads(well_formed(json.dumps(json.loads(data), ensure_ascii=False)))


@attrs.frozen(kw_only=True)
class LoadReport:
    """What a browser made of the shortcuts that a request allowed."""

    taken: Shortcut = Shortcut.NONE
    app: int | None = None  # tells apart the running apps that pages are built by
    doubt: str | None = None  # why it loaded the page in full after all
    doubted: "Page | None" = None  # what the app had built


@attrs.frozen(kw_only=True)
class Page:
    """One document. Everything here describes the response at `final_url`.

    For rendered HTML, `body` is the serialised DOM and `encoding` is "utf-8". Otherwise `body`
    is what the site sent, and it is decoded as a browser would decode it. `source_encoding` is
    the encoding in which a browser read rendered HTML, and so that of the queries in its links.

    Text, links and selectors read `_layout` if there is one: see `trawl._content.layout`.
    That of a PDF is the HTML that it was converted to, and gives only its title, text and Markdown.
    """

    url: str
    final_url: str = attrs.Factory(lambda page: page.url, takes_self=True)
    status: int = 200
    headers: Headers = attrs.field(
        default=Headers(), converter=_without_cookies, repr=False, hash=False
    )
    body: bytes = attrs.field(default=b"", repr=False)
    encoding: str | None = attrs.field(default=None, repr=False)
    source_encoding: str | None = attrs.field(default=None, repr=False)
    redirects: tuple[Redirect, ...] = ()
    backend: str | None = None
    captured: tuple[Resource, ...] = attrs.field(default=(), repr=False)  # for Request.capture
    resources: tuple[Resource, ...] = attrs.field(default=(), repr=False)  # for Request.archive
    evaluated: tuple[Any, ...] = attrs.field(default=(), repr=False, hash=False)
    screenshot: bytes | None = attrs.field(default=None, repr=False)  # PNG or JPEG
    pdf: bytes | None = attrs.field(default=None, repr=False)
    warnings: tuple[PageWarning, ...] = ()
    _layout: str | None = attrs.field(default=None, alias="_layout", repr=False)
    _had_credentials: bool = attrs.field(
        default=False, alias="_had_credentials", repr=False, eq=False
    )
    _ignored_params: tuple[str, ...] = attrs.field(default=(), alias="_ignored_params", repr=False)
    _load: LoadReport = attrs.field(default=LoadReport(), alias="_load", repr=False, eq=False)
    _check: PendingCheck | None = attrs.field(default=None, alias="_check", repr=False, eq=False)

    @functools.cached_property
    def content_type(self) -> str | None:
        """The media type without parameters, such as "text/html"."""
        declared = media.declared_type(self.headers.get("content-type", ""))
        return declared or media.sniffed_type(self.body)

    @functools.cached_property
    def html(self) -> str | None:
        """The document, or None if it is not HTML or the response has no body."""
        return self._source[0] if self.body and media.is_html(self.content_type) else None

    @functools.cached_property
    def title(self) -> str | None:
        markup = self._markup or self._pdf_markup
        return None if markup is None else title_of(markup)

    @functools.cached_property
    def text(self) -> str | None:
        """The readable text of HTML or a PDF, or the body of a JSON, XML or plain text response."""
        if self._is_pdf:
            return self._pdf_document.root.text or None
        if media.is_html(self.content_type):
            return None if self._markup is None else self._document.root.text
        return self._source[0] if media.is_text(self.content_type) else None

    @functools.cached_property
    def markdown(self) -> str | None:
        """The document as Markdown with absolute links, or None if it is neither HTML nor a PDF."""
        if self._is_pdf:
            return self._pdf_document.root.markdown or None
        return None if self._markup is None else self._document.root.markdown

    @functools.cached_property
    def main_content(self) -> MainContent | None:
        """The document without navigation, adverts and the like, or None if it is not HTML."""
        return None if self._markup is None else self._document.main_content(self.url)

    def chunks(self, max_chars: int) -> list[Chunk]:
        """`markdown` in parts of at most `max_chars`: split at headings, then between blocks.

        A code block, a table or a paragraph is cut only if it alone is too long.
        """
        return chunks_of(self.markdown or "", self.url, max_chars)

    @property
    def links(self) -> tuple[Link, ...]:
        """The http(s) links and frames in document order, after the target of any refresh."""
        return self._document.links[0]

    @functools.cached_property
    def meta(self) -> dict[str, Any]:
        """Always has description, canonical, lang, robots, hreflang, open_graph and json_ld."""
        return self._document.meta(self.headers)

    def css(self, selector: str) -> list[Element]:
        """The elements that match, in document order. A bad selector is a ValueError."""
        return self._document.css(selector)

    def first(self, selector: str) -> Element | None:
        return self._document.first(selector)

    def xpath(self, expression: str, /, **variables: str | float | bool) -> list[Any]:
        """What XPath 1.0 selects: Elements, and strings for text nodes and attributes.

        A string, number or boolean comes as a list of one. `variables` give each `$name` its
        value. A bad expression is a ValueError.
        """
        return self._document.xpath(expression, **variables)

    @functools.cached_property
    def tables(self) -> list[list[dict[str, str]]]:
        """For each table, its rows by column name. A merged cell fills all that it spans."""
        return self._document.root.tables

    def json(self) -> Any:
        return _parse_json(self._source[0])

    @functools.cached_property
    def _is_a_challenge(self) -> bool:
        return is_challenge(self.status, self.headers, self.html)

    @functools.cached_property
    def _document(self) -> Document:
        encoding = "utf-8" if self._markup is None else self._link_encoding()
        url = urls.Base(self.final_url, encoding, self._ignored_params)
        return Document(self._markup, url, self.headers.get("refresh"))

    @property
    def _is_pdf(self) -> bool:
        return media.is_pdf(self.content_type, self.body)

    @functools.cached_property
    def _pdf_document(self) -> Document:
        return Document(self._pdf_markup, urls.Base(self.final_url, "utf-8"))

    @functools.cached_property
    def _pdf_markup(self) -> str | None:
        """Outside a crawl, a PDF is converted on first use."""
        if not self._is_pdf:
            return None
        if self._layout is not None:
            return self._layout
        converted = _with_conversion(self, pdf_process.convert(self.body))
        for warning in converted.warnings:
            logger.warning("%s: %s", self.final_url, warning.message)
        return converted._layout

    @functools.cached_property
    def _exceeded_limit(self) -> str | None:
        return None if self.html is None else limits.exceeded_limit(self._layout or self.html)

    @functools.cached_property
    def _markup(self) -> str | None:
        """What the parser is given."""
        if self._exceeded_limit:
            logger.warning("%s is not parsed: it has %s.", self.final_url, self._exceeded_limit)
            return None
        if self.html is not None and self._layout is not None:
            return self._layout
        if self.html is not None and self.content_type == "application/xhtml+xml":
            return tree.xhtml_as_html(self.html)
        return self.html

    @functools.cached_property
    def _source(self) -> tuple[str, str | None]:
        """The body as text, and the site's encoding if that is known."""
        if self.encoding is not None:
            return self.body.decode(self.encoding, "replace"), self.source_encoding
        return media.text_and_encoding(self.body, self.headers.get("content-type", ""))

    def _link_encoding(self) -> str:
        # A rendered DOM still has its meta tag, and the site's headers.
        content_type = self.headers.get("content-type", "")
        return self._source[1] or media.declared_encoding(self.body, content_type) or "utf-8"


def with_warning(page: Page, kind: WarningKind, message: str) -> Page:
    return attrs.evolve(page, warnings=(*page.warnings, PageWarning(kind, message)))


def ignoring_params(page: Page, names: tuple[str, ...]) -> Page:
    """The page, with links that lose these parameters too."""
    return page if names == page._ignored_params else attrs.evolve(page, _ignored_params=names)


def without_tree(page: Page) -> Page:
    """Free the parsed document, and the views of it that a plugin may have changed."""
    for name in ("_document", "main_content", "meta", "tables"):
        with suppress(AttributeError):
            object.__delattr__(page, name)
    return page


def content_of(page: Page) -> bytes | str:
    """What the copies of a page have in common. The page is not parsed for it."""
    if page.html is None:
        return page.body
    return fingerprint.shown_by(page._layout or page.html, page._ignored_params)


def canonical_of(page: Page) -> str | None:
    """Like `page.meta["canonical"]`, but only the tags that bear on it are parsed."""
    tags = fingerprint.canonical_tags(page.html or "")
    if not tags and "link" not in page.headers:
        return None
    head = attrs.evolve(page, body=f"<html>{tags}".encode(), encoding="utf-8", _layout=None)
    return cast("str | None", head.meta["canonical"])


def is_pdf(page: Page) -> bool:
    return page._is_pdf


async def with_pdf_read(page: Page) -> Page:
    """A PDF with its text, and with warnings for what is missing from that."""
    if page._layout is not None:  # as when it is replayed
        return page
    return _with_conversion(page, await pdf_process.convert_async(page.body))


def _with_conversion(page: Page, conversion: pdf_process.Conversion) -> Page:
    found = {WarningKind.UNREAD_PDF: conversion.problem, WarningKind.LIMIT: conversion.limit}
    warnings = tuple(PageWarning(kind, message) for kind, message in found.items() if message)
    return attrs.evolve(page, _layout=conversion.html, warnings=warnings)


def exceeded_limit(page: Page) -> str | None:
    """What the page has too much of to be parsed. Nothing is found in such a page."""
    return page._exceeded_limit


def is_a_challenge(page: Page) -> bool:
    return page._is_a_challenge


def had_credentials(page: Page) -> bool:
    """Whether it was requested with a login, a password or a header that may be a key."""
    return page._had_credentials


def as_fetched(page: Page) -> Fetched:
    html = "" if page._exceeded_limit else page.html or ""
    return Fetched(page.url, page.final_url, html, page.title, lambda: page._document.root._node)


def document_of(page: Page) -> Document:
    return page._document


def layout_of(page: Page) -> str:
    """The markup that text, links and selectors read."""
    return page._markup or ""


def base_of(page: Page) -> urls.Base:
    """What the page's links are read against."""
    return page._document.base


def count_invalid_links(page: Page) -> int:
    """How many links could not be parsed. Those of other schemes, such as mailto:, are valid."""
    return page._document.links[1]
