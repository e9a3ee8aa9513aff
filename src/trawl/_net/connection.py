"""One kept-alive connection, for one request at a time."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import trio

from trawl._content import urls
from trawl._model.errors import Reason, RenderError, too_large
from trawl._model.headers import Headers
from trawl._net import tls
from trawl._net.body import ACCEPT_ENCODING, Body, Full
from trawl._net.failures import (
    BrokenExchange,
    ProxyFailure,
    refuses_our_protocol,
    translated,
    unreachable,
)
from trawl._net.guard import endpoint_of
from trawl._net.http11 import Fields, Http11

if TYPE_CHECKING:
    from trawl._net.http2 import Http2

Dial = Callable[[str, int], Awaitable[trio.abc.Stream]]
FetchIssuer = Callable[[str], Awaitable[frozenset[bytes]]]

KEPT_FOR = 30.0
MOST_ISSUERS = 5  # asked for, for one connection
SURPLUS_TIMEOUT = 1.0

_REDIRECTS = (301, 302, 303, 307, 308)
_WRONG_VERSION = (426, 505)
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_ENDS_A_FIELD = re.compile(r"[\0\r\n]")


class Response:
    """A response whose body has not been read."""

    def __init__(self, link: "Http11 | Http2", host: str, status: int, fields: Fields) -> None:
        self._link = link
        self._host = host
        self._fields = fields
        self.status = status
        self.headers = Headers((_decoded(name), _decoded(value)) for name, value in fields)

    def values_of(self, name: bytes) -> list[bytes]:
        """Each field of that name, as it was sent."""
        return [value for own, value in self._fields if own == name]

    @property
    def location(self) -> str | None:
        """Where it redirects to. As in a browser, its bytes are kept, whatever their encoding."""
        given = self.values_of(b"location") if self.status in _REDIRECTS else ()
        first = next(filter(None, given), b"")
        return _NOT_ASCII.sub(lambda byte: b"%%%02X" % ord(byte[0]), first).decode() or None

    async def read(self, limit: int, truncate: int | None = None) -> bytes:
        """The inflated body. It is cut at `truncate` if given, or else fails past `limit`."""
        coding = self.headers.get("content-encoding", "")
        body = Body(coding, limit if truncate is None else truncate)
        field = b"".join(self.values_of(b"content-length")[:1])
        length = int(field) if field.isdigit() and len(field) < 100 else None
        is_exact = self.status == 200 and not (coding or "transfer-encoding" in self.headers)
        if truncate is None and is_exact and (length or 0) > limit:
            raise too_large(limit)
        try:
            with translated(self._host):
                await self._collect(body, length)
        except Full:
            if truncate is None:
                raise too_large(limit) from None
        return bytes(body)

    async def _collect(self, body: Body, length: int | None) -> None:
        """A compressed stream's own end counts, since some servers announce the inflated size."""
        link, is_chunked = self._link, self._link.is_chunked
        is_empty = True
        while data := await link.receive():
            is_empty = False
            body.feed(data)
            if not is_chunked and body.has_ended(length):
                return
        # A page with no length that closes before its first byte is cut short too.
        if body.is_whole or (is_empty and (is_chunked or length == 0 or self.status != 200)):
            return
        with trio.move_on_after(SURPLUS_TIMEOUT):
            while not (is_chunked or body.is_whole) and (data := await link.receive_surplus()):
                body.feed(data)
        if not body.is_whole:
            raise RenderError(
                Reason.CONNECT, f"The compressed body from {self._host} is cut short."
            )


