"""What `trawl render` prints of a page."""

import sys
from datetime import UTC, datetime

import click

from trawl._config.settings import RendererSettings
from trawl._content import media
from trawl._content.text import printable
from trawl._model import parsing
from trawl._model.errors import ConfigError
from trawl._model.page import Page
from trawl._model.result import Outcome, Result
from trawl._outputs.disk import explained
from trawl._outputs.jsonl import write_all
from trawl._outputs.record import Layout


class PagePrinter:
    """Prints a picture, or the key of a record that `format` names. Flags are checked at once."""

    def __init__(
        self, settings: RendererSettings, format: str | None, select: str | None, main_content: bool
    ) -> None:
        pictures = [name for name in ("screenshot", "pdf") if getattr(settings, name)]
        wanted = [*pictures, *(["format"] if format else ["main-content"] if main_content else [])]
        if len(wanted) > 1:
            raise ConfigError(
                f"Standard output holds one file; give --{wanted[0]} or --{wanted[1]}, not both."
            )
        if pictures and sys.stdout.isatty():
            raise ConfigError(
                f"--{pictures[0]} is not for a terminal; send it to a file, with > FILE."
            )
        if select is not None:
            select = parsing.convert(parsing.css_or_xpath, select, "--select")
            if format not in ("markdown", "text"):
                raise ConfigError("--select narrows Markdown or text; add --format markdown.")
        self._picture = pictures[0] if pictures else None
        self._format = format
        self._select = select
        self._layout = Layout(
            [format or "html"], html_as_text=True, select=select, main_content=main_content
        )

    def print(self, page: Page) -> str | None:
        """Returns what is missing, if the page lacks what was asked for."""
        content = getattr(page, self._picture) if self._picture else self._content_of(page)
        if content is None:
            return f"This page ({page.content_type}) gave no {self._picture or self._format}."
        if self._layout.select_matched is False:
            return f"--select {self._select} matched nothing."
        if sys.stdout.isatty():
            if isinstance(content, bytes):
                content = f"({page.content_type}, {len(content):,} bytes)"
            click.echo("\n".join(map(printable, content.expandtabs().splitlines())))
        else:
            with explained(None):
                data = content.encode() if isinstance(content, str) else content
                write_all(sys.stdout.fileno(), data)
        return None

    def _content_of(self, page: Page) -> str | bytes | None:
        result = Result(url=page.url, outcome=Outcome.OK, page=page, fetched_at=datetime.now(UTC))
        text: str | None
        [text] = self._layout.record(result).values()
        if text is None and self._format != "html" and media.is_text(page.content_type):
            text = page.text  # such as JSON, or a file of Markdown
        if self._format is None:
            return page.body if text is None else text
        return text and text.removesuffix("\n") + "\n"
