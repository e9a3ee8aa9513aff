"""The job format. A change to it needs a new FORMAT and a migration."""

FORMAT = 1

TABLES = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE seen (id TEXT PRIMARY KEY) WITHOUT ROWID;

-- Queued: no due time. Claimed: a token, and due when the claim lapses. Else waiting until due.
CREATE TABLE task (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    host TEXT NOT NULL,
    spec TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    due REAL,
    token INTEGER
);
CREATE INDEX task_queued ON task (host, seq) WHERE due IS NULL;
CREATE INDEX task_due ON task (due) WHERE due IS NOT NULL;

-- Counts of its queued and claimed tasks, so that a claim never scans the queue.
CREATE TABLE host (
    name TEXT PRIMARY KEY,
    queued INTEGER NOT NULL,
    busy INTEGER NOT NULL,
    pages INTEGER NOT NULL,
    gap REAL NOT NULL DEFAULT 0,
    next_at REAL NOT NULL
);
CREATE INDEX host_ready ON host (next_at) WHERE queued > 0;

CREATE TABLE result (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    retryable INTEGER NOT NULL,
    spec TEXT NOT NULL,
    record TEXT NOT NULL,
    body BLOB,
    extras BLOB
);
CREATE UNIQUE INDEX result_id ON result (id);
CREATE INDEX result_ending ON result (outcome, reason, retryable);

CREATE TABLE final_item (seq INTEGER PRIMARY KEY, item TEXT NOT NULL);

CREATE TABLE tally (name TEXT PRIMARY KEY, count INTEGER NOT NULL);

CREATE TABLE sample (
    worker TEXT NOT NULL,
    step INTEGER NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (worker, step)
);

CREATE TABLE robots (
    origin TEXT PRIMARY KEY,
    fetched_at REAL NOT NULL,
    body BLOB NOT NULL
);
"""
