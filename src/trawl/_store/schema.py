"""The job format, as the numbered migrations that build it. A new job runs all of them.

Any change to what is stored needs a new format, and so does a new Reason, Outcome or field of a
Task, which an older worker would fail on or ignore. A released migration never changes.

Only a writer migrates. A reader takes a job as it finds it, since the disk may be read-only and an
older trawl may be at work on it. So a migration keeps what readers select: the tables meta, seen,
result, final_item, tally, hold and sample.
"""

import re
from collections.abc import Mapping

import msgspec

from trawl._model.statistics import OVER_CAP, TOO_DEEP
from trawl._model.task import LONGEST_PAUSE, LONGEST_PROBE_URL, Task
from trawl._store import counters, metadata
from trawl._store.codec import to_json
from trawl._store.database import Database

# Each database fills in the placeholders in braces, from its `dialect`.
_FORMAT_1 = """
CREATE TABLE meta (key {name} PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE seen (id {id} PRIMARY KEY) {without_rowid};

-- Queued: no due time. Claimed: a token, and due when the claim expires. Else waiting until due.
CREATE TABLE task (
    seq {serial},
    id {id} NOT NULL,
    host {name} NOT NULL,
    spec TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    due FLOAT,
    token BIGINT
);
CREATE INDEX task_queued ON task (host, seq) WHERE due IS NULL;
CREATE INDEX task_due ON task (due) WHERE due IS NOT NULL;

-- Counts of its queued and claimed tasks, so that a claim never scans the queue. next_at is when
-- its next claim is due, as the last writer saw it, but never before free_at, which only grows.
CREATE TABLE host (
    name {name} PRIMARY KEY,
    queued BIGINT NOT NULL DEFAULT 0,
    busy BIGINT NOT NULL DEFAULT 0,
    pages BIGINT NOT NULL DEFAULT 0,
    gap FLOAT,
    next_at FLOAT NOT NULL,
    free_at FLOAT NOT NULL
);
CREATE INDEX host_ready ON host (next_at) WHERE queued > 0;

-- With --bodies, body and extras are null, and location says where they are. size is of both.
CREATE TABLE result (
    seq {serial},
    id {id} NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    retryable INTEGER NOT NULL,
    spec TEXT NOT NULL,
    record TEXT NOT NULL,
    size BIGINT NOT NULL,
    location TEXT,
    body {blob},
    extras {blob}
);
CREATE UNIQUE INDEX result_id ON result (id);
CREATE INDEX result_reason ON result (reason, retryable) WHERE reason IS NOT NULL;

CREATE TABLE final_item (seq BIGINT PRIMARY KEY, item TEXT NOT NULL);

-- A count is the sum of its shards, so that writers seldom wait for each other.
CREATE TABLE tally (
    name {name} NOT NULL,
    shard INTEGER NOT NULL,
    count BIGINT NOT NULL,
    PRIMARY KEY (name, shard)
) {without_rowid};

-- What a worker is doing that others must wait for, or know of. It expires as a claim does.
CREATE TABLE hold (name {name} PRIMARY KEY, token BIGINT NOT NULL, due FLOAT NOT NULL);

CREATE TABLE sample (
    worker {name} NOT NULL,
    step INTEGER NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (worker, step)
);

CREATE TABLE robots (
    origin {name} PRIMARY KEY,
    fetched_at FLOAT NOT NULL,
    body {blob} NOT NULL
);

{tuning}
"""

_FORMAT_2 = """
-- A worker of format 1 that was frozen during the migration then stops at its first commit.
ALTER TABLE task RENAME TO queue;

-- A URL that the host has answered, with which to probe it; and since when it has been down.
ALTER TABLE host ADD COLUMN probe_url TEXT;
ALTER TABLE host ADD COLUMN down_since FLOAT;

-- For each key of a page or of its items, the URL whose record came first. For an address, the URL
-- that is alone there, if one is.
CREATE TABLE original (key {id} PRIMARY KEY, url TEXT NOT NULL) {without_rowid};

-- The URLs that a cap left out, for when it is raised.
CREATE TABLE deferred (
    seq {serial},
    id {id} NOT NULL UNIQUE,
    depth INTEGER NOT NULL,
    spec TEXT NOT NULL
);
INSERT INTO deferred (id, depth, spec)
    SELECT id, 0, spec FROM result WHERE reason IS NOT NULL AND reason = 'budget' ORDER BY seq;

-- A URL that failed in this pass has a second row, with its last good version.
DROP INDEX result_id;
CREATE INDEX result_id ON result (id);
"""

