"""A job's named values, and its copies of robots.txt."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from trawl._store.codec import to_json
from trawl._store.database import Database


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
