"""WARC 1.1. Whatever is not as the site sent it says so in a Trawl-Content field."""

import hashlib
import http.client
import io
import re
import string
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from trawl._model.identity import VERSION
from trawl._model.page import Page, Resource
from trawl._model.result import Result
from trawl._outputs.columns import Columns, Record, Write
from trawl._outputs.jsonl import encode_line
from trawl._outputs.record import Layout

_REMEMBERED = 100_000
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# These describe the bytes on the wire, and a body is stored inflated.
_FRAMING = ("content-encoding", "content-length", "transfer-encoding")


def shape(layout: Layout, result: Result) -> Record:
    return layout.record(result) | {"result": result}


def _ascii(text: str, also: str = "") -> str:
    return quote(text, safe=string.punctuation + also, errors="replace")


def _address(url: str) -> str:
    return _ascii(url.partition("#")[0])


class _Archive:
    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self._date = ""
        self._written: dict[bytes, str] = {}  # the least recently met comes first

    def add(self, record: Record) -> None:
        result: Result = record.pop("result")
        self._date = f"{result.fetched_at:%Y-%m-%dT%H:%M:%SZ}"
        if result.page is not None:
            self._add_page(result.page)
        url = result.url if result.url.startswith(("http://", "https://")) else ""
        self._write("metadata", url, encode_line(record), "application/json", label="record")

    def _add_page(self, page: Page) -> None:
        sent = [r for r in (*page.resources, *page.captured) if r.url.startswith("http")]
        known = {(_address(response.url), response.status) for response in sent}
        targets = [hop.url for hop in page.redirects[1:]] + [page.final_url]
        for hop, target in zip(page.redirects, targets, strict=False):
            if 300 <= hop.status < 400 and (_address(hop.url), hop.status) not in known:
                headers = {"location": target}
                response = Resource(url=hop.url, status=hop.status, headers=headers, body=b"")
                self._add_response(response, label="reconstructed-redirect")
        ids = {(_address(r.url), r.status): self._add_response(r) for r in sent}
        source = ids.get((_address(page.final_url), page.status))
        if page.html is not None and page.encoding is not None:
            self._write(
                "conversion" if source else "resource",
                page.final_url,
                page.html.encode(),
                f"{page.content_type}; charset=utf-8",
                label="rendered-dom",
                refers_to=source,
            )
        elif source is None:
            url, status = page.final_url, page.status
            self._add_response(
                Resource(url=url, status=status, headers=page.headers, body=page.body)
            )

    def _add_response(self, response: Resource, label: str | None = None) -> str:
        from warcio.statusandheaders import StatusAndHeaders

        identity = (response.url, response.status, response.headers.get("location"))
        key = hashlib.sha256(ascii(identity).encode() + response.body).digest()
        if (record_id := self._written.pop(key, None)) is None:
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
        self._written[key] = record_id
        if len(self._written) > _REMEMBERED:
            del self._written[next(iter(self._written))]
        return record_id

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
    ) -> str:
        fields = {"WARC-Date": self._date, "WARC-Refers-To": refers_to, "Trawl-Content": label}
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
