"""Named locks, in the table `hold`. A worker has one until it releases it, or it expires."""

from collections.abc import Collection

from trawl._store.codec import to_json
from trawl._store.database import Database

RUN = "run:"  # + a worker's token: it is running
FEED = "feed:"  # + a worker's token: more URLs are coming, so the job is not done
FINISH = "finish"  # the plugins' finish hooks are running
ROBOTS = "robots:"  # + an origin: its robots.txt is being fetched


def acquire(
    db: Database, names: Collection[str], token: int, now: float, seconds: float, *, take_free: bool
) -> set[str]:
    """Renew the locks that are ours and, if `take_free`, take those that are free."""
    given = db.rows(name="text")
    sql = (
        f"INSERT INTO hold (name, token, due) SELECT name, :token, :due FROM {given} WHERE true "
        "ON CONFLICT (name) DO UPDATE SET token = :token, due = :due "
        "WHERE hold.token = :token OR hold.due <= :now RETURNING name"
        if take_free
        else "UPDATE hold SET due = :due "
        f"WHERE token = :token AND name IN (SELECT name FROM {given}) RETURNING name"
    )
    rows = to_json([[name] for name in sorted(names)])
    return {name for (name,) in db.execute(sql, rows=rows, token=token, now=now, due=now + seconds)}


def release(db: Database, names: Collection[str], token: int) -> None:
    db.execute(
        "DELETE FROM hold WHERE token = :token "
        f"AND name IN (SELECT name FROM {db.rows(name='text')})",
        rows=to_json([[name] for name in names]),
        token=token,
    )


def is_ours(db: Database, name: str, token: int) -> bool:
    """Whether we hold the lock. If so, it stays ours until the commit."""
    sql = "UPDATE hold SET token = token WHERE name = :name AND token = :token RETURNING name"
    return not db.is_server or bool(db.execute(sql, name=name, token=token))


def freeze(db: Database) -> None:
    """Every worker takes a lock before it works, so none can start until this transaction ends."""
    if db.is_server:
        db.execute("LOCK TABLE hold IN EXCLUSIVE MODE")


def has_workers(db: Database, now: float) -> bool:
    """Whether a run is under way, other than those that are still queueing their URLs."""
    held = db.execute("SELECT name, token FROM hold WHERE due > :now", now=now)
    feeding = {token for name, token in held if name.startswith(FEED)}
    return any(name.startswith(RUN) and token not in feeding for name, token in held)


def any_is_held(db: Database, now: float) -> bool:
    sql = f"SELECT 1 FROM hold WHERE due > :now AND name NOT LIKE '{ROBOTS}%' LIMIT 1"
    return bool(db.execute(sql, now=now))
