"""The Chrome DevTools protocol, over pipes or a WebSocket."""

import base64
import collections
import itertools
import json
import math
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

import attrs
import msgspec
import trio

from trawl._content.text import well_formed
from trawl._model.nurseries import open_background

if TYPE_CHECKING:
    from trio_websocket import WebSocketConnection

CONNECT_TIMEOUT = 15.0
_READ_SIZE = 2**18
MAX_BACKLOG = 50_000  # unread events of one listener

_Headers = list[tuple[bytes, bytes]]
Json = dict[str, Any]


class CdpError(Exception):
    """The browser answered a command with an error."""


class Gone(Exception):
    """No answer will come: the connection dropped, or the target closed or crashed."""


class Transport(Protocol):
    """Carries whole messages to and from a browser. It raises Gone once the connection is lost."""

    async def send(self, message: bytes) -> None: ...

    async def receive(self) -> bytes: ...


class EventListener:
    """The events of one attachment, in order. If it falls too far behind, only it fails."""

    def __init__(self, methods: Collection[str]) -> None:
        self.methods = methods
        self._backlog: collections.deque[tuple[str, Json]] = collections.deque()
        self._arrival = trio.Event()
        self._gone: str | None = None

    async def wait(self) -> None:
        """Return once there is something to drain."""
        while not self._backlog:
            if self._gone is not None:
                raise Gone(self._gone)
            self._arrival = trio.Event()
            await self._arrival.wait()

    def drain(self) -> Iterator[tuple[str, Json]]:
        """What has arrived. After a call returns, that is every event sent before its reply."""
        while self._backlog:
            yield self._backlog.popleft()

    def put(self, method: str, params: Json) -> None:
        if len(self._backlog) >= MAX_BACKLOG:
            self.fail("the page sent more events than could be read")
        elif self._gone is None:
            self._backlog.append((method, params))
            self._arrival.set()

    def fail(self, why: str) -> None:
        self._gone = self._gone or why
        self._arrival.set()


@attrs.define
class _PendingCommand:
    done: trio.Event = attrs.Factory(trio.Event)
    reply: Json | None = None


class Attachment:
    """Commands and events of the browser itself, or of one target. CDP calls this a session.

    Once it is `gone`, every pending and later call raises Gone.
    """

    def __init__(self, session_id: str | None, send: Callable[[str, Json], int]) -> None:
        self.session_id = session_id
        self._send = send
        self._calls: dict[int, _PendingCommand] = {}
        self._listeners: list[EventListener] = []
        self.gone: str | None = None

    async def call(self, method: str, /, **params: object) -> Json:
        await trio.lowlevel.checkpoint_if_cancelled()
        call = _PendingCommand()
        if self.gone is None:
            number = self._send(method, params)
            self._calls[number] = call
            try:
                await call.done.wait()
            finally:
                del self._calls[number]
        if call.reply is None:
            raise Gone(self.gone)
        if "error" in call.reply:
            raise CdpError(f"{method}: {call.reply['error'].get('message')}")
        result: Json = call.reply["result"]
        return result

    def post(self, method: str, /, **params: object) -> None:
        """Send a command whose answer does not matter."""
        if self.gone is None:
            self._send(method, params)

    @contextmanager
    def listen(self, methods: Collection[str]) -> Iterator[EventListener]:
        listener = EventListener(methods)
        if self.gone is not None:
            listener.fail(self.gone)
        self._listeners.append(listener)
        try:
            yield listener
        finally:
            self._listeners.remove(listener)

    def deliver(self, message: Json) -> None:
        if "id" not in message:
            for listener in self._listeners:
                if message["method"] in listener.methods:
                    listener.put(message["method"], message.get("params", {}))
        elif call := self._calls.get(message["id"]):
            call.reply = message
            call.done.set()

    def fail(self, why: str) -> None:
        self.gone = self.gone or why
        for call in self._calls.values():
            call.done.set()
        for listener in self._listeners:
            listener.fail(why)


