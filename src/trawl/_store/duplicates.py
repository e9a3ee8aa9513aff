"""One copy of a page: of the results that share a key, the first to be committed is the original.

This is settled in the transaction that commits them, so it holds over all runs and workers.
"""

import hashlib
from collections.abc import Mapping, Sequence

from trawl._model.result import Outcome
from trawl._model.task import Finished
from trawl._store import codec
from trawl._store.database import Database
from trawl._store.results import ResultRow


def mark(db: Database, ended: Sequence[tuple[Finished, ResultRow]]) -> list[ResultRow]:
    """The rows, with `duplicate_of` set and repeated items left out."""
    pages = {
        row.id: (finished.claim.task.url, finished.identity.keys, finished.item_sources)
        for finished, row in ended
        if finished.identity and row.outcome == Outcome.OK
    }
    originals = _originals(db, {url: keys for url, keys, _ in pages.values()})
    # Handlers are chosen by URL, so a copy may have one that its original did not go to.
    item_keys = {
        url: {source: _item_key(originals[url], source) for source in dict.fromkeys(sources)}
        for url, _, sources in pages.values()
    }
    owners = _take(db, {url: list(keys.values()) for url, keys in item_keys.items()})

    def marked(row: ResultRow) -> ResultRow:
        url, _, sources = pages[row.id]
        if originals[url] == url:
            return row
        is_new = [owners[item_keys[url][source]] == url for source in sources]
        return row._replace(record=codec.as_duplicate(row.record, originals[url], is_new))

    return [marked(row) if row.id in pages else row for _, row in ended]


def _originals(db: Database, keys_by_url: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each URL's original, which may be the URL itself. No key is left to name a duplicate."""
    owners, originals = _take(db, keys_by_url), dict[str, str]()
    for url, keys in keys_by_url.items():
        first = next((owners[key] for key in keys if owners[key] != url), url)
        originals[url] = originals.get(first, first)
    if moved := [
        (key, originals[url]) for key, url in owners.items() if originals.get(url, url) != url
    ]:
        db.execute(
            f"UPDATE original SET url = given.url FROM {db.rows(key='id', url='text')} "
            "WHERE original.key = given.key",
            rows=codec.to_json(moved),
        )
    return originals


def _take(db: Database, keys_by_url: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Give each free key to the first URL that has it. Returns the owner of every key."""
    owners = {key: url for url, keys in reversed(list(keys_by_url.items())) for key in keys}
    if not owners:
        return {}
    # On a server, this waits for a writer that has the same key, and the SELECT then sees its row.
    taken = db.execute(
        f"INSERT INTO original (key, url) SELECT key, url FROM {db.rows(key='id', url='text')} "
        "WHERE true ON CONFLICT DO NOTHING RETURNING key",
        rows=codec.to_json(sorted(owners.items())),
    )
    if others := owners.keys() - {key for (key,) in taken}:
        sql = f"SELECT key, url FROM original WHERE key IN (SELECT key FROM {db.rows(key='id')})"
        owners.update(db.execute(sql, rows=codec.to_json([[key] for key in others])))
    return owners


def _item_key(original: str, source: str) -> str:
    return hashlib.blake2b(f"{original} {source}".encode(), digest_size=16).hexdigest()
