"""The queue: adding tasks, handing out claims, and ending them.

Writers take their locks in one order, and so never deadlock: their own tasks, the keys of pages,
those of items, the caps, deferred links, seen ids, hosts, tallies. The keys and the last four are
each taken by one statement, in sorted order. Claiming is a transaction of its own, in which whoever
has locked a host's row may take its queued tasks.
"""

import collections
import math
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from trawl._model.errors import Reason
from trawl._model.statistics import OVER_CAP, TOO_DEEP
from trawl._model.task import (
    SUSPECT_AFTER,
    Caps,
    Claim,
    ClaimRequest,
    HostReport,
    Postponed,
    Task,
    TaskKind,
)
from trawl._store import counters, locks
from trawl._store.codec import decode_task, to_json
from trawl._store.database import Database

NEVER = 1e18
# False for a claim that has expired and been requeued.
_IS_STILL_CLAIMED = "queue.seq = given.seq AND queue.token = given.token"
_HOST_COLUMNS = {
    "name": "text",
    "queued": "bigint",
    "busy": "bigint",
    "pages": "bigint",
    "gap": "float",
    "next_at": "float",
    "free_at": "float",
    "probe_url": "text",
    "down_since": "float",
}


class Queue:
    """The queue within one transaction. Counts add up here, and `write_counts` stores them."""

    def __init__(self, database: Database, now: float) -> None:
        self.tally: collections.Counter[str] = collections.Counter()
        self._db = database
        self._now = now
        self._queued: collections.Counter[str] = collections.Counter()
        self._busy: collections.Counter[str] = collections.Counter()
        self._pages: collections.Counter[str] = collections.Counter()

    def release(self, claims: Sequence[Claim]) -> set[tuple[int, int]]:
        """Take finished claims off the queue. Returns the keys of those that were valid."""
        if not claims:
            return set()
        held = self._db.execute(
            "DELETE FROM queue WHERE (seq, token) IN "
            f"(SELECT * FROM {self._db.rows(seq='bigint', token='bigint')}) "
            "RETURNING seq, token, host",
            rows=to_json([claim.key for claim in claims]),
        )
        self._busy.subtract(host for _, _, host in held)
        self.tally[counters.PENDING] -= len(held)
        return {(seq, token) for seq, token, _ in held}

    def renew(self, claims: Sequence[Claim], seconds: float) -> set[tuple[int, int]]:
        """Extend claims, and store any rise in their crash counts. Returns the valid keys."""
        if not claims:
            return set()
        given = self._db.rows(seq="bigint", token="bigint", crashes="integer")
        held = self._db.execute(
            "UPDATE queue SET due = :due, crashes = greatest(queue.crashes, given.crashes) "
            f"FROM {given} WHERE {_IS_STILL_CLAIMED} RETURNING queue.seq, queue.token",
            rows=to_json([(*claim.key, claim.crashes) for claim in claims]),
            due=min(NEVER, self._now + seconds),
        )
        return set(held)

    def postpone(self, postponed: Sequence[Postponed]) -> None:
        if not postponed:
            return
        given = self._db.rows(
            seq="bigint", token="bigint", due="float", attempts="integer", crashes="integer"
        )
        rows = [
            (*p.claim.key, min(NEVER, self._now + p.seconds), p.claim.attempts, p.claim.crashes)
            for p in postponed
        ]
        held = self._db.execute(
            "UPDATE queue SET token = NULL, due = given.due, attempts = given.attempts, "
            f"crashes = given.crashes FROM {given} WHERE {_IS_STILL_CLAIMED} RETURNING host",
            rows=to_json(rows),
        )
        self._busy.subtract(host for (host,) in held)

    def add(
        self, listed: Sequence[Task], found: Sequence[Task], caps: Caps, marks: Collection[str] = ()
    ) -> int:
        """Queue the tasks that the job has never seen. Returns how many listed ones were new.

        `marks` are further ids to have seen.
        """
        new: dict[str, Task] = {}
        for task in listed:
            new.setdefault(task.id, task)
        listed_ids = set(new)
        with_secrets = {id for id, task in new.items() if task.secrets or task.lacks_fill_texts}
        for task in found:
            if new.setdefault(id := task.id, task).depth > task.depth:
                new[id] = task
        if new and caps != Caps():
            new = self._within(caps, new)
        if new or marks:
            unseen = self._db.execute(
                f"INSERT INTO seen (id) SELECT id FROM {self._db.rows(id='id')} WHERE true "
                "ON CONFLICT DO NOTHING RETURNING id",
                rows=to_json([[id] for id in sorted([*new, *marks])]),
            )
            fresh = {id for (id,) in unseen}
            new = {id: task for id, task in new.items() if id in fresh}
            self.enqueue(new.items())
            self._pages.update(task.host for task in new.values() if task.counts_as_a_page)
        if with_secrets - new.keys():
            self._db.execute(f"UPDATE queue SET due = 0 WHERE due = {NEVER} AND token IS NULL")
        return len(listed_ids & new.keys())

    def enqueue(self, tasks: Iterable[tuple[str, Task]]) -> None:
        if rows := [(id, task.host, to_json(task)) for id, task in tasks]:
            self._db.execute(
                "INSERT INTO queue (id, host, spec) "
                f"SELECT id, host, spec FROM {self._db.rows(id='id', host='text', spec='text')}",
                rows=to_json(rows),
            )
            self._queued.update(host for _, host, _ in rows)
            self.tally[counters.PENDING] += len(rows)

    def requeue(self, due_by: float, *, claims_too: bool = True) -> None:
        """Put back the tasks whose wait is over, and those whose claim has expired."""
        due = self._db.execute(
            "SELECT seq, host, token FROM queue WHERE due <= :by "
            f"{'' if claims_too else 'AND token IS NULL'} {self._db.skip_locked}",
            by=due_by,
        )
        if due:
            # Any of these pages may have killed its worker. Count that up to SUSPECT_AFTER.
            # Beyond it, a crash counts only against the one suspect that was running.
            self._db.execute(
                "UPDATE queue SET due = NULL, token = NULL, crashes = crashes + "
                "CASE WHEN token IS NOT NULL AND crashes < :most THEN 1 ELSE 0 END "
                f"WHERE seq IN (SELECT seq FROM {self._db.rows(seq='bigint')})",
                rows=to_json([[seq] for seq, _, _ in due]),
                most=SUSPECT_AFTER,
            )
            self._queued.update(host for _, host, _ in due)
            self._busy.subtract(host for _, host, token in due if token is not None)

    def write_counts(self, reports: Mapping[str, HostReport]) -> None:
        """Write the hosts' counts, paces and outages, and the tallies."""
        now = self._now
        rows: list[tuple[object, ...]] = []
        for host in sorted({*self._queued, *self._busy, *reports}):
            counts = (host, self._queued[host], self._busy[host], self._pages[host])
            if (report := reports.get(host)) is None:
                rows.append((*counts, None, now, 0.0, None, None))
                continue
            pace = (report.gap, now + report.pause, report.asked and now + report.asked)
            down_since = None if report.down_for is None else now - report.down_for
            rows.append((*counts, *pace, report.probe_url, down_since))
        if rows:
            names = ", ".join(_HOST_COLUMNS)
            self._db.execute(
                f"INSERT INTO host ({names}) SELECT {names} FROM {self._db.rows(**_HOST_COLUMNS)} "
                "WHERE true ON CONFLICT (name) DO UPDATE "
                "SET queued = host.queued + excluded.queued, busy = host.busy + excluded.busy, "
                "pages = host.pages + excluded.pages, gap = coalesce(excluded.gap, host.gap), "
                "free_at = greatest(host.free_at, excluded.free_at), "
                "next_at = CASE WHEN excluded.gap IS NULL THEN host.next_at "
                "ELSE greatest(excluded.next_at, excluded.free_at, host.free_at) END, "
                "probe_url = coalesce(excluded.probe_url, host.probe_url), "
                "down_since = CASE WHEN excluded.probe_url IS NULL "
                "THEN coalesce(host.down_since, excluded.down_since) ELSE excluded.down_since END",
                rows=to_json(rows),
            )
        self.tally[counters.PAGES] = self._pages.total()
        counters.add(self._db, self.tally)

    def forget_outages(self) -> None:
        """Restart --max-outage for each host that was down."""
        self._db.execute("UPDATE host SET down_since = NULL WHERE down_since IS NOT NULL")

    def fitting(self, caps: Caps, tasks: Mapping[str, Task]) -> dict[str, Task]:
        """Those that the caps leave room for, the first first."""
        exceeded = self._exceeded(caps, tasks)
        return {id: task for id, task in tasks.items() if id not in exceeded}

    def withdraw(self, seqs: Iterable[int]) -> None:
        """Remove tasks that are queued, and neither claimed nor waiting."""
        removed = self._db.execute(
            f"DELETE FROM queue WHERE seq IN (SELECT seq FROM {self._db.rows(seq='bigint')}) "
            "RETURNING host",
            rows=to_json([[seq] for seq in seqs]),
        )
        self._queued.subtract(host for (host,) in removed)
        self.tally[counters.PENDING] -= len(removed)

    def _within(self, caps: Caps, tasks: dict[str, Task]) -> dict[str, Task]:
        """Past a cap, a URL is deferred. A listed one must still get its record."""
        if caps.pages or caps.pages_per_host:
            self._db.lock("caps")
        known = ids_in(self._db, "seen", tasks)
        kept = {id: task for id, task in tasks.items() if id not in known}
        if exceeded := self._exceeded(caps, kept):
            self._defer(caps, {id: kept[id] for id in exceeded})
        for id, flag in exceeded.items():
            if kept[id].seed is None:
                kept[id] = kept[id].replace(refusal=(Reason.BUDGET, f"{flag} has been reached."))
            else:
                del kept[id]
        return kept

    def _exceeded(self, caps: Caps, tasks: Mapping[str, Task]) -> dict[str, str]:
        """The tasks that do not fit, each with the flag of its cap."""
        if not tasks:
            return {}
        total = counters.total(self._db, counters.PAGES)
        named = self._db.rows(name="text")
        rows = self._db.execute(
            f"SELECT name, pages FROM host WHERE name IN (SELECT * FROM {named})",
            rows=to_json([[host] for host in {task.host for task in tasks.values()}]),
        )
        on_host, exceeded = collections.Counter(dict(rows)), {}
        for id, task in tasks.items():
            if task.refusal:
                continue
            if caps.is_too_deep(task):
                exceeded[id] = "--depth"
            elif total >= (caps.pages or math.inf):
                exceeded[id] = "--max-pages"
            elif on_host[task.host] >= (caps.pages_per_host or math.inf):
                exceeded[id] = "--max-pages-per-host"
            else:
                total += task.counts_as_a_page
                on_host[task.host] += task.counts_as_a_page
        return exceeded

    def _defer(self, caps: Caps, tasks: Mapping[str, Task]) -> None:
        """Of two links to one URL, the one nearer to a listed URL is kept."""
        # Without the lock on the caps, only one order keeps two writers from a deadlock.
        ids = tasks if caps.pages or caps.pages_per_host else sorted(tasks)
        given = self._db.rows(id="id", depth="integer", spec="text")
        deferred = self._db.execute(
            f"INSERT INTO deferred (id, depth, spec) SELECT id, depth, spec FROM {given} "
            "WHERE true ON CONFLICT (id) DO UPDATE SET depth = excluded.depth, "
            "spec = excluded.spec WHERE excluded.depth < deferred.depth RETURNING id",
            rows=to_json([(id, _link_depth(tasks[id]), to_json(tasks[id])) for id in ids]),
        )
        links = (tasks[id] for (id,) in deferred if tasks[id].seed is not None)
        self.tally.update(TOO_DEEP if caps.is_too_deep(link) else OVER_CAP for link in links)


