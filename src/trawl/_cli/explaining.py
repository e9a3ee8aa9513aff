"""What `trawl render -v` says about a page: its timeline, and what the selectors matched."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from trawl._cli.terminal import say
from trawl._content.document import Document
from trawl._content.selectors import is_xpath
from trawl._content.text import printable, shorten
from trawl._model.extraction import Extraction
from trawl._model.page import Page, document_of
from trawl._model.page_options import PageOptions
from trawl._report.formatting import count


class _TimelineHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._began: float | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self._began = self._began or time.monotonic()
        elapsed = click.style(f"{time.monotonic() - self._began:6.2f} s", dim=True)
        say(f"{elapsed}  {printable(record.getMessage())}")


@contextmanager
def show_timeline() -> Iterator[None]:
    logger, handler = logging.getLogger("trawl.timeline"), _TimelineHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


def explain(page: Page, options: PageOptions, extraction: Extraction, select: str | None) -> None:
    size = f"{page.content_type}, {len(page.body):,} bytes"
    say(printable(f"The {page.backend} backend got status {page.status} ({size})."))
    if page.html is None:
        return
    document = document_of(page)
    of_actions = [getattr(action, "selector", None) for action in options.actions]
    for selector in dict.fromkeys(filter(None, [*of_actions, options.wait_for, select])):
        say(printable(f"{selector}: {_matches(document, selector)}"))
    items, _ = extraction.apply(page)
    for selector in extraction.selectors:
        say(printable(f"{selector}: {_matches(document, selector, within=extraction.each)}"))
    if items:
        first = shorten(json.dumps(items[0], ensure_ascii=False), 400)
        say(printable(f"{count(len(items), 'item')}. The first is {first}"))


def _matches(document: Document, selector: str, within: str | None = None) -> str:
    scopes = [document] if within in (None, selector) else document.select(within or "")
    found = (
        scope.xpath(selector) if is_xpath(selector) else scope.css(selector) for scope in scopes
    )
    total = sum(map(len, found))
    return "1 match" if total == 1 else f"{total:,} matches"
