"""The samples of a job's runs. The older a run, the fewer it adds: about 1,000 in a week."""

import math

import msgspec

from trawl._model.sample import Sample
from trawl._store.codec import to_json
from trawl._store.database import Database

_FINE = 100  # seconds for which each has a step of its own; after that, a step is 1% longer


def step_of(elapsed: float) -> int:
    if not elapsed > _FINE:
        return math.ceil(elapsed)
    return math.ceil(_FINE * (1 + math.log(elapsed / _FINE)))


def add(db: Database, sample: Sample) -> None:
    db.execute(
        "INSERT INTO sample (worker, step, data) VALUES (:worker, :step, :data) "
        "ON CONFLICT (worker, step) DO UPDATE SET data = :data",
        worker=sample.worker,
        step=step_of(sample.elapsed),
        data=to_json(sample),
    )


def of_worker(db: Database, worker: str) -> list[Sample]:
    rows = db.execute("SELECT data FROM sample WHERE worker = :w ORDER BY step", w=worker)
    return [msgspec.json.decode(data, type=Sample) for (data,) in rows]


def latest(db: Database) -> list[Sample]:
    rows = db.execute(
        "SELECT data FROM sample WHERE (worker, step) IN "
        "(SELECT worker, max(step) FROM sample GROUP BY worker)"
    )
    found = (msgspec.json.decode(data, type=Sample) for (data,) in rows)
    return sorted(found, key=lambda sample: sample.at - sample.elapsed)
