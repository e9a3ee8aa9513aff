"""One kept-alive connection, its responses, and the decoding of their bodies.

urllib3's decoders are bounded too, but do not report a gzip or brotli stream that is cut short.
"""

import re
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Protocol

import trio

from trawl._content import urls
from trawl._model.errors import Reason, RenderError, too_large
from trawl._model.headers import Headers
from trawl._net import tls
from trawl._net.failures import (
    BrokenExchange,
    ProxyFailure,
    is_alpn_refusal,
    translate_errors,
    unreachable,
)
from trawl._net.guard import endpoint_of
from trawl._net.http11 import Fields, Http11

if TYPE_CHECKING:
    from trawl._net.http2 import Http2


Dial = Callable[[str, int], Awaitable[trio.abc.Stream]]
FetchIssuer = Callable[[str], Awaitable[frozenset[bytes]]]

KEEP_ALIVE = 30.0
MOST_ISSUERS = 5  # certificates fetched for one connection
SURPLUS_TIMEOUT = 1.0

_REDIRECTS = (301, 302, 303, 307, 308)
_WRONG_VERSION = (426, 505)
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_ENDS_A_FIELD = re.compile(r"[\0\r\n]")

ACCEPT_ENCODING = "gzip, deflate, br, zstd"
MOST_CODINGS = 10

_STEP = 2**17  # about the most that is inflated between two checks of the limit
_ZSTD_STEP = 32  # zstandard cannot bound its output, but four bytes give at most 128 kB


class Connection:
    """A connection to one origin, for one request at a time. It opens, and reopens, on demand.

    Without `dial` it bypasses the guard and the proxies, which suits only an API that the user
    named. A call to that API may be billed, so like a POST it is never sent twice.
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
        self._transport: Http11 | Http2 | None = None
        self._expires = 0.0

    @asynccontextmanager
    async def send(
        self, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator["Response"]:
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
            self._expires = trio.current_time() + KEEP_ALIVE
            if self._transport is not None and not self._transport.is_idle:
                await self.aclose()  # noqa: ASYNC102  (shielded inside)

    async def aclose(self) -> None:
        transport, self._transport = self._transport, None
        if transport is not None:
            with trio.CancelScope(shield=True):
                await transport.aclose()

    async def _get(self, target: bytes, fields: Fields) -> "Response":
        """HTTP/2 costs more CPU in Python, so it is for servers that take nothing else."""
        is_reused = self._transport is not None and self._transport.is_reusable
        if not is_reused or trio.current_time() > self._expires:
            is_reused = False
            await self._open(offer_http2=self._needs_http2)
        try:
            response = await self._exchange(b"GET", target, fields)
        except BrokenExchange:
            # The server may have closed a kept connection just as the request set out.
            if not is_reused or self._dial is None:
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

    async def _post(self, target: bytes, fields: Fields, body: bytes) -> "Response":
        """A POST is never retried, so it gets a new connection and the server's choice of HTTP."""
        await self._open(offer_http2=True)
        return await self._exchange(b"POST", target, fields, body)

    async def _exchange(
        self, method: bytes, target: bytes, fields: Fields, body: bytes = b""
    ) -> "Response":
        transport = self._transport
        assert transport is not None
        try:
            with translate_errors(self._host):
                return Response(
                    transport, self._host, *await transport.request(method, target, fields, body)
                )
        except BaseException:
            await self.aclose()  # noqa: ASYNC102  (shielded inside)
            raise

    async def _open(self, *, offer_http2: bool) -> None:
        await self.aclose()
        try:
            if self.origin.startswith("http:"):
                self._transport = Http11(await self._connect())
            else:
                self._transport = _transport_over(await self._connect_securely(offer_http2))
        except (OSError, trio.BrokenResourceError) as error:
            if offer_http2 or not is_alpn_refusal(error):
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


class Response:
    """A response whose body has not been read."""

    def __init__(self, transport: "Http11 | Http2", host: str, status: int, fields: Fields) -> None:
        self._transport = transport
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
        body = BodyDecoder(coding, limit if truncate is None else truncate)
        field = b"".join(self.values_of(b"content-length")[:1])
        length = int(field) if field.isdigit() and len(field) < 100 else None
        is_exact = self.status == 200 and not (coding or "transfer-encoding" in self.headers)
        if truncate is None and is_exact and (length or 0) > limit:
            raise too_large(limit)
        try:
            with translate_errors(self._host):
                await self._collect(body, length)
        except BodyTooLarge:
            if truncate is None:
                raise too_large(limit) from None
        return bytes(body)

    async def _collect(self, body: "BodyDecoder", length: int | None) -> None:
        """Read to the end of a compressed stream, since some servers announce the inflated size."""
        transport, is_chunked = self._transport, self._transport.is_chunked
        is_empty = True
        while data := await transport.receive():
            is_empty = False
            body.feed(data)
            if not is_chunked and body.has_ended(length):
                return
        # A page with no length that closes before its first byte is cut short too.
        if body.is_whole or (is_empty and (is_chunked or length == 0 or self.status != 200)):
            return
        with trio.move_on_after(SURPLUS_TIMEOUT):
            while not (is_chunked or body.is_whole) and (data := await transport.receive_surplus()):
                body.feed(data)
        if not body.is_whole:
            raise RenderError(
                Reason.CONNECT, f"The compressed body from {self._host} is cut short."
            )


