"""One kept-alive connection, for one request at a time.

It is httpx's core without httpx's client, which would log URLs, keep cookies, obey proxy variables
and choke on odd Location fields, and without its pool, whose CPU grows with its size. httpcore is
slow to import, so import this module late.
"""

import contextvars
import functools
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import httpcore
import trio

from trawl._content import urls
from trawl._model.errors import RenderError, SetupError, too_large
from trawl._model.headers import Headers
from trawl._net.body import ACCEPT_ENCODING, Body, Full
from trawl._net.failures import refuses_our_protocol, translated

Dial = Callable[[str, int], Awaitable[trio.abc.Stream]]

_WRONG_VERSION = (426, 505)
_BROKEN = (trio.BrokenResourceError, trio.ClosedResourceError)

# At DEBUG, httpcore and hpack print headers, cookies and all. Others' requests are left alone.
_ours = contextvars.ContextVar("trawl's request", default=False)
for _name in ("httpcore.http11", "httpcore.http2", "hpack.hpack", "hpack.table"):
    logging.getLogger(_name).addFilter(lambda record: not _ours.get())


@functools.cache
def tls_context(verify: bool) -> ssl.SSLContext:
    import httpx

    try:
        return httpx.create_ssl_context(verify=verify)
    except OSError:
        raise SetupError("SSL_CERT_FILE names no file of certificates; mend or unset it.") from None


async def start_tls(
    stream: trio.abc.Stream, context: ssl.SSLContext, host: str | None
) -> trio.abc.Stream:
    """If the handshake fails, the stream is closed."""
    try:
        secured = trio.SSLStream(stream, context, server_hostname=host, https_compatible=True)
        await secured.do_handshake()
    except BaseException:
        await trio.aclose_forcefully(stream)
        raise
    return secured


