"""Bodies outside the database: a batch to an object, in S3 or in a folder. It all blocks."""

import collections
import functools
import importlib.util
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from trawl._content.text import shorten
from trawl._model.errors import SetupError
from trawl._store.codec import to_json
from trawl._store.results import Row

if TYPE_CHECKING:
    from obstore.store import LocalStore, S3Store

_K = TypeVar("_K")

_MARKER = "trawl-bodies"


class _Location(msgspec.Struct, array_like=True):
    place: str
    key: str
    start: int
    body_size: int  # the extras follow it


def prepare(place: str) -> None:
    with _opened(place, create=True) as store:
        store.put(_MARKER, b"")


def check(place: str) -> None:
    """A folder that is not shared would scatter the bodies over the workers' own disks."""
    with _opened(place) as store:
        store.head(_MARKER)
        # Else the first commit fails, and its lapsed claims count against their pages.
        store.put(_new_key("probe"), b"")


def put(place: str, rows: Mapping[_K, Row]) -> dict[_K, Row]:
    """Before the commit, under a new key. If there is no commit, nothing refers to it."""
    key = _new_key("zst")
    packed, moved = bytearray(), dict(rows)
    for name, row in rows.items():
        if row.size:
            location = to_json(_Location(place, key, len(packed), len(row.body or b"")))
            packed += (row.body or b"") + (row.extras or b"")
            moved[name] = row._replace(location=location, body=None, extras=None)
    if packed:
        with _opened(place) as store:
            store.put(key, bytes(packed))
    return moved


def get(rows: Mapping[_K, Row]) -> dict[_K, Row]:
    by_object: dict[tuple[str, str], dict[_K, _Location]] = collections.defaultdict(dict)
    for name, row in rows.items():
        if row.location is not None:
            location = msgspec.json.decode(row.location, type=_Location)
            by_object[location.place, location.key][name] = location
    whole = dict(rows)
    for (place, key), locations in by_object.items():
        starts = [location.start for location in locations.values()]
        with _opened(place) as store:
            pieces = store.get_ranges(key, starts=starts, lengths=[rows[n].size for n in locations])
        for (name, location), piece in zip(locations.items(), map(bytes, pieces), strict=True):
            cut = location.body_size
            whole[name] = rows[name]._replace(body=piece[:cut], extras=piece[cut:])
    return whole


def _new_key(suffix: str) -> str:
    return f"{time.strftime('%Y-%m-%d/%H', time.gmtime())}/{secrets.token_hex(12)}.{suffix}"


@functools.lru_cache(maxsize=8)
def _store_at(place: str) -> "LocalStore | S3Store":
    from obstore.store import LocalStore, S3Store

    if not place.startswith("s3://"):
        return LocalStore(place)
    is_plain = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
    return S3Store.from_url(
        place,
        client_options={"allow_http": True} if is_plain else None,
        retry_config={"max_retries": 12, "retry_timeout": timedelta(seconds=60)},
    )


@contextmanager
def _opened(place: str, *, create: bool = False) -> Iterator["LocalStore | S3Store"]:
    if importlib.util.find_spec("obstore") is None:
        raise SetupError("--bodies needs obstore; install it with `pip install 'trawl[postgres]'`.")
    from obstore.exceptions import BaseError

    is_s3 = place.startswith("s3://")
    try:
        if create and not is_s3:
            Path(place).mkdir(parents=True, exist_ok=True)
        yield _store_at(place)
    except (BaseError, OSError) as error:
        why = shorten(str(error).partition("\n")[0].partition("<?xml")[0], 300).rstrip(":. ")
        remedy = "Check that this machine has that same folder mounted, and may write there."
        if is_s3:
            remedy = (
                "Check that the bucket exists, and AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, "
                "AWS_REGION and AWS_ENDPOINT_URL."
            )
        raise SetupError(f"The bodies in {place} cannot be used: {why}. {remedy}") from None
