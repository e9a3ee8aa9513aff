"""Noticing that a page lacks scripts, styles or data because its server went away."""

from contextlib import suppress

import trio

from trawl._cdp.connection import Attachment
from trawl._cdp.errors import ProtocolError
from trawl._content.text import shorten
from trawl._content.urls import origin_of
from trawl._model.errors import Reason, RenderError
from trawl._net.guard import endpoint_of
from trawl._net.relay import Relay

PROBE_TIMEOUT = 2.0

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


class LostResources:
    """One document's requests to its own origin that failed with their connection.

    Some pages always have one. So it fails the page only if the host is down, or if the same
    script or style sheet loads when it is asked for again.
    """

    def __init__(self, url: str, relay: Relay | None) -> None:
        self._url = url
        self._prefix = f"{origin_of(url)}/" if url.startswith("http") else None
        self._relay = relay
        self._pending: dict[str, tuple[str, str]] = {}
        self._lost: dict[str, str] = {}  # the latest URL of each kind

    def started(self, request_id: str, url: str, kind: str) -> None:
        self._pending.pop(request_id, None)  # a redirect may leave the origin
        if self._prefix and url.startswith(self._prefix) and kind in (*_STATIC, *_CALLS):
            self._pending[request_id] = (kind, url)

    def ended(self, request_id: str, code: str = "") -> RenderError | None:
        """Returns the page's failure, if no connection could be made for this request."""
        if (request := self._pending.pop(request_id, None)) is None:
            return None
        kind, url = request
        cause = self._relay.failure_at(url) if self._relay and code == _NO_CONNECTION else None
        if isinstance(cause, RenderError) and cause.reason in (Reason.CONNECT, Reason.DNS):
            return _lost(url, unreachable=cause.unreachable)
        if code == "net::ERR_CONNECTION_REFUSED":  # in a browser elsewhere
            return _lost(url, unreachable=True)
        if code.startswith(_BROKEN):
            self._lost[kind] = url
        return None

    async def check(self, attachment: Attachment, frame_id: str) -> None:
        """Raises RenderError if another attempt may give more of the page."""
        if not self._lost:
            return
        with trio.move_on_after(PROBE_TIMEOUT):
            if await self._is_host_down():
                raise _lost(next(iter(self._lost.values())), unreachable=True)
            for url in filter(None, map(self._lost.get, _STATIC)):
                if await _loads(attachment, frame_id, url):
                    raise _lost(url, unreachable=False)

    async def _is_host_down(self) -> bool:
        if (relay := self._relay) is None:
            return False
        try:
            dialling = relay.dialler.dial(
                *endpoint_of(self._url), trusted=relay.trusted, http=False
            )
            await trio.aclose_forcefully(await dialling)
        except RenderError as error:
            return error.unreachable
        return False


async def _loads(attachment: Attachment, frame_id: str, url: str) -> bool:
    options = {"disableCache": True, "includeCredentials": True}
    with suppress(ProtocolError):
        reply = await attachment.call(
            "Network.loadNetworkResource", frameId=frame_id, url=url, options=options
        )
        if stream := reply["resource"].get("stream"):
            attachment.post("IO.close", handle=stream)
        return bool(reply["resource"]["success"])
    return False


def _lost(url: str, *, unreachable: bool) -> RenderError:
    name = shorten(url.partition("?")[0], 100)  # a query may hold a token
    message = f"The connection failed while the page was loading {name}."
    error = RenderError(Reason.CONNECT, message, unreachable=unreachable)
    error.unsent = False
    return error
