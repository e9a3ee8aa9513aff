"""A shared job: one schema of a PostgreSQL database. Everything here blocks."""

import functools
import os
import re
import secrets
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict

from trawl._model.errors import ConfigError, StorageError
from trawl._model.location import SharedJobLocation
from trawl._store import locks, schema
from trawl._store.codec import to_json
from trawl._store.database import Unavailable

_SHARDS = 32
_STATEMENT_BYTES = 32 * 2**20
_NOW = "date_part('epoch', clock_timestamp())"
# Vacuum often: the queue's indexes are read where dead rows pile up. Bodies are compressed already.
_TUNING = """
ALTER TABLE task SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000);
ALTER TABLE result ALTER body SET STORAGE EXTERNAL, ALTER extras SET STORAGE EXTERNAL;
"""
_DIALECT = {
    "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    "id": "UUID",
    "name": 'TEXT COLLATE "C"',
    "blob": "BYTEA",
    "without_rowid": "",
    "now": _NOW,
    "tuning": _TUNING,
    "replace_demand": "CREATE OR REPLACE VIEW demand",
}
# A queue's statistics are always out of date, so force the planner to use indexes.
_PLANS_OFF = ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin")
# So that a server that has vanished is noticed. The URL and libpq's variables override these.
_CONNECTION = {
    "application_name": "trawl",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
_VARIABLES = {"application_name": "PGAPPNAME", "connect_timeout": "PGCONNECT_TIMEOUT"}
# Lost connections, deadlocks, shortages, shutdowns, and a primary that has become a standby.
_TRANSIENT = ("08", "40", "53", "55P03", "57", "25006")


class _IdLoader(Loader):
    def load(self, data: Buffer) -> str:
        return bytes(data).replace(b"-", b"").decode()


class PostgresDatabase:
    """Keeps nothing in the session, so that a pooler such as PgBouncer may stand in between."""

    is_server = True
    dialect: Mapping[str, str] = _DIALECT
    skip_locked = "FOR UPDATE SKIP LOCKED"

    def __init__(self, location: SharedJobLocation) -> None:
        self.schema = f'"trawl_{location.name}"'
        self.shard = secrets.randbelow(_SHARDS)
        self.idle_timeout = 10.0
        self._location = location
        self._connection = self._connect()
        self._closing = threading.Lock()
        self._is_busy = self._is_closed = False

    def close(self) -> None:
        """If another thread is in a transaction, wake it. It then closes the connection."""
        with self._closing:
            self._is_closed = True
            if not self._is_busy:
                self._connection.close()
                return
            with (
                suppress(OSError, psycopg.Error),
                socket.fromfd(self._connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as own,
            ):
                own.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[float]:
        with self._closing:
            self._is_busy = True
        is_committed = False
        try:
            if self._connection.closed and not self._is_closed:
                self._connection = self._connect()
            yield self._begin(write=write)
            self._connection.execute("COMMIT")
            is_committed = True
        except psycopg.Error as error:
            if self._connection.closed or (error.sqlstate or "").startswith(_TRANSIENT):
                raise Unavailable(_message_of(error)) from None
            remedy = {
                "42P01": "It has been removed; submit it again.",
                "42501": "Grant this role the right, or use another role.",
            }.get(error.sqlstate or "")
            if remedy is None:
                raise
            raise StorageError(
                f"The job {self._location} cannot be used: {_message_of(error)}. {remedy}"
            ) from None
        finally:
            with self._closing:
                self._is_busy = False
                if self._is_closed or not is_committed:
                    self._connection.close()  # which rolls back, whatever its state

    def execute(self, sql: str, **values: object) -> list[Any]:
        cursor = self._connection.execute(_for_psycopg(sql), values)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def rows(self, **columns: str) -> str:
        fields = (
            f"decode(value ->> {n}, 'base64') AS {name}"
            if kind == "blob"
            else f"CAST(value ->> {n} AS {'UUID' if kind == 'id' else kind}) AS {name}"
            for n, (name, kind) in enumerate(columns.items())
        )
        return f"(SELECT {', '.join(fields)} FROM jsonb_array_elements(:rows)) AS given"

    def insert(
        self, table: str, rows: Sequence[Sequence[object]], tail: str = "", **columns: str
    ) -> None:
        sql = f"INSERT INTO {table} ({', '.join(columns)}) SELECT * FROM {self.rows(**columns)}"
        some, size = [], 0
        for count, row in enumerate(rows, 1):
            some.append(to_json(row))
            size += len(some[-1])
            if size > _STATEMENT_BYTES or count == len(rows):
                self.execute(f"{sql} {tail}", rows=f"[{','.join(some)}]")
                some, size = [], 0

    def lock(self, name: str) -> None:
        self.execute(
            "SELECT pg_advisory_xact_lock(hashtext(:job), hashtext(:name))",
            job=self.schema,
            name=name,
        )

    def writers_of(self, table: str) -> set[str]:
        rows = self.execute(
            "SELECT virtualtransaction FROM pg_locks WHERE relation = CAST(:table AS regclass) "
            "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
            "AND mode = 'RowExclusiveLock'",
            table=table,
        )
        return {writer for (writer,) in rows}

    def _begin(self, *, write: bool) -> float:
        settings = {"search_path": self.schema, "jit": "off"}
        # A frozen worker must not keep its locks, whether it has stopped sending or reading.
        for name in ("idle_in_transaction_session_timeout", "tcp_user_timeout"):
            settings[name] = str(round(1000 * (self.idle_timeout if write else 60)))
        settings |= dict.fromkeys(_PLANS_OFF if write else (), "off")
        mode = "READ COMMITTED" if write else "REPEATABLE READ READ ONLY"
        local = ", ".join(f"set_config('{n}', '{value}', true)" for n, value in settings.items())
        cursor = self._connection.execute(f"BEGIN ISOLATION LEVEL {mode}; SELECT {_NOW}, {local}")
        cursor.nextset()
        return float(cursor.fetchall()[0][0])

    def _connect(self) -> psycopg.Connection[Any]:
        try:
            given = conninfo_to_dict(self._location.server)
        except (psycopg.Error, UnicodeError):
            # psycopg's message would quote the URL, with its password.
            raise ConfigError(
                f"{self._location} is no URL that PostgreSQL accepts. Check its parameters, and "
                "write a % in the password as %25."
            ) from None
        defaults = {n: v for n, v in _CONNECTION.items() if _VARIABLES.get(n, "") not in os.environ}
        options: dict[str, Any] = defaults | given | {"client_encoding": "utf8"}
        try:
            # Each statement is one message, so the server's timer runs until it has all of it.
            connection = psycopg.connect(
                autocommit=True,
                cursor_factory=psycopg.ClientCursor,
                prepare_threshold=None,
                **options,
            )
        except psycopg.Error as error:
            raise Unavailable(_message_of(error)) from None
        connection.adapters.register_loader("uuid", _IdLoader)
        return connection


@functools.lru_cache(maxsize=256)
def _for_psycopg(sql: str) -> str:
    """`:name` becomes `%(name)s`, except within quotes."""
    return re.sub(
        r"'[^']*'|(?<!:):([a-z_]+)",
        lambda match: f"%({match[1]})s" if match[1] else match[0],
        sql.replace("%", "%%"),
    )


def _message_of(error: psycopg.Error) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return " ".join(first_line.removeprefix("connection failed: ").split()).rstrip(".")


def _stored_format(location: SharedJobLocation, db: PostgresDatabase) -> int:
    """0 if there is no such job."""
    # Trust no table until the schema's comment shows that it is a trawl job.
    found = db.execute(
        "SELECT obj_description(oid, 'pg_namespace'), has_schema_privilege(oid, 'USAGE') "
        "FROM pg_namespace WHERE nspname = :name",
        name=db.schema.strip('"'),
    )
    if not found:
        return 0
    if not (match := re.fullmatch(r"trawl job, format ([1-9]\d*)", found[0][0] or "")):
        raise ConfigError(f"The schema {db.schema} is not a trawl job. Choose another name.")
    if not found[0][1]:
        raise StorageError(
            f"The job {location} cannot be used: permission denied for schema {db.schema}. Grant "
            "this role the right, or use the role that submitted it."
        )
    if int(match[1]) > schema.FORMAT:
        raise StorageError(
            f"{location} is a job of format {match[1]}, and this trawl reads format "
            f"{schema.FORMAT} at most. Upgrade trawl."
        )
    return int(match[1])


def _migrate(location: SharedJobLocation, db: PostgresDatabase, now: float) -> None:
    db.lock("create")
    stored_format = _stored_format(location, db)  # another writer may have come first
    if stored_format == schema.FORMAT:
        return
    if stored_format == 0:
        if db.execute("SHOW server_encoding") not in ([("UTF8",)], [("SQL_ASCII",)]):
            raise StorageError(f"The database of {location} cannot hold all text; use one in UTF8.")
        db.execute(f"CREATE SCHEMA {db.schema}")
    else:
        locks.freeze(db)
        if locks.any_is_held(db, now):
            raise StorageError(
                f"{location} is a job of format {stored_format}, and an older trawl is working on "
                "it. Stop all of its workers, then run this again to upgrade the job. A worker "
                "that was killed counts until its --claim-timeout has passed."
            )
    schema.migrate(db, stored_format)
    db.execute(f"COMMENT ON SCHEMA {db.schema} IS 'trawl job, format {schema.FORMAT}'")


@contextmanager
def open_database(
    location: SharedJobLocation, *, write: bool, create: bool
) -> Iterator[PostgresDatabase]:
    try:
        with closing(PostgresDatabase(location)) as db:
            with db.transaction(write=False):
                stored_format = _stored_format(location, db)
            if not stored_format and not (write and create):
                raise ConfigError(
                    f"There is no job {location}. `trawl crawl --job … --submit` makes one."
                )
            if write and stored_format < schema.FORMAT:
                with db.transaction(write=True) as now:
                    _migrate(location, db, now)
            yield db
    except Unavailable as error:
        raise StorageError(
            f"The job {location} cannot be opened: {error}. Check the URL, the password "
            "(PGPASSWORD), and that PostgreSQL is running."
        ) from None
