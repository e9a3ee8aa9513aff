"""Answering the requests that the Fetch domain has paused."""

import base64

import msgspec

from trawl._browser.errors import broke_off
from trawl._cdp.connection import Attachment, Json
from trawl._cdp.errors import ProtocolError
from trawl._content import media
from trawl._model.errors import too_large
from trawl._model.headers import Headers
from trawl._model.request import Request, credentials_of
from trawl._net.posts import headers_to

_PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
_CHUNK = 2**20
_CALLS = ("XHR", "Fetch")
_WITHOUT_BODY = (204, 205, 301, 302, 303, 304, 307, 308)


def _entries(headers: Headers) -> list[Json]:
    return [{"name": name, "value": value} for name, value in headers.items()]


def _encoded(body: bytes) -> str:
    return base64.b64encode(body).decode()


def _decoded(data: str, reply: Json) -> bytes:
    return base64.b64decode(data) if reply.get("base64Encoded") else data.encode()


def is_attachment(headers: Headers) -> bool:
    return headers.get("content-disposition", "").lower().lstrip().startswith("attachment")


def is_for_the_renderer(headers: Headers) -> bool:
    """Anything but HTML is taken as bytes, since the browser would wrap it in a viewer."""
    html = media.is_html(media.declared_type(headers.get("content-type", "")))
    return html and not is_attachment(headers) and headers.get("content-length") != "0"


async def read_stream(attachment: Attachment, handle: str, limit: int) -> bytes:
    body = bytearray()
    try:
        while len(body) <= limit:
            chunk = await attachment.call("IO.read", handle=handle, size=_CHUNK)
            body += _decoded(chunk["data"], chunk)
            if chunk["eof"] and len(body) <= limit:
                return bytes(body)
    finally:
        attachment.post("IO.close", handle=handle)
    raise too_large(limit)


class Paused:
    def __init__(self, attachment: Attachment, event: Json) -> None:
        self._attachment = attachment
        self._event = event
        self._id = event["requestId"]
        self.url: str = event["request"]["url"]
        self.method: str = event["request"]["method"]
        self.kind: str = event["resourceType"]
        self.loader: str = event.get("networkId", "")
        self.status: int | None = event.get("responseStatusCode")
        self.is_request = self.status is None and "responseErrorReason" not in event

    @property
    def response_headers(self) -> Headers:
        fields = self._event.get("responseHeaders", ())
        return Headers((field["name"], field["value"]) for field in fields)

    @property
    def request_type(self) -> str:
        return self.request_headers.get("content-type", "")

    @property
    def request_body(self) -> bytes:
        parts = self._event["request"].get("postDataEntries", ())
        return b"".join(base64.b64decode(part.get("bytes", "")) for part in parts)

    @property
    def request_headers(self) -> Headers:
        return Headers(self._event["request"]["headers"])

    @property
    def is_compressed(self) -> bool:
        return self.response_headers.get("content-encoding", "identity").lower() != "identity"

    @property
    def has_body(self) -> bool:
        return self.status not in _WITHOUT_BODY

    @property
    def announced_length(self) -> int:
        length = self.response_headers.get("content-length", "")
        return int(length[:18]) if length.isdecimal() else 0

    def proceed(self, request: Request, *, posted: bool = False) -> None:
        changes: Json = {}
        if self.is_request and (posted or credentials_of(request).origins):
            # Headers set here do not follow a redirect: each hop is paused and judged afresh.
            if extra := headers_to(self.url, request, posted=posted):
                own = Headers(self._event["request"]["headers"])
                changes["headers"] = _entries(Headers({**own, **extra}))
            if posted:
                changes |= {"method": "POST", "postData": _encoded(request.body or b"")}
        self._attachment.post("Fetch.continueRequest", requestId=self._id, **changes)

    def proceed_unchanged(self) -> None:
        self._attachment.post("Fetch.continueRequest", requestId=self._id)

    def abort(self) -> None:
        self._attachment.post("Fetch.failRequest", requestId=self._id, errorReason="Aborted")

    def block(self) -> None:
        reason = "BlockedByClient"
        self._attachment.post("Fetch.failRequest", requestId=self._id, errorReason=reason)

    def answer_with_a_pixel(self) -> None:
        self._fulfil(200, _entries(Headers({"content-type": "image/gif"})), _PIXEL)

    def answer_with_an_empty_page(self, set_cookie: bytes = b"") -> None:
        fields = b"content-type: text/html" + (set_cookie and b"\0set-cookie: " + set_cookie)
        self._attachment.post(
            "Fetch.fulfillRequest",
            requestId=self._id,
            responseCode=200,
            binaryResponseHeaders=_encoded(fields),
            body=_encoded(b"<html>"),
        )

    def answer_as_html(self, body: bytes) -> None:
        headers = Headers({**self.response_headers, "content-type": "text/html"})
        self._fulfil(self.status or 200, _entries(headers), _encoded(body))

    def answer_with(self, body: bytes) -> None:
        """Hand the page the body that was taken."""
        self._fulfil(self.status or 200, self._event.get("responseHeaders", []), _encoded(body))

    async def take_body(self, limit: int) -> bytes:
        try:
            reply = await self._attachment.call(
                "Fetch.takeResponseBodyAsStream", requestId=self._id
            )
            return self._whole(await read_stream(self._attachment, reply["stream"], limit))
        except ProtocolError:
            raise broke_off() from None

    async def copy_body(self, limit: int) -> bytes:
        """Unlike `take_body`, it lets the response proceed, but learns the size only at the end."""
        try:
            reply = await self._attachment.call("Fetch.getResponseBody", requestId=self._id)
        except ProtocolError:
            raise broke_off() from None
        body = _decoded(reply["body"], reply)
        if len(body) > limit:
            raise too_large(limit)
        return self._whole(body)

    def _whole(self, body: bytes) -> bytes:
        # The stream ends in the same way whether or not the connection broke.
        headers = self.response_headers
        promised = headers.get("content-length", "")
        if promised.isdecimal() and not self.is_compressed:
            if len(body) < int(promised[:18]):
                raise broke_off()
        elif body and self._may_be_json(body) and _is_cut_short(body):
            raise broke_off()
        elif self.kind in _CALLS and not body and headers.get("content-encoding") == "zstd":
            # Half a block of zstd inflates to nothing.
            is_json = "json" in headers.get("content-type", "")
            if is_json and self.status == 200 and promised != "0":
                raise broke_off()
        return body

    def _may_be_json(self, body: bytes) -> bool:
        is_call = self.kind in _CALLS and body.startswith((b'{"', b"[{", b'["'))
        return is_call or "json" in self.response_headers.get("content-type", "")

    def _fulfil(self, status: int, headers: list[Json], body: str) -> None:
        self._attachment.post(
            "Fetch.fulfillRequest",
            requestId=self._id,
            responseCode=status,
            # Left to itself, Chromium refuses a status for which it knows no phrase.
            responsePhrase=self._event.get("responseStatusText") or "OK",
            responseHeaders=headers,
            body=body,
        )


def _is_cut_short(json: bytes) -> bool:
    try:
        msgspec.json.decode(json, type=msgspec.Raw)
    except (ValueError, RecursionError) as error:
        return "truncated" in str(error)
    return False
