"""The service's own file beside a job: its request, its state, and its finished documents.

Clients poll for all of a job's documents every few seconds, so each is made once and kept.
Everything here blocks.
"""

import enum
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import zstandard

from trawl._model.errors import StorageError

PAGE_DOCUMENTS = 100
PAGE_BYTES = 8 * 2**20  # a page of documents ends with the one that reaches this size
MOST_ERRORS = 10_000

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE state (
    status TEXT NOT NULL, total INTEGER NOT NULL, error TEXT, ended_at REAL);
CREATE TABLE request (kind TEXT NOT NULL, body BLOB);
CREATE TABLE answer (seq INTEGER PRIMARY KEY, kind TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX by_kind ON answer (kind, seq);
"""


class JobStatus(enum.StrEnum):
    SCRAPING = "scraping"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class AnswerKind(enum.StrEnum):
    DOCUMENT = "document"
    ERROR = "error"
    DISALLOWED = "disallowed"
    OMITTED = "omitted"  # a duplicate, or a redirect out of scope


class StoredAnswer(NamedTuple):
    seq: int  # of its record in the job
    kind: AnswerKind
    json: bytes


class JobState(NamedTuple):
    status: JobStatus
    total: int
    completed: int
    errors: int
    disallowed: int
    error: str | None
    ended_at: float | None  # Unix time


class AnswerFile:
    """Each method is one transaction. Made by `open_answers`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def create(self, kind: str, request: bytes | None, total: int) -> None:
        self._db.executescript(_SCHEMA)
        with self._db:
            self._db.execute("INSERT INTO request (kind, body) VALUES (?, ?)", (kind, request))
            sql = "INSERT INTO state (status, total) VALUES (?, ?)"
            self._db.execute(sql, (JobStatus.SCRAPING, total))

    def request(self) -> tuple[str, bytes | None]:
        """Its body is None if that held a secret."""
        kind, body = self._db.execute("SELECT kind, body FROM request").fetchone()
        return kind, body

    def state(self) -> JobState:
        count = "(SELECT count(*) FROM answer WHERE kind = ?)"
        sql = f"SELECT status, total, {count}, {count}, {count}, error, ended_at FROM state"
        kinds = AnswerKind.DOCUMENT, AnswerKind.ERROR, AnswerKind.DISALLOWED
        if (row := self._db.execute(sql, kinds).fetchone()) is None:
            raise sqlite3.DatabaseError("it was never completed")
        return JobState(JobStatus(row[0]), *row[1:])

    def add(self, answers: Sequence[StoredAnswer], known: int, uncounted: Sequence[str]) -> None:
        """The total becomes the `known` URLs, less those whose answers are of these kinds."""
        rows = [(seq, kind, zstandard.compress(json)) for seq, kind, json in answers]
        marks = ", ".join("?" * len(uncounted))
        with self._db:
            # After a kill, a record may come a second time.
            self._db.executemany("REPLACE INTO answer (seq, kind, body) VALUES (?, ?, ?)", rows)
            count = f"SELECT count(*) FROM answer WHERE kind IN ({marks})"
            self._db.execute(f"UPDATE state SET total = ? - ({count})", (known, *uncounted))

    def end(self, status: JobStatus, error: str | None = None) -> None:
        with self._db:
            self._db.execute(
                "UPDATE state SET status = ?, error = ?, ended_at = ? WHERE ended_at IS NULL",
                (status, error, time.time()),
            )

    def documents(self, after: int, skip: int, limit: int) -> tuple[list[bytes], int, bool]:
        """A page of them, the seq of its last, and whether more follow."""
        sql = (
            "SELECT seq, body FROM answer WHERE kind = ? AND seq > ? ORDER BY seq LIMIT -1 OFFSET ?"
        )
        page: list[bytes] = []
        size = 0
        with closing(self._db.execute(sql, (AnswerKind.DOCUMENT, after, skip))) as rows:
            for seq, body in rows:
                if len(page) >= min(limit, PAGE_DOCUMENTS) or size >= PAGE_BYTES:
                    return page, after, True
                page.append(zstandard.decompress(body))
                after, size = seq, size + len(page[-1])
        return page, after, False

    def first_of(self, kind: AnswerKind) -> list[bytes]:
        sql = "SELECT body FROM answer WHERE kind = ? ORDER BY seq LIMIT ?"
        return [
            zstandard.decompress(body) for (body,) in self._db.execute(sql, (kind, MOST_ERRORS))
        ]


@contextmanager
def open_answers(path: Path) -> Iterator[AnswerFile]:
    """The file must exist. One thread at a time may use what this yields."""
    uri = f"{path.absolute().as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection:
            connection.execute("PRAGMA synchronous = NORMAL")
            yield AnswerFile(connection)
    except sqlite3.DatabaseError as error:
        raise StorageError(f"{path} cannot be used: {error}. Check the disk.") from None
