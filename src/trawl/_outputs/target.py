"""Where records go, and what happens to a page that cannot be written there."""

import logging
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import attrs
import trio

from trawl._browser.process.scratch import open_scratch
from trawl._model.errors import ConfigError, Reason, RenderError, SetupError
from trawl._model.flushing import flush_descriptor
from trawl._model.result import Outcome, Result, variant_of
from trawl._outputs import disk, formats, markdown
from trawl._outputs.formats import AsyncWrite, Format
from trawl._outputs.jsonl import write_all
from trawl._outputs.record import Columns
from trawl._plugin.loading import describe

_MAX_WARNINGS = 10

logger = logging.getLogger("trawl")


@attrs.frozen
class Target:
    """A file, folder or stream, and its format. It is checked before the crawl starts."""

    path: Path | None  # None for standard output
    format: Format

    @classmethod
    def for_records(cls, given: str, format_name: str | None) -> "Target":
        path = None if given == "-" else Path(given)
        file = _file(path)
        if format_name is not None:
            format = formats.named(format_name, file)
        elif file is None:
            format = formats.JSONL
        elif given.endswith("/") or (found := formats.by_suffix(file)) is None:
            if not given.endswith("/") and not os.path.isdir(file):  # noqa: PTH112
                raise ConfigError(
                    f"The name {path} tells no format; end it in .jsonl, .jsonl.gz, .jsonl.zst, "
                    ".csv, .parquet, .warc.gz or, for a folder of Markdown, /. Or add --format."
                )
            format = formats.MARKDOWN
        else:
            format = found
        return cls(path, format)._checked(given)

    @classmethod
    def for_items(cls, given: str) -> "Target":
        path = None if given == "-" else Path(given)
        file = _file(path)
        format = formats.JSONL if file is None else formats.by_suffix(file)
        if format is None or not format.holds_rows:
            raise ConfigError(f"--items must end in .csv, .jsonl or .parquet, not {given!r}.")
        return cls(path, format)._checked(given)

    def _checked(self, given: str) -> "Target":
        if given.endswith("/") and not self.is_folder:
            raise ConfigError(
                f"{given} is a folder, and {self.format.name} needs a file; name one."
            )
        if self.file is not None:
            disk.check_writable(self.file, folder=self.is_folder)
        elif self.is_folder:
            raise ConfigError("Markdown is written as a folder of files; name one, as in -o docs/.")
        elif self.path is None and sys.stdout.isatty() and not self.format.is_text:
            raise ConfigError(f"{self.format.name} is not for a terminal; name a file with -o.")
        return self

    @property
    def file(self) -> Path | None:
        """The file or folder, unless this is a stream such as a pipe or /dev/null."""
        return _file(self.path)

    @property
    def is_folder(self) -> bool:
        return self.format.name == formats.MARKDOWN.name

    def is_occupied(self) -> bool:
        file = self.file
        if file is None or not file.exists():
            return False
        return markdown.is_occupied(file) if self.is_folder else file.stat().st_size > 0

    @asynccontextmanager
    async def open_whole(
        self, columns: Columns, save_mark: Callable[[Path, Any], Awaitable[None]] | None = None
    ) -> AsyncIterator[AsyncWrite]:
        """The file appears only if the block succeeds. `save_mark` gets its mark before that."""
        with disk.explained(self.path):
            if self.file is None:
                with open_scratch("output") as folder:
                    draft = folder / f"output.{self.format.name}"
                    async with self.format.open(draft, columns) as write:
                        yield write
                    stream = await disk.open_stream(self.path)
                    # A pipe can block for ever.
                    await trio.to_thread.run_sync(
                        _copy_to_stream, draft, stream, abandon_on_cancel=True
                    )
            elif self.is_folder:
                if save_mark is not None:
                    await save_mark(self.file, None)
                async with self.format.open(self.file, columns) as write:
                    yield write
            else:
                with disk.replacing(self.file) as draft:
                    async with self.format.open(draft, columns) as write:
                        yield write
                    if save_mark is not None:  # a kill may leave either of the two
                        await save_mark(self.file, disk.mark_of_whole(draft, self.file))


class PageFailures:
    """Makes a page that cannot be written fail alone. Each such page is counted once."""

    def __init__(self) -> None:
        self._pages: set[tuple[str, str]] = set()

    def __len__(self) -> int:
        return len(self._pages)

    @contextmanager
    def caught(self, result: Result) -> Iterator[list[Result]]:
        """If the block fails for this page, the list gets the failure to write in its place."""
        instead: list[Result] = []
        try:
            yield instead
        except (SetupError, OSError):
            raise  # the whole output has failed, as on a full disk
        except BaseException as error:  # noqa: ASYNC103
            # A parser in Rust reports its bugs with this, which is not an Exception.
            if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
                raise
            instead.append(self._failure(result, error))

    def _failure(self, result: Result, error: BaseException) -> Result:
        reason, why = Reason.OUTPUT_ERROR, describe(error, None)
        if isinstance(error, RenderError):
            reason, why = error.reason, error.message
        if (key := (result.url, variant_of(result))) not in self._pages:
            self._pages.add(key)
            if len(self._pages) <= _MAX_WARNINGS:
                logger.warning("%s could not be written. %s", result.url, why)
        page = result.page and attrs.evolve(
            result.page, body=b"", captured=(), resources=(), screenshot=None, pdf=None
        )
        return attrs.evolve(result, outcome=Outcome.FAILED, reason=reason, error=why, page=page)


def _copy_to_stream(draft: Path, stream: BinaryIO) -> None:
    with stream:
        if draft.is_file():
            with draft.open("rb") as source:
                while chunk := source.read(2**16):
                    write_all(stream.fileno(), chunk)
            flush_descriptor(stream.fileno())


def _file(path: Path | None) -> Path | None:
    if path is None or str(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
        return None
    return None if os.path.exists(path) and not (path.is_file() or path.is_dir()) else path  # noqa: PTH110
