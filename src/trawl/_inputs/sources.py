"""Opening the sources that a command line names, and choosing a reader by their first bytes."""

import codecs
import contextlib
import itertools
import os
import re
import select
import sys
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import attrs

from trawl._config.settings import InputSettings
from trawl._content import compression, sitemaps, urls
from trawl._content.compression import CHUNK, GZIP, inflated, peek
from trawl._content.text import printable, shorten
from trawl._inputs import delimited, json_values, xlsx
from trawl._inputs.entries import (
    Entry,
    Line,
    Source,
    holds_url,
    is_blank_or_comment,
    line_batches,
    looks_like_host,
)
from trawl._inputs.table import SAMPLE_ROWS
from trawl._model.errors import ConfigError

_URL = re.compile(r"\s*[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_SPREADSHEET_NAME = re.compile(r"\.[ct]sv(?:\.gz)?$", re.IGNORECASE)
_PROLOGUE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<[?!]")
_SAMPLE_SIZE = 2**20
_LINE_OVERHEAD = 100

_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_SAVE = "Save it as text, CSV, JSON or xlsx."
_NOT_LISTS = {
    rb"\xd0\xcf\x11\xe0": f"an old or password-protected Office file. {_SAVE}",
    rb"%PDF-|\{\\rtf": f"a formatted document. {_SAVE}",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "packed, and not with gzip. Unpack it.",
    rb"(?i)\s*<(?:\?xml|!doctype|html[\s>])": f"HTML or XML, but no sitemap or feed. {_SAVE}",
    rb'\s*\{\s*\n\s*"': "one JSON object. Give the list that is in it: jq '.KEY'",
    rb"\s*\[\s*\{?'": "a list in single quotes, which is not JSON. Write it with json.dump.",
}


def check_sources(sources: Sequence[str], settings: InputSettings) -> None:
    """Raise ConfigError if a source cannot be read as a list. Consumes nothing from a pipe."""
    for argument in sources:
        if argument != "-" and not _URL.match(argument) and not _is_pipe(argument):
            with contextlib.closing(_read(argument, settings)) as entries:
                next(entries, None)


def read_sources(sources: Sequence[str], settings: InputSettings) -> Generator[Entry, None, None]:
    """One entry for each URL or unreadable line, in order. Lazy, and blocking."""
    for position, argument in enumerate(sources, 1):
        if _URL.match(argument):
            yield Source("the command line", settings, unit="source").entry(position, argument, {})
        else:
            yield from _read(argument, settings)


def _read(argument: str, settings: InputSettings) -> Generator[Entry, None, None]:
    name = "standard input" if argument == "-" else _display_name(argument)
    source = Source(name, settings, tabular=bool(_SPREADSHEET_NAME.search(argument)))
    try:
        with _open(argument) as stream:
            start, chunks = _unpacked(stream)
            if start.startswith(xlsx.SIGNATURE):
                yield from xlsx.read(chunks, source)
                return
            start, chunks = compression.ascii_compatible(start, chunks)
            if _PROLOGUE.match(start):  # a pipe may not have brought the root element yet
                start, chunks = compression.peek(chunks, sitemaps.HEAD)
            if sitemaps.is_xml_sitemap(start):
                yield from _read_sitemap(start, chunks, source)
                return
            _check_is_list(start, name)
            if is_array := json_values.is_json_array(start):
                source = attrs.evolve(source, unit="item")
            batches = (json_values.item_batches if is_array else line_batches)(chunks, source)
            sample = _sample(batches, may_wait=stream.seekable())
            lines = itertools.chain(sample, itertools.chain.from_iterable(batches))
            is_json = is_array or json_values.is_json_lines(sample)
            reader = json_values if is_json else delimited
            yield from reader.read(_first_rows(sample), lines, source)
    except FileNotFoundError:
        remedy = f"For a site, write https://{name}" if looks_like_host(name) else "Check the path."
        raise ConfigError(f"Cannot read {name}: no such file. {remedy}") from None
    except IsADirectoryError:
        raise ConfigError(f"{name} is a folder. Name the lists in it.") from None
    except (OSError, compression.DamagedData) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise ConfigError(f"Cannot read {name}: {cause.lower()}.") from None


def _read_sitemap(start: bytes, chunks: Iterator[bytes], source: Source) -> Iterator[Entry]:
    source = attrs.evolve(source, unit="entry")
    for number, entry in enumerate(sitemaps.read_xml(start, chunks, None), 1):
        if entry.url is None:
            yield source.invalid(number, entry.text, "it is not an http or https URL", {})
        else:
            yield source.entry(number, entry.url, {})


def _sample(batches: Iterator[list[Line]], *, may_wait: bool) -> list[Line]:
    """The lines to judge the format by. Unless `may_wait`, stop reading once a URL has come."""
    sample: list[Line] = []
    size = rows = 0
    for batch in batches:
        sample += batch
        size += sum(len(line.text) + _LINE_OVERHEAD for line in batch)
        rows += sum(not is_blank_or_comment(line.text) for line in batch)
        if rows >= SAMPLE_ROWS or size >= _SAMPLE_SIZE:
            break
        if not may_wait and any(holds_url(line.text) for line in batch):
            break
    return sample


def _first_rows(sample: list[Line]) -> list[Line]:
    rows = [line.number for line in sample if not is_blank_or_comment(line.text)]
    return sample[: rows[SAMPLE_ROWS - 1]] if len(rows) > SAMPLE_ROWS else sample


def _open(argument: str) -> contextlib.AbstractContextManager[BinaryIO]:
    if argument != "-":
        return Path(argument).open("rb", buffering=0)
    if sys.stdin is None:
        raise ConfigError("Standard input is closed. Name a file, or pipe a list in.")
    # Unbuffered: a thread that waits on the buffer's lock would abort Python's exit.
    return contextlib.nullcontext(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer))


def _is_pipe(argument: str) -> bool:
    path = Path(argument)
    return os.access(path, os.R_OK) and (path.is_fifo() or path.is_char_device())


def _display_name(argument: str) -> str:
    return shorten(printable(urls.without_credentials(argument)), 300)


def _unpacked(stream: BinaryIO) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes of the content, and all of it as it arrives."""
    start, chunks = peek(_chunks(stream))
    for _ in range(2):  # a download can be gzipped once as a file, and again by its server
        if start.startswith(GZIP):
            start, chunks = peek(inflated(chunks))
    return start, chunks


def _check_is_list(start: bytes, name: str) -> None:
    """Refuse a file whose first bytes show that it is not a list."""
    start = start.removeprefix(codecs.BOM_UTF8)[:4096]
    for pattern, verdict in _NOT_LISTS.items():
        if re.match(pattern, start):
            raise ConfigError(f"{name} is {verdict}")
    # A stray control character spoils one line, not the list.
    if len(_CONTROL.findall(start.rstrip(b"\0") or start)) > 2 + len(start) // 50:
        raise ConfigError(f"{name} is a binary file, not a list of URLs. {_SAVE}")


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    while (chunk := stream.read(CHUNK)) != b"":
        if chunk is None:  # the parent process left the pipe non-blocking
            select.select([stream], [], [])
        else:
            yield chunk
