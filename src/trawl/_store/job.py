"""A job, as the rest of trawl sees it: the same in a file and in PostgreSQL."""

import functools
import importlib.util
import logging
import math
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec
import trio

from trawl._model.errors import ConfigError, Reason
from trawl._model.location import CLAIM_TIMEOUT, JobLocation, SharedJobLocation
from trawl._model.result import Result
from trawl._model.statistics import JobStatistics, Sample
from trawl._model.task import (
    Batch,
    ClaimRequest,
    ClaimResponse,
    CommitResult,
    Cursor,
    HostState,
    Task,
    mark_of_sitemap,
)
from trawl._store import bodies, codec, counters, duplicates, locks, metadata, results, sqlite
from trawl._store.database import Database, RemoteCalls, TransactionRunner
from trawl._store.queue import NEVER, Queue, claim, ids_in, next_due, take_turns
from trawl._store.results import RecentResults, ResultRow

_P = ParamSpec("_P")
_R = TypeVar("_R")

# After an outage, workers get this long to commit what they hold, before its claims expire.
_RETURN_GRACE = 5.0
_WRITERS_RECONNECT_TIMEOUT = 600.0

logger = logging.getLogger("trawl")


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
            return await job.transactions.run(
                functools.partial(method, job, *args, **kwargs), write=write
            )

        return off_loop

    return decorate


def _encode(batch: Batch) -> dict[tuple[int, int], ResultRow]:
    rows = results.encode(batch.finished)
    return bodies.put(batch.bodies, rows) if batch.bodies else rows


