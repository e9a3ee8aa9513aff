"""Two ways to carry whole messages to and from a browser."""

import collections
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urlsplit

import trio

from trawl._cdp.errors import Gone

if TYPE_CHECKING:
    from trio_websocket import WebSocketConnection

CONNECT_TIMEOUT = 15.0
_READ_SIZE = 2**18


class Transport(Protocol):
    """Both methods raise Gone once the link is down."""

    async def send(self, message: bytes) -> None: ...

    async def receive(self) -> bytes: ...


class PipeTransport:
    """Messages that each end in a NUL byte, as --remote-debugging-pipe speaks them."""

    def __init__(self, sending: trio.abc.SendStream, receiving: trio.abc.ReceiveStream) -> None:
        self._sending = sending
        self._receiving = receiving
        self._whole: collections.deque[bytes] = collections.deque()
        self._partial: list[bytes] = []

    async def send(self, message: bytes) -> None:
        try:
            await self._sending.send_all(message + b"\0")
        except trio.BrokenResourceError:
            raise Gone("the browser exited") from None

    async def receive(self) -> bytes:
        while not self._whole:
            data = bytes(await self._receiving.receive_some(_READ_SIZE))
            if not data:
                raise Gone("the browser exited")
            *ends, rest = data.split(b"\0")
            for end in ends:
                self._whole.append(b"".join([*self._partial, end]))
                self._partial.clear()
            self._partial.append(rest)
        return self._whole.popleft()


class _WebSocketTransport:
    def __init__(self, socket: "WebSocketConnection", closed: type[Exception]) -> None:
        self._socket = socket
        self._closed = closed

    async def send(self, message: bytes) -> None:
        try:
            await self._socket.send_message(message.decode())
        except self._closed:
            raise Gone("the link to the browser dropped") from None

    async def receive(self) -> bytes:
        try:
            message = await self._socket.get_message()
        except self._closed:
            raise Gone("the link to the browser dropped") from None
        return message.encode() if isinstance(message, str) else message


@asynccontextmanager
async def open_websocket(address: str) -> AsyncIterator[Transport]:
    """Connect to ws://…, or to the browser that http://host:port names."""
    import trio_websocket

    url = await _discover(address) if address.startswith("http") else address
    connected = False
    try:
        async with trio_websocket.open_websocket_url(
            url,
            max_message_size=2**29,
            receive_buffer_size=_READ_SIZE,
            message_queue_size=64,
            connect_timeout=CONNECT_TIMEOUT,
            disconnect_timeout=1,
        ) as socket:
            connected = True
            yield _WebSocketTransport(socket, trio_websocket.ConnectionClosed)
    except trio_websocket.DisconnectionTimeout:
        pass
    except (trio_websocket.HandshakeError, OSError, ValueError) as error:
        if connected:
            raise
        raise Gone(_why_not(error)) from None


def _why_not(error: Exception) -> str:
    # The errors' own messages are empty, or hold the address, which may carry a token.
    if status := getattr(error, "status_code", None):
        return f"it answered with HTTP {status}"
    return "it did not answer" if "Timeout" in type(error).__name__ else "nothing is listening"


async def _discover(address: str) -> str:
    import httpx

    given = urlsplit(address)
    version = given._replace(path=given.path.rstrip("/") + "/json/version").geturl()
    # Chromium refuses any Host but an IP address or localhost.
    headers = {"host": "localhost"} if given.scheme == "http" else {}
    try:
        with trio.fail_after(CONNECT_TIMEOUT):
            # A bare transport: a client would log the address, and obey proxy variables.
            async with httpx.AsyncHTTPTransport() as transport:
                request = httpx.Request("GET", version, headers=headers)
                response = await transport.handle_async_request(request)
                await response.aread()
        found = urlsplit(response.json()["webSocketDebuggerUrl"])
    except trio.TooSlowError:
        raise Gone("it did not answer") from None
    except (httpx.HTTPError, httpx.InvalidURL):
        raise Gone("nothing is listening") from None
    except (ValueError, KeyError, TypeError):
        raise Gone("what answers there is no DevTools endpoint") from None
    # The browser names itself as it sees itself, which is wrong behind a port mapping.
    return given._replace(
        scheme=given.scheme.replace("http", "ws"), path=found.path, query=found.query or given.query
    ).geturl()
