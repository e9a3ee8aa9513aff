"""A job's counts. They are kept as it goes, so that nobody has to count its rows."""

from collections.abc import Iterable, Mapping

from trawl._model.errors import Reason
from trawl._model.result import Outcome
from trawl._model.statistics import JobStatistics
from trawl._store.codec import to_json
from trawl._store.database import Database

# The store's own names start with #.
PENDING = "#pending"
PAGES = "#pages"  # all that were ever queued, for --max-pages
_ENDING = "#ending"
_PARTIAL = "#partial "  # and the first URL of a list that has not been queued to its end


def ending(outcome: str, reason: str | None) -> str:
    return f"{_ENDING} {outcome} {reason or ''}"


def add(db: Database, counts: Mapping[str, int]) -> None:
    if rows := sorted((name, count) for name, count in counts.items() if count):
        db.execute(
            "INSERT INTO tally (name, shard, count) SELECT name, :shard, count "
            f"FROM {db.rows(name='text', count='bigint')} WHERE true "
            "ON CONFLICT (name, shard) DO UPDATE SET count = tally.count + excluded.count",
            rows=to_json(rows),
            shard=db.shard,
        )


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
    return JobStatistics(
        pending=counts.get(PENDING, 0), endings=endings, tally=tally, partial_lists=partial
    )