class Job:
    """A crawl's stored state. Each method is one transaction, or a few, off the event loop."""

    def __init__(self, database: Database, location: JobLocation) -> None:
        self.location = location
        self.name = str(location)  # as it may be shown
        self.path = location if isinstance(location, Path) else None
        self.remove_on_close = False
        self.is_temporary = False  # then it may drop its bodies
        self.damaged: set[int] = set()  # the seqs of results that were read as `damaged`
        self.claim_timeout = math.inf  # a file's claims end with its one writer
        self.transactions = TransactionRunner(database, self.name)
        self._bodies = RemoteCalls("The store of --bodies")
        self._db = database
        self._token = secrets.randbits(62)  # identifies this worker's locks
        self.set_claim_timeout(CLAIM_TIMEOUT)
        self._recent: RecentResults | None = None
        self._settled = 0  # every result up to this seq has been committed

    def set_claim_timeout(self, seconds: float) -> None:
        """Set how long this worker's claims and locks outlive its last commit, if it is shared."""
        if self._db.is_server:
            self.claim_timeout, self._db.idle_timeout = seconds, max(1.0, seconds / 4)

    def set_timeout(self, seconds: float) -> None:
        """Limit every wait for a database server or for --bodies, even a shielded one."""
        self.transactions.calls.set_timeout(seconds)
        self._bodies.set_timeout(seconds)

    @property
    def is_a_kept_file(self) -> bool:
        return self.path is not None and not self.is_temporary

    def own_lock_name(self, kind: str) -> str:
        return f"{kind}{self._token:x}"

    async def is_running(self) -> bool:
        if self.path is not None:
            return await trio.to_thread.run_sync(sqlite.has_writer, self.path)
        return await self.transactions.run(
            lambda: locks.any_is_held(self._db, self.transactions.now), write=False
        )

    async def commit_and_claim(self, batch: Batch, request: ClaimRequest) -> ClaimResponse:
        """Commit a batch, and claim the next work."""
        if not (self._db.is_server or batch.bodies):
            return await self._commit_and_claim_at_once(batch, request)
        rows = await self._bodies.run(lambda: _encode(batch)) if batch.finished else {}
        # Two transactions: claiming locks hosts in any order, so it must hold no other locks.
        committed, _ = await self.transactions.run(lambda: self._commit(batch, rows), write=True)
        return await self.transactions.run(lambda: self._claim(committed, request), write=True)

    def keep_recent_results(self) -> RecentResults:
        """For a reader that keeps up with this process's commits."""
        self._recent = RecentResults()
        return self._recent

    async def _commit_and_claim_at_once(self, batch: Batch, request: ClaimRequest) -> ClaimResponse:
        def transact() -> tuple[ClaimResponse, dict[int, ResultRow]]:
            committed, rows = self._commit(batch, _encode(batch))
            # With one writer, the seqs are consecutive.
            first = results.last_seq(self._db) - len(rows) + 1
            return self._claim(committed, request), dict(enumerate(rows, first))

        response, inserted = await self.transactions.run(transact, write=True)
        if self._recent is not None:
            self._recent.add(inserted, response.committed.finished)
        return response

    def _commit(
        self, batch: Batch, rows: Mapping[tuple[int, int], ResultRow]
    ) -> tuple[CommitResult, list[ResultRow]]:
        queue = Queue(self._db, self.transactions.now)
        held = queue.release([finished.claim for finished in batch.finished])
        renewed = queue.renew(batch.renewed, self.claim_timeout)
        queue.postpone(batch.postponed)
        accepted = [finished for finished in batch.finished if finished.claim.key in held]
        ended = [(finished, rows[finished.claim.key]) for finished in accepted if finished.result]
        results.delete_previous(self._db, [row.id for each, row in ended if each.replaces_previous])
        marked = duplicates.mark(self._db, ended)
        results.insert(self._db, queue, marked)
        for finished in accepted:
            queue.tally.update(finished.tally)
        found = batch.found + [task for finished in accepted for task in finished.found]
        marks = {mark_of_sitemap(each.claim.task.url) for each in accepted if each.is_a_sitemap}
        added = queue.add(batch.added, found, batch.caps, marks)
        is_just_back = self.transactions.began < self.transactions.unavailable_at + _RETURN_GRACE
        queue.requeue(self.transactions.now, claims_too=not is_just_back)
        queue.write_counts(batch.hosts)
        for name, cursor in sorted(batch.cursors.items()):
            metadata.put(self._db, f"cursor:{name}", cursor)
        return CommitResult(added, accepted, renewed), marked

    def _claim(self, committed: CommitResult, request: ClaimRequest) -> ClaimResponse:
        db, now = self._db, self.transactions.now
        taken = claim(db, request, now, min(NEVER, now + self.claim_timeout))
        is_met = 0 < request.count == len(taken)
        due_in = 0.0 if is_met else next_due(db, request, now)
        return ClaimResponse(taken, committed, due_in, counters.statistics(db))

    @_transaction(write=True)
    def release_all_claims(self) -> None:
        queue = Queue(self._db, self.transactions.now)
        queue.requeue(NEVER)
        queue.forget_outages()
        queue.write_counts({})
        counters.abandon_calls(self._db)

    @_transaction(write=True)
    def take_turns(self, gaps: Mapping[str, float]) -> tuple[dict[str, float], float]:
        """Take the free turns. Returns the other hosts' waits, and trio's time at the start."""
        return take_turns(self._db, gaps, self.transactions.now), self.transactions.began

    @_transaction(write=True)
    def acquire_locks(self, names: Collection[str], *, renew_only: bool = False) -> Collection[str]:
        """Take or renew locks. Returns those that are ours."""
        now, seconds = self.transactions.now, self.claim_timeout
        return locks.acquire(self._db, names, self._token, now, seconds, take_free=not renew_only)

    @_transaction(write=True)
    def release_locks(self, names: Collection[str]) -> None:
        locks.release(self._db, names, self._token)

    @_transaction(write=True)
    def reserve_call(self, name: str, cap: int | None) -> tuple[bool, bool]:
        """Count a billed call. Returns whether it fits the cap and, if not, whether it may yet."""
        return counters.reserve_call(self._db, name, cap, self.transactions.now)

    @_transaction(write=True)
    def settle_call(self, name: str, *, free: bool) -> None:
        counters.settle_call(self._db, name, free=free)

    @_transaction(write=True)
    def retry(
        self, reasons: Collection[Reason], can_fetch: Callable[[Task], bool] = lambda task: True
    ) -> tuple[int, int]:
        """Queue again the URLs that ended for these reasons or, given none, all retryable ones.

        Returns how many were queued, and how many keep their records as `can_fetch` is false.
        """
        queue = Queue(self._db, self.transactions.now)
        count, left = results.queue_again(self._db, queue, reasons, can_fetch)
        queue.forget_outages()
        queue.write_counts({})
        if count:
            metadata.rewind_files(self._db)
            self._db.execute("DELETE FROM robots")
        return count, left

    @_transaction(write=False)
    def host_state(self, name: str) -> HostState:
        sql = "SELECT probe_url, down_since FROM host WHERE name = :name"
        [(probe_url, since)] = self._db.execute(sql, name=name) or [(None, None)]
        return HostState(probe_url, None if since is None else self.transactions.now - since)

    @_transaction(write=True)
    def forget_outages(self) -> None:
        Queue(self._db, self.transactions.now).forget_outages()

    @_transaction(write=True)
    def mark_partial(self, first_url: str) -> None:
        counters.mark_partial(self._db, first_url)

    @_transaction(write=True)
    def unmark_partial(self, first_urls: Collection[str]) -> None:
        counters.unmark_partial(self._db, first_urls)

    @_transaction(write=False)
    def finished_task(self, id: str) -> Task | None:
        rows = results.with_ids(self._db, [id]).values()
        return next((codec.decode_task(row.spec) for row in rows), None)

    @_transaction(write=False)
    def original_of(self, task: Task) -> str | None:
        rows = results.with_ids(self._db, [task.id]).values()
        return next((codec.original_in(row.record) for row in rows), None)

    async def results(self, after: int) -> list[tuple[int, Result]]:
        """The next few results. No later commit will add one with a lower seq."""
        if self._db.is_server:
            return await self._decode(await self._settled_after(after, results.between))

        def read() -> tuple[dict[int, ResultRow], list[tuple[int, Result]]]:
            # Read and decode in one step if possible, so a caller with a short timeout progresses.
            rows = results.between(self._db, after, 2**62)
            is_elsewhere = any(row.location for row in rows.values())
            return (rows, []) if is_elsewhere else ({}, self._decode_now(rows))

        rows, decoded = await self.transactions.run(read, write=False)
        return decoded or await self._decode(rows)

    async def _decode(self, rows: Mapping[int, ResultRow]) -> list[tuple[int, Result]]:
        return await self._bodies.run(lambda: self._decode_now(rows)) if rows else []

    def _decode_now(self, rows: Mapping[int, ResultRow]) -> list[tuple[int, Result]]:
        decoded = bodies.decode(rows)
        for seq, result in decoded:
            if result.reason != rows[seq].reason:
                if not self.damaged:
                    logger.warning("%s is damaged in %s. %s", result.url, self.name, result.error)
                self.damaged.add(seq)
        return decoded

    async def tasks(self, after: int) -> list[tuple[int, Task]]:
        """Like `results`, but gives their tasks."""
        return await self._settled_after(after, results.tasks_between)

    async def _settled_after(self, after: int, read: Callable[[Database, int, int], _R]) -> _R:
        """Writers commit in any order, so a reader waits out those that may have a lower seq."""
        db, run = self._db, functools.partial(self.transactions.run, write=False)
        if not self._db.is_server:
            return await run(lambda: read(db, after, 2**62))
        if after < self._settled and (some := await run(lambda: read(db, after, self._settled))):
            return some
        last, writers = await run(lambda: (results.last_seq(db), db.writers_of("result")))
        while writers and last > after:
            await trio.sleep(0.01)
            writers &= await run(lambda: db.writers_of("result"))
        if not writers:
            self._settled = last
        return await run(lambda: read(db, after, last))

    async def result_of(self, task: Task) -> Result | None:
        return (await self.results_of([task.id])).get(task.id)

    async def results_of(
        self, ids: Collection[str], *, previous: bool = False
    ) -> dict[str, Result]:
        """By id. With `previous`, their last good versions from earlier passes."""
        read = functools.partial(results.with_ids, self._db, ids, previous=previous)
        rows = await self.transactions.run(read, write=False)
        found: dict[str, Result] = {}
        # A damaged earlier version is no fault of this pass's records.
        decode = bodies.decode if previous else self._decode_now
        while rows:
            decoded = await self._bodies.run(functools.partial(decode, rows))
            found |= {rows.pop(seq).id: result for seq, result in decoded}
        return found

    @_transaction(write=False)
    def seen(self, ids: Collection[str]) -> Collection[str]:
        return ids_in(self._db, "seen", ids)

    @_transaction(write=False)
    def deferred(self, ids: Collection[str]) -> Collection[str]:
        """Those that are linked, and beyond a cap."""
        return ids_in(self._db, "deferred", ids)

    @_transaction(write=False)
    def unread(self) -> list[Task]:
        return results.unread(self._db)

    @_transaction(write=True)
    def set_count(self, name: str, count: int) -> None:
        counters.put(self._db, {name: count})

    @_transaction(write=False)
    def unfinished(self) -> int | None:
        """The last result's seq, if none is pending and the finish hooks have not seen it."""
        last, pending = results.last_seq(self._db), counters.total(self._db, counters.PENDING)
        return None if pending or metadata.get(self._db, "finished") == last else last

    @_transaction(write=False)
    def last_seq(self) -> int:
        return results.last_seq(self._db)

    @_transaction(write=True)
    def put_final_items(self, after: int, items: list[dict[str, Any]]) -> None:
        """Replace the final items beyond the first `after`, if this worker has the finish lock."""
        if locks.is_ours(self._db, locks.FINISH, self._token):
            self._db.execute("DELETE FROM final_item WHERE seq > :after", after=after)
            rows = [(seq, codec.to_json(item)) for seq, item in enumerate(items, after + 1)]
            self._db.insert("final_item", rows, seq="bigint", item="text")

    @_transaction(write=True)
    def mark_finished(self, last: int) -> None:
        if locks.is_ours(self._db, locks.FINISH, self._token):
            metadata.put(self._db, "finished", last)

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
            "UPDATE result SET body = NULL, extras = NULL, location = NULL, size = 0 "
            "WHERE seq > :after AND seq <= :last",
            after=after,
            last=last,
        )

    @_transaction(write=False)
    def statistics(self) -> JobStatistics:
        return counters.statistics(self._db)

    @_transaction(write=False)
    def usable_sessions(self) -> int:
        """How many sessions the queue could keep busy within its limits. 0 once the job is done."""
        return int(self._db.execute("SELECT sessions FROM demand")[0][0])

    @_transaction(write=True)
    def add_sample(self, sample: Sample) -> None:
        metadata.add_sample(self._db, sample)

    @_transaction(write=False)
    def runs(self) -> list[Sample]:
        """The latest sample of each run, in the order in which they began."""
        return metadata.latest_samples(self._db)

    @_transaction(write=False)
    def samples(self, worker: str) -> list[Sample]:
        return metadata.samples_of(self._db, worker)

    @_transaction(write=False)
    def count_retryable(self) -> int:
        return results.count_retryable(self._db)

    @_transaction(write=False)
    def get(self, key: str) -> Any:
        return metadata.get(self._db, key)

    @_transaction(write=True)
    def set(self, key: str, value: object) -> None:
        metadata.put(self._db, key, value)

    async def cursor(self, name: str) -> Cursor | None:
        stored = await self.get(f"cursor:{name}")
        return None if stored is None else Cursor(**stored)

    @_transaction(write=False)
    def robots(self, origins: Collection[str]) -> dict[str, tuple[bytes, float]]:
        """Each origin's robots.txt and its age, if the job has it."""
        return metadata.robots(self._db, origins, self.transactions.now)

    @_transaction(write=True)
    def keep_robots(self, files: Mapping[str, bytes]) -> None:
        metadata.keep_robots(self._db, files, self.transactions.now)


