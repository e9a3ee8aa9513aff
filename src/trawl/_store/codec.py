"""Results as the job stores them: a JSON record, and the rest packed with zstd."""

import itertools
import threading
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
import zstandard

from trawl._model.errors import Reason
from trawl._model.page import Page, PageWarning, Redirect, Resource, had_credentials
from trawl._model.request import FORM
from trawl._model.result import Change, Outcome, Result
from trawl._model.task import Task

_EXTRAS = ("captured", "resources", "evaluated", "screenshot", "pdf", "_layout")


class _StoredPage(msgspec.Struct, omit_defaults=True):
    final_url: str
    status: int
    headers: dict[str, str]
    encoding: str | None = None
    redirects: tuple[Redirect, ...] = ()
    source_encoding: str | None = None
    _ignored_params: tuple[str, ...] = ()
    warnings: tuple[PageWarning, ...] = ()
    _had_credentials: bool = False


class _Record(msgspec.Struct, omit_defaults=True):
    outcome: Outcome
    fetched_at: datetime
    reason: Reason | None = None
    error: str | None = None
    page: _StoredPage | None = None
    backend: str | None = None
    attempts: int = 0
    elapsed: float = 0.0
    items: tuple[dict[str, Any], ...] = ()
    change: Change | None = None
    diff: str | None = None
    duplicate_of: str | None = None
    _all_items: tuple[dict[str, Any], ...] | None = None  # of a duplicate, for a comparison
    _may_hide_links: bool = False


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def decode_task(spec: str) -> Task:
    return msgspec.json.decode(spec, type=Task)


def encode_result(result: Result) -> tuple[str, bytes | None, bytes | None]:
    """The record, the body and the extras."""
    page, stored = result.page, None
    if page is not None:
        headers = dict(page.headers)
        stored = _StoredPage(
            page.final_url,
            page.status,
            headers,
            page.encoding,
            page.redirects,
            page.source_encoding,
            page._ignored_params,
            page.warnings,
            had_credentials(page),
        )
    record = _Record(
        result.outcome,
        result.fetched_at,
        result.reason,
        result.error,
        stored,
        result.backend,
        result.attempts,
        result.elapsed,
        tuple(dict(item) for item in result.items),
        result.change,
        result.diff,
        result.duplicate_of,
        _may_hide_links=result._may_hide_links,
    )
    extras = {name: value for name in _EXTRAS if (value := getattr(page, name, None))}
    return (
        to_json(record),
        _compress(page.body) if page and page.body else None,
        _compress(msgspec.msgpack.encode(extras, enc_hook=dict), page.body)
        if page and extras
        else None,
    )


def as_duplicate(encoded: str, original: str, kept_items: Sequence[bool]) -> str:
    record = msgspec.json.decode(encoded, type=_Record)
    record.duplicate_of = original
    if not all(kept_items):
        record._all_items = record.items
        record.items = tuple(itertools.compress(record.items, kept_items))
    return to_json(record)


def is_good(encoded: str) -> bool:
    record = msgspec.json.decode(encoded, type=_Record)
    return record.outcome is Outcome.OK and record.page is not None and record.page.status < 300


def as_new(encoded: str) -> str:
    record = msgspec.json.decode(encoded, type=_Record)
    record.change = Change.NEW
    return to_json(record)


def change_in(encoded: str) -> tuple[Change | None, str | None]:
    record = msgspec.json.decode(encoded, type=_Record)
    return record.change, record.diff


def original_in(encoded: str) -> str | None:
    return msgspec.json.decode(encoded, type=_Record).duplicate_of


def _compress(data: bytes, body: bytes = b"") -> bytes:
    return (_new_compressor(body) if body else _this_thread.compressor).compress(data)


def _new_compressor(body: bytes = b"") -> zstandard.ZstdCompressor:
    # Without a checksum, a flipped bit can inflate to another page.
    return zstandard.ZstdCompressor(write_checksum=True, dict_data=_shared(body))


def _shared(body: bytes) -> zstandard.ZstdCompressionDict | None:
    """A layout repeats most of its body, so the extras are packed with that as their dictionary."""
    return zstandard.ZstdCompressionDict(body, zstandard.DICT_TYPE_RAWCONTENT) if body else None


class _PerThread(threading.local):
    """To set up a compressor takes as long as to pack a small page."""

    def __init__(self) -> None:
        self.compressor = _new_compressor()


_this_thread = _PerThread()


def inflated_size(packed: bytes | None) -> int:
    return zstandard.frame_content_size(packed) if packed else 0


def decode_result(
    spec: str, encoded: str, body: bytes | None, extras: bytes | None, page: Page | None = None
) -> Result:
    """`page` is the one that was encoded, if that is still at hand."""
    task, record = decode_task(spec), msgspec.json.decode(encoded, type=_Record)
    if record.page is None:
        page = None
    elif page is None or page.url != task.url:
        body = zstandard.decompress(body) if body else b""
        page = Page(
            url=task.url,
            body=body,
            backend=record.backend,
            **msgspec.structs.asdict(record.page),
            **_decode_extras(extras, body) if extras else {},
        )
    fields: dict[str, Any] = msgspec.structs.asdict(record) | {"page": page}
    fields["_variant"] = "" if task.method == "GET" else task.id
    if task.method == "POST":
        fields["_post"] = (task.content_type or FORM, task.body or b"")
    return Result(url=task.url, referrer=task.referrer, depth=task.depth, data=task.data, **fields)


def _decode_extras(packed: bytes, body: bytes) -> dict[str, Any]:
    unpacked = zstandard.ZstdDecompressor(dict_data=_shared(body)).decompress(packed)
    extras: dict[str, Any] = msgspec.msgpack.decode(unpacked)
    for name in ("captured", "resources"):
        extras[name] = tuple(Resource(**fields) for fields in extras.get(name, ()))
    return extras | {"evaluated": tuple(extras.get("evaluated", ()))}