class _Stream(httpcore.AsyncNetworkStream):
    """A trio stream, as httpcore wants it. Deadlines are the caller's."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream

    async def read(self, max_bytes: int, *_: Any, **__: Any) -> bytes:
        try:
            return bytes(await self._stream.receive_some(max_bytes))
        except _BROKEN as error:
            raise httpcore.ReadError from error

    async def write(self, buffer: bytes, *_: Any, **__: Any) -> None:
        try:
            if buffer:
                await self._stream.send_all(buffer)
        except _BROKEN as error:
            raise httpcore.WriteError from error

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, *_: Any, **__: Any
    ) -> "_Stream":
        try:
            return _Stream(await start_tls(self._stream, ssl_context, server_hostname))
        except _BROKEN as error:
            raise httpcore.ConnectError from error

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            await trio.aclose_forcefully(self._stream)

    def get_extra_info(self, info: str) -> Any:
        if info == "ssl_object" and isinstance(self._stream, trio.SSLStream):
            return self._stream  # asked for the protocol that the handshake chose
        if info != "is_readable":  # which, on an idle connection, means that it has been closed
            return None
        stream: Any = self._stream
        while not isinstance(stream, trio.SocketStream):
            stream = stream.transport_stream
        return stream.socket.is_readable()


class _Backend(httpcore.AsyncNetworkBackend):
    def __init__(self, dial: Dial) -> None:
        self._dial = dial

    async def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> _Stream:
        return _Stream(await self._dial(host, port))


class Response:
    """A response whose body has not been read."""

    def __init__(self, response: httpcore.Response, host: str) -> None:
        self._host = host
        self._response = response
        self.status = response.status
        self._fields = [
            (_decoded(name).lower(), _decoded(value)) for name, value in response.headers
        ]
        self.headers = Headers(self._fields)

    def values_of(self, name: str) -> list[str]:
        """Each field of that name, not joined."""
        return [value for own, value in self._fields if own == name]

    async def read(self, limit: int, truncate: int | None = None) -> bytes:
        """The inflated body. It is cut at `truncate` if given, or else fails past `limit`."""
        coding = self.headers.get("content-encoding", "")
        length = self.headers.get("content-length", "")
        announced = int(length) if self.status == 200 and length.isdecimal() and not coding else 0
        if truncate is None and announced > limit:
            raise too_large(limit)
        body = Body(coding, limit if truncate is None else truncate)
        stop: Exception | None = None
        # Leaving by cancellation unwinds the nested generators; `break` would abandon them.
        with translated(self._host), trio.CancelScope() as reading:
            async for chunk in self._response.aiter_stream():
                try:
                    if stop is None:
                        body.feed(chunk)
                except (Full, RenderError) as error:
                    stop = error
                    reading.cancel()
        if isinstance(stop, RenderError):
            raise stop
        if stop is not None and truncate is None:
            raise too_large(limit)
        return bytes(body)


class Connection:
    """To one origin. It is made when first used, and again after it has been closed.

    Without `dial` it passes neither guard nor proxy, which suits only an API that the user named.
    """

    def __init__(self, origin: str, dial: Dial | None = None, *, insecure: bool = False) -> None:
        self.origin = origin
        self._dial = dial
        self._insecure = insecure
        self._http2 = False
        self._link: httpcore.AsyncHTTPConnection | None = None

    @asynccontextmanager
    async def send(
        self, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[Response]:
        """GET `url`, which is normalised and on this origin, or POST a body to it.

        Whatever goes wrong is a RenderError.
        """
        host = urls.host_of(url)
        fields = {"host": host, "accept-encoding": ACCEPT_ENCODING, **headers}
        method = "GET"
        if body is not None:
            method, fields["content-length"] = "POST", str(len(body))
        encoded = [(name.encode(), value.encode()) for name, value in fields.items()]
        marked = _ours.set(True)
        response = None
        try:
            with translated(host):
                request = httpcore.Request(method, _split(url), headers=encoded, content=body)
                response = await self._ask(request)
            yield Response(response, host)
        finally:
            with trio.CancelScope(shield=True):
                # A request that is cancelled at the wrong moment leaves its connection busy.
                await (self.aclose() if response is None else response.aclose())
            _ours.reset(marked)

    async def _ask(self, request: httpcore.Request) -> httpcore.Response:
        """HTTP/2 costs more CPU in Python, so it is for servers that take nothing else."""
        if self._http2 or request.url.scheme != b"https":
            return await self._exchange(request)
        try:
            response = await self._exchange(request)
            if response.status not in _WRONG_VERSION:
                return response
            await response.aclose()
        except httpcore.ConnectError as error:
            if not refuses_our_protocol(error):
                raise
        await self.aclose()
        self._http2 = True
        return await self._exchange(request)

    async def _exchange(self, request: httpcore.Request) -> httpcore.Response:
        if self._link is not None and self._link.is_available() and not self._link.has_expired():
            with suppress(httpcore.ConnectionNotAvailable):  # HTTP/2's "go away, and ask again"
                return await self._link.handle_async_request(request)
        await self.aclose()
        self._link = httpcore.AsyncHTTPConnection(
            request.url.origin,
            # Loading the certificates is slow, and plain http has no use for them.
            ssl_context=tls_context(not self._insecure) if request.url.scheme == b"https" else None,
            keepalive_expiry=30,
            network_backend=_Backend(self._dial) if self._dial else None,
            http2=self._http2,
        )
        return await self._link.handle_async_request(request)

    async def aclose(self) -> None:
        link, self._link = self._link, None
        if link is not None:
            with trio.CancelScope(shield=True):
                await link.aclose()


def _split(url: str) -> httpcore.URL:
    """httpcore's own parser would drop a `;parameter` and a bare `?`."""
    scheme, _, authority, rest = url.partition("#")[0].split("/", 3)
    where = urlsplit(f"//{authority}")
    host, target = (where.hostname or "").encode("ascii"), f"/{rest}".encode("ascii")
    return httpcore.URL(scheme=scheme.rstrip(":"), host=host, port=where.port, target=target)


def _decoded(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")
