"""The output that takes records while the crawl runs."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import trio

from trawl._model.result import Result
from trawl._model.task import Cursor
from trawl._outputs import disk, jsonl
from trawl._outputs.target import Target

Show = Callable[[Sequence[Result]], None]


@attrs.define
class LiveOutput:
    """Writes results as pages finish. `seq` is the last one that has been written."""

    seq: int
    _target: Target | None
    _write: Show | None
    _sink: jsonl.JsonLinesFile | jsonl.JsonLinesStream | None
    _has_failures: Callable[[], bool] = lambda: False

    @property
    def mark(self) -> Any:
        return self._sink and self._sink.mark

    @property
    def cursor(self) -> Cursor:
        """Where a later run resumes: at the start, if a page could not be written to the file."""
        return Cursor(0 if self.mark and self._has_failures() else self.seq, self.mark)

    async def write(self, taken: Sequence[tuple[int, Result]]) -> None:
        if self._write is not None:
            await self._write_in_thread(self._write, [result for _, result in taken])
        self.seq = taken[-1][0]

    async def _write_in_thread(self, write: Show, results: Sequence[Result]) -> None:
        # A pipe can block for ever. A file is waited for, so that no line is torn.
        is_file = isinstance(self._sink, jsonl.JsonLinesFile)
        with disk.explained(self._target.path if self._target else None):
            await trio.to_thread.run_sync(write, results, abandon_on_cancel=not is_file)
