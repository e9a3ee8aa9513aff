"""WARC 1.1. Whatever is not as the site sent it says so in a Trawl-Content field.

A replay tool such as pywb serves any record whose target is the URL that it is asked for, whatever
the record's type. So what only describes a response has a URN for its target.
"""

import hashlib
import http.client
import io
import re
import string
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import attrs
import cachetools

from trawl._content import media
from trawl._model.page import Page, Redirect, Resource
from trawl._model.result import Result, post_of
from trawl._model.version import VERSION
from trawl._outputs.jsonl import encode_line
from trawl._outputs.record import Columns, Layout, Record, Write

_REMEMBERED = 100_000
_DOM = "rendered-dom"
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# These describe the bytes on the wire, and a body is stored inflated.
_FRAMING = ("content-encoding", "content-length", "transfer-encoding")


def shape(layout: Layout, result: Result) -> Record:
    return layout.record(result) | {"result": result}


def _ascii(text: str, also: str = "") -> str:
    return quote(text, safe=string.punctuation + also, errors="replace")


def _address(url: str) -> str:
    return _ascii(url.partition("#")[0])


def _key(response: Resource) -> tuple[str, int]:
    return _address(response.url), response.status


def _urn(label: str, url: str) -> str:
    return f"urn:trawl:{label}:{url}"


def _chain(page: Page, post: tuple[str, bytes] | None) -> list[Resource]:
    """The responses on the way to a page and its own, as far as the page itself tells."""
    hops = page.redirects
    if not hops and _address(page.url) != _address(page.final_url):
        hops = (Redirect(page.url, 200),)  # a script moved it
    targets = [hop.url for hop in hops[1:]] + [page.final_url]
    chain = [
        Resource(url=hop.url, status=hop.status, headers={"location": target}, body=b"")
        for hop, target in zip(hops, targets, strict=False)
    ]
    chain += [
        Resource(url=page.final_url, status=page.status, headers=page.headers, body=page.body)
    ]
    for index, response in enumerate(chain):
        if post is None:
            break
        chain[index] = attrs.evolve(
            response, method="POST", request_type=post[0], request_body=post[1]
        )
        if response.status not in (307, 308):  # any other redirect turns a POST into a GET
            break
    return chain


def _source_of(page: Page) -> Resource | None:
    """The document that was rendered. A script may have changed its URL since."""
    documents = (
        response
        for response in page.resources
        if response.status == page.status
        and media.is_html(media.declared_type(response.headers.get("content-type", "")))
        and Redirect(response.url, response.status) not in page.redirects
    )
    return next(documents, None)


class _Archive:
    """Turns results into records. A response that many pages share is written once."""

    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self._date = ""
        self._record_ids = cachetools.LRUCache[bytes, str](_REMEMBERED)

    def add(self, record: Record) -> None:
        result: Result = record.pop("result")
        self._date = f"{result.fetched_at:%Y-%m-%dT%H:%M:%SZ}"
        if result.page is not None:
            self._add_page(result.page, post_of(result))
        has_url = result.url.startswith(("http://", "https://"))
        target = _urn("record", result.url) if has_url else ""
        self._write("metadata", target, encode_line(record), "application/json", label="record")

    def _add_page(self, page: Page, post: tuple[str, bytes] | None) -> None:
        sent = [r for r in (*page.resources, *page.captured) if r.url.startswith("http")]
        known = {_key(response) for response in sent}
        *hops, last = _chain(page, post)
        source = _key(last) if _key(last) in known else None
        if source is None and (moved := _source_of(page)):
            source = _key(moved)
        for hop in hops:
            if _key(hop) not in known and (page.redirects or source is None):
                # Only a 3xx leads a replay on from a page that a refresh or a script left.
                status = hop.status if 300 <= hop.status < 400 else 302
                self._add_response(attrs.evolve(hop, status=status), "reconstructed-redirect")
        ids: dict[tuple[str, int], str] = {}
        for response in sent:  # a document comes before what it fetches from its own URL
            ids.setdefault(_key(response), self._add_response(response))
        if page.html is not None and page.encoding is not None:
            dom, kind = page.html.encode(), f"{page.content_type}; charset=utf-8"
            if source is None:
                record_id = self._write("resource", last.url, dom, kind, label=_DOM)
                self._add_request(last, record_id)
            else:
                target = _urn(_DOM, last.url)
                self._write("conversion", target, dom, kind, label=_DOM, refers_to=ids[source])
        elif _key(last) not in known:
            self._add_response(last)

    def _add_response(self, response: Resource, label: str | None = None) -> str:
        from warcio.statusandheaders import StatusAndHeaders

        location = response.headers.get("location")
        identity = (response.url, response.method, response.request_body, response.status, location)
        key = hashlib.sha256(ascii(identity).encode() + response.body).digest()
        if (record_id := self._record_ids.get(key)) is None:
            fields = [
                (name, _ascii(line, " "))
                for name, value in response.headers.items()
                if name not in _FRAMING and _TOKEN.fullmatch(name)
                for line in value.split("\n")  # how Chromium joins repeated fields
            ]
            fields.append(("content-length", str(len(response.body))))
            status = f"{response.status} {http.client.responses.get(response.status, 'Unknown')}"
            head = StatusAndHeaders(status, fields, protocol="HTTP/1.1")
            record_id = self._write("response", response.url, response.body, head=head, label=label)
            self._add_request(response, record_id)
            self._record_ids[key] = record_id
        return record_id

    def _add_request(self, response: Resource, record_id: str) -> None:
        """A response that no request follows is replayed as the answer to a GET."""
        from warcio.statusandheaders import StatusAndHeaders

        if response.method == "GET":
            return
        url, body = urlsplit(_address(response.url)), response.request_body
        target = url._replace(scheme="", netloc="").geturl()
        fields = {
            "host": url.netloc,
            "content-type": _ascii(response.request_type, " "),
            "content-length": str(len(body)),
        }
        given = [field for field in fields.items() if field[1]]
        head = StatusAndHeaders(f"{target} HTTP/1.1", given, protocol=response.method)
        label = "reconstructed-request"
        self._write("request", response.url, body, head=head, label=label, concurrent_to=record_id)

    def _write(
        self,
        kind: str,
        url: str,
        body: bytes,
        content_type: str = "",
        *,
        head: object = None,
        label: str | None,
        refers_to: str | None = None,
        concurrent_to: str | None = None,
    ) -> str:
        fields = {
            "WARC-Date": self._date,
            "WARC-Refers-To": refers_to,
            "WARC-Concurrent-To": concurrent_to,
            "Trawl-Content": label,
        }
        record = self._writer.create_warc_record(
            _address(url),
            kind,
            payload=io.BytesIO(body),
            length=len(body),
            warc_content_type=content_type,
            warc_headers_dict={name: value for name, value in fields.items() if value},
            http_headers=head,
        )
        self._writer.write_record(record)
        return str(record.rec_headers.get_header("WARC-Record-ID"))


@contextmanager
def open_warc(path: Path, columns: Columns, *, compress: bool = False) -> Iterator[Write]:
    from warcio.warcwriter import WARCWriter

    with path.open("wb") as file:
        writer = WARCWriter(file, gzip=compress, warc_version="1.1")
        about = {"software": f"trawl/{VERSION}", "format": "WARC File Format 1.1"}
        writer.write_record(writer.create_warcinfo_record(_ascii(path.name, " "), about))
        yield _Archive(writer).add
