"""Raising a job's caps: what they left out is queued, as far as the new ones allow."""

from collections.abc import Collection

import attrs

from trawl._model.errors import ConfigError
from trawl._model.statistics import OVER_CAP, TOO_DEEP
from trawl._model.task import Caps
from trawl._store import codec, counters, locks, metadata, results
from trawl._store.database import Database
from trawl._store.job import Job, _transaction
from trawl._store.queue import Queue, ids_in
from trawl._store.schema import LOST_LINKS

_ROWS = 5000  # in one transaction


async def apply(job: Job, caps: Caps) -> int:
    """Returns how many URLs were queued. The caps are noted last, so a kill here loses none."""
    if await job.get("caps") == attrs.asdict(caps):
        return 0
    after = queued = 0
    while some := await _admit(job, caps, after):
        after, queued = some[0], queued + some[1]
    await _note(job, caps)
    return queued


@_transaction(write=False)
def check_can_be_raised(job: Job) -> None:
    if locks.has_workers(job._db, job.transactions.now):
        raise ConfigError(
            f"The workers of the job {job.name} would keep its old caps. Raise them once the "
            "workers have ended, or stop those first."
        )
    if metadata.get(job._db, LOST_LINKS):
        raise ConfigError(
            f"The job {job.name} was started by trawl 0.1, which kept no link beyond a cap. Finish "
            "it with its old caps. Then give the new ones with --recrawl, or start another job."
        )


@_transaction(write=True)
def _admit(job: Job, caps: Caps, after: int) -> tuple[int, int] | None:
    """Queue what fits of the next few deferred URLs. Returns the last seq, and how many fit."""
    db, queue = job._db, Queue(job._db, job.transactions.now)
    sql = f"SELECT seq, id, spec FROM deferred WHERE seq > :after ORDER BY seq LIMIT {_ROWS}"
    if not (rows := db.execute(sql, after=after)):
        return None
    tasks = {id: codec.decode_task(spec) for _, id, spec in rows}
    seen = ids_in(db, "seen", tasks)
    # A listed URL was seen as it was refused. Any other that is seen has come by a shorter way.
    in_queue, skipped = (_refused_in(db, table, seen) for table in ("queue", "result"))
    is_refused = in_queue.keys() | skipped.keys()
    left_out = {id: task for id, task in tasks.items() if id not in seen or id in is_refused}
    fitting = queue.fitting(caps, {id: task.replace(refusal=None) for id, task in left_out.items()})
    queue.withdraw(in_queue[id] for id in fitting.keys() & in_queue.keys())
    if results.uncount(db, queue, [skipped[id] for id in fitting.keys() & skipped.keys()]):
        metadata.rewind_files(db)
    _delete(db, "seen", fitting)
    _delete(db, "deferred", [id for id in tasks if id in fitting or id not in left_out])
    queue.add((), list(fitting.values()), Caps())
    queue.write_counts({})
    return rows[-1][0], len(fitting)


def _refused_in(db: Database, table: str, ids: Collection[str]) -> dict[str, int]:
    """The seqs of those that a cap has refused, by id."""
    only = "host = '' AND due IS NULL" if table == "queue" else "reason IS NOT NULL"
    rows = ids and db.execute(
        f"SELECT id, seq, spec FROM {table} WHERE {only} "
        f"AND id IN (SELECT id FROM {db.rows(id='id')})",
        rows=codec.to_json([[id] for id in ids]),
    )
    return {id: seq for id, seq, spec in rows or () if codec.decode_task(spec).is_over_a_cap}


def _delete(db: Database, table: str, ids: Collection[str]) -> None:
    sql = f"DELETE FROM {table} WHERE id IN (SELECT id FROM {db.rows(id='id')})"
    db.execute(sql, rows=codec.to_json([[id] for id in ids]))


@_transaction(write=True)
def _note(job: Job, caps: Caps) -> None:
    db = job._db
    sql = (
        "SELECT count(*) FROM deferred WHERE depth > :most "
        "AND NOT EXISTS (SELECT 1 FROM seen WHERE seen.id = deferred.id)"
    )
    [(links,)] = db.execute(sql, most=-1)
    [(too_deep,)] = [(0,)] if caps.depth is None else db.execute(sql, most=caps.depth)
    counters.put(db, {OVER_CAP: links - too_deep, TOO_DEEP: too_deep})
    metadata.put(db, "caps", attrs.asdict(caps))
