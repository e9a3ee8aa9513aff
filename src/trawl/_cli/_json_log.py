"""Standard error for machines: one JSON object a line, whoever writes."""

import io
import json
import logging
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, suppress
from datetime import UTC, datetime
from typing import TextIO

import click

from trawl._cli import CANNOT_GO_ON
from trawl._config.settings import LogFormat
from trawl._content.text import well_formed
from trawl._model.errors import SetupError


class JsonLog(io.TextIOBase):
    """Stands in for standard error. Each line of plain text becomes a message."""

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
        if record.exc_info and record.exc_info[1]:
            fields["traceback"] = "".join(traceback.format_exception(record.exc_info[1]))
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
def in_log_format(options: Mapping[str, object]) -> Iterator[None]:
    """With --log-format json, an error that ends the block is logged too, and ends the command."""
    if options.get("log_format") != LogFormat.JSON:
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
        expected, unexpected = ExceptionGroup("", [error]).split((SetupError, click.ClickException))
        if unexpected is None:
            log.event("fatal", "error", str(_first_in(expected)))
        else:
            trace = "".join(traceback.format_exception(error))
            log.event("fatal", "error", repr(_first_in(unexpected)), traceback=trace)
        raise click.exceptions.Exit(CANNOT_GO_ON) from None


def _first_in(error: BaseException | None) -> BaseException | None:
    return _first_in(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
