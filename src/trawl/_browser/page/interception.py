"""Paused requests: answering them, and keeping the responses that were asked for."""

import base64
from contextlib import suppress

import attrs
import msgspec

from trawl._browser.page.navigation import connection_broke
from trawl._cdp import Attachment, CdpError, Json
from trawl._content import media, urls
from trawl._model.credentials import Identity
from trawl._model.errors import Reason, RenderError, too_large
from trawl._model.headers import Headers
from trawl._model.page import Resource
from trawl._model.page_options import Evaluate, Fill, Press
from trawl._model.request import Request, credentials_of, headers_to, identity_of

_PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
_CHUNK = 2**20
_CALLS = ("XHR", "Fetch")
_WITHOUT_BODY = (204, 205, 301, 302, 303, 304, 307, 308)

# Recording holds a body back until it is complete, and these types may never end.
_STREAMS = ("event-stream", "x-mixed-replace", "ndjson", "stream+json", "json-seq")


class PausedRequest:
    """A request or response that the Fetch domain has paused. It waits until it is answered."""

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
    def readable_cookies(self) -> frozenset[str]:
        """The `name=value` of each that the response sets without HttpOnly."""
        fields = self._event.get("responseHeaders", ())
        cookies = (field["value"] for field in fields if field["name"].lower() == "set-cookie")
        return frozenset(one.partition(";")[0] for one in cookies if "httponly" not in one.lower())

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
                changes["headers"] = _entries(Headers({**self.request_headers, **extra}))
            if posted:
                changes |= {"method": "POST", "postData": _encoded(request.body or b"")}
        self._attachment.post("Fetch.continueRequest", requestId=self._id, **changes)

    def proceed_unchanged(self) -> None:
        self._attachment.post("Fetch.continueRequest", requestId=self._id)

    def abort(self, reason: str = "Aborted") -> None:
        self._attachment.post("Fetch.failRequest", requestId=self._id, errorReason=reason)

    def answer_with_pixel(self) -> None:
        self._fulfil(200, _entries(Headers({"content-type": "image/gif"})), _PIXEL)

    def answer_with_empty_page(self, set_cookie: bytes = b"") -> None:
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
        except CdpError:
            raise connection_broke() from None

    async def copy_body(self, limit: int) -> bytes:
        """Unlike `take_body`, it lets the response proceed, but learns the size only at the end."""
        try:
            reply = await self._attachment.call("Fetch.getResponseBody", requestId=self._id)
        except CdpError:
            raise connection_broke() from None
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
                raise connection_broke()
        elif body and self._may_be_json(body) and _is_cut_short(body):
            raise connection_broke()
        elif self.kind in _CALLS and not body and headers.get("content-encoding") == "zstd":
            # Half a block of zstd inflates to nothing.
            is_json = "json" in headers.get("content-type", "")
            if is_json and self.status == 200 and promised != "0":
                raise connection_broke()
        return body

    def _may_be_json(self, body: bytes) -> bool:
        is_call = self.kind in _CALLS and body.startswith((b'{"', b"[{", b'["'))
        return is_call or "json" in self.response_headers.get("content-type", "")

    def _fulfil(self, status: int, headers: list[Json], body: str) -> None:
        self._attachment.post(
            "Fetch.fulfillRequest",
            requestId=self._id,
            responseCode=status,
            # Without a phrase, Chromium refuses a status that it does not know.
            responsePhrase=self._event.get("responseStatusText") or "OK",
            responseHeaders=headers,
            body=body,
        )


@attrs.define
class _ResourceList:
    """Resources up to a total size. One that does not fit is dropped, and that is noted."""

    room: int
    resources: list[Resource] = attrs.Factory(list)
    overflowed: bool = False

    def add(self, resource: Resource, ignore_limit: bool = False) -> None:
        size = len(resource.body) + len(resource.request_body)
        if ignore_limit or size <= self.room:
            self.room = max(0, self.room - size)
            self.resources.append(resource)
        else:
            self.overflowed = True