class CdpConnection:
    """One connection to a browser, shared by all its attachments.

    The reading task only queues messages and runs no caller's code, so no caller can block it.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._numbers = itertools.count(1)
        # Callers bound this queue: each waits for a reply, or answers an event.
        self._outbox, self._unsent = trio.open_memory_channel[bytes](math.inf)
        self._attachments: dict[str | None, Attachment] = {}
        self.dropped = trio.Event()
        self.browser = self._add(None)

    async def attach(self, target_id: str) -> Attachment:
        reply = await self.browser.call("Target.attachToTarget", targetId=target_id, flatten=True)
        attachment = self._add(reply["sessionId"])
        if self.browser.gone is not None:
            attachment.fail(self.browser.gone)
        return attachment

    @asynccontextmanager
    async def attached(self, target_id: str) -> AsyncIterator[Attachment]:
        """An attachment to a target that lives on afterwards."""
        attachment = await self.attach(target_id)
        try:
            yield attachment
        finally:
            self.browser.post("Target.detachFromTarget", sessionId=attachment.session_id)

    def drop(self, why: str) -> None:
        """Fail everything that waits on this connection, now and later."""
        for attachment in self._attachments.values():
            attachment.fail(why)
        self.dropped.set()

    def _add(self, session_id: str | None) -> Attachment:
        address = {} if session_id is None else {"sessionId": session_id}

        def send(method: str, params: Json) -> int:
            number = next(self._numbers)
            message = {"id": number, "method": method, "params": params, **address}
            self._outbox.send_nowait(msgspec.json.encode(message))
            return number

        self._attachments[session_id] = Attachment(session_id, send)
        return self._attachments[session_id]

    async def _write(self) -> None:
        # One task writes, so that no caller's deadline can leave half a message on the wire.
        try:
            async for message in self._unsent:
                await self._transport.send(message)
        except Gone as why:
            self.drop(str(why))

    async def _read(self) -> None:
        try:
            while True:
                self._route(_decode(await self._transport.receive()))
        except Gone as why:
            self.drop(str(why))

    def _route(self, message: Json) -> None:
        method = message.get("method")
        if method == "Target.detachedFromTarget":
            closed = self._attachments.pop(message["params"]["sessionId"], None)
            if closed is not None:
                # Chromium never answers the calls that were pending.
                closed.fail("the tab was closed")
        if attachment := self._attachments.get(message.get("sessionId")):
            attachment.deliver(message)
            if method == "Inspector.targetCrashed":
                attachment.fail("the renderer died")


@asynccontextmanager
async def open_connection(transport: Transport) -> AsyncIterator[CdpConnection]:
    connection = CdpConnection(transport)
    try:
        async with open_background() as nursery:
            nursery.start_soon(connection._read)
            nursery.start_soon(connection._write)
            yield connection
    finally:
        connection.drop("the connection was closed")


def _decode(data: bytes) -> Json:
    try:
        return msgspec.json.decode(data, type=Json)
    except ValueError:
        pass
    # A page's text can hold half a surrogate pair, which only the slower parser accepts.
    try:
        repaired = well_formed(
            json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False)
        )
        return msgspec.json.decode(repaired, type=Json)
    except ValueError:
        raise Gone("the other end does not speak the DevTools protocol") from None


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
    """One message to a WebSocket message, as --remote-debugging-port speaks them."""

    def __init__(self, socket: "WebSocketConnection", closed: type[Exception]) -> None:
        self._socket = socket
        self._closed = closed

    async def send(self, message: bytes) -> None:
        try:
            await self._socket.send_message(message.decode())
        except self._closed:
            raise Gone("the connection to the browser dropped") from None

    async def receive(self) -> bytes:
        try:
            message = await self._socket.get_message()
        except self._closed:
            raise Gone("the connection to the browser dropped") from None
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
