"""A job's outputs: checking them, locking them, and writing them from the store."""

import functools
import logging
import os
import tempfile
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import attrs
import trio

from trawl._api import jobs
from trawl._config.option import changed
from trawl._config.settings import OutputSettings
from trawl._engine.engine import STREAM
from trawl._model.errors import ConfigError, StorageError
from trawl._model.flushing import flush
from trawl._model.location import JobLocation
from trawl._model.page_use import PageUse
from trawl._model.result import Result, is_news
from trawl._model.task import Cursor
from trawl._outputs import disk, formats, jsonl, tables
from trawl._outputs.files import FILE_KEYS, Files
from trawl._outputs.formats import AsyncWrite, Format
from trawl._outputs.live import LiveOutput, Show
from trawl._outputs.record import Layout, Record
from trawl._outputs.target import PageFailures, Target
from trawl._store.job import Job

_StoreMark = Callable[[Path, Any], Awaitable[None]]

_FIELD_OF_OPTION = {
    "select": "markdown",
    "main_content": "markdown",
    "capture": "captured",
    "files": "file",
    "screenshot": "screenshot",
    "pdf": "pdf",
    "changed_since": "change",
    "recrawl": "change",
    "changed_only": "change",
    "extract": "items",
    "plugin": "items",
}
_SHOWN_ITEMS = 3

_in_thread = functools.partial(trio.to_thread.run_sync, abandon_on_cancel=True)

logger = logging.getLogger("trawl")


@attrs.define
class Written:
    """What was written, for the summary."""

    records: int = 0
    items: int | None = None  # None unless --items was written
    unwritten_items: int = 0  # those of finish hooks, for want of --items
    first_unwritten: list[Record] = attrs.Factory(list)
    unmatched_select: str | None = None
    damaged: int = 0  # pages that the job could not read
    failed: int = 0  # pages that could not be shaped, or their files kept
    uncompared: int = 0  # pages that the job of --changed-since could not read

    @property
    def has_failures(self) -> bool:
        return bool(self.damaged or self.failed or self.uncompared)


