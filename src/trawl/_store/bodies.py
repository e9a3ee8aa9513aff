"""Bodies kept in S3 or a folder, one object for each batch. Everything here blocks."""

import collections
import functools
import importlib.util
import os
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from trawl._content.text import shorten
from trawl._model.errors import ConfigError, StorageError
from trawl._model.flushing import flush
from trawl._model.result import Result
from trawl._store.codec import to_json
from trawl._store.results import ResultRow

if TYPE_CHECKING:
    from obstore.store import LocalStore, S3Store

_K = TypeVar("_K")

_MARKER = "trawl-bodies"
_INFLATED_BYTES = 8 * 2**20


class _Location(msgspec.Struct, array_like=True):
    root: str
    key: str
    start: int
    body_size: int  # the extras follow it


def prepare(root: str) -> None:
    with _opened(root, create=True) as store:
        store.put(_MARKER, b"")


def check(root: str) -> None:
    """Check that this worker can write to the store that `prepare` marked.

    A folder that is not shared would scatter the bodies over the workers' own disks.
    """
    with _opened(root) as store:
        store.head(_MARKER)
        # Try a write now. If the first commit failed, that would count against its pages.
        store.put(_new_key("probe"), b"")


def put(root: str, rows: Mapping[_K, ResultRow]) -> dict[_K, ResultRow]:
    """Move the rows' bodies to a new object. If the commit then fails, nothing refers to it."""
    key = _new_key("zst")
    packed, moved = bytearray(), dict(rows)
    for name, row in rows.items():
        if row.size:
            location = to_json(_Location(root, key, len(packed), len(row.body or b"")))
            packed += (row.body or b"") + (row.extras or b"")
            moved[name] = row._replace(location=location, body=None, extras=None)
    if packed:
        with _opened(root) as store:
            store.put(key, bytes(packed))
            if not root.startswith("s3://"):  # or a power cut could leave a commit without it
                flush(Path(root, key), *(Path(root, up) for up in Path(key).parents))
    return moved


def object_of(location: str) -> tuple[str, str]:
    at = msgspec.json.decode(location, type=_Location)
    return at.root, at.key


def remove(objects: Iterable[tuple[str, str]]) -> None:
    for root, key in objects:
        with _opened(root) as store, suppress(FileNotFoundError):
            store.delete(key)


def decode(rows: Mapping[int, ResultRow]) -> list[tuple[int, Result]]:
    """The first few of these results: a few kilobytes can inflate to many megabytes."""
    decoded, total = [], 0
    for seq, row in _with_bodies(rows):
        result, size = row.decode()
        decoded.append((seq, result))
        if (total := total + size) >= _INFLATED_BYTES:
            break
    return decoded


def _with_bodies(rows: Mapping[int, ResultRow]) -> Iterator[tuple[int, ResultRow]]:
    """An object is read once, when the first of its rows is asked for."""
    locations: dict[int, _Location] = {}
    unread: dict[tuple[str, str], dict[int, range]] = collections.defaultdict(dict)
    for seq, row in rows.items():
        if row.location is not None:
            at = locations[seq] = msgspec.json.decode(row.location, type=_Location)
            unread[at.root, at.key][seq] = range(at.start, at.start + row.size)
    pieces: dict[int, bytes] = {}
    for seq, row in rows.items():
        if seq not in locations:
            yield seq, row
            continue
        at = locations[seq]
        if ranges := unread.pop((at.root, at.key), None):
            pieces |= _read(at.root, at.key, ranges)
        piece = pieces.pop(seq, b"")
        yield seq, row._replace(body=piece[: at.body_size], extras=piece[at.body_size :])


def _read(root: str, key: str, ranges: Mapping[int, range]) -> dict[int, bytes]:
    """Read the ranges that the object still has. Raises only if the store is unreachable."""
    with suppress(StorageError):
        return _read_ranges(root, key, ranges)
    with _opened(root) as store:
        store.head(_MARKER)
    with suppress(StorageError), _opened(root) as store:
        size = store.head(key)["size"]
        return _read_ranges(root, key, {seq: at for seq, at in ranges.items() if at.stop <= size})
    return {}


def _read_ranges(root: str, key: str, ranges: Mapping[int, range]) -> dict[int, bytes]:
    starts, ends = [at.start for at in ranges.values()], [at.stop for at in ranges.values()]
    with _opened(root) as store:
        pieces = store.get_ranges(key, starts=starts, ends=ends)
    return dict(zip(ranges, map(bytes, pieces), strict=True))


def _new_key(suffix: str) -> str:
    return f"{time.strftime('%Y-%m-%d/%H', time.gmtime())}/{secrets.token_hex(12)}.{suffix}"


@functools.lru_cache(maxsize=8)
def _store_at(root: str) -> "LocalStore | S3Store":
    from obstore.store import LocalStore, S3Store

    if not root.startswith("s3://"):
        return LocalStore(root)
    is_plain = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
    return S3Store.from_url(
        root,
        client_options={"allow_http": True} if is_plain else None,
        retry_config={"max_retries": 12, "retry_timeout": timedelta(seconds=60)},
    )


@contextmanager
def _opened(root: str, *, create: bool = False) -> Iterator["LocalStore | S3Store"]:
    if importlib.util.find_spec("obstore") is None:
        raise ConfigError(
            "--bodies needs obstore; install it with `pip install 'trawl[postgres]'`."
        )
    from obstore.exceptions import BaseError

    is_s3 = root.startswith("s3://")
    try:
        if create and not is_s3:
            Path(root).mkdir(parents=True, exist_ok=True)
        yield _store_at(root)
    except (BaseError, OSError) as error:
        why = shorten(str(error).partition("\n")[0].partition("<?xml")[0], 300).rstrip(":. ")
        remedy = "Check that this machine has that same folder mounted, and may write there."
        if is_s3:
            remedy = (
                "Check that the bucket exists, and AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, "
                "AWS_REGION and AWS_ENDPOINT_URL."
            )
        raise StorageError(f"The bodies in {root} cannot be used: {why}. {remedy}") from None