def _link_depth(task: Task) -> int:
    """A sitemap's depth counts the indexes above it, which --depth does not limit."""
    return task.depth if task.kind is TaskKind.PAGE else 0


def ids_in(db: Database, table: str, ids: Iterable[str]) -> set[str]:
    rows = db.execute(
        f"SELECT id FROM {table} WHERE id IN (SELECT id FROM {db.rows(id='id')})",
        rows=to_json([[id] for id in ids]),
    )
    return {id for (id,) in rows}


def share(count: int, room: Mapping[str, int], preferred: Sequence[str]) -> dict[str, int]:
    """Share out `count` claims: one for each entry of `preferred`, then round robin."""
    taken: collections.Counter[str] = collections.Counter()
    turn = [host for host in preferred if host in room]
    # The hosts that have waited longest come before a preferred host gets a second claim.
    others = sorted(room, key=set(turn).__contains__)
    while count and (turn or others):
        for host in turn:
            if count and taken[host] < room[host]:
                taken[host] += 1
                count -= 1
        turn = others = [host for host in others if taken[host] < room[host]]
    return dict(taken)


def _free_slots(db: Database, request: ClaimRequest) -> tuple[str, dict[str, object]]:
    """SQL for how many more pages a host may have in flight, and its parameters."""
    if not request.held:
        return ":cap - busy", {"cap": request.per_host}
    given = db.rows(name="text", n="bigint").replace(":rows", ":held")
    held = f"coalesce((SELECT n FROM {given} WHERE given.name = host.name), 0)"
    values = {"cap": request.per_host, "held": to_json(list(request.held.items()))}
    return f":cap - busy + {held}", values


