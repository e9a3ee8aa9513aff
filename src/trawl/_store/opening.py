"""Opening a job's database, whichever it is. This blocks."""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from trawl._model.errors import SetupError
from trawl._model.places import Place, SharedPlace
from trawl._store import sqlite
from trawl._store.database import Database


@contextmanager
def open_database(
    place: Place, *, write: bool, create: bool, is_spent: Callable[[], bool]
) -> Iterator[Database]:
    """A file that `is_spent` at the end is removed, while its writer still has the lock."""
    db: Database
    if isinstance(place, SharedPlace):
        if importlib.util.find_spec("psycopg") is None:
            raise SetupError(
                "A shared job needs psycopg; install it with `pip install 'trawl[postgres]'`."
            )
        from trawl._store import postgres

        with postgres.open_database(place, write=write, create=create) as db:
            yield db
    elif write:
        with sqlite.write_lock(place):
            try:
                with sqlite.open_database(place, write=True) as db:
                    yield db
            finally:
                if is_spent():
                    sqlite.remove(place)
    else:
        with sqlite.open_database(place, write=False) as db:
            yield db