class BodyTooLarge(Exception):
    """The body goes on past its limit."""


class _Inflater(Protocol):
    @property
    def is_finished(self) -> bool: ...

    def inflate(self, data: bytes) -> Iterator[bytes]: ...


class BodyDecoder:
    """Inflates a body as it arrives, and stops at `limit` bytes, however well it compresses."""

    def __init__(self, content_encoding: str, limit: int) -> None:
        # Like a browser, take an unknown coding such as "utf-8" for a mistake, and read on.
        names = (name.strip() for name in content_encoding.lower().split(","))
        codings = [name for name in names if name in _INFLATERS]
        if len(codings) > MOST_CODINGS:
            raise RenderError(Reason.CONNECT, f"The body is compressed {len(codings)} times.")
        self._layers = [_INFLATERS[name]() for name in reversed(codings)]
        # Compression makes some data a little longer.
        self._input_left = [limit + limit // 64 + 1024] * len(codings)
        self._limit = limit
        self._kept = bytearray()

    def __bytes__(self) -> bytes:
        return bytes(self._kept)

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def is_whole(self) -> bool:
        """Whether each compressed stream has come to an end."""
        return all(layer.is_finished for layer in self._layers)

    def has_ended(self, announced: int | None) -> bool:
        """Whether the body is compressed and no further byte can be part of it."""
        if not (self._layers and self.is_whole):
            return False
        # Any frame of zstd can be followed by another.
        return not isinstance(self._layers[0], _Zstd) or len(self._kept) == announced

    def feed(self, data: bytes, depth: int = 0) -> None:
        """Raises BodyTooLarge, or RenderError if the data cannot be inflated."""
        if depth == len(self._layers):
            room = self._limit - len(self._kept)
            self._kept += data[:room]
            if len(data) > room:
                raise BodyTooLarge
            return
        for inflated in self._layers[depth].inflate(data):
            self.feed(inflated, depth + 1)
        self._input_left[depth] -= len(data)
        if self._input_left[depth] < 0:
            raise BodyTooLarge


class _Gzip:
    name = "gzip"

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(16 + zlib.MAX_WBITS)

    @property
    def is_finished(self) -> bool:
        return self._zlib.eof

    def inflate(self, data: bytes) -> Iterator[bytes]:
        try:
            while not self._zlib.eof and (inflated := self._zlib.decompress(data, _STEP)):
                yield inflated
                data = self._zlib.unconsumed_tail
        except zlib.error:
            raise _corrupt(self.name) from None


class _Deflate(_Gzip):
    name = "deflate"
    _has_begun = False

    def inflate(self, data: bytes) -> Iterator[bytes]:
        if data and not self._has_begun:
            # Servers send it with and without the zlib wrapper, whose first byte ends in 8.
            wrapped = data[0] & 0x0F == 8
            self._zlib = zlib.decompressobj(zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)
            self._has_begun = True
        return super().inflate(data)


class _Brotli:
    def __init__(self) -> None:
        import brotli  # type: ignore[import-untyped]

        self._brotli = brotli.Decompressor()
        self._error: type[Exception] = brotli.error

    @property
    def is_finished(self) -> bool:
        return bool(self._brotli.is_finished())

    def inflate(self, data: bytes) -> Iterator[bytes]:
        try:
            while not self.is_finished and (
                inflated := self._brotli.process(data, output_buffer_limit=_STEP)
            ):
                yield inflated
                data = b""
        except self._error:
            raise _corrupt("brotli") from None


class _Zstd:
    def __init__(self) -> None:
        import zstandard

        self._zstd = zstandard.ZstdDecompressor()
        self._frame = self._zstd.decompressobj()
        self._error = zstandard.ZstdError

    @property
    def is_finished(self) -> bool:
        return self._frame.eof

    def inflate(self, data: bytes) -> Iterator[bytes]:
        try:
            for start in range(0, len(data), _ZSTD_STEP):
                piece = data[start : start + _ZSTD_STEP]
                while piece:
                    if self._frame.eof:
                        self._frame = self._zstd.decompressobj()
                    if inflated := self._frame.decompress(piece):
                        yield inflated
                    piece = self._frame.unused_data
        except self._error:
            raise _corrupt("zstd") from None


_INFLATERS: dict[str, Callable[[], _Inflater]] = {
    "gzip": _Gzip,
    "x-gzip": _Gzip,
    "deflate": _Deflate,
    "br": _Brotli,
    "zstd": _Zstd,
}


def _transport_over(stream: trio.SSLStream[trio.abc.Stream]) -> "Http11 | Http2":
    if stream.selected_alpn_protocol() != "h2":
        return Http11(stream)
    from trawl._net.http2 import Http2

    return Http2(stream)


def _decoded(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def _corrupt(coding: str) -> RenderError:
    return RenderError(Reason.CONNECT, f"The body is marked as {coding}, but cannot be inflated.")
