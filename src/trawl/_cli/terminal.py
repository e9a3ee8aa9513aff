"""Messages and logs, as text or JSON. Text from a site is always passed through `printable`."""

import io
import json
import logging
import os
import shutil
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
    suppress,
)
from datetime import UTC, datetime
from typing import Any, TextIO, cast

import click

from trawl._config.settings import Config, LogFormat
from trawl._content.text import printable, well_formed
from trawl._content.urls import without_credentials
from trawl._model.errors import SetupError
from trawl._model.result import Outcome, Result

# Exit statuses.
TOO_MANY_FAILED = 1
CANNOT_GO_ON = 2
INTERRUPTED = 130

COLOURS = {
    Outcome.OK: "green",
    Outcome.FAILED: "red",
    Outcome.BLOCKED: "yellow",
    Outcome.SKIPPED: "cyan",
}
# Threads print too. A line that lands while the live display is drawn would be erased with it.
SCREEN_LOCK = threading.RLock()


def say(line: str) -> None:
    is_terminal = sys.stderr.isatty()
    # Standard error may share the pipe or the disk that has just failed.
    with suppress(OSError), SCREEN_LOCK if is_terminal else nullcontext():
        print(line if has_colour(is_terminal) else click.unstyle(line), file=sys.stderr)


def has_colour(is_terminal: bool) -> bool:
    return is_terminal and not os.environ.get("NO_COLOR")


def wants_short_lines(config: Config) -> bool:
    return sys.stdout.isatty() and not config.given.keys() & {"output", "format", "fields"}


def show_short_lines(results: Sequence[Result]) -> None:
    from rich.text import Text

    for result in results:
        page = result.page
        label = f"{result.outcome:<7} {result.reason or (page and page.status)}"
        trouble = result.error or " ".join(warning.message for warning in result.warnings)
        detail = trouble or (page and (page.title or page.content_type)) or ""
        label += f" {result.change:<7}" if result.change else ""
        rest = Text(printable(f"{result.url}  {detail}"))
        rest.truncate(shutil.get_terminal_size().columns - len(label) - 2, overflow="ellipsis")
        url, gap, detail = rest.plain.partition("  ")
        line = f"{click.style(label, fg=COLOURS[result.outcome])}  {url}{gap}"
        line += click.style(detail, dim=True)
        with SCREEN_LOCK:
            print(line if has_colour(True) else click.unstyle(line), flush=True)


class _LogHandler(logging.Handler):
    """Writes log records to standard error, in the format that is in use there."""

    def __init__(self, *, with_tracebacks: bool) -> None:
        super().__init__()
        self._with_tracebacks = with_tracebacks

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(sys.stderr, JsonLog):
            sys.stderr.record(record)
            return
        # The module of a plugin's file has a made-up name.
        name = record.module if record.name.startswith("trawl_plugin_") else record.name
        lines = [f"{name}: {record.getMessage()}"]
        if self._with_tracebacks or record.name != "trawl":
            lines += _traceback_of(record).splitlines()
        say(click.style("\n".join(map(printable, lines)), dim=True))


def _traceback_of(record: logging.LogRecord) -> str:
    error = record.exc_info and record.exc_info[1]
    return without_credentials("".join(traceback.format_exception(error))) if error else ""


@contextmanager
def show_log(*, verbose: bool = False) -> Iterator[None]:
    """Show trawl's log, and that of any plugin which sets up no logging of its own."""
    root, ours = logging.getLogger(), logging.getLogger("trawl")
    handler = _LogHandler(with_tracebacks=verbose)
    with ExitStack() as stack:
        for logger in (root, ours):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.INFO if verbose else logging.WARNING)
        # A handler on the root logger would make a plugin's `logging.basicConfig` do nothing.
        stack.callback(setattr, logging, "lastResort", logging.lastResort)
        stack.callback(setattr, ours, "propagate", ours.propagate)
        logging.lastResort, ours.propagate = handler, False
        for logger in (root, ours) if isinstance(sys.stderr, JsonLog) else (ours,):
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        yield


class _PrintsToStderr:
    """Replaces `sys.stdout`. Records pass it by, since they are written to the descriptor."""

    def __init__(self, stdout: TextIO) -> None:
        self.fileno, self.isatty, self.seekable = stdout.fileno, stdout.isatty, stdout.seekable

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


def print_to_stderr() -> AbstractContextManager[object]:
    """Keep what plugins print out of the file or the pipe that takes the records."""
    if sys.stdout.isatty():
        return nullcontext()
    return redirect_stdout(cast(TextIO, _PrintsToStderr(sys.stdout)))


class JsonLog(io.TextIOBase):
    """Replaces standard error. Every line that it writes is one JSON object, whoever prints."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._unfinished = ""
        self._lock = threading.RLock()

    def event(self, event: str, level: str, message: str, **fields: object) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        entry = {"time": now, "level": level, "event": event, "message": well_formed(message)}
        # Standard error may share the pipe or the disk that has just failed.
        with self._lock, suppress(OSError):
            self._stream.write(json.dumps(entry | fields) + "\n")
            self._stream.flush()

    def record(self, record: logging.LogRecord) -> None:
        fields = {}
        arguments = record.args if isinstance(record.args, tuple) else ()
        if urls := [a for a in arguments if str(a).startswith(("http://", "https://"))]:
            fields["url"] = str(urls[0])
        if trace := _traceback_of(record):
            fields["traceback"] = trace
        self.event("log", record.levelname.lower(), record.getMessage(), **fields)

    def write(self, text: str) -> int:
        with self._lock:
            *lines, self._unfinished = (self._unfinished + text).split("\n")
            for line in filter(str.strip, lines):
                self.event("log", "info", line)
        return len(text)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()


@contextmanager
def use_log_format(log_format: object) -> Iterator[None]:
    """With --log-format json, an error that ends the block is logged too, and ends the command."""
    if log_format != LogFormat.JSON:
        yield
        return
    log = JsonLog(sys.stderr)
    try:
        with redirect_stderr(log):
            try:
                yield
            finally:
                log.write("\n")
    except click.exceptions.Exit:
        raise
    except Exception as error:
        _, unexpected = ExceptionGroup("", [error]).split((SetupError, click.ClickException))
        if unexpected is None:
            log.event("fatal", "error", str(first_error(error)))
        else:
            trace = "".join(traceback.format_exception(error))
            log.event("fatal", "error", repr(first_error(unexpected)), traceback=trace)
        raise click.exceptions.Exit(CANNOT_GO_ON) from None


def first_error(error: BaseException) -> BaseException:
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
