"""Where records go, checked before any work."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import attrs

from trawl._model.errors import SetupError
from trawl._model.result import Result
from trawl._model.settings import OutputSettings
from trawl._outputs.jsonl import JsonLinesStream, open_jsonl
from trawl._outputs.record import Layout

_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl"}


class Sink(Protocol):
    @property
    def mark(self) -> Any:
        """What a later run needs, to go on after the last write."""

    def write(self, results: Sequence[Result]) -> None: ...


@attrs.frozen
class Target:
    path: Path | None  # None for standard output
    layout: Layout
    force: bool

    @classmethod
    def of(cls, settings: OutputSettings) -> "Target":
        path = None if str(settings.output) == "-" else settings.output
        target = cls(path, Layout(settings.fields), settings.force)
        formats = ", ".join(dict.fromkeys(_FORMATS.values()))
        if settings.format not in (None, *_FORMATS.values()):
            raise SetupError(f"--format must be one of {formats}, not {settings.format!r}.")
        if target.file is not None:
            _check_writable(target.file)
            if settings.format is None and target.file.suffix.lower() not in _FORMATS:
                raise SetupError(
                    f"The name {path} tells no format; end it in {' or '.join(_FORMATS)}, "
                    "or add --format."
                )
        return target

    @property
    def file(self) -> Path | None:
        """The output, unless it is a stream such as a pipe or /dev/null."""
        path = self.path
        if path is None or str(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/")):
            return None
        return None if os.path.exists(path) and not (path.is_file() or path.is_dir()) else path  # noqa: PTH110

    def refuse_to_overwrite(self) -> None:
        if self.file and not self.force and self.file.exists() and self.file.stat().st_size:
            raise SetupError(
                f"{self.file} exists and belongs to no job. Name another file, or add --force."
            )

    @contextmanager
    def open(self, mark: Any = None) -> Iterator[Sink]:
        """The sink's `mark` is None unless it has gone on from the given one."""
        if self.file is not None:
            with open_jsonl(self.file, self.layout, mark) as sink:
                yield sink
        elif self.path is not None:
            with self.path.open("ab") as stream:
                yield JsonLinesStream(stream.fileno(), self.layout)
        else:
            yield JsonLinesStream(sys.stdout.fileno(), self.layout)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise SetupError("Stopped, because the output's reader has gone.") from None
        except OSError as error:
            raise _unwritable(self.path or "Standard output", error.strerror) from None


def _check_writable(path: Path) -> None:
    try:
        if path.is_dir():
            raise SetupError(f"{path} is a folder; name a file, such as {path / 'pages.jsonl'}.")
        if not path.parent.is_dir():
            raise SetupError(f"There is no folder {path.parent}; create it, or name another file.")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise _unwritable(path, "Permission denied")
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def _unwritable(where: object, why: str | None) -> SetupError:
    return SetupError(f"{where} cannot be written: {why}. Mend that, or write elsewhere.")
