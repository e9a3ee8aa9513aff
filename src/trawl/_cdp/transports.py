"""Two ways to carry whole messages to and from a browser."""

import base64
import collections
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Protocol
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

import trio

from trawl._cdp.errors import Gone
from trawl._model.scopes import open_background

if TYPE_CHECKING:
    from trio_websocket import WebSocketConnection

CONNECT_TIMEOUT = 15.0
_READ_SIZE = 2**18

_Headers = list[tuple[bytes, bytes]]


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


class _Rejected(Gone):
    def __init__(self, status: int) -> None:
        super().__init__(f"it answered with HTTP {status}")
        self.status = status


@asynccontextmanager
async def open_websocket(address: str) -> AsyncIterator[Transport]:
    """Connect to ws://…, or to the browser that http://host:port names."""
    url = urlsplit(address)
    login, _, host = url.netloc.rpartition("@")
    url, headers = url._replace(netloc=host), []
    if login:
        user, _, password = map(unquote_to_bytes, login.partition(":"))
        headers = [(b"authorization", b"Basic " + base64.b64encode(user + b":" + password))]
    async with AsyncExitStack() as stack:
        try:
            transport = await stack.enter_async_context(_open_as(host, url, headers))
        except _Rejected as rejection:
            # A service behind a virtual host needs its own name. Chromium itself answers 500 to
            # any Host but an IP address or localhost.
            if rejection.status != 500:
                raise
            transport = await stack.enter_async_context(_open_as("localhost", url, headers))
        yield transport


@asynccontextmanager
async def _open_as(host: str, url: SplitResult, headers: _Headers) -> AsyncIterator[Transport]:
    """`host` is for the Host header only."""
    import trio_websocket

    if url.scheme.startswith("http"):
        url = await _discover(host, url, headers)
    socket = None
    try:
        async with await _dial(url) as stream, open_background() as nursery:
            with trio.fail_after(CONNECT_TIMEOUT):
                socket = await trio_websocket.wrap_client_stream(
                    nursery,
                    stream,
                    host,
                    (url.path or "/") + (f"?{url.query}" if url.query else ""),
                    extra_headers=headers,
                    max_message_size=2**29,
                    receive_buffer_size=_READ_SIZE,
                    message_queue_size=64,
                )
            try:
                yield _WebSocketTransport(socket, trio_websocket.ConnectionClosed)
            finally:
                with trio.move_on_after(1, shield=True):
                    await socket.aclose()
    except trio_websocket.ConnectionRejected as rejection:
        raise _Rejected(rejection.status_code) from None
    except (trio.TooSlowError, OSError) as error:
        if socket is not None:
            raise
        why = "nothing is listening" if isinstance(error, OSError) else "it did not answer"
        raise Gone(why) from None


async def _dial(url: SplitResult) -> "trio.SocketStream | trio.SSLStream[trio.SocketStream]":
    name = url.hostname or ""
    with trio.fail_after(CONNECT_TIMEOUT):
        if url.scheme == "ws":
            return await trio.open_tcp_stream(name, url.port or 80)
        stream = await trio.open_ssl_over_tcp_stream(name, url.port or 443, https_compatible=True)
        try:
            await stream.do_handshake()
        except trio.BrokenResourceError:
            await trio.aclose_forcefully(stream)
            raise Gone("the TLS handshake failed") from None
        return stream


async def _discover(host: str, given: SplitResult, headers: _Headers) -> SplitResult:
    import httpx

    version = given._replace(path=given.path.rstrip("/") + "/json/version").geturl()
    try:
        with trio.fail_after(CONNECT_TIMEOUT):
            # A bare transport: a client would log the address, and obey proxy variables.
            async with httpx.AsyncHTTPTransport() as transport:
                request = httpx.Request(
                    "GET", version, headers=[(b"host", host.encode()), *headers]
                )
                response = await transport.handle_async_request(request)
                await response.aread()
        if response.is_error:
            raise _Rejected(response.status_code)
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
    )