class Connection:
    """To one origin. It is made when first used, and again after it has been closed.

    Without `dial` it passes neither guard nor proxy, which suits only an API that the user named.
    A call to that may be billed, so like a POST it is never sent again.
    """

    def __init__(
        self,
        origin: str,
        dial: Dial | None = None,
        fetch_issuer: FetchIssuer | None = None,
        *,
        insecure: bool = False,
    ) -> None:
        self.origin = origin
        self._host = urls.host_of(origin)
        self._dial = dial
        self._fetch_issuer = fetch_issuer
        self._insecure = insecure
        self._needs_http2 = False
        self._intermediates: frozenset[bytes] = frozenset()
        self._link: Http11 | Http2 | None = None
        self._expires = 0.0

    @asynccontextmanager
    async def send(
        self, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[Response]:
        """GET `url`, which is normalised and on this origin, or POST a body to it.

        Whatever goes wrong is a TrawlError. Surrogate escapes in a header go out as their bytes.
        """
        fields = {"host": self._host, "accept-encoding": ACCEPT_ENCODING, **headers}
        if body is not None:
            fields["content-length"] = str(len(body))
        if any(map(_ENDS_A_FIELD.search, fields.values())):
            raise RenderError(Reason.CONNECT, "A header or cookie holds a line break.", unsent=True)
        encoded = [(n.encode(), v.encode(errors="surrogateescape")) for n, v in fields.items()]
        target = b"/" + url.partition("#")[0].split("/", 3)[3].encode()
        try:
            yield await (
                self._get(target, encoded) if body is None else self._post(target, encoded, body)
            )
        finally:
            self._expires = trio.current_time() + KEPT_FOR
            if self._link is not None and not self._link.is_reusable:
                await self.aclose()  # noqa: ASYNC102  (shielded inside)

    async def aclose(self) -> None:
        link, self._link = self._link, None
        if link is not None:
            with trio.CancelScope(shield=True):
                await link.aclose()

    async def _get(self, target: bytes, fields: Fields) -> Response:
        """HTTP/2 costs more CPU in Python, so it is for servers that take nothing else."""
        is_kept = self._link is not None and self._link.is_reusable
        if not is_kept or trio.current_time() > self._expires:
            is_kept = False
            await self._open(offer_http2=self._needs_http2)
        try:
            response = await self._exchange(b"GET", target, fields)
        except BrokenExchange:
            # The server may have closed a kept connection just as the request set out.
            if not is_kept or self._dial is None:
                raise
        except ProxyFailure as failure:
            if not failure.has_successor:
                raise
        else:
            is_refused = response.status in _WRONG_VERSION and self.origin.startswith("https:")
            if self._needs_http2 or not is_refused:
                return response
            self._needs_http2 = True
        await self.aclose()
        return await self._get(target, fields)

    async def _post(self, target: bytes, fields: Fields, body: bytes) -> Response:
        """It has one chance, so it gets a new connection, in the version that the server likes."""
        await self._open(offer_http2=True)
        return await self._exchange(b"POST", target, fields, body)

    async def _exchange(
        self, method: bytes, target: bytes, fields: Fields, body: bytes = b""
    ) -> Response:
        link = self._link
        assert link is not None
        try:
            with translated(self._host):
                return Response(link, self._host, *await link.request(method, target, fields, body))
        except BaseException:
            await self.aclose()  # noqa: ASYNC102  (shielded inside)
            raise

    async def _open(self, *, offer_http2: bool) -> None:
        await self.aclose()
        try:
            if self.origin.startswith("http:"):
                self._link = Http11(await self._connect())
            else:
                self._link = _link_over(await self._connect_securely(offer_http2))
        except (OSError, trio.BrokenResourceError) as error:
            if offer_http2 or not refuses_our_protocol(error):
                raise unreachable(self._host, error) from None
            self._needs_http2 = True
            await self._open(offer_http2=True)
        except ValueError:
            message = "This cannot be fetched: its host is malformed."
            raise RenderError(Reason.INVALID_URL, message) from None

    async def _connect(self) -> trio.abc.Stream:
        return await (self._dial or trio.open_tcp_stream)(*endpoint_of(self.origin))

    async def _connect_securely(self, offer_http2: bool) -> trio.SSLStream[trio.abc.Stream]:
        """Like a browser, fetch the certificates that a server leaves out, and try again."""
        asked: set[str] = set()
        while True:
            try:
                return await tls.start_tls(
                    await self._connect(),
                    endpoint_of(self.origin)[0],
                    verify=not self._insecure,
                    protocols=("http/1.1", "h2") if offer_http2 else ("http/1.1",),
                    intermediates=self._intermediates,
                )
            except tls.MissingIssuer as error:
                known = self._intermediates
                for url in error.urls:
                    if self._fetch_issuer and url not in asked and len(asked) < MOST_ISSUERS:
                        asked.add(url)
                        self._intermediates |= await self._fetch_issuer(url)
                    if self._intermediates != known:
                        break
                else:
                    raise


def _link_over(stream: trio.SSLStream[trio.abc.Stream]) -> "Http11 | Http2":
    if stream.selected_alpn_protocol() != "h2":
        return Http11(stream)
    from trawl._net.http2 import Http2

    return Http2(stream)


def _decoded(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")
