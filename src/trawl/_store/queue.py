"""The queue's side of a transaction: adding, claiming and handing back."""

import collections
import math
import random
from collections.abc import Iterable, Sequence

from trawl._model.errors import Reason
from trawl._model.task import Caps, Claim, Demand, Pace, Postponed, Task
from trawl._store.codec import decode_task, to_json
from trawl._store.shares import share
from trawl._store.sqlite import Database

NEVER = 1e18


class Queue:
    def __init__(self, database: Database, now: float) -> None:
        self._db = database
        self._now = now
        self.over_cap = 0

    def add(self, tasks: Sequence[Task], caps: Caps) -> int:
        """Queue those that the job has never seen. Returns how many those are."""
        if not tasks:
            return 0
        new: dict[str, Task] = {}
        for task in tasks:
            new.setdefault(task.id, task)
        listed = self._db.rows(id="text")
        [(known,)] = self._db.execute(
            f"SELECT group_concat(id) FROM seen WHERE id IN (SELECT id FROM {listed})",
            rows=to_json([[id] for id in new]),
        )
        again = [new.pop(id) for id in known.split(",")] if known else []
        if any(task.secrets and task.seed is None for task in again):
            self._db.execute(f"UPDATE task SET due = 0 WHERE due = {NEVER} AND token IS NULL")
        if new and caps != Caps():
            new = self._within(caps, new)
        if new:
            ids = to_json([[id] for id in new])
            self._db.execute(f"INSERT INTO seen SELECT id FROM {listed}", rows=ids)
            self.enqueue(new.items())
            self._count((task.host for task in new.values() if task.counts_as_a_page), pages=+1)
        return len(new)

    def enqueue(self, tasks: Iterable[tuple[str, Task]]) -> None:
        rows = [(id, task.host, to_json(task)) for id, task in tasks]
        self._db.execute(
            "INSERT INTO task (id, host, spec) "
            f"SELECT * FROM {self._db.rows(id='text', host='text', spec='text')}",
            rows=to_json(rows),
        )
        self._count((host for _, host, _ in rows), queued=+1)

    def _within(self, caps: Caps, tasks: dict[str, Task]) -> dict[str, Task]:
        """Past a cap, a link is dropped. A listed URL must still get its record."""
        [(total,)] = self._db.execute("SELECT coalesce(sum(pages), 0) FROM host")
        named = self._db.rows(name="text")
        rows = self._db.execute(
            f"SELECT name, pages FROM host WHERE name IN (SELECT * FROM {named})",
            rows=to_json([[host] for host in {task.host for task in tasks.values()}]),
        )
        on_host, kept = collections.Counter(dict(rows)), {}
        for id, task in tasks.items():
            full = total >= (caps.pages or math.inf)
            if task.refusal or not (
                full or on_host[task.host] >= (caps.pages_per_host or math.inf)
            ):
                kept[id] = task
                total += task.counts_as_a_page
                on_host[task.host] += task.counts_as_a_page
            elif task.seed is None:
                flag = "--max-pages" if full else "--max-pages-per-host"
                kept[id] = task.replace(refusal=(Reason.BUDGET, f"{flag} has been reached."))
            else:
                self.over_cap += 1
        return kept

    def release(self, claims: Sequence[Claim]) -> set[tuple[int, int]]:
        """Take finished claims off the queue. Returns `seq` and token of those that still held."""
        if not claims:
            return set()
        held = self._db.execute(
            "DELETE FROM task WHERE (seq, token) IN "
            f"(SELECT * FROM {self._db.rows(seq='bigint', token='bigint')}) "
            "RETURNING seq, token, host",
            rows=to_json([(claim.seq, claim.token) for claim in claims]),
        )
        self._count((host for _, _, host in held), busy=-1)
        return {(seq, token) for seq, token, _ in held}

    def postpone(self, postponed: Sequence[Postponed]) -> None:
        for entry in postponed:
            held = self._db.execute(
                "UPDATE task SET token = NULL, due = :due, attempts = :attempts, "
                "crashes = :crashes WHERE seq = :seq AND token = :token RETURNING host",
                due=min(NEVER, self._now + entry.seconds),
                attempts=entry.claim.attempts,
                crashes=entry.claim.crashes,
                seq=entry.claim.seq,
                token=entry.claim.token,
            )
            self._count((host for (host,) in held), busy=-1)

    def requeue(self, due_by: float) -> None:
        """Put back the tasks whose wait is over, and those whose claim has lapsed."""
        due = self._db.execute("SELECT host, token FROM task WHERE due <= :by", by=due_by)
        if due:
            self._db.execute("UPDATE task SET due = NULL, token = NULL WHERE due <= :by", by=due_by)
            self._count((host for host, _ in due), queued=+1)
            self._count((host for host, token in due if token is not None), busy=-1)

    def set_pace(self, host: str, pace: Pace) -> None:
        self._db.execute(
            "UPDATE host SET gap = :gap, next_at = :at WHERE name = :host",
            gap=pace.gap,
            at=self._now + pace.pause,
            host=host,
        )

    def claim(self, demand: Demand) -> list[Claim]:
        if not demand.count:
            return []
        ready = (
            "SELECT name, min(queued, :cap - busy), max(gap, :delay) FROM host "
            "WHERE queued > 0 AND busy < :cap AND next_at <= :now"
        )
        limits = {"cap": demand.per_host, "delay": demand.delay, "now": self._now}
        hosts = self._db.execute(f"{ready} ORDER BY next_at LIMIT :n", n=demand.count, **limits)
        if others := set(demand.preferred) - {name for name, _, _ in hosts}:
            named = f"{ready} AND name IN (SELECT name FROM {self._db.rows(name='text')})"
            hosts += self._db.execute(named, rows=to_json([[name] for name in others]), **limits)
        # The nameless host stands for lines that are no URL, and nobody minds their pace.
        gaps = {name: gap if name else 0.0 for name, _, gap in hosts}
        room = {name: 1 if gaps[name] else free for name, free, _ in hosts}
        shares = share(demand.count, room, demand.preferred)
        return [claim for host, n in shares.items() for claim in self._take(host, n, gaps[host])]

    def next_due(self, per_host: int) -> float | None:
        [(retry, turn)] = self._db.execute(
            f"SELECT (SELECT min(due) FROM task WHERE due < {NEVER}), (SELECT next_at FROM host "
            "WHERE queued > 0 AND busy < :cap ORDER BY next_at LIMIT 1)",
            cap=per_host,
        )
        return min((at - self._now for at in (retry, turn) if at is not None), default=None)

    def _take(self, host: str, count: int, gap: float) -> list[Claim]:
        token = random.getrandbits(62)
        rows = self._db.execute(
            f"UPDATE task SET token = :token, due = {NEVER} WHERE seq IN (SELECT seq FROM task "
            "WHERE host = :host AND due IS NULL ORDER BY seq LIMIT :count) "
            "RETURNING seq, spec, attempts, crashes",
            token=token,
            host=host,
            count=count,
        )
        self._db.execute(
            "UPDATE host SET queued = queued - :n, busy = busy + :n, next_at = :at "
            "WHERE name = :host",
            n=len(rows),
            at=self._now + gap,
            host=host,
        )
        return [Claim(seq, token, decode_task(spec), *tries) for seq, spec, *tries in sorted(rows)]

    def _count(
        self, hosts: Iterable[str], *, queued: int = 0, busy: int = 0, pages: int = 0
    ) -> None:
        counts = collections.Counter(hosts)
        if counts:
            rows = self._db.rows(name="text", queued="bigint", busy="bigint", pages="bigint")
            self._db.execute(
                f"INSERT INTO host (name, queued, busy, pages, next_at) SELECT *, :now FROM {rows} "
                "WHERE true ON CONFLICT (name) DO UPDATE SET "
                "queued = host.queued + excluded.queued, "
                "busy = host.busy + excluded.busy, pages = host.pages + excluded.pages",
                rows=to_json(
                    [(host, n * queued, n * busy, n * pages) for host, n in counts.items()]
                ),
                now=self._now,
            )
