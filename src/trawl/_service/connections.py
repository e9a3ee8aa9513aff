"""Serving each connection with hypercorn.

Its own `serve` lets one connection's error end the server, waits for ever for a client that does
not read, and takes any number of connections. So its part for one connection is run from here.
"""

import logging
import math
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config as HypercornConfig
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState
from starlette.types import ASGIApp, Receive, Scope, Send

from trawl._service.settings import CLIENT_TIMEOUT, MAX_CONNECTIONS

_CHUNK = 2**16

logger = logging.getLogger("trawl")


class _ClientStream:
    """A socket that breaks if its client stops reading."""

    def __init__(self, stream: trio.SocketStream, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def receive_some(self, max_bytes: int) -> bytes:
        data = b""
        try:
            return (data := bytes(await self._stream.receive_some(max_bytes)))
        finally:
            if not data:
                self._on_end()

    async def send_all(self, data: bytes) -> None:
        for start in range(0, len(data), _CHUNK):
            with trio.move_on_after(CLIENT_TIMEOUT) as timer:
                await self._stream.send_all(data[start : start + _CHUNK])
            if timer.cancelled_caught:
                self._stream.socket.close()
                raise trio.BrokenResourceError

    async def send_eof(self) -> None:
        # Hypercorn calls this outside its lock, where trio's own would fail a send as busy.
        with suppress(OSError):
            self._stream.socket.shutdown(socket.SHUT_WR)


class _IdleWatch:
    """One connection's app. Its `scope` ends the connection once that is of no more use.

    Hypercorn keeps a closed one until its idle timeout, and has no such timeout after `PRI *`.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._idle_timeout = 2 * CLIENT_TIMEOUT
        self.scope = trio.CancelScope(deadline=trio.current_time() + self._idle_timeout)
        self._app = app
        self._requests = 0

    def note_end(self) -> None:
        self._idle_timeout = 0
        self._count(0)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._count(+1)
        try:
            await self._app(scope, receive, send)
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        self._requests += change
        left = math.inf if self._requests else self._idle_timeout
        self.scope.deadline = trio.current_time() + left


class ConnectionServer:
    """Serves an ASGI app on the connections that it is given."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._context = WorkerContext(None)
        self._config = config = HypercornConfig()
        config.keep_alive_timeout = CLIENT_TIMEOUT
        config.include_server_header = False
        config.websocket_max_message_size = _CHUNK
        config.errorlog = logging.getLogger("trawl.hypercorn")
        self._open: set[trio.SocketStream] = set()

    async def handle(self, stream: trio.SocketStream) -> None:
        if len(self._open) >= MAX_CONNECTIONS:
            return
        self._open.add(stream)
        watch = _IdleWatch(self._app)
        app, client = (
            ASGIWrapper(cast(Any, watch)),
            cast(Any, _ClientStream(stream, watch.note_end)),
        )
        try:
            with watch.scope:
                await TCPServer(app, self._config, self._context, ConnectionState({}), client)
        except Exception as error:  # its message may quote the request
            logger.info("A connection ended with %s.", type(error).__name__)
        finally:
            self._open.remove(stream)

    async def close_when_idle(self) -> None:
        """Close each connection once it has no request, and return when none is left."""
        await self._context.terminated.set()
        while self._open:  # noqa: ASYNC110
            await trio.sleep(0.02)

    def drop_all(self) -> None:
        """Hypercorn shields its writes, so cancelling them would not end them."""
        for stream in self._open:
            with suppress(OSError):
                stream.socket.shutdown(socket.SHUT_RDWR)
