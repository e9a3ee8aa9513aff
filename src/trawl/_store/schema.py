"""The job format. A change to it needs a new FORMAT and a migration.

So does a new Reason, Outcome or field of a Task: workers of one format share a job, and an older
one would fail on the first two and ignore the last.
"""

FORMAT = 1

# Each database fills in its own words for what is in braces.
TABLES = """
CREATE TABLE meta (key {name} PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE seen (id {id} PRIMARY KEY) {without_rowid};

-- Queued: no due time. Claimed: a token, and due when the claim lapses. Else waiting until due.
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

-- What a worker is doing that others must wait for, or know of. It lapses as a claim does.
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

-- For autoscalers. A host with a gap can keep only so many pages of about 5 s going, and one that
-- is paused for long can use none. The last session is for retries that wait, and finish hooks.
-- 0.4 s is what taking a turn adds to a delay.
CREATE VIEW demand AS SELECT CAST(greatest(
    (SELECT coalesce(sum(greatest(busy, CASE WHEN free_at > {now} + 60 THEN 0 ELSE least(
        queued + busy,
        per_host,
        1 + CAST(round(5 / greatest(coalesce(gap, 0), delay + 0.4 * sign(delay), 1e-6)) AS BIGINT)
    ) END)), 0) FROM host, (SELECT
        coalesce((SELECT CAST(value AS BIGINT) FROM meta WHERE key = 'per_host'), 1) AS per_host,
        coalesce((SELECT CAST(value AS FLOAT) FROM meta WHERE key = 'delay'), 0) AS delay
    ) AS limits WHERE queued + busy > 0),
    CASE WHEN (SELECT sum(count) FROM tally WHERE name = '#pending') > 0
        OR EXISTS (SELECT 1 FROM hold WHERE name LIKE 'feed:%' AND due > {now})
        OR (SELECT max(seq) FROM result)
            <> coalesce((SELECT CAST(value AS BIGINT) FROM meta WHERE key = 'finished'), 0)
    THEN 1 ELSE 0 END
) AS BIGINT) AS sessions;
"""