LOST_LINKS = "lost_links"  # in meta: format 1 dropped links at a cap

# The view holds no data, so every migration ends by recreating it.
_DEMAND = """
-- For autoscalers. A host with a gap can keep only so many pages of about 5 s going, and one that
-- is paused for long can use none. The last session is for retries that wait, and finish hooks.
-- 0.4 s is what taking a turn adds to a delay.
{replace_demand} AS SELECT CAST(greatest(
    (SELECT coalesce(sum(greatest(busy, CASE WHEN free_at > {now} + 60 THEN 0 ELSE least(
        queued + busy,
        per_host,
        1 + CAST(round(5 / greatest(coalesce(gap, 0), delay + 0.4 * sign(delay), 1e-6)) AS BIGINT)
    ) END)), 0) FROM host, (SELECT
        coalesce((SELECT CAST(value AS BIGINT) FROM meta WHERE key = 'per_host'), 1) AS per_host,
        coalesce((SELECT CAST(value AS FLOAT) FROM meta WHERE key = 'delay'), 0) AS delay
    ) AS limits WHERE queued + busy > 0),
    CASE WHEN (SELECT sum(count) FROM tally WHERE name = '#pending') > 0
        OR EXISTS (SELECT 1 FROM tally WHERE name LIKE '#partial %')
        OR EXISTS (SELECT 1 FROM hold WHERE name LIKE 'feed:%' AND due > {now})
        OR (SELECT max(seq) FROM result)
            <> coalesce((SELECT CAST(value AS BIGINT) FROM meta WHERE key = 'finished'), 0)
    THEN 1 ELSE 0 END
) AS BIGINT) AS sessions;
"""


def _run(db: Database, script: str) -> None:
    for statement in re.sub("--.*", "", script).format_map(db.dialect).split(";"):
        if statement.strip():
            db.execute(statement)


def _to_format_1(db: Database) -> None:
    _run(db, _FORMAT_1)


def _to_format_2(db: Database) -> None:
    _run(db, _FORMAT_2)
    # Format 1 waited out any Crawl-delay, even one of a year.
    db.execute(
        "UPDATE host SET gap = NULL, next_at = 0, free_at = 0 WHERE gap > greatest(:longest, "
        "coalesce((SELECT CAST(value AS FLOAT) FROM meta WHERE key = 'delay'), 0))",
        longest=LONGEST_PAUSE,
    )
    if counters.total(db, OVER_CAP) or counters.total(db, TOO_DEEP):
        metadata.put(db, LOST_LINKS, True)
    if (settings := metadata.get(db, "settings")) is not None:
        names = {"pages": "max_pages", "pages_per_host": "max_pages_per_host", "depth": "depth"}
        metadata.put(db, "caps", {cap: settings.get(name) for cap, name in names.items()})
    after = 0
    while rows := db.execute(
        "SELECT seq, spec, record FROM result WHERE seq > :after AND outcome = 'ok' "
        "ORDER BY seq LIMIT 5000",
        after=after,
    ):
        after = rows[-1][0]
        tasks = (msgspec.json.decode(spec, type=Task) for _, spec, _ in reversed(rows))
        _set_probe_urls(db, {t.host: t.url for t in tasks if t.method == "GET"})
        not_found = sum(counters.NOT_FOUND in counters.names_for(record) for *_, record in rows)
        counters.add(db, {counters.NOT_FOUND: not_found})


def _set_probe_urls(db: Database, by_host: Mapping[str, str]) -> None:
    db.execute(
        f"UPDATE host SET probe_url = given.url FROM {db.rows(name='text', url='text')} "
        "WHERE host.name = given.name AND probe_url IS NULL",
        rows=to_json([row for row in by_host.items() if len(row[1]) <= LONGEST_PROBE_URL]),
    )


_MIGRATIONS = (_to_format_1, _to_format_2)
FORMAT = len(_MIGRATIONS)


def migrate(db: Database, stored_format: int) -> None:
    """Bring a job to FORMAT, within the caller's transaction. An empty database has format 0."""
    for migration in _MIGRATIONS[stored_format:]:
        migration(db)
    _run(db, _DEMAND)