def claim(db: Database, request: ClaimRequest, now: float, expires_at: float) -> list[Claim]:
    hosts = _ready_hosts(db, request, now) if request.count else []
    # The host with no name stands for lines that are not URLs. They need no pace.
    gaps = {name: gap if name else 0.0 for name, _, gap in hosts}
    room = {name: 1 if gaps[name] else free for name, free, _ in hosts}
    if not (shares := share(request.count, room, request.preferred)):
        return []
    token = secrets.randbits(62)
    rows = _take(db, shares, token=token, due=expires_at)
    taken = collections.Counter(host for _, host, *_ in rows)
    db.execute(
        "UPDATE host SET queued = queued - n, busy = busy + n, next_at = ready_at "
        f"FROM {db.rows(name='text', n='bigint', ready_at='float')} WHERE host.name = given.name",
        rows=to_json([(host, n, now + gaps[host]) for host, n in taken.items()]),
    )
    order = {host: index for index, host in enumerate(shares)}
    rows.sort(key=lambda row: (order[row[1]], row[0]))
    return [Claim(seq, token, decode_task(spec), *tries) for seq, _, spec, *tries in rows]


def _ready_hosts(db: Database, request: ClaimRequest, now: float) -> list[Any]:
    """Each ready host's name, free slots and gap. Their rows stay locked until the commit."""
    free, limits = _free_slots(db, request)
    limits |= {"delay": request.delay, "now": now}
    is_ready = f"queued > 0 AND next_at <= :now AND {free} > 0"
    ready = (
        f"SELECT name, least(queued, {free}), greatest(coalesce(gap, 0), :delay) "
        f"FROM host WHERE {is_ready}"
    )
    wanted = collections.Counter(request.preferred)
    preferred = []
    if wanted:
        sql = f"{ready} AND name IN (SELECT name FROM {db.rows(name='text')}) {db.skip_locked}"
        preferred = db.execute(sql, rows=to_json([[name] for name in wanted]), **limits)
    if sum(min(wanted[name], 1 if gap else room) for name, room, gap in preferred) >= request.count:
        return preferred
    sql = f"{ready} ORDER BY next_at LIMIT :n {db.skip_locked}"
    hosts = db.execute(sql, n=request.count, **limits) + preferred
    if hosts or not db.is_server:
        return hosts
    # On one large host, the only ready row is nearly always locked, and worth the wait.
    first = f"SELECT name FROM host WHERE {is_ready} ORDER BY next_at LIMIT 1"
    return db.execute(f"{ready} AND name = ({first}) FOR UPDATE", **limits)


def _take(db: Database, shares: Mapping[str, int], **values: object) -> list[Any]:
    sql = (
        "UPDATE queue SET token = :token, due = :due WHERE seq {} "
        "RETURNING seq, host, spec, attempts, crashes"
    ).format
    if not db.is_server:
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


def next_due(db: Database, request: ClaimRequest, now: float) -> float | None:
    """Seconds until a claim may be due. One statement, so that it sees one snapshot."""
    free, limits = _free_slots(db, request)
    [times] = db.execute(
        f"SELECT (SELECT min(due) FROM queue WHERE due < {NEVER}), "
        f"(SELECT next_at FROM host WHERE queued > 0 AND {free} > 0 ORDER BY next_at LIMIT 1), "
        f"(SELECT min(due) FROM hold WHERE name LIKE '{locks.FEED}%' AND due > :now)",
        now=now,
        **limits,
    )
    return min((at - now for at in times if at is not None), default=None)


def take_turns(db: Database, gaps: Mapping[str, float], now: float) -> dict[str, float]:
    """Take each free host's turn, and block it for its gap. Returns the other hosts' waits."""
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
