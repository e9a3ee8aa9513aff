"""One kept-alive connection, for one request at a time.

It is httpx's transport without httpx's client, which would log URLs, keep cookies, obey proxy
variables and choke on odd Location fields. And since nothing ever queues in a pool of one, CPU
stays flat however many there are. httpx is slow to import, so import this module late.
"""

import contextvars
import functools
import logging
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import httpx
import trio

from trawl._content import urls
from trawl._model.errors import RenderError, SetupError, too_large
from trawl._model.headers import Headers
from trawl._net.body import ACCEPT_ENCODING, Body, Full
from trawl._net.failures import translated

_ONE = httpx.Limits(max_connections=1, max_keepalive_connections=1, keepalive_expiry=30)

# At DEBUG, httpcore prints response headers, cookies and all. Others' requests are left alone.
_ours = contextvars.ContextVar("trawl's request", default=False)
logging.getLogger("httpcore.http11").addFilter(lambda record: not _ours.get())


@functools.cache
def tls_context(verify: bool) -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context(verify=verify)
    except OSError:
        raise SetupError("SSL_CERT_FILE names no file of certificates; mend or unset it.") from None


class Response:
    """A response whose body has not been read."""

    def __init__(self, response: httpx.Response, host: str) -> None:
        self._host = host
        self._response = response
        self.status = response.status_code
        self.headers = Headers(response.headers.multi_items())

    def values_of(self, name: str) -> list[str]:
        """Each field of that name, not joined."""
        return self._response.headers.get_list(name)

    async def read(self, limit: int, truncate: int | None = None) -> bytes:
        """The inflated body. It is cut at `truncate` if given, or else fails past `limit`."""
        coding = self.headers.get("content-encoding", "")
        length = self.headers.get("content-length", "")
        announced = int(length) if self.status == 200 and length.isdecimal() and not coding else 0
        if truncate is None and announced > limit:
            raise too_large(limit)
        body = Body(coding, limit if truncate is None else truncate)
        stop: Exception | None = None
        # Leaving by cancellation unwinds httpx's nested generators; `break` would abandon them.
        with translated(self._host), trio.CancelScope() as reading:
            async for chunk in self._response.aiter_raw():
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
    """To one origin. It is made when first used, and again after it has been closed."""

    def __init__(self, origin: str, *, insecure: bool = False) -> None:
        self.origin = origin
        # Loading the certificates is slow, and plain http has no use for them.
        context = tls_context(origin.startswith("https:") and not insecure)
        self._transport = httpx.AsyncHTTPTransport(verify=context, limits=_ONE)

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
                # Given a stream, httpx adds no Host field, for which it refuses names like i❤.ws.
                stream = httpx.ByteStream(body or b"")
                request = httpx.Request(method, url, headers=encoded, stream=stream)
                response = await self._transport.handle_async_request(request)
            yield Response(response, host)
        finally:
            with trio.CancelScope(shield=True):
                # A request that is cancelled at the wrong moment keeps its place in the pool.
                await (self.aclose() if response is None else response.aclose())
            _ours.reset(marked)

    async def aclose(self) -> None:
        await self._transport.aclose()
