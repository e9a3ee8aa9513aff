"""HTTP/2, by httpcore, which is slow to import: so import this module late."""

import contextvars
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import h2.exceptions
import httpcore
import trio

from trawl._net import tls
from trawl._net.http11 import Fields, ProtocolError

# httpcore only compares it with each request's. What it sends is the Host field.
_ORIGIN = httpcore.Origin(b"https", b"any", 443)

# At DEBUG, httpcore and hpack print headers, cookies and all. Others' requests are left alone.
_ours = contextvars.ContextVar("trawl's request", default=False)
for _name in ("httpcore.http2", "hpack.hpack", "hpack.table"):
    logging.getLogger(_name).addFilter(lambda record: not _ours.get())


@contextmanager
def _calling_httpcore() -> Iterator[None]:
    marked = _ours.set(True)
    try:
        yield
    except (httpcore.ProtocolError, httpcore.ConnectionNotAvailable, h2.exceptions.H2Error):
        # Their messages can quote a header.
        raise ProtocolError("closed the connection early, or did not answer in HTTP/2") from None
    finally:
        _ours.reset(marked)


class _Stream(httpcore.AsyncNetworkStream):
    """A trio stream, as httpcore wants it. Deadlines are the caller's."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream

    async def read(self, max_bytes: int, *_: Any, **__: Any) -> bytes:
        return bytes(await self._stream.receive_some(max_bytes))

    async def write(self, buffer: bytes, *_: Any, **__: Any) -> None:
        if buffer:
            await self._stream.send_all(buffer)

    async def aclose(self) -> None:
        await trio.aclose_forcefully(self._stream)


class Http2:
    """One stream, for one exchange at a time. It is used as `Http11` is."""

    is_chunked = True  # in that a frame marks the body's end

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._connection = httpcore.AsyncHTTP2Connection(_ORIGIN, _Stream(stream))
        self._unread: tuple[httpcore.Response, AsyncIterator[bytes]] | None = None

    @property
    def is_idle(self) -> bool:
        is_done = self._unread is None and self._connection.is_idle()
        return is_done and self._connection.is_available()

    @property
    def is_reusable(self) -> bool:
        return self.is_idle and not tls.is_readable(self._stream)

    async def request(
        self, method: bytes, target: bytes, fields: Fields, body: bytes
    ) -> tuple[int, Fields]:
        url = httpcore.URL(scheme=_ORIGIN.scheme, host=_ORIGIN.host, target=target)
        request = httpcore.Request(method, url, headers=fields, content=body or None)
        with _calling_httpcore():
            response = await self._connection.handle_async_request(request)
        self._unread = response, response.aiter_stream()
        return response.status, response.headers

    async def receive(self) -> bytes:
        if self._unread is not None:
            response, pieces = self._unread
            with _calling_httpcore():
                async for piece in pieces:
                    if piece:
                        return piece
                await response.aclose()
            self._unread = None
        return b""

    async def receive_surplus(self) -> bytes:
        return b""

    async def aclose(self) -> None:
        # Cancellation unwinds httpcore's nested generators; closing the outer one abandons them.
        with trio.move_on_after(0), suppress(ProtocolError, trio.BrokenResourceError):
            while await self.receive():
                pass
        await trio.aclose_forcefully(self._stream)
