"""One copy of a page: of the results that share a key, the first to be committed is the original.

This is settled in the transaction that commits them, so it holds over all runs and workers.

A page's first key is of its address and its content. Reading the content is expensive, and most
pages are alone at their address. So a job that has the bodies at hand stores only the address, and
reads the content once a second page comes there.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec

from trawl._model.page import Page, content_of
from trawl._model.result import Outcome
from trawl._model.task import Finished, PageIdentity, Task
from trawl._store import codec, results
from trawl._store.database import Database
from trawl._store.results import ResultRow

_SHARED = ""  # in place of the URL that is alone at an address


class _Candidate(NamedTuple):
    url: str
    page: Page
    identity: PageIdentity
    item_sources: Sequence[str]


def content_key(address: str, page: Page) -> str:
    try:
        content = content_of(page)
    except Exception:  # or one page would fail its whole commit, every time
        content = page.body
    return hashlib.sha256(msgspec.msgpack.encode((address, content))).hexdigest()[:32]


def mark(db: Database, ended: Sequence[tuple[Finished, ResultRow]]) -> list[ResultRow]:
    """The rows, with `duplicate_of` set and repeated items left out."""
    pages = {
        row.id: _Candidate(each.claim.task.url, each.result.page, each.identity, each.item_sources)
        for each, row in ended
        if each.identity and each.result and each.result.page and row.outcome == Outcome.OK
    }
    shared = _shared_addresses(db, [one for one in pages.values() if not one.identity.content_key])
    originals = _originals(db, {one.url: _keys_of(one, shared) for one in pages.values()})
    # Handlers are chosen by URL, so a copy may have one that its original did not go to.
    item_keys = {
        url: {source: _item_key(originals[url], source) for source in dict.fromkeys(sources)}
        for url, *_, sources in pages.values()
    }
    owners = _take(db, {url: list(keys.values()) for url, keys in item_keys.items()})

    def marked(row: ResultRow) -> ResultRow:
        url, *_, sources = pages[row.id]
        if originals[url] == url:
            return row
        is_new = [owners[item_keys[url][source]] == url for source in sources]
        return row._replace(record=codec.as_duplicate(row.record, originals[url], is_new))

    return [marked(row) if row.id in pages else row for _, row in ended]


def _keys_of(one: _Candidate, shared: Collection[str]) -> Sequence[str]:
    address, first = one.identity.address, one.identity.content_key
    if address in shared:
        first = content_key(address, one.page)
    return (first, *one.identity.keys) if first else one.identity.keys


def _shared_addresses(db: Database, pages: Sequence[_Candidate]) -> set[str]:
    """Those where a page is not alone. The one that was alone there until now gets its key."""
    firsts = _take(db, {one.url: [one.identity.address] for one in pages})
    shared = {one.identity.address for one in pages if firsts[one.identity.address] != one.url}
    for address in shared:
        if firsts[address] != _SHARED:
            _key_stored_page(db, address, firsts[address])
            sql = "UPDATE original SET url = :shared WHERE key = :address"
            db.execute(sql, shared=_SHARED, address=address)
    return shared


def _key_stored_page(db: Database, address: str, url: str) -> None:
    """There is none if the page is part of this commit."""
    for row in results.with_ids(db, [Task(url).id]).values():
        result, _ = row.decode()
        if result.page is not None:
            _take(db, {result.duplicate_of or url: [content_key(address, result.page)]})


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