@asynccontextmanager
async def open_job(
    location: JobLocation, *, write: bool, create: bool = True
) -> AsyncIterator[Job]:
    """A writer may create the job. A file has one writer, which releases all old claims."""
    stack = ExitStack()
    job: Job | None = None
    opening = _open_database(
        location, write=write, create=create, is_removed=lambda: bool(job and job.remove_on_close)
    )
    try:
        database = await trio.to_thread.run_sync(
            stack.enter_context, opening, abandon_on_cancel=isinstance(location, SharedJobLocation)
        )
        job = Job(database, location)
        if write:
            job.transactions.reconnect_timeout = _WRITERS_RECONNECT_TIMEOUT
        if write and job.path is not None:
            await job.release_all_claims()
        elif write and not await job.is_running():
            await job.forget_outages()  # nobody has been probing
        yield job
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(stack.close)


@contextmanager
def _open_database(
    location: JobLocation, *, write: bool, create: bool, is_removed: Callable[[], bool]
) -> Iterator[Database]:
    """If `is_removed()` is true at the end, delete the file before releasing its lock."""
    db: Database
    if isinstance(location, SharedJobLocation):
        if importlib.util.find_spec("psycopg") is None:
            raise ConfigError(
                "A shared job needs psycopg; install it with `pip install 'trawl[postgres]'`."
            )
        from trawl._store import postgres

        with postgres.open_database(location, write=write, create=create) as db:
            yield db
    elif write:
        with sqlite.write_lock(location):
            try:
                with sqlite.open_database(location, write=True) as db:
                    yield db
            finally:
                if is_removed():
                    sqlite.remove(location)
    else:
        with sqlite.open_database(location, write=False) as db:
            yield db
