"""A job's counts. They are kept as it goes, so that nobody has to count its rows.

Billed calls are counted too, and each that is in flight has a row in `meta`.
"""

from collections.abc import Iterable, Iterator, Mapping

import msgspec

from trawl._model.errors import Reason
from trawl._model.page import NOT_FOUND_STATUSES, PageWarning, WarningKind
from trawl._model.result import Outcome
from trawl._model.statistics import BILLED, CHANGE, HANDLED, JobStatistics
from trawl._store import metadata
from trawl._store.codec import to_json
from trawl._store.database import Database

# The store's own names start with #.
PENDING = "#pending"
PAGES = "#pages"  # all that were ever queued, for --max-pages
PASS = "#pass"  # the number of the pass; 0 without --recrawl
NOT_FOUND = "#not_found"
_COPIES = "#copies"
_ENDING = "#ending"
_WARNING = "#warning "  # and its kind
_PARTIAL = "#partial "  # and the first URL of a list that has not been queued to its end

# The longest wait for another worker's billed call, as that worker may be dead. It stays counted.
CALL_TIMEOUT = 300.0


class _CountedPage(msgspec.Struct):
    status: int
    warnings: tuple[PageWarning, ...] = ()


class _CountedRecord(msgspec.Struct):
    outcome: str
    reason: str | None = None
    page: _CountedPage | None = None
    change: str | None = None
    duplicate_of: str | None = None


def names_for(encoded: str) -> Iterator[str]:
    """The counts that a stored record adds one to."""
    record = msgspec.json.decode(encoded, type=_CountedRecord)
    yield f"{_ENDING} {record.outcome} {record.reason or ''}"
    if record.change is not None:
        yield CHANGE + record.change
    if record.duplicate_of is not None:
        yield _COPIES
    if record.page is not None:
        yield from {_WARNING + warning.kind for warning in record.page.warnings}
        if record.outcome == Outcome.OK and record.page.status in NOT_FOUND_STATUSES:
            yield NOT_FOUND


def add(db: Database, counts: Mapping[str, int]) -> None:
    if rows := sorted((name, count) for name, count in counts.items() if count):
        db.execute(
            "INSERT INTO tally (name, shard, count) SELECT name, :shard, count "
            f"FROM {db.rows(name='text', count='bigint')} WHERE true "
            "ON CONFLICT (name, shard) DO UPDATE SET count = tally.count + excluded.count",
            rows=to_json(rows),
            shard=db.shard,
        )


def put(db: Database, counts: Mapping[str, int]) -> None:
    db.lock("counts")
    add(db, {name: count - total(db, name) for name, count in counts.items()})


def mark_partial(db: Database, first_url: str) -> None:
    add(db, {_PARTIAL + first_url: 1})


def unmark_partial(db: Database, first_urls: Iterable[str]) -> None:
    db.execute(
        f"DELETE FROM tally WHERE name IN (SELECT name FROM {db.rows(name='text')})",
        rows=to_json([[_PARTIAL + url] for url in sorted(first_urls)]),
    )


def total(db: Database, name: str) -> int:
    return int(db.execute("SELECT sum(count) FROM tally WHERE name = :name", name=name)[0][0] or 0)


def statistics(db: Database) -> JobStatistics:
    counts = dict(db.execute("SELECT name, CAST(sum(count) AS BIGINT) FROM tally GROUP BY name"))
    endings: dict[tuple[Outcome, Reason | None], int] = {}
    for name, count in counts.items():
        if count and name.startswith(_ENDING):
            _, outcome, reason = name.split(" ")
            endings[Outcome(outcome), Reason(reason) if reason else None] = count
    tally = {name: count for name, count in counts.items() if count and name[0] != "#"}
    partial = tuple(name.removeprefix(_PARTIAL) for name in counts if name.startswith(_PARTIAL))
    warnings = {kind: count for kind in WarningKind if (count := counts.get(_WARNING + kind))}
    return JobStatistics(
        pending=counts.get(PENDING, 0),
        endings=endings,
        tally=tally,
        partial_lists=partial,
        warnings=dict(sorted(warnings.items(), key=lambda item: -item[1])),
        not_found=counts.get(NOT_FOUND, 0),
        copies=counts.get(_COPIES, 0),
        pass_number=counts.get(PASS, 0),
        handled={
            name.removeprefix(HANDLED): count
            for name, count in counts.items()
            if name.startswith(HANDLED)
        },
    )


def reserve_call(db: Database, name: str, cap: int | None, now: float) -> tuple[bool, bool]:
    if db.execute("SELECT 1 FROM meta WHERE key = :key", key=f"call:{name}"):
        return True, False
    db.execute(
        "INSERT INTO tally (name, shard, count) VALUES (:billed, 0, 0) ON CONFLICT DO NOTHING",
        billed=BILLED,
    )
    # One statement tests and counts, in one shard, so that two workers cannot take the last call.
    if db.execute(
        "UPDATE tally SET count = count + 1 WHERE name = :billed AND count < :cap RETURNING count",
        billed=BILLED,
        cap=2**62 if cap is None else min(cap, 2**62),
    ):
        metadata.put(db, f"call:{name}", now)
        return True, False
    in_flight = db.execute("SELECT value FROM meta WHERE key LIKE 'call:%'")
    if any(now < float(since) + CALL_TIMEOUT for (since,) in in_flight):
        return False, True
    # Another worker may have settled a free call since the count was tested.
    [(count,)] = db.execute("SELECT count FROM tally WHERE name = :billed", billed=BILLED)
    return False, cap is not None and count < cap


def settle_call(db: Database, name: str, *, free: bool) -> None:
    was_open = db.execute("DELETE FROM meta WHERE key = :key RETURNING key", key=f"call:{name}")
    if free and was_open:
        db.execute("UPDATE tally SET count = count - 1 WHERE name = :billed", billed=BILLED)


def abandon_calls(db: Database) -> None:
    """What became of a dead process's calls is unknown, so they stay counted."""
    db.execute("DELETE FROM meta WHERE key LIKE 'call:%'")
