"""A job, as the rest of trawl sees it. Each method is one transaction, off the event loop."""

import collections
import functools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec
import trio

from trawl._model.errors import Reason
from trawl._model.result import Outcome, Result
from trawl._model.sample import Sample
from trawl._model.statistics import JobStatistics
from trawl._model.task import Batch, Cursor, Demand, Finished, Supply, Task
from trawl._store import calls, codec, samples, sqlite
from trawl._store.queue import NEVER, Queue

_P = ParamSpec("_P")
_R = TypeVar("_R")

_READ_ROWS = 100
_READ_BYTES = 2 * 2**20  # compressed


def _transaction(
    *, write: bool
) -> Callable[
    [Callable[Concatenate["Job", _P], _R]], Callable[Concatenate["Job", _P], Awaitable[_R]]
]:
    def decorate(
        method: Callable[Concatenate["Job", _P], _R],
    ) -> Callable[Concatenate["Job", _P], Awaitable[_R]]:
        @functools.wraps(method)
        async def off_loop(job: "Job", /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
            def run() -> _R:
                with job._db.transaction(write=write):
                    return method(job, *args, **kwargs)

            async with job._lock:
                job._now = job._epoch + trio.current_time()
                return await trio.to_thread.run_sync(run, limiter=job._thread)

        return off_loop

    return decorate


class Job:
    def __init__(self, database: sqlite.Database, path: Path) -> None:
        self.path = path
        self.remove_on_close = False
        self._db = database
        self._lock = trio.StrictFIFOLock()
        self._thread = trio.CapacityLimiter(1)
        # Wall time, so that pauses outlast a restart; yet steady while trawl runs.
        self._now = time.time()
        self._epoch = self._now - trio.current_time()

    @property
    def name(self) -> str:
        """As it may be shown."""
        return str(self.path)

    async def is_running(self) -> bool:
        return await trio.to_thread.run_sync(sqlite.has_writer, self.path)

    @_transaction(write=True)
    def exchange(self, batch: Batch, demand: Demand) -> Supply:
        """Commit a batch, and claim the next work."""
        queue = Queue(self._db, self._now)
        held = queue.release([finished.claim for finished in batch.finished])
        found: list[Task] = []
        tally: collections.Counter[str] = collections.Counter()
        for finished in batch.finished:
            if (finished.claim.seq, finished.claim.token) in held:
                self._insert(finished)
                found += finished.found
                tally.update(finished.tally)
        queue.postpone(batch.postponed)
        added, new = queue.add(batch.added, batch.caps), queue.add(found, batch.caps)
        tally["over_cap"] = queue.over_cap
        self._tally(+tally)
        for host, pace in batch.paces.items():
            queue.set_pace(host, pace)
        for name, cursor in batch.cursors.items():
            self._set(f"cursor:{name}", cursor)
        queue.requeue(self._now)
        return Supply(queue.claim(demand), added, new, +tally, queue.next_due(demand.per_host))

    @_transaction(write=True)
    def void_claims(self) -> None:
        Queue(self._db, self._now).requeue(NEVER)
        calls.abandon(self._db)

    @_transaction(write=True)
    def reserve_call(self, name: str, cap: int | None) -> tuple[bool, bool]:
        """Count a call. Returns whether there was room and, if not, whether any is in flight."""
        return calls.reserve(self._db, name, cap, self._now)

    @_transaction(write=True)
    def settle_call(self, name: str, *, free: bool) -> None:
        calls.settle(self._db, name, free=free)

    @_transaction(write=True)
    def retry(self, reasons: Collection[Reason]) -> int:
        """Queue again what ended for these reasons or, with none, whatever might go better."""
        chosen = "retryable = 1"
        if reasons:
            chosen = f"reason IN (SELECT reason FROM {self._db.rows(reason='text')})"
        count = 0
        while rows := self._db.execute(
            f"DELETE FROM result WHERE seq IN (SELECT seq FROM result WHERE {chosen} LIMIT 5000) "
            "RETURNING id, spec",
            rows=codec.to_json([[reason] for reason in reasons]),
        ):
            Queue(self._db, self._now).enqueue(
                (id, _afresh(codec.decode_task(spec))) for id, spec in rows
            )
            count += len(rows)
        if count:
            # Files hold the records that are now void, and so are written again from the start.
            start = codec.to_json(Cursor())
            self._db.execute(
                "UPDATE meta SET value = :start WHERE key LIKE 'cursor:file:%'", start=start
            )
            self._db.execute("DELETE FROM robots")
        return count

    @_transaction(write=False)
    def results(self, after: int) -> list[tuple[int, Result]]:
        """The next few results, in the order in which they were committed."""
        sizes = self._db.execute(
            "SELECT seq, coalesce(length(body), 0) + coalesce(length(extras), 0) FROM result "
            f"WHERE seq > :after ORDER BY seq LIMIT {_READ_ROWS}",
            after=after,
        )
        last, total = after, 0
        for seq, size in sizes:
            if total < _READ_BYTES:
                last, total = seq, total + size
        rows = self._db.execute(
            "SELECT seq, spec, record, body, extras FROM result "
            "WHERE seq > :after AND seq <= :last ORDER BY seq",
            after=after,
            last=last,
        )
        return [(seq, codec.decode_result(*stored)) for seq, *stored in rows]

    @_transaction(write=False)
    def tasks(self, after: int) -> list[tuple[int, Task]]:
        """Like `results`, but what was asked for."""
        sql = "SELECT seq, spec FROM result WHERE seq > :after ORDER BY seq LIMIT 1000"
        return [(seq, codec.decode_task(spec)) for seq, spec in self._db.execute(sql, after=after)]

    @_transaction(write=False)
    def result_of(self, task: Task) -> Result | None:
        sql = "SELECT spec, record, body, extras FROM result WHERE id = :id"
        return next((codec.decode_result(*row) for row in self._db.execute(sql, id=task.id)), None)

    @_transaction(write=False)
    def has_seen(self, task: Task) -> bool:
        return bool(self._db.execute("SELECT 1 FROM seen WHERE id = :id", id=task.id))

    @_transaction(write=True)
    def clear_final_items(self) -> None:
        self._db.execute("DELETE FROM final_item")

    @_transaction(write=True)
    def add_final_items(self, items: list[dict[str, Any]]) -> None:
        self._db.execute(
            f"INSERT INTO final_item (item) SELECT * FROM {self._db.rows(item='text')}",
            rows=codec.to_json([[codec.to_json(item)] for item in items]),
        )

    @_transaction(write=False)
    def final_items(self, after: int) -> list[tuple[int, dict[str, Any]]]:
        """The next few of the items that plugins emitted at the end."""
        sql = "SELECT seq, item FROM final_item WHERE seq > :after ORDER BY seq LIMIT 1000"
        return [
            (seq, msgspec.json.decode(item)) for seq, item in self._db.execute(sql, after=after)
        ]

    @_transaction(write=True)
    def drop_bodies(self, after: int, last: int) -> None:
        self._db.execute(
            "UPDATE result SET body = NULL, extras = NULL WHERE seq > :after AND seq <= :last",
            after=after,
            last=last,
        )

    @_transaction(write=False)
    def statistics(self) -> JobStatistics:
        [(pending,)] = self._db.execute("SELECT count(*) FROM task")
        rows = self._db.execute("SELECT outcome, reason, count(*) FROM result GROUP BY 1, 2")
        endings = {(Outcome(outcome), reason and Reason(reason)): n for outcome, reason, n in rows}
        tally = dict(self._db.execute("SELECT name, count FROM tally"))
        return JobStatistics(pending=pending, endings=endings, tally=tally)

    @_transaction(write=True)
    def add_sample(self, sample: Sample) -> None:
        samples.add(self._db, sample)

    @_transaction(write=False)
    def runs(self) -> list[Sample]:
        """The latest sample of each run, in the order in which they began."""
        return samples.latest(self._db)

    @_transaction(write=False)
    def samples(self, worker: str) -> list[Sample]:
        return samples.of_worker(self._db, worker)

    @_transaction(write=False)
    def count_retryable(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM result WHERE retryable = 1")[0][0])

    @_transaction(write=False)
    def get(self, key: str) -> Any:
        rows = self._db.execute("SELECT value FROM meta WHERE key = :key", key=key)
        return msgspec.json.decode(rows[0][0]) if rows else None

    @_transaction(write=True)
    def set(self, key: str, value: object) -> None:
        self._set(key, value)

    async def cursor(self, name: str) -> Cursor | None:
        stored = await self.get(f"cursor:{name}")
        return None if stored is None else Cursor(**stored)

    @_transaction(write=False)
    def robots(self, origin: str) -> tuple[bytes, float] | None:
        """An origin's robots.txt and its age, if the job has it."""
        rows = self._db.execute("SELECT body, fetched_at FROM robots WHERE origin = :o", o=origin)
        return next(((body, self._now - fetched_at) for body, fetched_at in rows), None)

    @_transaction(write=True)
    def keep_robots(self, origin: str, body: bytes) -> None:
        self._db.execute(
            "INSERT INTO robots VALUES (:origin, :now, :body) "
            "ON CONFLICT (origin) DO UPDATE SET fetched_at = :now, body = :body",
            origin=origin,
            now=self._now,
            body=body,
        )

    def _set(self, key: str, value: object) -> None:
        self._db.execute(
            "INSERT INTO meta VALUES (:key, :value) ON CONFLICT (key) DO UPDATE SET value = :value",
            key=key,
            value=codec.to_json(value),
        )

    def _tally(self, counts: Mapping[str, int]) -> None:
        for name, count in sorted(counts.items()):
            self._db.execute(
                "INSERT INTO tally VALUES (:name, :n) "
                "ON CONFLICT (name) DO UPDATE SET count = tally.count + :n",
                name=name,
                n=count,
            )

    def _insert(self, finished: Finished) -> None:
        if finished.result is None:
            return
        record, body, extras = codec.encode_result(finished.result)
        self._db.execute(
            "INSERT INTO result (id, outcome, reason, retryable, spec, record, body, extras) "
            "VALUES (:id, :outcome, :reason, :retryable, :spec, :record, :body, :extras)",
            id=finished.claim.task.id,
            outcome=finished.result.outcome,
            reason=finished.result.reason,
            retryable=int(finished.retryable),
            spec=codec.to_json(finished.claim.task),
            record=record,
            body=body,
            extras=extras,
        )


def _afresh(task: Task) -> Task:
    """To retry a URL that a cap left out is to lift the cap for it."""
    return task.replace(refusal=None) if task.refusal and task.refusal[0] is Reason.BUDGET else task


@asynccontextmanager
async def open_job(path: Path, *, write: bool) -> AsyncIterator[Job]:
    """A writer creates the job if need be, is its only writer, and voids its old claims."""
    stack, job = ExitStack(), None

    def remove_if_asked() -> None:
        if job is not None and job.remove_on_close:
            sqlite.remove(path)

    def open_file() -> sqlite.Database:
        if write:
            stack.enter_context(sqlite.write_lock(path))
            stack.callback(remove_if_asked)
        return stack.enter_context(sqlite.open_database(path, write=write))

    try:
        job = Job(await trio.to_thread.run_sync(open_file), path)
        if write:
            await job.void_claims()
        yield job
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(stack.close)
