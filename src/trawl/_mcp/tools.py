"""The four tools. Each answers with a bounded amount, and says what it left out."""

import base64
import json
import re
import struct
from collections.abc import Sequence
from typing import Any

import attrs
import trio
from cachetools import TTLCache
from mcp.types import CallToolResult, ImageContent, TextContent

from trawl._api.mapping import map_site
from trawl._api.scraper import Scraper
from trawl._api.scraper_options import NOT_SCRAPER_OPTIONS
from trawl._config.option import flag_of
from trawl._content.text import shorten, well_formed
from trawl._mcp.arguments import (
    ExtractArguments,
    FetchArguments,
    MapArguments,
    PageArguments,
    ScreenshotArguments,
)
from trawl._mcp.parts import markdown_parts, text_parts
from trawl._model import parsing
from trawl._model.extraction import Extraction, Field, Item
from trawl._model.page import Page
from trawl._model.request import Request
from trawl._model.result import Outcome, Result
from trawl._model.visitor import Picture, Screen, Visitor

PART_SIZE = 20_000  # characters
PARTS_KEPT_FOR = 1800.0
PAGES_KEPT = 16
MAX_ITEMS_SIZE = 40_000  # characters of JSON
MAP_TIMEOUT = 45.0  # many clients give up on a call after a minute
# As base64 this is 1 MB. Clients and models refuse pictures beyond such limits.
MAX_PICTURE_BYTES = 750_000
MAX_PICTURE_SIDE = 8000
_NOTED_SHARE = 0.8  # on an app or a shop, main content can lack what the agent is after
_FLAG = re.compile(r"--[a-z-]+")
_CRAWL_FLAGS = frozenset(map(flag_of, NOT_SCRAPER_OPTIONS))
_FIELD_NAME = re.compile(r"\w[\w .-]*")
_WIDTH, _HEIGHT, _TALLEST_WINDOW = 1280, 720, 4096


class ToolFailure(Exception):
    """A call has no answer. The agent reads the message."""


@attrs.frozen
class _Reading:
    heading: list[str]
    parts: list[str]


class Tools:
    """Each call is a new visitor of the scraper. Only the parts of long pages are kept."""

    def __init__(self, scraper: Scraper) -> None:
        self._scraper = scraper
        self._readings: TTLCache[FetchArguments, _Reading] = TTLCache(PAGES_KEPT, PARTS_KEPT_FOR)

    async def fetch(self, asked: FetchArguments) -> CallToolResult:
        key, notes = asked.model_copy(update={"part": 1}), []
        if asked.part == 1 or (reading := self._readings.get(key)) is None:
            page = await self._load(asked)
            reading = await trio.to_thread.run_sync(
                _read, page, asked.main_content, abandon_on_cancel=True
            )
            self._readings.pop(key, None)
            if len(reading.parts) > 1:
                self._readings[key] = reading
            if asked.part > 1:
                notes.append("Note: The page was loaded anew, so earlier parts may have changed.")
        total = len(reading.parts)
        if asked.part > total:
            raise ToolFailure(f"There is no part {asked.part}: this page ends with part {total}.")
        if total > 1:
            notes.append(f"Part: {asked.part} of {total}")
        text = "\n".join([*reading.heading, *notes, "", reading.parts[asked.part - 1]])
        if asked.part < total:
            text += (
                "\n\n[The page goes on. For the next part, call fetch with the same arguments and "
                f"part={asked.part + 1}.]"
            )
        return CallToolResult(content=[text_content(text)])

    async def map(self, asked: MapArguments) -> CallToolResult:
        found = await map_site(self._scraper, asked.url, limit=asked.limit, timeout=MAP_TIMEOUT)
        if found.failure is not None:
            raise _failure(found.failure)
        if not found.links:
            raise ToolFailure(" ".join(["No URL was found.", *found.warnings]))
        links = [
            {"url": link.url} | ({"title": _line(link.title, 100)} if link.title else {})
            for link in found.links
        ]
        return _json_result({"links": links, "warnings": found.warnings})

    async def extract(self, asked: ExtractArguments) -> CallToolResult:
        extraction = _extraction_for(asked)
        page = await self._load(asked)
        if page.html is None:
            raise ToolFailure(f"Selectors need HTML, and this is {page.content_type}; use fetch.")
        items, matched = await trio.to_thread.run_sync(
            extraction.apply, page, abandon_on_cancel=True
        )
        some, cuts = _items_that_fit(items, asked.offset)
        unmatched = [each for each in extraction.selectors if each not in matched]
        warnings = [
            *_warnings_of(page),
            *(f"The selector {selector} matched nothing." for selector in unmatched),
            *cuts,
        ]
        return _json_result(
            {"url": page.final_url, "items": some, "total": len(items), "warnings": warnings}
        )

    async def screenshot(self, asked: ScreenshotArguments) -> CallToolResult:
        page = await self._load(asked, Visitor(picture=Picture(asked.full_page)))
        if page.screenshot is None:
            raise ToolFailure(f"This is a file ({page.content_type}), and not a page to picture.")
        width, height = struct.unpack(">II", page.screenshot[16:24])
        is_too_long = max(width, height) > MAX_PICTURE_SIDE
        if not is_too_long and len(page.screenshot) <= MAX_PICTURE_BYTES:
            return _picture_result(page, "image/png", [])
        smaller = [] if is_too_long else [Visitor(picture=Picture(asked.full_page, 60))]
        if height > _TALLEST_WINDOW:
            smaller.append(_window(_TALLEST_WINDOW, quality=60))
        for visitor in [*smaller, _window(_HEIGHT, quality=40)]:
            page = await self._load(asked, visitor)
            if page.screenshot is not None and len(page.screenshot) <= MAX_PICTURE_BYTES:
                notes = []
                if asked.full_page and (size := visitor.screen.size):
                    notes = [f"Warning: The page is too large. This is its top {size[1]:,} pixels."]
                return _picture_result(page, "image/jpeg", notes)
        raise ToolFailure(f"No picture of this page fits in {MAX_PICTURE_BYTES:,} bytes.")

    async def _load(self, asked: PageArguments, pictured_by: Visitor | None = None) -> Page:
        request = Request(
            asked.url,
            wait_for=asked.wait_for or None,
            screenshot=pictured_by is not None,
            _visitor=pictured_by,
        )
        result = await self._scraper.scrape(request)
        if result.outcome is not Outcome.OK or result.page is None or result.page.status >= 300:
            raise _failure(result)
        return result.page


