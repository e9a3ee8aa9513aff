"""Reading and writing the table `result`."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import attrs

from trawl._model.errors import Reason
from trawl._model.page import Page, without_tree
from trawl._model.result import Outcome, Result
from trawl._model.statistics import SITEMAPS_FAILED
from trawl._model.task import Finished, Task, TaskKind
from trawl._store import codec, counters
from trawl._store.database import Database
from trawl._store.queue import Queue

_READ_ROWS = (4, 16, 80)  # in steps, since it takes reading a record to learn its length
_READ_BYTES = 2 * 2**20  # compressed
_RECENT_BYTES = 8 * 2**20  # inflated
_RETRYABLE = "reason IS NOT NULL AND retryable = 1"
# Rows up to this seq are good pages from earlier passes. So none of them has a reason.
PASS_START = "coalesce((SELECT CAST(value AS BIGINT) FROM meta WHERE key = 'pass_start'), 0)"
_IN_RANGE = f"seq > greatest(:after, {PASS_START}) AND seq <= :last ORDER BY seq"


class ResultRow(NamedTuple):
    id: str
    outcome: str
    reason: str | None
    retryable: int
    spec: str
    record: str
    size: int
    location: str | None
    body: bytes | None
    extras: bytes | None

    def decode(self) -> tuple[Result, int]:
        """The result, and how many bytes were inflated for it."""
        why = "it is missing or cut short"
        try:
            if len(self.body or b"") + len(self.extras or b"") == self.size:
                result = codec.decode_result(self.spec, self.record, self.body, self.extras)
                return result, codec.inflated_size(self.body) + codec.inflated_size(self.extras)
        except Exception:  # damaged bytes can fail in any way, even by claiming all memory
            why = "it is damaged"
        return attrs.evolve(
            codec.decode_result(self.spec, self.record, None, None),
            outcome=Outcome.FAILED,
            reason=Reason.DAMAGED,
            error=f"The stored page cannot be read: {why}. Restore it, or crawl the page again.",
            page=None,
        ), 0


_COLUMNS = dict.fromkeys(ResultRow._fields, "text") | {
    "id": "id",
    "retryable": "integer",
    "size": "bigint",
    "body": "blob",
    "extras": "blob",
}
_ALL = ", ".join(_COLUMNS)


class RecentResults:
    """The results that were just committed, with their pages still in memory.

    A live output then need not read, inflate and decode them again. Any result may be missing.
    """

    def __init__(self) -> None:
        self.last_seq: int | None = None  # of the job, if that is known
        self._kept: dict[int, tuple[ResultRow, Page | None]] = {}
        self._size = 0

    def add(self, rows: Mapping[int, ResultRow], finished: Iterable[Finished]) -> None:
        """`rows` are by seq, and in the order of the results in `finished`."""
        pages = (each.result.page for each in finished if each.result)
        for (seq, row), page in zip(rows.items(), pages, strict=True):
            self.last_seq = seq
            self._size += len(row.spec) + len(row.record) + (len(page.body) if page else 0)
            # Extras can change as they are stored, as a tuple becomes a list.
            if self._size < _RECENT_BYTES and not row.extras:
                self._kept[seq] = row, page and without_tree(page)

    def take(self, after: int) -> list[tuple[int, Result]]:
        """Those that follow `after` without a gap. All others are forgotten."""
        kept, self._kept, self._size = self._kept, {}, 0
        taken = []
        while (after := after + 1) in kept:
            row, page = kept[after]
            taken.append((after, codec.decode_result(row.spec, row.record, row.body, None, page)))
        return taken


def encode(finished: Iterable[Finished]) -> dict[tuple[int, int], ResultRow]:
    """The rows to insert, by the keys of their claims."""
    rows = {}
    for each in finished:
        if (result := each.result) is None:
            continue
        try:
            rows[each.claim.key] = _row_of(each.claim.task, result, each.retryable)
        except (TypeError, ValueError) as error:  # or it would fail its whole commit, every time
            failure = Result(
                url=result.url,
                outcome=Outcome.FAILED,
                reason=Reason.INTERNAL_ERROR,
                error=f"The page holds something that cannot be stored ({type(error).__name__}).",
                attempts=result.attempts,
                fetched_at=result.fetched_at,
            )
            rows[each.claim.key] = _row_of(each.claim.task, failure, retryable=True)
    return rows


def _row_of(task: Task, result: Result, retryable: bool) -> ResultRow:
    record, body, extras = codec.encode_result(result)
    size = len(body or b"") + len(extras or b"")
    ending = (result.outcome, result.reason, int(retryable))
    return ResultRow(task.id, *ending, codec.to_json(task), record, size, None, body, extras)


def insert(db: Database, queue: Queue, rows: Sequence[ResultRow]) -> None:
    db.insert("result", rows, **_COLUMNS)
    queue.tally.update(name for row in rows for name in counters.names_for(row.record))


def last_seq(db: Database) -> int:
    return int(db.execute("SELECT max(seq) FROM result")[0][0] or 0)


def between(db: Database, after: int, last: int) -> dict[int, ResultRow]:
    """The first few rows in this range of seqs, limited by count and by size."""
    where = f"FROM result WHERE {_IN_RANGE}"
    end, total = after, 0
    for limit in _READ_ROWS:
        sql = f"SELECT seq, size + length(spec) + length(record) {where} LIMIT {limit}"
        sizes = db.execute(sql, after=end, last=last)
        for seq, size in sizes:
            if total < _READ_BYTES:
                end, total = seq, total + size
        if len(sizes) < limit or total >= _READ_BYTES:
            break
    rows = db.execute(f"SELECT seq, {_ALL} {where}", after=after, last=end)
    return {seq: ResultRow(*row) for seq, *row in rows}


def tasks_between(db: Database, after: int, last: int) -> list[tuple[int, Task]]:
    sql = f"SELECT seq, spec FROM result WHERE {_IN_RANGE} LIMIT 1000"
    return [(seq, codec.decode_task(spec)) for seq, spec in db.execute(sql, after=after, last=last)]


def with_ids(db: Database, ids: Iterable[str], *, previous: bool = False) -> dict[int, ResultRow]:
    rows = db.execute(
        f"SELECT seq, {_ALL} FROM result WHERE {_has_a_given_id(db, previous=previous)}",
        rows=codec.to_json([[id] for id in ids]),
    )
    return {seq: ResultRow(*row) for seq, *row in rows}


def delete_previous(db: Database, ids: Collection[str]) -> None:
    if ids:
        sql = f"DELETE FROM result WHERE {_has_a_given_id(db, previous=True)}"
        db.execute(sql, rows=codec.to_json([[id] for id in ids]))


def _has_a_given_id(db: Database, *, previous: bool) -> str:
    # Adding 0 keeps the planner from walking the table by seq.
    in_its_pass = f"seq + 0 {'<=' if previous else '>'} {PASS_START}"
    return f"id IN (SELECT id FROM {db.rows(id='id')}) AND {in_its_pass}"


def delete(db: Database, seqs: Iterable[int]) -> list[tuple[int, str]]:
    """Returns the seq and the record of each row that was there."""
    return db.execute(
        f"DELETE FROM result WHERE seq IN (SELECT seq FROM {db.rows(seq='bigint')}) "
        "RETURNING seq, record",
        rows=codec.to_json([[seq] for seq in seqs]),
    )


def uncount(db: Database, queue: Queue, seqs: Iterable[int]) -> list[int]:
    """Delete results, and take them out of the job's counts. Returns their seqs, in order."""
    removed = delete(db, seqs)
    queue.tally.subtract(name for _, record in removed for name in counters.names_for(record))
    return sorted(seq for seq, _ in removed)


