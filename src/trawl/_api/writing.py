"""A job's outputs: what is asked for, whose it is, and writing it from the store."""

import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import attrs
import trio

from trawl._api import jobs
from trawl._engine.delivery import STREAM
from trawl._model.errors import SetupError
from trawl._model.option import pick
from trawl._model.places import Place
from trawl._model.result import Result
from trawl._model.settings import OutputSettings
from trawl._model.task import Cursor
from trawl._outputs import disk, formats, items, jsonl
from trawl._outputs.columns import Record
from trawl._outputs.files import FILE_KEYS, Files
from trawl._outputs.record import Layout
from trawl._outputs.target import Target
from trawl._store.job import Job

Show = Callable[[Sequence[Result]], None]

_KEY_OF_FLAG = {
    "select": "markdown",
    "capture": "captured",
    "files": "file",
    "screenshot": "screenshot",
    "pdf": "pdf",
    "changed_since": "change",
    "extract": "items",
    "plugin": "items",
}
_PATHS = ("output", "items", "files")
_SHOWN_ITEMS = 3


@attrs.define
class Written:
    """What the summary tells of the outputs."""

    records: int = 0
    items: int | None = None  # None unless --items was written
    unwritten_items: int = 0  # those of finish hooks, for want of --items
    first_unwritten: list[Record] = attrs.Factory(list)
    unmatched_select: str | None = None


class Outputs:
    """Checks all that it can when it is made."""

    def __init__(self, options: Mapping[str, object]) -> None:
        self._settings = settings = pick(OutputSettings, options)
        self._items = Target.for_items(settings.items) if settings.items else None
        self._records = None
        if settings.output or not settings.items:
            given = settings.output or "-"
            self._records = Target.for_records(given, settings.format, force=settings.force)
        self._targets = [target for target in (self._records, self._items) if target]
        if [target.path for target in self._targets] == [None, None]:
            raise SetupError("Records and items cannot share standard output; name a file for one.")
        self._format = self._records.format if self._records else formats.JSONL
        implied = [key for flag, key in _KEY_OF_FLAG.items() if options.get(flag)]
        fields = settings.fields or (*self._format.fields, *implied)
        if self._records and self._records.is_folder:
            fields = ("url", *fields, "markdown")
        if settings.select and not (self._records and {"markdown", "text"} & {*fields}):
            raise SetupError("--select narrows a record's markdown and text; write one of them.")
        self._files = self._files_for(FILE_KEYS & {*fields, *implied})
        self._layout = Layout(
            fields,
            html_as_text="text" in (settings.fields or ()),
            select=settings.select,
            files=self._files,
        )
        self.written = Written()

    def _files_for(self, keys: frozenset[str]) -> Files | None:
        if not keys:
            return None
        folder = self._settings.files or self._beside(".files")
        if folder is None:
            raise SetupError(
                "Downloads, screenshots and PDFs need a folder; add --files DIR, or -o FILE."
            )
        disk.check_writable(next(filter(os.path.exists, (folder, *folder.parents))), folder=True)
        return Files(folder, with_downloads="file" in keys)

    def _beside(self, suffix: str) -> Path | None:
        path = next((target.file for target in self._targets if target.file), None)
        if path is None:
            return None
        return Path(f"{path.resolve() if path.name in ('', '..') else path}{suffix}")

    @property
    def implicit_job(self) -> Path | None:
        return self._beside(".trawl")

    @property
    def wants_resources(self) -> bool:
        return self._format.wants_resources

    @property
    def uses_standard_output(self) -> bool:
        return any(target.path is None for target in self._targets)

    @property
    def reads_bodies_again(self) -> bool:
        return self._live is None

    @property
    def _live(self) -> Target | None:
        """The target that takes records as pages finish."""
        return self._records if self._format is formats.JSONL else None

    @property
    def _places(self) -> dict[Path, Callable[[], bool]]:
        """Each file or folder, and whether it holds something that writing could destroy."""
        places = {target.file: target.is_occupied for target in self._targets if target.file}
        return ({self._files.folder: self._files.is_occupied} if self._files else {}) | places

    def refuse_clashes(self, sources: Sequence[str], place: Place | None) -> None:
        job = place if isinstance(place, Path) else None
        paths = [target.file for target in self._targets] + [job]
        if self._files and not (self._records and self._records.is_folder):
            paths.append(self._files.folder)
        written = [os.path.realpath(path) for path in paths if path is not None]
        if job is not None and written.count(os.path.realpath(job)) > 1:
            raise SetupError(f"{job} is the job itself; name another output.")
        if len(set(written)) < len(written) or {*map(os.path.realpath, sources)} & {*written}:
            raise SetupError(
                "The list, the outputs and the job must be different files; rename one."
            )

    async def refuse_to_overwrite(self, owner: Job | None = None) -> None:
        for path, is_occupied in self._places.items():
            if self._settings.force or (owner and await owner.cursor(_reader(path, owner))):
                continue
            if is_occupied():
                raise SetupError(
                    f"{path} exists and belongs to no job. Name another, or add --force."
                )

    async def claim(self, job: Job) -> tuple[str, Cursor]:
        """Make the outputs the job's own. Returns the live reader's name and place."""
        if job.path is not None:  # a shared job is run from many machines, and names no files
            stored, folder = jobs.storable(self._settings), job.path.parent
            stored.pop("force", None)
            for name in stored.keys() & _PATHS:
                stored[name] = _moved(stored[name], lambda p: os.path.relpath(p, folder))
            await job.set("output", stored)
        for path in self._places:
            if await job.cursor(_reader(path, job)) is None:
                await job.set(f"cursor:{_reader(path, job)}", Cursor())
        live = self._live
        reader = "progress" if live is None else _reader(live.file, job) if live.file else STREAM
        return reader, await job.cursor(reader) or Cursor()

    @asynccontextmanager
    async def open_live(self, cursor: Cursor, show: Show | None) -> AsyncIterator["Live"]:
        """`show`, if given, takes the results in the place of standard output."""
        target = self._live
        if target is None:
            yield Live(cursor.seq, None, show, None, None)
            return
        sink: jsonl.JsonLinesFile | jsonl.JsonLinesStream
        with ExitStack() as stack:
            with disk.explained(target.path):
                if target.file is None:
                    stream = stack.enter_context(await disk.open_stream(target.path))
                    sink = jsonl.JsonLinesStream(stream.fileno(), self._layout)
                else:
                    opened = jsonl.open_jsonl(target.file, self._layout, cursor.mark)
                    sink = stack.enter_context(opened)
            start = cursor.seq if target.file is None or sink.mark else 0
            yield Live(start, target, show or sink.write, sink, self._files)

    async def finish(self, job: Job) -> None:
        """Write, from the store, whatever was not written as pages finished."""
        await self._write_whole(job, live=None)
        select, matched = self._settings.select, self._layout.select_matched
        if matched:
            await job.set("matched_select", select)
        elif matched is False and await job.get("matched_select") != select:
            self.written.unmatched_select = select

    async def export(self, job: Job, show: Show | None) -> None:
        async with self.open_live(Cursor(), show) as live:
            await self._write_whole(job, live)
        if self._layout.select_matched is False:
            self.written.unmatched_select = self._settings.select

    async def _write_whole(self, job: Job, live: "Live | None") -> None:
        records = None if self._live else self._records
        files = None if self._live else self._files
        async with AsyncExitStack() as stack:
            spool = None
            if self._items is not None:
                spool = stack.enter_context(_open_spool(self._items))
            if records is not None:
                write = await stack.enter_async_context(records.open_whole(self._layout.columns))
            if live or records or files or spool:
                async for results in _results(job):
                    if live is not None:
                        await live.write(results)
                    for result in results:
                        if files is not None:
                            files.keep(result)
                        record = records and records.format.shape(self._layout, result)
                        if record:
                            await write(record)
                        self.written.records += bool(record or self._live)
                        if spool is not None:
                            for row in items.rows_of(result):
                                spool.add(row)
            await self._write_items(job, spool)

    async def _write_items(self, job: Job, spool: items.Spool | None) -> None:
        after, written = 0, self.written
        while some := await job.final_items(after):
            after = some[-1][0]
            for row in (items.flatten(item) for _, item in some):
                if spool is not None:
                    spool.add(row)
                    continue
                written.unwritten_items += 1
                if written.unwritten_items <= _SHOWN_ITEMS:
                    written.first_unwritten.append(row)
        if self._items is not None and spool is not None:
            async with self._items.open_whole(spool.columns) as write:
                for row in spool:
                    await write(row)
            written.items = spool.count


