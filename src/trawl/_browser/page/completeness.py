"""Noticing a page whose body was cut short, or whose scripts were lost."""

import functools
import re
from contextlib import aclosing, suppress

import attrs
import trio

from trawl._browser.page.interception import Paused
from trawl._browser.page.navigation import broke_off
from trawl._cdp import Attachment, CdpError, Json
from trawl._config.settings import RendererSettings
from trawl._content import urls
from trawl._content.text import shorten
from trawl._content.urls import origin_of
from trawl._model.errors import GATEWAY_ERRORS, Reason, RenderError
from trawl._model.renderer import DEFAULT_TIMEOUT, Gate
from trawl._net.connection import Connection
from trawl._net.guard import endpoint_of
from trawl._net.relay import Relay, Tap

# SECTION: Noticing a document or a file that is cut short, where Chromium does not tell.
#
# Over plain HTTP the relay reads along, and knows. Under TLS it cannot, so a body that does not
# show
# that it is whole is fetched a second time, by trawl's own client.

_END_OF_HTML = "</(?:body|html)>"
_SPELLS_OUT_TAGS = re.compile(r"</head>|<body\b", re.IGNORECASE)
_ROOT_OF_XML = re.compile(rb"<([A-Za-z_][\w:.-]*)")
_ENDS_OF_FILES = (b"%%EOF", b"IEND\xaeB`\x82")  # PDF and PNG


class TruncationCheck:
    """For the main frame of one page load. Its checks raise RenderError for a cut body."""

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

    async def check_document(self, paused: Paused, size: int) -> None:
        """Once it has loaded. Chromium itself reports a cut in the framing."""
        if tap := self._taps.get(paused.url):
            if await tap.was_cut_short():
                raise await self._cut_short()
        elif paused.is_compressed and await self._lacks_its_end(paused, size):
            again = await self._fetch_again(paused) or b""
            if len(again) > size and (
                not size or re.search(_END_OF_HTML.encode(), again, re.IGNORECASE)
            ):
                raise await self._cut_short()

    async def whole_file(self, paused: Paused, body: bytes) -> bytes:
        if tap := self._taps.get(paused.url):
            if await tap.was_cut_short():
                raise await self._cut_short()
        elif not _is_plainly_whole(paused, body):
            return await self._fetch_again(paused) or body
        return body

    async def _cut_short(self) -> RenderError:
        # Chromium may have cached it, and would show it to the retry.
        await self._attachment.call("Network.clearBrowserCache")
        return broke_off()

    async def _lacks_its_end(self, paused: Paused, size: int) -> bool:
        """Minified HTML may leave out its closing tags, but then those of its head too."""
        if not size:
            return True
        call = functools.partial(self._attachment.call, requestId=paused.loader)
        with suppress(CdpError):  # it was too large to be kept
            found = await call("Network.searchInResponseBody", query=_END_OF_HTML, isRegex=True)
            if not found["result"]:
                source = (await call("Network.getResponseBody"))["body"]
                return not source.rstrip().endswith(">") or bool(_SPELLS_OUT_TAGS.search(source))
        return False

    async def _fetch_again(self, paused: Paused) -> bytes | None:
        """The whole body, or None if the site will not give the same answer in good time."""
        relay, settings = self._relay, self._settings
        if relay is None or self._began is None or paused.method != "GET":
            return None
        left = self._began + 0.8 * (settings.timeout or DEFAULT_TIMEOUT) - trio.current_time()
        dial = functools.partial(relay.dialer.dial, trusted=relay.trusted, http=False)
        connection = Connection(urls.origin_of(paused.url), dial, insecure=settings.insecure)
        is_same = False
        try:
            await self._gate.check(paused.url)
            with trio.move_on_after(max(0, left)):
                async with (
                    aclosing(connection),
                    connection.send(paused.url, paused.request_headers) as reply,
                ):
                    kinds = {
                        h.get("content-type") for h in (reply.headers, paused.response_headers)
                    }
                    if is_same := reply.status == paused.status and len(kinds) == 1:
                        return await reply.read(settings.max_body_size)
        except RenderError as error:
            if error.reason is Reason.CONNECT and (is_same or error.unreachable):
                raise await self._cut_short() from None
        return None


