"""Detecting an incomplete page: a truncated body, or scripts, styles and data that were lost."""

import functools
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress

import attrs
import trio

from trawl._browser.page.interception import PausedRequest
from trawl._browser.page.navigation import connection_broke
from trawl._cdp import Attachment, CdpError, Json
from trawl._config.settings import RendererSettings
from trawl._content.text import shorten
from trawl._content.urls import origin_of
from trawl._model.errors import GATEWAY_ERRORS, Reason, RenderError
from trawl._model.headers import Headers
from trawl._model.renderer import DEFAULT_TIMEOUT, Gate
from trawl._model.request import Request, headers_for
from trawl._net.connection import Connection, Response
from trawl._net.guard import endpoint_of
from trawl._net.relay import Relay, Tap

_END_OF_HTML = "</(?:body|html)>"
_OPTIONAL_TAGS = re.compile(r"</head>|<body\b", re.IGNORECASE)
_ROOT_OF_XML = re.compile(rb"<([A-Za-z_][\w:.-]*)")
_ENDS_OF_FILES = (b"%%EOF", b"IEND\xaeB`\x82")  # PDF and PNG

PROBE_TIMEOUT = 2.0
_MOST_PROBES = 4

_STATIC, _CALLS = ("Script", "Stylesheet"), ("XHR", "Fetch")
_NO_CONNECTION = "net::ERR_SOCKS_CONNECTION_FAILED"  # the relay knows the cause
_BROKEN = (
    "net::ERR_CONNECTION_",
    "net::ERR_EMPTY_RESPONSE",
    "net::ERR_CONTENT_LENGTH_MISMATCH",
    "net::ERR_INCOMPLETE_CHUNKED_ENCODING",
    "net::ERR_HTTP2_PROTOCOL_ERROR",
    "net::ERR_SOCKET_NOT_CONNECTED",
)


class TruncationCheck:
    """Raises RenderError for a main-frame body that was cut short without Chromium saying so.

    Over plain HTTP the relay reads the response too, and knows. Under TLS it cannot, so a body that
    does not look complete is fetched a second time, by trawl's own client.
    """

    def __init__(
        self, attachment: Attachment, relay: Relay | None, gate: Gate, settings: RendererSettings
    ) -> None:
        self._attachment = attachment
        self._relay = relay
        self._gate = gate
        self._settings = settings
        self._taps: dict[str, Tap] = {}
        self._began: float | None = None

    def expect(self, url: str) -> None:
        """Call it before the request goes out."""
        self._began = self._began or trio.current_time()
        if self._relay is not None and url.startswith("http:"):
            self._relay.tap = self._taps[url] = Tap(url, self._settings.max_body_size)

    async def check_document(self, paused: PausedRequest, size: int) -> None:
        """Call it once the document has loaded. Chromium itself reports broken HTTP framing."""
        if tap := self._taps.get(paused.url):
            if await tap.was_cut_short():
                raise await self._cut_short()
        elif paused.is_compressed and await self._lacks_end_tags(paused, size):
            again = await self._fetch_again(paused) or b""
            if len(again) > size and (
                not size or re.search(_END_OF_HTML.encode(), again, re.IGNORECASE)
            ):
                raise await self._cut_short()

    async def complete_file(self, paused: PausedRequest, body: bytes) -> bytes:
        if tap := self._taps.get(paused.url):
            if await tap.was_cut_short():
                raise await self._cut_short()
        elif not _looks_complete(paused, body):
            return await self._fetch_again(paused) or body
        return body

    async def _cut_short(self) -> RenderError:
        # Chromium may have cached it, and would show it to the retry.
        await self._attachment.call("Network.clearBrowserCache")
        return connection_broke()

    async def _lacks_end_tags(self, paused: PausedRequest, size: int) -> bool:
        """Minified HTML may leave out its closing tags, but then it leaves out `</head>` too."""
        if not size:
            return True
        call = functools.partial(self._attachment.call, requestId=paused.loader)
        with suppress(CdpError):  # it was too large to be kept
            found = await call("Network.searchInResponseBody", query=_END_OF_HTML, isRegex=True)
            if not found["result"]:
                source = (await call("Network.getResponseBody"))["body"]
                return not source.rstrip().endswith(">") or bool(_OPTIONAL_TAGS.search(source))
        return False

    async def _fetch_again(self, paused: PausedRequest) -> bytes | None:
        """The whole body, or None if the site does not repeat its response in time."""
        relay, settings = self._relay, self._settings
        if relay is None or self._began is None or paused.method != "GET":
            return None
        left = self._began + 0.8 * (settings.timeout or DEFAULT_TIMEOUT) - trio.current_time()
        is_same = False
        try:
            await self._gate.check(paused.url)
            with trio.move_on_after(max(0, left)):
                async with _get(relay, settings, paused.url, paused.request_headers) as reply:
                    kinds = {
                        h.get("content-type") for h in (reply.headers, paused.response_headers)
                    }
                    if is_same := reply.status == paused.status and len(kinds) == 1:
                        return await reply.read(settings.max_body_size)
        except RenderError as error:
            if error.reason is Reason.CONNECT and (is_same or error.unreachable):
                raise await self._cut_short() from None
        return None


