"""Billed calls: their count is a tally, and each that is in flight has a row in `meta`."""

from trawl._model.statistics import BILLED
from trawl._store import meta
from trawl._store.database import Database

# Nobody waits longer than this for a call of a worker that may have died. It stays counted.
LAPSE = 300.0


def reserve(db: Database, name: str, cap: int | None, now: float) -> tuple[bool, bool]:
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
        meta.put(db, f"call:{name}", now)
        return True, False
    in_flight = db.execute("SELECT value FROM meta WHERE key LIKE 'call:%'")
    if any(now < float(since) + LAPSE for (since,) in in_flight):
        return False, True
    # Another worker may have settled a free call since the count was tested.
    [(count,)] = db.execute("SELECT count FROM tally WHERE name = :billed", billed=BILLED)
    return False, cap is not None and count < cap


def settle(db: Database, name: str, *, free: bool) -> None:
    was_open = db.execute("DELETE FROM meta WHERE key = :key RETURNING key", key=f"call:{name}")
    if free and was_open:
        db.execute("UPDATE tally SET count = count - 1 WHERE name = :billed", billed=BILLED)


def abandon(db: Database) -> None:
    """What became of a dead process's calls is unknown, so they stay counted."""
    db.execute("DELETE FROM meta WHERE key LIKE 'call:%'")
