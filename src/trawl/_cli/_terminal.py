"""What a person sees. Nothing from a site is printed without passing through `printable`."""

import logging
import os
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress

import click

from trawl._cli._json_log import JsonLog
from trawl._content.text import printable
from trawl._model.result import Outcome, Result

COLOURS = {
    Outcome.OK: "green",
    Outcome.FAILED: "red",
    Outcome.BLOCKED: "yellow",
    Outcome.SKIPPED: "cyan",
}
# Threads print too. A line that lands while the live display is drawn would be erased with it.
SCREEN = threading.RLock()


def say(line: str) -> None:
    is_terminal = sys.stderr.isatty()
    # Standard error may share the pipe or the disk that has just failed.
    with suppress(OSError), SCREEN if is_terminal else nullcontext():
        print(line if has_colour(is_terminal) else click.unstyle(line), file=sys.stderr)


def has_colour(is_terminal: bool) -> bool:
    return is_terminal and not os.environ.get("NO_COLOR")


def wants_short_lines(options: Mapping[str, object]) -> bool:
    return sys.stdout.isatty() and not options.keys() & {"output", "format", "fields"}


def show_short_lines(results: Sequence[Result]) -> None:
    from rich.text import Text

    for result in results:
        page = result.page
        label = f"{result.outcome:<7} {result.reason or (page and page.status)}"
        detail = result.error or (page and (page.title or page.content_type)) or ""
        rest = Text(printable(f"{result.url}  {detail}"))
        rest.truncate(shutil.get_terminal_size().columns - len(label) - 2, overflow="ellipsis")
        url, gap, detail = rest.plain.partition("  ")
        line = f"{click.style(label, fg=COLOURS[result.outcome])}  {url}{gap}"
        line += click.style(detail, dim=True)
        with SCREEN:
            print(line if has_colour(True) else click.unstyle(line), flush=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(sys.stderr, JsonLog):
            sys.stderr.record(record)
        else:
            say(click.style(f"trawl: {printable(record.getMessage())}", dim=True))


@contextmanager
def showing_the_log(*, verbose: bool = False) -> Iterator[None]:
    ours = logging.getLogger("trawl")
    # In JSON, the warnings of plugins and libraries keep their level too.
    logger = logging.getLogger() if isinstance(sys.stderr, JsonLog) else ours
    handler, level = _Handler(logging.INFO if verbose else logging.WARNING), ours.level
    logger.addHandler(handler)
    if verbose:
        ours.setLevel(logging.INFO)
    try:
        yield
    finally:
        ours.setLevel(level)
        logger.removeHandler(handler)
