"""A small HTTP server on loopback, and a site on it whose pages a test sets."""

import functools
import http
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from urllib.parse import parse_qsl

import attrs
import h11
import trio

from trawl._model.headers import Headers
from trawl._model.nurseries import open_background, require_trio


@attrs.frozen
class Incoming:
    method: str
    target: str
    headers: Headers
    body: bytes
    at: float  # trio's clock

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


@attrs.frozen
class Reply:
    body: str | bytes | AsyncGenerator[bytes, None] = b""
    status: int = 200
    content_type: str | None = "text/html; charset=utf-8"
    headers: Mapping[str, str] = attrs.Factory(dict)


Handler = Callable[[Incoming], Awaitable[Reply | None]]
"""Returning None drops the connection. A handler is cancelled if its client hangs up."""


@asynccontextmanager
async def serve(
    handler: Handler, *, host: str = "127.0.0.1", port: int = 0, tls: ssl.SSLContext | None = None
) -> AsyncIterator[str]:
    """Serve for the length of the block. Yields the base URL, with no trailing slash."""
    require_trio("trawl.testing")
    [listener] = await trio.open_tcp_listeners(port, host=host)
    async with listener, open_background() as nursery:
        nursery.start_soon(
            trio.serve_listeners, functools.partial(_serve_connection, handler, tls), [listener]
        )
        yield f"{'https' if tls else 'http'}://{host}:{listener.socket.getsockname()[1]}"


@attrs.define
class Site:
    """The pages that a test serves, by path, and a log of every request."""

    base: str = ""
    pages: dict[str, str | Reply | Handler] = attrs.Factory(dict)
    log: list[Incoming] = attrs.Factory(list)

    def add(self, path: str, page: str | Reply | Handler) -> str:
        """Serve `page` at `path`, whatever the query. Returns its URL."""
        self.pages[path] = page
        return self.base + path

    def hits(self, path: str) -> list[Incoming]:
        return [incoming for incoming in self.log if incoming.path == path]

    async def answer(self, incoming: Incoming) -> Reply | None:
        self.log.append(incoming)
        page = self.pages.get(incoming.path, Reply("<title>Not found</title>", 404))
        if isinstance(page, str):
            return Reply(page)
        return page if isinstance(page, Reply) else await page(incoming)


def redirect(location: str, status: int = 302) -> Reply:
    return Reply(status=status, headers={"location": location})


@asynccontextmanager
async def open_site(
    *, host: str = "127.0.0.1", tls: ssl.SSLContext | None = None
) -> AsyncIterator[Site]:
    site = Site()
    async with serve(site.answer, host=host, tls=tls) as site.base:
        yield site


async def _serve_connection(
    handler: Handler, tls: ssl.SSLContext | None, stream: trio.abc.Stream
) -> None:
    if tls is not None:
        stream = trio.SSLStream(stream, tls, server_side=True, https_compatible=True)
    connection = h11.Connection(h11.SERVER, max_incomplete_event_size=2**20)
    with suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
        while incoming := await _receive(connection, stream):
            async with open_background() as nursery:
                nursery.start_soon(_cancel_on_hang_up, connection, stream, nursery.cancel_scope)
                if reply := await handler(incoming):
                    await _send(connection, stream, reply, with_body=incoming.method != "HEAD")
            if connection.our_state is not h11.DONE or connection.their_state is not h11.DONE:
                return
            connection.start_next_cycle()


async def _cancel_on_hang_up(
    connection: h11.Connection, stream: trio.abc.Stream, scope: trio.CancelScope
) -> None:
    with suppress(trio.BrokenResourceError):
        while data := await stream.receive_some():
            connection.receive_data(bytes(data))
    scope.cancel()


async def _receive(connection: h11.Connection, stream: trio.abc.Stream) -> Incoming | None:
    head, body = None, bytearray()
    while True:
        event = connection.next_event()
        if event is h11.NEED_DATA:
            connection.receive_data(bytes(await stream.receive_some()))
        elif isinstance(event, h11.Request):
            head = event
        elif isinstance(event, h11.Data):
            body += event.data
        elif isinstance(event, h11.EndOfMessage) and head is not None:
            headers = Headers(
                (name.decode(), value.decode("latin-1")) for name, value in head.headers
            )
            method, target = head.method.decode(), head.target.decode()
            return Incoming(method, target, headers, bytes(body), trio.current_time())
        else:
            return None


async def _send(
    connection: h11.Connection, stream: trio.abc.Stream, reply: Reply, *, with_body: bool
) -> None:
    def encode(*events: h11.Event) -> bytes:
        return b"".join(connection.send(event) or b"" for event in events)

    body = reply.body.encode() if isinstance(reply.body, str) else reply.body
    fields = {"content-type": reply.content_type} if reply.content_type else {}
    if isinstance(body, bytes):
        fields["content-length"] = str(len(body))
    fields |= Headers(reply.headers)
    head = h11.Response(
        status_code=reply.status,
        headers=[(name.encode(), value.encode()) for name, value in fields.items()],
        reason=next((known.phrase for known in http.HTTPStatus if known == reply.status), ""),
    )
    if not with_body or not body:
        await stream.send_all(encode(head, h11.EndOfMessage()))
    elif isinstance(body, bytes):
        await stream.send_all(encode(head, h11.Data(body), h11.EndOfMessage()))
    else:
        await stream.send_all(encode(head))
        async with aclosing(body):
            async for chunk in body:
                await stream.send_all(encode(h11.Data(chunk)))
        await stream.send_all(encode(h11.EndOfMessage()))