@attrs.frozen
class _Subrequest:
    method: str
    url: str
    kind: str
    headers: Mapping[str, str] = attrs.field(eq=False)  # without cookies and credentials


class LostResources:
    """One document's requests to its own origin that lost their connection or got a gateway error.

    Some pages always have one. So it fails the page only if the site is down, or if the same
    resource loads when it is asked for again.
    """

    def __init__(
        self, url: str, request: Request, relay: Relay | None, settings: RendererSettings
    ) -> None:
        self._url = url
        self._prefix = f"{origin_of(url)}/" if url.startswith("http") else None
        self._request = request
        self._relay = relay
        self._settings = settings
        self._pending: dict[str, _Subrequest] = {}
        self._broken: dict[str, _Subrequest] = {}  # by URL
        self._gateway_errors: dict[str, _Subrequest] = {}

    def started(self, request_id: str, sent: Json, kind: str) -> None:
        self._pending.pop(request_id, None)  # a redirect may leave the origin
        url = sent["url"]
        if self._prefix and url.startswith(self._prefix) and kind in (*_STATIC, *_CALLS):
            self._pending[request_id] = _Subrequest(sent["method"], url, kind, sent["headers"])

    def answered(self, request_id: str, status: int) -> None:
        if (request := self._pending.get(request_id)) is None:
            return
        if status in GATEWAY_ERRORS:
            self._gateway_errors[request.url] = request
        elif self._gateway_errors.get(request.url) == request:  # the page itself tried again
            del self._gateway_errors[request.url]

    def ended(self, request_id: str, code: str = "") -> RenderError | None:
        """Returns the page's failure, if no connection could be made for this request."""
        if (request := self._pending.pop(request_id, None)) is None:
            return None
        url = request.url
        cause = self._relay.failure_at(url) if self._relay and code == _NO_CONNECTION else None
        if isinstance(cause, RenderError) and cause.reason in (Reason.CONNECT, Reason.DNS):
            return _lost(url, unreachable=cause.unreachable)
        if code == "net::ERR_CONNECTION_REFUSED":  # in a remote browser
            return _lost(url, unreachable=True)
        if code.startswith(_BROKEN):
            self._broken[url] = request
        return None

    async def check(self, attachment: Attachment, frame_id: str) -> None:
        """Raises RenderError if another attempt may give more of the page."""
        if not (lost := [*self._broken.values(), *self._gateway_errors.values()]):
            return
        # The site is asked first: an outage that ends in between then shows in the resources.
        with trio.move_on_after(PROBE_TIMEOUT):
            if await self._is_host_down():
                raise _lost(lost[0].url, unreachable=True)
            if self._gateway_errors:
                agent = Headers(lost[0].headers).get("user-agent", "")
                headers = {"user-agent": agent, "accept": "text/html,*/*"}
                if await self._status(attachment, frame_id, self._url, headers) in GATEWAY_ERRORS:
                    raise _lost(lost[0].url, unreachable=False)
        repeatable = [
            *(one for one in self._broken.values() if one.kind in _STATIC),
            *(one for one in self._gateway_errors.values() if one.method == "GET"),
        ]
        with trio.move_on_after(PROBE_TIMEOUT):
            for one in repeatable[:_MOST_PROBES]:
                if 200 <= await self._status(attachment, frame_id, one.url, one.headers) < 300:
                    raise _lost(one.url, unreachable=False)

    async def _status(
        self, attachment: Attachment, frame_id: str, url: str, headers: Mapping[str, str]
    ) -> int:
        """GET a URL as the page would. Returns the status, or 0 if there is no whole response.

        Chromium's own loader omits the request's credentials and obeys the page's `connect-src`,
        so it serves only for a remote browser, whose network trawl cannot reach.
        """
        with suppress(CdpError, RenderError):
            if self._relay is None:
                return await _status_in_browser(attachment, frame_id, url)
            cookies = (await attachment.call("Network.getCookies", urls=[url]))["cookies"]
            fields = {"accept": "*/*", **Headers(headers)}
            if cookies:
                fields["cookie"] = "; ".join(f"{c['name']}={c['value']}" for c in cookies)
            fields |= headers_for(self._request, url)
            async with _get(self._relay, self._settings, url, fields) as reply:
                await reply.read(self._settings.max_body_size)
                return reply.status
        return 0

    async def _is_host_down(self) -> bool:
        if (relay := self._relay) is None:
            return False
        try:
            dialling = relay.dialer.dial(*endpoint_of(self._url), trusted=relay.trusted, http=False)
            await trio.aclose_forcefully(await dialling)
        except RenderError as error:
            return error.unreachable
        return False