class ResourceRecorder:
    """Keeps the responses that `Request.capture` and `Request.archive` ask for."""

    def __init__(self, request: Request, limit: int) -> None:
        self._request = request
        self._limit = limit
        self._captured, self._archived = _ResourceList(limit), _ResourceList(limit)

    def results(self) -> tuple[tuple[Resource, ...], tuple[Resource, ...]]:
        """What was captured, and what was archived."""
        return tuple(self._captured.resources), tuple(self._archived.resources)

    @property
    def cut(self) -> str | None:
        """What to tell the user if a response was left out."""
        if not (self._captured.overflowed or self._archived.overflowed):
            return None
        return "Not all that the page fetched is kept; raise --max-body-size."

    def wants(self, paused: PausedRequest) -> bool:
        if paused.status is None or not (self._request.archive or self.captures(paused)):
            return False
        media_type = media.declared_type(paused.response_headers.get("content-type", "")) or ""
        streams = paused.kind in ("Media", "EventSource") or media_type.endswith(_STREAMS)
        return not streams and paused.method not in ("HEAD", "OPTIONS")

    async def record(self, paused: PausedRequest) -> None:
        """Keep a response and pass it on. Raises RenderError if its body is cut short."""
        if not paused.has_body:
            self.keep(paused, b"")
            paused.proceed(self._request)
        elif paused.announced_length > self._limit:
            self._archived.overflowed = True
            paused.proceed(self._request)
        else:
            try:
                await self.keep_and_pass_on(paused)
            except RenderError as error:
                paused.abort()
                if error.reason is not Reason.TOO_LARGE:
                    raise
                self._archived.overflowed = True

    async def keep_and_pass_on(self, paused: PausedRequest, *, ignore_limit: bool = False) -> None:
        if paused.kind == "Document":
            # Chromium treats a fulfilled document as public, and denies it private hosts.
            body = await paused.copy_body(self._limit)
            paused.proceed(self._request)
        else:
            body = await paused.take_body(self._limit)
            paused.answer_with(body)
        self.keep(paused, body, ignore_limit=ignore_limit)

    def keep(self, paused: PausedRequest, body: bytes, *, ignore_limit: bool = False) -> None:
        assert paused.status is not None
        keeps_request = self._keeps_request(paused)
        resource = Resource(
            url=paused.url,
            status=paused.status,
            headers=paused.response_headers,
            body=body,
            method=paused.method,
            request_type=paused.request_headers.get("content-type", "") if keeps_request else "",
            request_body=paused.request_body if keeps_request else b"",
        )
        if self._request.archive:
            self._archived.add(resource, ignore_limit)
        if self.captures(paused):
            # The declared type is no guide: JSON often comes as text/plain or text/html.
            with suppress(ValueError, RecursionError):
                resource.json()
                self._captured.add(resource)

    def _keeps_request(self, paused: PausedRequest) -> bool:
        """False if credentials or an action may have put a secret in the request body."""
        request = self._request
        if not request.archive or paused.method == "GET":
            return False
        may_type = any(isinstance(action, Fill | Press | Evaluate) for action in request.actions)
        return (
            not (may_type or identity_of(request) != Identity())
            or paused.request_body == request.body
        )

    def captures(self, paused: PausedRequest) -> bool:
        return paused.kind in _CALLS and any(
            urls.matches_glob(glob, paused.url) for glob in self._request.capture
        )


def _entries(headers: Headers) -> list[Json]:
    return [{"name": name, "value": value} for name, value in headers.items()]


def _encoded(body: bytes) -> str:
    return base64.b64encode(body).decode()


def _decoded(data: str, reply: Json) -> bytes:
    return base64.b64decode(data) if reply.get("base64Encoded") else data.encode()


def is_attachment(headers: Headers) -> bool:
    return headers.get("content-disposition", "").lower().lstrip().startswith("attachment")


def is_renderable(headers: Headers) -> bool:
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


def _is_cut_short(json: bytes) -> bool:
    try:
        msgspec.json.decode(json, type=msgspec.Raw)
    except (ValueError, RecursionError) as error:
        return "truncated" in str(error)
    return False
