"""Handing out claims and turns. Whoever has locked a host's row may take its queued tasks."""

import collections
import secrets
from collections.abc import Mapping
from typing import Any

from trawl._model.task import Claim, Demand
from trawl._store import holds
from trawl._store.codec import decode_task, to_json
from trawl._store.database import Database
from trawl._store.queue import NEVER
from trawl._store.shares import share

_IS_READY = "queued > 0 AND busy < :cap AND next_at <= :now"
_READY = (
    "SELECT name, least(queued, :cap - busy), greatest(coalesce(gap, 0), :delay) "
    f"FROM host WHERE {_IS_READY}"
)


def claim(db: Database, demand: Demand, now: float, lapses_at: float) -> list[Claim]:
    hosts = _ready_hosts(db, demand, now) if demand.count else []
    # The nameless host stands for lines that are no URL, and nobody minds their pace.
    gaps = {name: gap if name else 0.0 for name, _, gap in hosts}
    room = {name: 1 if gaps[name] else free for name, free, _ in hosts}
    if not (shares := share(demand.count, room, demand.preferred)):
        return []
    token = secrets.randbits(62)
    rows = _take(db, shares, token=token, due=lapses_at)
    taken = collections.Counter(host for _, host, *_ in rows)
    db.execute(
        "UPDATE host SET queued = queued - n, busy = busy + n, next_at = ready_at "
        f"FROM {db.rows(name='text', n='bigint', ready_at='float')} WHERE host.name = given.name",
        rows=to_json([(host, n, now + gaps[host]) for host, n in taken.items()]),
    )
    order = {host: place for place, host in enumerate(shares)}
    rows.sort(key=lambda row: (order[row[1]], row[0]))
    return [Claim(seq, token, decode_task(spec), *tries) for seq, _, spec, *tries in rows]


def _ready_hosts(db: Database, demand: Demand, now: float) -> list[Any]:
    """Each with its room and its gap. They stay locked."""
    limits = {"cap": demand.per_host, "delay": demand.delay, "now": now}
    wishes = collections.Counter(demand.preferred)
    preferred = []
    if wishes:
        sql = f"{_READY} AND name IN (SELECT name FROM {db.rows(name='text')}) {db.skip_locked}"
        preferred = db.execute(sql, rows=to_json([[name] for name in wishes]), **limits)
    if sum(min(wishes[name], 1 if gap else free) for name, free, gap in preferred) >= demand.count:
        return preferred
    sql = f"{_READY} ORDER BY next_at LIMIT :n {db.skip_locked}"
    hosts = db.execute(sql, n=demand.count, **limits) + preferred
    if hosts or not db.is_shared:
        return hosts
    # On one large host, the only ready row is nearly always locked, and worth the wait.
    first = f"SELECT name FROM host WHERE {_IS_READY} ORDER BY next_at LIMIT 1"
    return db.execute(f"{_READY} AND name = ({first}) FOR UPDATE", **limits)


def _take(db: Database, shares: Mapping[str, int], **values: object) -> list[Any]:
    sql = (
        "UPDATE queue SET token = :token, due = :due WHERE seq {} "
        "RETURNING seq, host, spec, attempts, crashes"
    ).format
    if not db.is_shared:
        head = sql(
            "IN (SELECT seq FROM queue WHERE host = :h AND due IS NULL ORDER BY seq LIMIT :n)"
        )
        return [row for h, n in shares.items() for row in db.execute(head, h=h, n=n, **values)]
    # With = for BETWEEN, PostgreSQL may walk the whole queue by seq in search of the host.
    heads = sql(
        f"= ANY (ARRAY (SELECT head.seq FROM {db.rows(name='text', n='bigint')}, LATERAL ("
        "SELECT seq FROM queue WHERE host BETWEEN name AND name AND due IS NULL "
        "ORDER BY host, seq LIMIT n) AS head))"
    )
    return db.execute(heads, rows=to_json(list(shares.items())), **values)


def next_due(db: Database, per_host: int, now: float) -> float | None:
    """One statement, so that None means that there was a moment with nothing left to wait for."""
    [times] = db.execute(
        f"SELECT (SELECT min(due) FROM queue WHERE due < {NEVER}), "
        "(SELECT next_at FROM host WHERE queued > 0 AND busy < :cap ORDER BY next_at LIMIT 1), "
        f"(SELECT min(due) FROM hold WHERE name LIKE '{holds.FEED}%' AND due > :now)",
        cap=per_host,
        now=now,
    )
    return min((at - now for at in times if at is not None), default=None)


def take_turns(db: Database, gaps: Mapping[str, float], now: float) -> dict[str, float]:
    """Take each free host's turn, and close it for its gap. Returns the waits for the others."""
    given = db.rows(name="text", free_at="float")
    rows = to_json([(host, now + gap) for host, gap in sorted(gaps.items())])
    taken = db.execute(
        f"INSERT INTO host (name, next_at, free_at) SELECT name, free_at, free_at FROM {given} "
        "WHERE true ON CONFLICT (name) DO UPDATE SET free_at = excluded.free_at, "
        "next_at = greatest(host.next_at, excluded.free_at) WHERE host.free_at <= :now "
        "RETURNING name",
        rows=rows,
        now=now,
    )
    if len(taken) == len(gaps):
        return {}
    sql = f"SELECT name, free_at FROM host WHERE name IN (SELECT name FROM {given})"
    ours = {host for (host,) in taken}
    return {host: at - now for host, at in db.execute(sql, rows=rows) if host not in ours}