@attrs.frozen
class Live:
    """Takes results as pages finish, from the one after `start`."""

    start: int
    _target: Target | None
    _write: Show | None
    _sink: jsonl.JsonLinesFile | jsonl.JsonLinesStream | None
    _files: Files | None

    @property
    def mark(self) -> Any:
        """What a later run needs, to go on after the last write."""
        return self._sink and self._sink.mark

    async def write(self, results: Sequence[Result]) -> None:
        def write_now() -> None:
            if self._files is not None:
                for result in results:
                    self._files.keep(result)
            if self._write is not None:
                self._write(results)

        # A pipe can block for ever. A file is waited for, so that no line is torn.
        is_file = self._target is not None and self._target.file is not None
        with disk.explained(self._target.path if self._target else None):
            await trio.to_thread.run_sync(write_now, abandon_on_cancel=not is_file)


async def options_of_outputs(job: Job) -> dict[str, object]:
    """The output options with which a job last ran."""
    if job.path is None:
        return {}
    folder = job.path.parent
    stored: dict[str, object] = await job.get("output") or {}
    for name in _PATHS:
        if stored.get(name):
            stored[name] = _moved(stored[name], lambda p: os.path.normpath(folder / p))
    return stored


def _moved(given: object, move: Callable[[str], str]) -> str:
    """A job names its files relative to itself, so that they can be moved together."""
    path = str(given)
    if path == "-" or path.startswith("/dev/"):
        return path
    return move(path) + "/" * path.endswith("/")


def _reader(path: Path, job: Job) -> str:
    return f"file:{os.path.relpath(path, job.path.parent) if job.path else path.absolute()}"


@contextmanager
def _open_spool(target: Target) -> Iterator[items.Spool]:
    # Beside the output, since the temporary folder may be in memory.
    folder = target.file and target.file.parent
    with disk.explained(target.path), tempfile.TemporaryFile(dir=folder) as file:
        yield items.Spool(file)


async def _results(job: Job) -> AsyncIterator[list[Result]]:
    """Those that the job has now, however many a running crawl adds."""
    after, left = 0, (await job.statistics()).done
    while left and (taken := (await job.results(after))[:left]):
        after, left = taken[-1][0], left - len(taken)
        yield [result for _, result in taken]