class Outputs:
    """A run's records, items and files. Each is a view of the job, and can be written again.

    JSON Lines are written as pages finish, and all else at the end. Nothing that the job did not
    write is overwritten without --force. `used` names the crawl's options that are set, since
    some of them add a field to the records.
    """

    def __init__(self, settings: OutputSettings, used: Collection[str]) -> None:
        self._settings, self._used = settings, used
        used = {*used, *changed(settings)}
        is_compared = bool(used & {"recrawl", "changed_since", "changed_only"})
        self._items = Target.for_items(settings.items) if settings.items else None
        self._records = None
        if settings.output or not settings.items:
            given = settings.output or "-"
            self._records = Target.for_records(given, settings.format)
            if self._records.is_folder:  # `change` would rewrite each new file a pass later
                used -= {"recrawl", "changed_only"}
        self._targets = [target for target in (self._records, self._items) if target]
        if [target.path for target in self._targets] == [None, None]:
            raise ConfigError(
                "Records and items cannot share standard output; name a file for one."
            )
        self._format = self._records.format if self._records else formats.JSONL
        implied = [key for name, key in _FIELD_OF_OPTION.items() if name in used]
        implied += ["items"] if settings.chunks and not settings.items else []
        fields = settings.fields or (*self._format.fields, *implied)
        if self._records and self._records.is_folder:
            fields = ("url", *fields, "markdown")
        _refuse_idle_options(settings, {*fields} if self._records else set(), is_compared)
        self._files = self._files_for(FILE_KEYS & {*fields, *implied})
        self._layout = Layout(
            fields,
            html_as_text="text" in (settings.fields or ()),
            select=settings.select,
            main_content=settings.main_content,
            chunks=settings.chunks,
            changed_only=settings.changed_only,
            files=self._files,
        )
        self.page_use = self._page_use_of({*fields} if self._records else set())
        self._failures = PageFailures()
        self.written = Written()

    def with_option(self, name: str) -> "Outputs":
        return self if name in self._used else Outputs(self._settings, [*self._used, name])

    def _page_use_of(self, keys: set[str]) -> PageUse:
        settings = self._settings
        if "text" not in (settings.fields or ()):  # it is then empty for HTML
            keys.discard("text")
        if settings.chunks:
            keys.add("markdown")
        if self._records and self._records.is_folder:  # for llms.txt
            keys |= {"title", "description"}
        return PageUse(
            is_whole=self.wants_resources or ("html" in keys and not settings.main_content),
            is_exact="content_hash" in keys or bool(settings.chunks),
            keys=frozenset(keys),
            select=settings.select,
            main_content=settings.main_content,
        )

    def _files_for(self, keys: frozenset[str]) -> Files | None:
        if not keys:
            return None
        folder = self._settings.files or self._beside(".files")
        if folder is None:
            raise ConfigError(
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
        has_chunk_rows = bool(self._settings.chunks and self._items)
        return self._live is None or self._files is not None or has_chunk_rows

    @property
    def _live(self) -> Target | None:
        """The target that takes records as pages finish."""
        return self._records if self._format is formats.JSONL else None

    @property
    def _paths(self) -> dict[Path, Callable[[], bool]]:
        """Each file or folder, and whether it holds something that writing could destroy."""
        places = {target.file: target.is_occupied for target in self._targets if target.file}
        return ({self._files.folder: self._files.is_occupied} if self._files else {}) | places

    def refuse_clashes(self, sources: Sequence[str], location: JobLocation | None) -> None:
        job = location if isinstance(location, Path) else None
        paths = [target.file for target in self._targets] + [job]
        if self._files and not (self._records and self._records.is_folder):
            paths.append(self._files.folder)
        written = [os.path.realpath(path) for path in paths if path is not None]
        if job is not None and written.count(os.path.realpath(job)) > 1:
            raise ConfigError(f"{job} is the job itself; name another output.")
        if len(set(written)) < len(written) or {*map(os.path.realpath, sources)} & {*written}:
            raise ConfigError(
                "The list, the outputs and the job must be different files; rename one."
            )

    @asynccontextmanager
    async def reserve(self, owner: Job | None = None) -> AsyncIterator[None]:
        """Keep other writers out. Without --force, refuse to destroy what `owner` did not write."""
        with ExitStack() as stack:
            for path in {os.path.realpath(path): path for path in self._paths}.values():
                stack.enter_context(disk.locked(path))
            for path, is_occupied in self._paths.items():
                with disk.explained(path):
                    if not self._settings.force and is_occupied():
                        await self._refuse_unless_owned(path, owner)
            yield

    async def _refuse_unless_owned(self, path: Path, job: Job | None) -> None:
        if job is None or (cursor := await job.cursor(_reader(path, job))) is None:
            raise StorageError(
                f"{path} exists and belongs to no job. Name another, or add --force."
            )
        if await _in_thread(disk.matches_mark, path, cursor.mark):
            return
        if not (self._live and self._live.file == path and await self._has_all_lines(job, path)):
            raise StorageError(
                f"{path} holds what the job {job.name} did not write: it was edited, or another "
                "job wrote it. Move it away, or add --force, and it is written again from the job."
            )

    async def _has_all_lines(self, job: Job, path: Path) -> bool:
        """Whether writing the file again would bring back each of its lines."""
        with path.open("rb") as file:
            lines = jsonl.whole_lines(file)
            line = next(lines, None)
            async for taken in _results(job):
                for _, result in taken:
                    if line is None:
                        return True
                    if line == self._line_of(result):
                        line = next(lines, None)
            return line is None

    async def claim(self, job: Job) -> tuple[str, Cursor]:
        """Make the outputs the job's own. Returns the live reader's name and cursor."""
        await jobs.store_outputs(job, self._settings)
        for path in self._paths:
            if await job.cursor(_reader(path, job)) is None:
                if self._records and self._records.is_folder:
                    number = max(1, (await job.statistics()).pass_number)
                    await job.set(f"first_pass:{_reader(path, job)}", number)
                await _store_mark(job, path, await _in_thread(self._first_mark, path))
        live = self._live
        reader = "progress" if live is None else _reader(live.file, job) if live.file else STREAM
        cursor = await job.cursor(reader) or Cursor()
        if live and live.file:
            await job.set(
                f"cursor:{reader}", cursor := Cursor(cursor.seq, disk.reopened_mark(cursor.mark))
            )
        return reader, cursor

    def _first_mark(self, path: Path) -> object:
        """A folder has no checksum, except an empty one for Markdown, which must stay empty."""
        target = next((target for target in self._targets if target.file == path), None)
        with disk.explained(path):
            if target is None or (target.is_folder and target.is_occupied()):
                return None
            return disk.mark_of_whole(path)

    @asynccontextmanager
    async def open_live(
        self, job: Job, cursor: Cursor, show: Show | None, *, resumable: bool = False
    ) -> AsyncIterator[LiveOutput]:
        """`show`, if given, takes the results instead of standard output."""
        target = self._live
        if target is None:
            yield LiveOutput(cursor.seq, None, show, None)
            return
        sink: jsonl.JsonLinesFile | jsonl.JsonLinesStream

        def write(results: Sequence[Result]) -> None:
            results = [result for result in results if self._is_wanted(result)]
            if self._files is not None:
                results = [self._with_files_kept(result, disk.put) for result in results]
            if show is None:
                sink.write(map(self._line_of, results))
                return
            for result in results:
                with self._failures.caught(result):
                    show([result])

        with ExitStack() as stack:
            with disk.explained(target.path):
                if target.file is None:
                    stream = stack.enter_context(await disk.open_stream(target.path))
                    # A stream cannot be checked later, so no cursor may be ahead of the disk.
                    sink = jsonl.JsonLinesStream(stream.fileno(), always_flush=resumable)
                else:
                    mark = cursor.mark if cursor.seq else None
                    opened = jsonl.open_jsonl(target.file, self._layout, mark)
                    sink = await trio.to_thread.run_sync(stack.enter_context, opened)
            start = cursor.seq if target.file is None or sink.mark else 0
            yield LiveOutput(
                start, target, write, sink, lambda: bool(self._failures or job.damaged)
            )
            if isinstance(sink, jsonl.JsonLinesStream):
                with disk.explained(target.path):
                    await _in_thread(sink.flush)

    def _is_wanted(self, result: Result) -> bool:
        return is_news(result) or not self._settings.changed_only

    def _with_files_kept(self, result: Result, put: Callable[[Path, bytes], None]) -> Result:
        assert self._files is not None
        with self._failures.caught(result) as instead:
            self._files.keep(result, put)
            return result
        return instead[0]

    def _line_of(self, result: Result) -> bytes:
        with self._failures.caught(result) as instead:
            return jsonl.encode_line(self._layout.record(result))
        return jsonl.encode_line(self._layout.record(instead[0]))

    async def finish(self, job: Job, live: LiveOutput) -> None:
        """Write from the store whatever the outputs lack, and flush them all to disk."""
        await self._write_whole(job, None, functools.partial(_store_mark, job))
        if path := self._live and self._live.file:
            cursor = await self._flush_or_rewrite(job, path, live)
            await job.set(
                f"cursor:{_reader(path, job)}", Cursor(cursor.seq, disk.closed_mark(cursor.mark))
            )
        self._count_failures(job)
        select, matched = self._settings.select, self._layout.select_matched
        if matched:
            await job.set("matched_select", select)
        elif matched is False and await job.get("matched_select") != select:
            self.written.unmatched_select = select

    async def export(self, job: Job, show: Show | None) -> None:
        async with self.open_live(job, Cursor(), show) as live:
            await self._write_whole(job, live, None)
        if path := self._live and self._live.file:
            await self._flush_or_rewrite(job, path, live)
        self._count_failures(job)
        if self._layout.select_matched is False:
            self.written.unmatched_select = self._settings.select

    def _count_failures(self, job: Job) -> None:
        self.written.damaged, self.written.failed = len(job.damaged), len(self._failures)

    async def _flush_or_rewrite(self, job: Job, path: Path, live: LiveOutput) -> Cursor:
        """Flush the file that grew. If it is not as it was written, write it again first."""
        if await _flush_if_intact(path, live.mark):
            return live.cursor
        logger.warning("%s was changed while trawl wrote it, and is written again.", path)
        async with self.open_live(job, Cursor(), None) as live:
            async for taken in _results(job):
                await live.write(taken)
        if not await _flush_if_intact(path, live.mark):
            raise StorageError(
                f"Another program keeps changing {path}. Stop it, and run the same command with "
                "--force. The job has all records."
            )
        return live.cursor

    async def _write_whole(
        self, job: Job, live: LiveOutput | None, store_mark: _StoreMark | None
    ) -> None:
        records = None if self._live else self._records
        is_a_mirror = False
        if records is not None and records.is_folder:
            records, is_a_mirror = await self._as_folder_of(job, records)
        async with AsyncExitStack() as stack:
            spool = put = write = None
            if self._items is not None:
                spool = stack.enter_context(_open_spool(self._items))
            if self._files is not None:
                # Also the files written as pages finished: they may have been deleted since.
                put = stack.enter_context(disk.open_folder(self._files.folder))
            if records is not None:
                opened = records.open_whole(self._layout.columns, store_mark)
                write = await stack.enter_async_context(opened)
            if live or write or put or spool:
                async for taken in _results(job):
                    if live is not None:
                        await live.write(taken)
                    for _, result in taken:
                        if not self._is_wanted(result):
                            if is_a_mirror and records and write:
                                await self._write_record(records.format, write, result)
                            continue
                        kept = result if put is None else self._with_files_kept(result, put)
                        is_written = (
                            records
                            and write
                            and await self._write_record(records.format, write, kept)
                        )
                        self.written.records += bool(is_written or self._live)
                        if spool is not None:
                            self._spool_items(spool, result)
            await self._write_items(job, spool, store_mark)

    async def _as_folder_of(self, job: Job, target: Target) -> tuple[Target, bool]:
        """Also whether it has earlier passes. It must then stay whole, despite --changed-only."""
        assert target.path is not None
        number = (await job.statistics()).pass_number
        first = await job.get(f"first_pass:{_reader(target.path, job)}") or number
        format = formats.markdown_folder(force=self._settings.force, in_place=bool(number))
        return attrs.evolve(target, format=format), first < number and target.is_occupied()

    def _spool_items(self, spool: tables.Spool, result: Result) -> None:
        items: Sequence[Mapping[str, Any]] = result.items  # if its chunks cannot be made
        with self._failures.caught(result):
            items = self._layout.items(result)
        with self._failures.caught(result):
            for row in tables.rows_of(result.url, items):
                spool.add(row)

    async def _write_record(self, format: Format, write: AsyncWrite, result: Result) -> bool:
        """False if the format has no place for it."""

        async def attempt(result: Result) -> bool:
            if record := format.shape(self._layout, result):
                await write(record)
                return not record.get("is_removed")
            return False

        with self._failures.caught(result) as instead:
            return await attempt(result)
        return await attempt(instead[0])

    async def _write_items(
        self, job: Job, spool: tables.Spool | None, store_mark: _StoreMark | None
    ) -> None:
        after, written = 0, self.written
        while some := await job.final_items(after):
            after = some[-1][0]
            for row in (tables.flatten(item) for _, item in some):
                if spool is not None:
                    spool.add(row)
                    continue
                written.unwritten_items += 1
                if written.unwritten_items <= _SHOWN_ITEMS:
                    written.first_unwritten.append(row)
        if self._items is not None and spool is not None:
            async with self._items.open_whole(spool.columns, store_mark) as write:
                for row in spool:
                    await write(row)
            written.items = spool.count


def _refuse_idle_options(settings: OutputSettings, keys: set[str], is_compared: bool) -> None:
    """Refuse an option that would change nothing in records with these keys, or in the items."""
    if settings.chunks and not (settings.items or "items" in keys):
        raise ConfigError("--chunks makes items; add --items FILE, or name items in --fields.")
    if is_compared or settings.chunks or keys & {"markdown", "text", "content_hash", "change"}:
        return
    if settings.select:
        raise ConfigError("--select narrows a record's markdown and text; write one of them.")
    if settings.main_content and not keys & {"html", "links"}:
        raise ConfigError(
            "--main-content narrows a record's markdown, text, html and links; write one of them."
        )


def _reader(path: Path, job: Job) -> str:
    return f"file:{os.path.relpath(path, job.path.parent) if job.path else path.absolute()}"


async def _store_mark(job: Job, path: Path, mark: Any) -> None:
    await job.set(f"cursor:{_reader(path, job)}", Cursor(0, mark))


async def _flush_if_intact(path: Path, mark: Any) -> bool:
    with disk.explained(path):
        if not await _in_thread(disk.matches_mark, path, disk.closed_mark(mark)):
            return False
        await _in_thread(flush, path, Path(os.path.realpath(path)).parent)
    return True


@contextmanager
def _open_spool(target: Target) -> Iterator[tables.Spool]:
    # Beside the output, since the temporary folder may be in memory.
    folder = target.file and target.file.parent
    with disk.explained(target.path), tempfile.TemporaryFile(dir=folder) as file:
        yield tables.Spool(file)


async def _results(job: Job) -> AsyncIterator[list[tuple[int, Result]]]:
    """The results that the job has now, however many a running crawl adds."""
    counts = await job.statistics()
    after, left = 0, counts.done
    while left and (taken := (await job.results(after))[:left]):
        after, left = taken[-1][0], left - len(taken)
        yield taken
    if (await job.statistics()).pass_number > max(1, counts.pass_number):
        raise StorageError(
            f"The job {job.name} began its next pass while it was read. Run this again."
        )
