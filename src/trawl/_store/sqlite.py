"""A job in one SQLite file. Everything here blocks."""

import functools
import math
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from trawl._model.errors import ConfigError, StorageError
from trawl._store import schema

_APPLICATION_ID = int.from_bytes(b"trwl")
_OLDEST_SQLITE = (3, 35)  # for RETURNING
_DIALECT = {
    "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "id": "TEXT",
    "name": "TEXT",
    "blob": "BLOB",
    "without_rowid": "WITHOUT ROWID",
    "now": "(julianday('now') - julianday('1970-01-01')) * 86400",
    "tuning": "",
    "replace_demand": "DROP VIEW IF EXISTS demand; CREATE VIEW demand",
}


class SqliteDatabase:
    """A job file. It has one writer, so it needs no locks within a transaction."""

    is_server = False
    dialect: Mapping[str, str] = _DIALECT
    skip_locked = ""
    idle_timeout = math.inf
    shard = 0

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._path = path
        self._connection = connection

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        with _translating_errors(self._path):
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with self._connection:
                yield

    def execute(self, sql: str, **values: object) -> list[Any]:
        return self._connection.execute(_for_sqlite(sql), values).fetchall()

    def rows(self, **columns: str) -> str:
        fields = (f"json_extract(value, '$[{n}]') AS {name}" for n, name in enumerate(columns))
        return f"(SELECT {', '.join(fields)} FROM json_each(:rows)) AS given"

    def insert(
        self, table: str, rows: Sequence[Sequence[object]], tail: str = "", **columns: str
    ) -> None:
        names, marks = ", ".join(columns), ", ".join("?" * len(columns))
        self._connection.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks}) {tail}", rows)

    def lock(self, name: str) -> None:
        pass

    def writers_of(self, table: str) -> set[str]:
        return set()


@functools.lru_cache(maxsize=256)
def _for_sqlite(sql: str) -> str:
    return sql.replace("greatest(", "max(").replace("least(", "min(")


@contextmanager
def _translating_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            raise _no_job(path) from None
        remedy = {
            sqlite3.SQLITE_FULL: "Free some space; the same command then goes on.",
            sqlite3.SQLITE_IOERR: "Check that the disk has space; the same command then goes on.",
            sqlite3.SQLITE_CANTOPEN: "Check that its folder exists and that you may write there.",
            sqlite3.SQLITE_READONLY: "Check that you may write to it and to its folder.",
            sqlite3.SQLITE_BUSY: "Close the other program that has it open.",
            sqlite3.SQLITE_CORRUPT: "Restore it from a copy, or remove it to start again.",
        }.get(code)
        if remedy is None:
            raise
        raise StorageError(f"The job {path} cannot be used: {error}. {remedy}") from None


def _no_job(path: Path) -> ConfigError:
    return ConfigError(f"{path} is not a trawl job. A job's name usually ends in .trawl.")


def _connect(path: Path, mode: str, timeout: float) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(
        uri, timeout=timeout, isolation_level=None, check_same_thread=False, uri=True
    )


def _side_file(path: Path, suffix: str) -> Path:
    return Path(f"{path.resolve()}-{suffix}")


@contextmanager
def write_lock(path: Path) -> Iterator[None]:
    # SQLite's own lock, on an empty file: it is portable, and dies with its holder.
    with _translating_errors(path):
        lock = _connect(_side_file(path, "lock"), "rwc", timeout=1)
    with closing(lock):
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise StorageError(
                f"Another crawl is working on the job {path}. Wait for it, or name another --job."
            ) from None
        if not _side_file(path, "lock").exists():
            # Its holder removed it while we waited, and a lock on that file keeps nobody out.
            with write_lock(path):
                yield
            return
        try:
            yield
        finally:
            with suppress(OSError):
                _side_file(path, "lock").unlink()


def has_writer(path: Path) -> bool:
    try:
        with closing(_connect(_side_file(path, "lock"), "ro", timeout=0)) as lock:
            lock.execute("PRAGMA user_version")
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def _stored_format(path: Path, db: SqliteDatabase, *, may_be_empty: bool) -> int:
    [(owner,)] = db.execute("PRAGMA application_id")
    [(stored,)] = db.execute("PRAGMA user_version")
    [(tables,)] = db.execute("SELECT count(*) FROM sqlite_master")
    if may_be_empty and not tables and not owner:
        return 0
    if owner != _APPLICATION_ID:
        raise _no_job(path)
    if stored > schema.FORMAT:
        raise StorageError(
            f"{path} is a job of format {stored}, and this trawl reads format {schema.FORMAT} "
            "at most. Upgrade trawl."
        )
    return int(stored)


def _migrate(path: Path, db: SqliteDatabase, stored_format: int) -> None:
    # A job holds pages from behind logins. SQLite gives the files beside it the same mode.
    for file in (path, _side_file(path, "wal"), _side_file(path, "shm")):
        with suppress(OSError):  # it is missing, another user's, or on a disk without modes
            file.chmod(0o600)
    db.execute("PRAGMA journal_mode = WAL")
    with db.transaction(write=True):
        schema.migrate(db, stored_format)
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {schema.FORMAT}")


def _connect_reader(path: Path) -> sqlite3.Connection:
    """SQLite wants to make files beside a job even to read it, which a read-only disk forbids."""
    if os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK):
        return _connect(path, "rw", timeout=30)
    if not _side_file(path, "wal").exists():
        return _connect(path, "ro&immutable=1", timeout=30)
    if _side_file(path, "shm").exists():
        return _connect(path, "ro", timeout=30)
    # A killed crawl left a write-ahead log with no index. Have SQLite rebuild that in memory.
    connection = _connect(path, "ro&vfs=unix-none", timeout=30)
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


@contextmanager
def open_database(path: Path, *, write: bool) -> Iterator[SqliteDatabase]:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StorageError(
            f"trawl needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. "
            "Upgrade the system's SQLite, or use a newer Python build."
        )
    if path.is_dir():
        raise ConfigError(f"{path} is a folder. A job is a file, usually named *.trawl.")
    with _translating_errors(path):
        connection = _connect(path, "rwc", timeout=30) if write else _connect_reader(path)
    db = SqliteDatabase(path, connection)
    with closing(connection):
        with _translating_errors(path):
            # A commit survives any kill. A power cut may undo the last few, never half of one.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA cache_size = -32000")
            connection.execute("PRAGMA temp_store = MEMORY")
            connection.execute(f"PRAGMA query_only = {int(not write)}")
            stored_format = _stored_format(path, db, may_be_empty=write)
            if write and stored_format < schema.FORMAT:
                _migrate(path, db, stored_format)
        yield db


def remove(path: Path) -> None:
    for file in (path, _side_file(path, "wal"), _side_file(path, "shm")):
        file.unlink(missing_ok=True)
