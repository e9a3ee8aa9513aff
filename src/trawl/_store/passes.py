"""A job that is crawled again and again. Each crawl of it is a pass.

A new pass forgets all of the last one but its good pages, which stay in the table `result`, at or
below the seq `pass_start`. Readers of the job do not see them. Each is deleted in the commit that
brings its next version, or the news that it is gone. So a page is stored once, and one that fails
keeps its last good version.
"""

import enum
import logging
from collections.abc import Collection, Iterator, Sequence

import trio

from trawl._model.result import Change, Result
from trawl._model.statistics import CHANGE, OVER_CAP
from trawl._model.task import Task
from trawl._store import bodies, codec, counters, locks, metadata, results
from trawl._store.database import Database
from trawl._store.job import Job, _transaction
from trawl._store.results import PASS_START
from trawl._store.schema import LOST_LINKS

# A cap keeps a pass from telling which pages are gone, so those that it misses would pile up.
CAPPED_PASSES_KEPT = 30

_EMPTIED = ("seen", "original", "deferred", "final_item", "tally", "sample", "robots")
_POLL_INTERVAL = 0.5

logger = logging.getLogger("trawl")


class PassStage(enum.StrEnum):
    """What a pass still lacks, apart from its queue. The next one waits for it."""

    LISTING = "listing"  # its URLs are not all queued, so none can be called gone
    DELIVERING = "delivering"  # its outputs are not all written


@_transaction(write=False)
def is_finished(job: Job) -> bool:
    """Whether the job is finished, so that --recrawl would begin a pass."""
    return _is_finished(job._db)


def _is_finished(db: Database) -> bool:
    statistics = counters.statistics(db)
    has_work = statistics.pending or statistics.partial_lists or metadata.get(db, "stage")
    return not has_work and metadata.get(db, "finished") == results.last_seq(db)


async def begin(job: Job, *, delivers: bool) -> None:
    """Begin the next pass, or go on with an unfinished one. A run `delivers` if it has a reader."""
    has_warned = False
    while not await _try_to_begin(job, delivers):
        if not has_warned:
            logger.warning("Waiting for the workers of the last pass to leave the job.")
            has_warned = True
        await trio.sleep(_POLL_INTERVAL)
    await _remove_unused_bodies(job)


@_transaction(write=True)
def _try_to_begin(job: Job, delivers: bool) -> bool:
    db = job._db
    locks.freeze(db)
    statistics = counters.statistics(db)
    if _is_finished(db):
        if locks.has_workers(db, job.transactions.now):
            return False
        _forget_pass(db, was_capped=OVER_CAP in statistics.tally)
        counters.add(db, {counters.PASS: max(1, statistics.pass_number) + 1})
        metadata.put(db, "stage", PassStage.LISTING)
    elif not statistics.pass_number:
        counters.add(db, {counters.PASS: 1, CHANGE + Change.NEW: _mark_as_new(db)})
        metadata.put(db, "stage", PassStage.LISTING)
    else:
        logger.warning("Pass %d of the job is unfinished, and goes on.", statistics.pass_number)
        if delivers and metadata.get(db, "stage") is None:
            metadata.put(db, "stage", PassStage.DELIVERING)
    return True


@_transaction(write=True)
def advance(job: Job, done: PassStage, to: PassStage | None) -> None:
    if metadata.get(job._db, "stage") == done:
        metadata.put(job._db, "stage", to)


def _mark_as_new(db: Database) -> int:
    """The good pages of a crawl that began without --recrawl. Returns how many."""
    count, given = 0, db.rows(seq="bigint", record="text")
    for rows in _records(db):
        good = [(seq, codec.as_new(record)) for seq, record, _ in rows if codec.is_good(record)]
        sql = f"UPDATE result SET record = given.record FROM {given} WHERE result.seq = given.seq"
        db.execute(sql, rows=codec.to_json(good))
        count += len(good)
    metadata.rewind_files(db)
    return count


def _records(db: Database) -> Iterator[list[tuple[int, str, str | None]]]:
    """Each result's seq, record and location, a few thousand at a time."""
    sql = "SELECT seq, record, location FROM result WHERE seq > :last ORDER BY seq LIMIT 5000"
    last = 0
    while rows := db.execute(sql, last=last):
        yield rows
        last = rows[-1][0]


def _forget_pass(db: Database, *, was_capped: bool) -> None:
    starts = [*(metadata.get(db, "capped_passes") or ()), metadata.get(db, "pass_start") or 0]
    starts = starts[-CAPPED_PASSES_KEPT:] if was_capped else []
    metadata.put(db, "capped_passes", starts)
    metadata.put(db, "pass_start", max(results.last_seq(db), metadata.get(db, "pass_start") or 0))
    _keep_good_pages(db, after=starts[0] if len(starts) == CAPPED_PASSES_KEPT else 0)
    for table in _EMPTIED:
        db.execute(f"DELETE FROM {table}")
    db.execute("UPDATE host SET pages = 0, down_since = NULL")
    for key in ("finished", "cursor:stream", "cursor:progress", LOST_LINKS):
        db.execute("DELETE FROM meta WHERE key = :key", key=key)
    metadata.rewind_files(db)


def _keep_good_pages(db: Database, after: int) -> None:
    """Delete all other results, and note which objects of --bodies are still in use."""
    known = {*map(tuple, metadata.get(db, "objects") or ())}
    in_use: set[tuple[str, str]] = set()
    for rows in _records(db):
        kept = {seq for seq, record, _ in rows if seq > after and codec.is_good(record)}
        objects = {seq: bodies.object_of(location) for seq, _, location in rows if location}
        known.update(objects.values())
        in_use.update(objects[seq] for seq in kept & objects.keys())
        results.delete(db, [seq for seq, *_ in rows if seq not in kept])
    metadata.put(db, "objects", sorted(known))
    metadata.put(db, "unused_objects", sorted(known - in_use))


async def _remove_unused_bodies(job: Job) -> None:
    if unused := {*map(tuple, await job.get("unused_objects") or ())}:
        await job._bodies.run(lambda: bodies.remove(unused))
        await job.set("objects", sorted({*map(tuple, await job.get("objects"))} - unused))
        await job.set("unused_objects", [])


class PreviousVersions:
    """The last good version of each page that this pass has not yet got, or found gone."""

    def __init__(self, job: Job) -> None:
        self._job = job

    async def results_of(self, ids: Collection[str]) -> dict[str, Result]:
        return await self._job.results_of(ids, previous=True)

    async def tasks(self, after: int) -> Sequence[tuple[int, Task]]:
        return await _previous_tasks(self._job, after)


@_transaction(write=False)
def _previous_tasks(job: Job, after: int) -> list[tuple[int, Task]]:
    rows = job._db.execute(
        f"SELECT seq, spec FROM result WHERE seq > :after AND seq <= {PASS_START} "
        "ORDER BY seq LIMIT 1000",
        after=after,
    )
    return [(seq, codec.decode_task(spec)) for seq, spec in rows]