def _looks_complete(paused: PausedRequest, body: bytes) -> bool:
    headers = paused.response_headers
    kind, end = headers.get("content-type", ""), body[-256:].rstrip()
    if headers.get("content-length") == "0" or (
        paused.announced_length and not paused.is_compressed
    ):
        return True
    if "xml" in kind and (root := _ROOT_OF_XML.search(body, 0, 4096)):
        return end.endswith(b"</%b>" % root[1])
    # `PausedRequest.take_body` has refused JSON that is cut.
    return ("json" in kind and end.endswith((b"}", b"]"))) or end.endswith(_ENDS_OF_FILES)


@asynccontextmanager
async def _get(
    relay: Relay, settings: RendererSettings, url: str, headers: Mapping[str, str]
) -> AsyncIterator[Response]:
    """A GET by trawl's own client, through the session's proxy and guard. No redirects."""
    dial = functools.partial(relay.dialer.dial, trusted=relay.trusted, http=False)
    connection = Connection(origin_of(url), dial, insecure=settings.insecure)
    async with aclosing(connection), connection.send(url, headers) as reply:
        yield reply


async def _status_in_browser(attachment: Attachment, frame_id: str, url: str) -> int:
    options = {"disableCache": True, "includeCredentials": True}
    reply = await attachment.call(
        "Network.loadNetworkResource", frameId=frame_id, url=url, options=options
    )
    if stream := reply["resource"].get("stream"):
        attachment.post("IO.close", handle=stream)
    status = int(reply["resource"].get("httpStatusCode", 0))
    return status if reply["resource"]["success"] or status >= 400 else 0


def _lost(url: str, *, unreachable: bool) -> RenderError:
    name = shorten(url.partition("?")[0], 100)  # a query may hold a token
    message = f"The connection or the site's gateway failed while the page was loading {name}."
    error = RenderError(Reason.CONNECT, message, unreachable=unreachable)
    error.unsent = False
    return error