def _is_plainly_whole(paused: Paused, body: bytes) -> bool:
    headers = paused.response_headers
    kind, end = headers.get("content-type", ""), body[-256:].rstrip()
    if headers.get("content-length") == "0" or (
        paused.announced_length and not paused.is_compressed
    ):
        return True
    if "xml" in kind and (root := _ROOT_OF_XML.search(body, 0, 4096)):
        return end.endswith(b"</%b>" % root[1])
    # `Paused.take_body` has refused JSON that is cut.
    return ("json" in kind and end.endswith((b"}", b"]"))) or end.endswith(_ENDS_OF_FILES)


# SECTION: Noticing that a page lacks scripts, styles or data because its server went away.

PROBE_TIMEOUT = 2.0
_MOST_PROBES = 4

_STATIC, _CALLS = ("Script", "Stylesheet"), ("XHR", "Fetch")
_NO_CONNECTION = "net::ERR_SOCKS_CONNECTION_FAILED"  # the relay knows why
_BROKEN = (
    "net::ERR_CONNECTION_",
    "net::ERR_EMPTY_RESPONSE",
    "net::ERR_CONTENT_LENGTH_MISMATCH",
    "net::ERR_INCOMPLETE_CHUNKED_ENCODING",
    "net::ERR_HTTP2_PROTOCOL_ERROR",
    "net::ERR_SOCKET_NOT_CONNECTED",
)


@attrs.frozen
class _Subrequest:
    method: str
    url: str
    kind: str


class LostResources:
    """One document's requests to its own origin that lost their connection or got a gateway error.

    Some pages always have one. So it fails the page only if the site is down, or if the same
    resource loads when it is asked for again.
    """

    def __init__(self, url: str, relay: Relay | None) -> None:
        self._url = url
        self._prefix = f"{origin_of(url)}/" if url.startswith("http") else None
        self._relay = relay
        self._pending: dict[str, _Subrequest] = {}
        self._broken: dict[str, _Subrequest] = {}  # by URL
        self._gateway_errors: dict[str, _Subrequest] = {}

    def started(self, request_id: str, method: str, url: str, kind: str) -> None:
        self._pending.pop(request_id, None)  # a redirect may leave the origin
        if self._prefix and url.startswith(self._prefix) and kind in (*_STATIC, *_CALLS):
            self._pending[request_id] = _Subrequest(method, url, kind)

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
        if not (lost := [*self._broken, *self._gateway_errors]):
            return
        # The site is asked first: an outage that ends in between then shows in the resources.
        with trio.move_on_after(PROBE_TIMEOUT):
            if await self._is_host_down():
                raise _lost(lost[0], unreachable=True)
            if self._gateway_errors:
                document = await _load(attachment, frame_id, self._url)
                if document.get("httpStatusCode") in GATEWAY_ERRORS:
                    raise _lost(lost[0], unreachable=False)
        repeatable = [
            *(url for url, request in self._broken.items() if request.kind in _STATIC),
            *(url for url, request in self._gateway_errors.items() if request.method == "GET"),
        ]
        with trio.move_on_after(PROBE_TIMEOUT):
            for url in repeatable[:_MOST_PROBES]:
                if (await _load(attachment, frame_id, url)).get("success"):
                    raise _lost(url, unreachable=False)

    async def _is_host_down(self) -> bool:
        if (relay := self._relay) is None:
            return False
        try:
            dialling = relay.dialer.dial(*endpoint_of(self._url), trusted=relay.trusted, http=False)
            await trio.aclose_forcefully(await dialling)
        except RenderError as error:
            return error.unreachable
        return False


async def _load(attachment: Attachment, frame_id: str, url: str) -> Json:
    """GET a URL with the page's cookies. Returns how that went, and drops the body."""
    options = {"disableCache": True, "includeCredentials": True}
    with suppress(CdpError):
        reply = await attachment.call(
            "Network.loadNetworkResource", frameId=frame_id, url=url, options=options
        )
        resource: Json = reply["resource"]
        if stream := resource.get("stream"):
            attachment.post("IO.close", handle=stream)
        return resource
    return {}


def _lost(url: str, *, unreachable: bool) -> RenderError:
    name = shorten(url.partition("?")[0], 100)  # a query may hold a token
    message = f"The connection or the site's gateway failed while the page was loading {name}."
    error = RenderError(Reason.CONNECT, message, unreachable=unreachable)
    error.unsent = False
    return error
