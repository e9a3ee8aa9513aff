"""The formats by name and suffix, trawl's own and those of `trawl.outputs` entry points."""

import functools
import importlib.util
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

import attrs
import trio

from trawl._model.errors import ConfigError, SetupError
from trawl._model.result import Result
from trawl._outputs import jsonl, markdown, warc
from trawl._outputs.record import FIELDS, FIELDS_WITHOUT_BODIES, Columns, Layout, Record, Write
from trawl._outputs.tables import open_csv, open_parquet
from trawl._plugin.loading import describe, entry_point_names, load_entry_point, source_of

_GROUP = "trawl.outputs"

AsyncWrite = Callable[[Record], Awaitable[object]]
Open = Callable[[Path, Columns], AbstractAsyncContextManager[AsyncWrite]]


@attrs.frozen
class Format:
    """An output format: `async with format.open(path, columns) as write: await write(record)`."""

    name: str  # and suffix
    open: Open
    fields: tuple[str, ...] = FIELDS
    shape: Callable[[Layout, Result], Record | None] = Layout.record
    extra: tuple[str, str] | None = None  # and the module that it installs
    is_text: bool = False
    holds_rows: bool = True  # whether it can also hold items
    wants_resources: bool = False


def _blocking(open_file: Callable[..., AbstractContextManager[Write]], **options: Any) -> Open:
    """Adapt a blocking writer. It runs after the crawl, on a local file, so it delays nothing."""

    @asynccontextmanager
    async def open_format(path: Path, columns: Columns) -> AsyncIterator[AsyncWrite]:
        async def write(record: Record) -> None:
            write_now(record)
            await trio.lowlevel.checkpoint()

        with open_file(path, columns, **options) as write_now:
            yield write

    return open_format


def _warc(name: str, *, compress: bool) -> Format:
    return Format(
        name,
        _blocking(warc.open_warc, compress=compress),
        FIELDS_WITHOUT_BODIES,
        warc.shape,
        extra=("warc", "warcio"),
        holds_rows=False,
        wants_resources=True,
    )


JSONL = Format("jsonl", _blocking(jsonl.open_lines), is_text=True)
MARKDOWN = Format(
    "markdown", _blocking(markdown.open_markdown), markdown.FIELDS, markdown.shape, holds_rows=False
)
_BUILT_IN = {
    format.name: format
    for format in (
        JSONL,
        Format("jsonl.gz", _blocking(jsonl.open_lines, opener=jsonl.open_gzip)),
        Format("jsonl.zst", _blocking(jsonl.open_lines, opener=jsonl.open_zstd)),
        Format("csv", _blocking(open_csv), FIELDS_WITHOUT_BODIES, is_text=True),
        Format("parquet", _blocking(open_parquet), extra=("parquet", "pyarrow")),
        MARKDOWN,
        _warc("warc", compress=False),
        _warc("warc.gz", compress=True),
    )
}


def markdown_folder(*, force: bool, in_place: bool) -> Format:
    """`in_place` is for a folder that each pass of a job updates."""
    opened = _blocking(markdown.open_markdown, force=force, in_place=in_place)
    shape = markdown.shape_or_removal if in_place else markdown.shape
    return attrs.evolve(MARKDOWN, open=opened, shape=shape)


def named(name: str, path: Path | None = None) -> Format:
    """`--format warc -o a.warc.gz` compresses, as the suffix says."""
    if path is not None and f"{name}{path.suffix.lower()}" in _BUILT_IN:
        name += path.suffix.lower()
    if name in _BUILT_IN:
        return _installed(_BUILT_IN[name])
    if factory := load_entry_point(_GROUP, name):
        return Format(name, functools.partial(_open_plugin_format, name, factory))
    names = ", ".join([*_BUILT_IN, *entry_point_names(_GROUP)])
    raise ConfigError(f"--format must be one of {names}, not {name!r}.")


def by_suffix(path: Path) -> Format | None:
    ending = path.name.lower().replace(".ndjson", ".jsonl")

    def find(names: list[str]) -> str | None:
        return max((n for n in names if ending.endswith(f".{n.lower()}")), key=len, default=None)

    name = find([n for n in _BUILT_IN if n != MARKDOWN.name]) or find(entry_point_names(_GROUP))
    return None if name is None else named(name)


def _installed(format: Format) -> Format:
    if format.extra and importlib.util.find_spec(format.extra[1]) is None:
        extra, module = format.extra
        raise ConfigError(
            f"Writing {format.name} needs {module}; install it with `pip install 'trawl[{extra}]'`."
        )
    return format


@asynccontextmanager
async def _open_plugin_format(
    name: str, factory: Any, path: Path, columns: Columns
) -> AsyncIterator[AsyncWrite]:
    try:
        async with factory(path, list(columns)) as write:
            yield write
    except SetupError:
        raise
    except Exception as error:
        what = describe(error, source_of(factory))
        raise ConfigError(f"The format {name} failed. {what} Fix it, or choose another.") from error
