"""A job's named values, its copies of robots.txt, and its samples."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from trawl._model.statistics import Sample
from trawl._model.task import Cursor
from trawl._store.codec import to_json
from trawl._store.database import Database

# The older a run, the fewer samples it adds: about 1,000 in a week.
_FINE_SECONDS = 100  # one sample a second for this long; then each step is 1% of the run's age


def get(db: Database, key: str) -> Any:
    rows = db.execute("SELECT value FROM meta WHERE key = :key", key=key)
    return msgspec.json.decode(rows[0][0]) if rows else None


def put(db: Database, key: str, value: object) -> None:
    db.execute(
        "INSERT INTO meta (key, value) VALUES (:key, :value) "
        "ON CONFLICT (key) DO UPDATE SET value = :value",
        key=key,
        value=to_json(value),
    )


def rewind_files(db: Database) -> None:
    """Output files hold records that the job no longer has, so they are to be written again."""
    for (key,) in db.execute("SELECT key FROM meta WHERE key LIKE 'cursor:file:%'"):
        put(db, key, Cursor(0, get(db, key)["mark"]))


def robots(db: Database, origins: Collection[str], now: float) -> dict[str, tuple[bytes, float]]:
    rows = db.execute(
        "SELECT origin, body, fetched_at FROM robots "
        f"WHERE origin IN (SELECT origin FROM {db.rows(origin='text')})",
        rows=to_json([[origin] for origin in origins]),
    )
    return {origin: (body, now - fetched_at) for origin, body, fetched_at in rows}


def keep_robots(db: Database, bodies: Mapping[str, bytes], now: float) -> None:
    db.insert(
        "robots",
        [(origin, now, body) for origin, body in sorted(bodies.items())],
        "ON CONFLICT (origin) DO UPDATE SET fetched_at = excluded.fetched_at, body = excluded.body",
        origin="text",
        fetched_at="float",
        body="blob",
    )


def step_of(elapsed: float) -> int:
    if not elapsed > _FINE_SECONDS:
        return math.ceil(elapsed)
    return math.ceil(_FINE_SECONDS * (1 + math.log(elapsed / _FINE_SECONDS)))


def add_sample(db: Database, sample: Sample) -> None:
    db.execute(
        "INSERT INTO sample (worker, step, data) VALUES (:worker, :step, :data) "
        "ON CONFLICT (worker, step) DO UPDATE SET data = :data",
        worker=sample.worker,
        step=step_of(sample.elapsed),
        data=to_json(sample),
    )


def samples_of(db: Database, worker: str) -> list[Sample]:
    rows = db.execute("SELECT data FROM sample WHERE worker = :w ORDER BY step", w=worker)
    return [msgspec.json.decode(data, type=Sample) for (data,) in rows]


def latest_samples(db: Database) -> list[Sample]:
    rows = db.execute(
        "SELECT data FROM sample WHERE (worker, step) IN "
        "(SELECT worker, max(step) FROM sample GROUP BY worker)"
    )
    found = (msgspec.json.decode(data, type=Sample) for (data,) in rows)
    return sorted(found, key=lambda sample: sample.at - sample.elapsed)
