"""From the names on a command line to requests."""

import contextlib
import itertools
import os
import re
import sys
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import attrs

from trawl._config.settings import InputSettings
from trawl._content import compression, sitemaps, urls
from trawl._content.text import printable, shorten
from trawl._inputs import delimited, json_array, jsonl, streams, xlsx
from trawl._inputs.entries import Entry, Origin, holds_url, is_remark, looks_like_host
from trawl._inputs.lines import Line, line_batches
from trawl._inputs.table import SAMPLE_ROWS
from trawl._model.errors import SetupError

_URL = re.compile(r"\s*[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_SPREADSHEET_NAME = re.compile(r"\.[ct]sv(?:\.gz)?$", re.IGNORECASE)
_PROLOGUE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<[?!]")
_SAMPLE_SIZE = 2**20
_LINE_OVERHEAD = 100


def check_sources(sources: Sequence[str], settings: InputSettings) -> None:
    """Raise SetupError if a source cannot be read as a list. Consumes nothing from a pipe."""
    for source in sources:
        if source != "-" and not _URL.match(source) and not _is_pipe(source):
            with contextlib.closing(_read(source, settings)) as entries:
                next(entries, None)


def read_sources(sources: Sequence[str], settings: InputSettings) -> Generator[Entry, None, None]:
    """One entry for each URL or unreadable line, in order. Lazy, and blocking."""
    for position, source in enumerate(sources, 1):
        if _URL.match(source):
            yield Origin("the command line", settings, unit="source").entry(position, source, {})
        else:
            yield from _read(source, settings)


def _read(source: str, settings: InputSettings) -> Generator[Entry, None, None]:
    name = "standard input" if source == "-" else _shown(source)
    origin = Origin(name, settings, tabular=bool(_SPREADSHEET_NAME.search(source)))
    try:
        with _open(source) as stream:
            start, chunks = streams.unpacked(stream)
            if start.startswith(xlsx.SIGNATURE):
                yield from xlsx.read(chunks, origin)
                return
            start, chunks = compression.narrowed(start, chunks)
            if _PROLOGUE.match(start):  # a pipe may not have brought the root element yet
                start, chunks = compression.peek(chunks, sitemaps.HEAD)
            if sitemaps.is_xml_sitemap(start):
                yield from _read_sitemap(start, chunks, origin)
                return
            streams.check_is_list(start, name)
            if is_array := json_array.fits(start):
                origin = attrs.evolve(origin, unit="item")
            batches = (json_array.item_batches if is_array else line_batches)(chunks, origin)
            sample = _sample(batches, patient=stream.seekable())
            lines = itertools.chain(sample, itertools.chain.from_iterable(batches))
            reader = jsonl if is_array or jsonl.fits(sample) else delimited
            yield from reader.read(_top(sample), lines, origin)
    except FileNotFoundError:
        remedy = f"For a site, write https://{name}" if looks_like_host(name) else "Check the path."
        raise SetupError(f"Cannot read {name}: no such file. {remedy}") from None
    except IsADirectoryError:
        raise SetupError(f"{name} is a folder. Name the lists in it.") from None
    except (OSError, compression.Damaged) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise SetupError(f"Cannot read {name}: {cause.lower()}.") from None


def _read_sitemap(start: bytes, chunks: Iterator[bytes], origin: Origin) -> Iterator[Entry]:
    origin = attrs.evolve(origin, unit="entry")
    for number, entry in enumerate(sitemaps.read_xml(start, chunks, None), 1):
        if entry.url is None:
            yield origin.invalid(number, entry.text, "it is not an http or https URL", {})
        else:
            yield origin.entry(number, entry.url, {})


def _sample(batches: Iterator[list[Line]], *, patient: bool) -> list[Line]:
    """The lines to judge the format by. Unless `patient`, never wait for more once a URL came."""
    sample: list[Line] = []
    size = rows = 0
    for batch in batches:
        sample += batch
        size += sum(len(line.text) + _LINE_OVERHEAD for line in batch)
        rows += sum(not is_remark(line.text) for line in batch)
        if rows >= SAMPLE_ROWS or size >= _SAMPLE_SIZE:
            break
        if not patient and any(holds_url(line.text) for line in batch):
            break
    return sample


def _top(sample: list[Line]) -> list[Line]:
    rows = [line.number for line in sample if not is_remark(line.text)]
    return sample[: rows[SAMPLE_ROWS - 1]] if len(rows) > SAMPLE_ROWS else sample


def _open(source: str) -> contextlib.AbstractContextManager[BinaryIO]:
    if source != "-":
        return Path(source).open("rb", buffering=0)
    if sys.stdin is None:
        raise SetupError("Standard input is closed. Name a file, or pipe a list in.")
    # Unbuffered: a thread that waits on the buffer's lock would abort Python's exit.
    return contextlib.nullcontext(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))


def _is_pipe(source: str) -> bool:
    path = Path(source)
    return os.access(path, os.R_OK) and (path.is_fifo() or path.is_char_device())


def _shown(source: str) -> str:
    return shorten(printable(urls.without_credentials(source)), 300)