def text_content(text: str) -> TextContent:
    return TextContent(type="text", text=well_formed(text))


def _failure(result: Result) -> ToolFailure:
    url = _line(result.url, 300)
    if result.outcome is Outcome.OK and result.page is not None:
        return ToolFailure(
            f"{url} was not read. The site answered with status {result.page.status}."
        )
    why = _for_agent(result.error or "")
    return ToolFailure(f"{url} was not read ({result.outcome}: {result.reason}). {why}")


def _read(page: Page, main_content: bool) -> _Reading:
    if main_content and (main := page.main_content) is not None and main.markdown:
        heading = _heading_of(page)
        if (share := len(main.text) / max(1, len(page.text or ""))) < _NOTED_SHARE:
            heading.append(
                f"Note: This is the main content, {share:.0%} of the page's text. "
                "For all of it, give main_content=false."
            )
        return _Reading(heading, markdown_parts(main.markdown, PART_SIZE))
    if page.markdown:
        return _Reading(_heading_of(page), markdown_parts(page.markdown, PART_SIZE))
    if page.text:
        return _Reading(_heading_of(page), text_parts(page.text, PART_SIZE))
    if page.body and page.html is None and page.text is None:
        what = f"This file ({page.content_type}, {len(page.body):,} bytes) has no text to read."
        raise ToolFailure(" ".join([what, *_warnings_of(page)]))
    return _Reading([*_heading_of(page), "Warning: The page has no text."], [""])


def _heading_of(page: Page) -> list[str]:
    title = [f"Title: {_line(page.title, 300)}"] if page.title else []
    warnings = [f"Warning: {warning}" for warning in _warnings_of(page)]
    return [f"URL: {_line(page.final_url, 2000)}", *title, *warnings]


def _warnings_of(page: Page) -> list[str]:
    return [f"{_for_agent(warning.message)} ({warning.kind})" for warning in page.warnings]


def _for_agent(message: str) -> str:
    """Without the remedies that need a flag of `trawl crawl`, which nobody can give here."""
    cause, *rest = re.split(r"(?<=\.) (?=[A-Z])", _line(message, 1000))
    return " ".join(
        [cause, *(each for each in rest if _CRAWL_FLAGS.isdisjoint(_FLAG.findall(each)))]
    )


def _line(text: str, size: int) -> str:
    """So that a site cannot add lines of its own to a heading."""
    return shorten(" ".join(text.split()), size)


def _extraction_for(asked: ExtractArguments) -> Extraction:
    fields = []
    for name, selector in asked.fields.items():
        if not _FIELD_NAME.fullmatch(name):
            raise ToolFailure(f"A field's name must be a plain word or words, not {name!r}.")
        fields.append(f"{name}={selector}")
        try:
            Field.parse(fields[-1])
        except ValueError:
            raise ToolFailure(
                f"The field {name} must be a CSS selector or XPath, which may end in @attribute, "
                f"not {selector!r}. For an element's text, give its selector alone."
            ) from None
    each = parsing.convert(parsing.css_or_xpath, asked.each, "each") if asked.each else None
    return Extraction(fields, each)


def _items_that_fit(items: Sequence[Item], offset: int) -> tuple[list[Item], list[str]]:
    """The items from `offset` on, and warnings about what did not fit."""
    some: list[Item] = []
    size = 0
    for item in items[offset:]:
        size += len(json.dumps(item, ensure_ascii=False))
        if some and size > MAX_ITEMS_SIZE:
            break
        some.append(item)
    end, warnings = offset + len(some), []
    if len(some) == 1 and len(json.dumps(some[0], ensure_ascii=False)) > MAX_ITEMS_SIZE:
        most = MAX_ITEMS_SIZE // len(some[0])
        some = [{k: shorten(v, most) if isinstance(v, str) else v for k, v in some[0].items()}]
        warnings.append(f"Values were cut to {most:,} characters. To read long text, use fetch.")
    if end < len(items):
        warnings.append(f"There are more items. For those, call extract again with offset={end}.")
    return some, warnings


def _json_result(value: dict[str, Any]) -> CallToolResult:
    text = text_content(json.dumps(value, ensure_ascii=False))
    return CallToolResult(content=[text], structured_content=json.loads(text.text))


def _window(height: int, *, quality: int) -> Visitor:
    return Visitor(screen=Screen(size=(_WIDTH, height)), picture=Picture(False, quality))


def _picture_result(page: Page, media_type: str, notes: list[str]) -> CallToolResult:
    data = base64.b64encode(page.screenshot or b"").decode()
    image = ImageContent(type="image", data=data, mime_type=media_type)
    return CallToolResult(content=[image, text_content("\n".join([*_heading_of(page), *notes]))])
