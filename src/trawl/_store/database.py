"""What the store asks of a database. Its SQL has `:name` parameters, and runs on either."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol


class Unavailable(Exception):
    """The transaction may or may not have been committed, and can be tried again."""


class Database(Protocol):
    """Everything here blocks."""

    is_shared: bool  # whether others write at the same time
    words: Mapping[str, str]  # its own SQL for the placeholders in the schema
    skip_locked: str  # ends a SELECT whose rows are about to be changed
    longest_silence: float  # within a transaction, before a server ends it
    shard: int  # which row of each tally this writer counts in

    def transaction(self, *, write: bool) -> AbstractContextManager[float | None]:
        """Yields the server's time, if there is a server."""

    def execute(self, sql: str, **values: object) -> list[Any]: ...

    def rows(self, **columns: str) -> str:
        """SQL for the table `given`, of the JSON array `:rows`: one statement for any number."""

    def insert(
        self, table: str, rows: Sequence[Sequence[object]], tail: str = "", **columns: str
    ) -> None:
        """For rows that may hold bytes. `tail` ends the statement."""

    def lock(self, name: str) -> None:
        """Keep out, until the commit, the other writers that ask for this name."""

    def writers_of(self, table: str) -> set[str]:
        """The other transactions that are writing to it."""