def unread(db: Database) -> list[Task]:
    """Those whose links are unknown: they are pending, or not `ok`, or may hide some."""
    rows = db.execute(
        f"SELECT spec FROM result WHERE seq > {PASS_START} "
        "AND (reason IS NOT NULL OR record LIKE :hides) UNION ALL SELECT spec FROM queue",
        hides='%"_may_hide_links":true%',
    )
    tasks = (codec.decode_task(spec) for (spec,) in rows)
    return [task for task in tasks if not task.refusal or task.is_over_a_cap]


def count_retryable(db: Database) -> int:
    return int(db.execute(f"SELECT count(*) FROM result WHERE {_RETRYABLE}")[0][0])


def queue_again(
    db: Database, queue: Queue, reasons: Collection[Reason], can_fetch: Callable[[Task], bool]
) -> tuple[int, int]:
    chosen = _RETRYABLE
    if reasons:
        chosen = f"reason IS NOT NULL AND reason IN (SELECT reason FROM {db.rows(reason='text')})"
    count = left = after = 0
    while rows := db.execute(
        f"SELECT seq, spec FROM result WHERE {chosen} AND seq > :after ORDER BY seq LIMIT 5000",
        rows=codec.to_json([[reason] for reason in reasons]),
        after=after,
    ):
        after = rows[-1][0]
        tasks = {seq: task for seq, spec in rows if can_fetch(task := codec.decode_task(spec))}
        left += len(rows) - len(tasks)
        removed = [tasks[seq] for seq in uncount(db, queue, tasks)]
        queue.enqueue((task.id, _without_cap(task)) for task in removed)
        queue.tally[SITEMAPS_FAILED] -= sum(task.kind is not TaskKind.PAGE for task in removed)
        count += len(removed)
    return count, left


def _without_cap(task: Task) -> Task:
    """Retrying a URL that a cap left out lifts the cap for that URL."""
    return task.replace(refusal=None) if task.is_over_a_cap else task
