"""Upstream proxies: choosing one, and asking it for a connection.

The SOCKS5 messages (RFC 1928) also serve the relay. python-socks cannot replace the clients: it
opens its own socket, fails on a password that is not ASCII, and reads a CONNECT reply only once.
"""

import base64
import collections
import math
import re
from collections.abc import Awaitable, Callable, Iterable
from ipaddress import ip_address

import h11
import trio

from trawl._config.network import Proxy, authority
from trawl._model.errors import Reason, RenderError
from trawl._model.nurseries import open_background

VERSION = 5
NO_LOGIN, PASSWORD = 0, 2
CONNECT = 1
SUCCEEDED, FAILED, NOT_ALLOWED = 0, 1, 2

_IPV4, _NAME, _IPV6 = 1, 3, 4

_LONGEST_HEAD = 2**20
_STATUS = re.compile(rb"HTTP/1\.[01] ([0-9]{3})")
# The headers by which a proxy marks its own error page. The first is RFC 9209's way.
_ERROR_PAGE = re.compile(
    rb"\n(?:proxy-status:.*; *error=|x-squid-error:|proxy-agent:"
    rb"|server: *(?:squid|tinyproxy|privoxy|mitmproxy))",
    re.IGNORECASE,
)

REST = 60.0
MOST_UNANSWERED = 3


class ProxyRotation:
    """Hands out proxies in turn, and skips one that has failed for `REST` seconds. No I/O."""

    def __init__(self, proxies: Iterable[Proxy]) -> None:
        self._rests_until = dict.fromkeys(proxies, -math.inf)  # the longest unused first
        self._rejecting: set[Proxy] = set()
        self._unanswered: collections.Counter[Proxy] = collections.Counter()
        self.heard_at = dict(self._rests_until)  # when any byte last came from each
        self.silent_at = dict(self._rests_until)  # when each last left a probe unanswered

    def __len__(self) -> int:
        return len(self._rests_until)

    def take(self, now: float) -> Proxy | None:
        """The next proxy or, if all have failed, the one that failed first. None if none exist."""
        proxy = min(self._rests_until, key=lambda p: max(now, self._rests_until[p]), default=None)
        if proxy is not None:
            self.send_to_the_back(proxy)
        return proxy

    def send_to_the_back(self, proxy: Proxy) -> None:
        self._rests_until[proxy] = self._rests_until.pop(proxy)

    def any_is_available(self, now: float) -> bool:
        return any(until <= now for until in self._rests_until.values())

    def all_reject_us(self) -> bool:
        return len(self._rejecting) == len(self)

    def was_silent(self, proxy: Proxy) -> bool:
        return self.silent_at[proxy] > self.heard_at[proxy]

    def failed(self, proxy: Proxy, now: float, *, rejected: bool) -> None:
        self._rests_until[proxy] = now + REST
        if rejected:
            self._rejecting.add(proxy)

    def left_unanswered(self, proxy: Proxy, now: float) -> None:
        """The site may be at fault, so it takes several in a row."""
        self._unanswered[proxy] += 1
        if self._unanswered[proxy] >= MOST_UNANSWERED:
            self.failed(proxy, now, rejected=False)

    def worked(self, proxy: Proxy) -> None:
        self._rejecting.discard(proxy)
        del self._unanswered[proxy]


class WrongPassword(Exception):
    """The proxy wants other credentials."""


async def tunnel(stream: trio.abc.Stream, proxy: Proxy, host: str, port: int) -> None:
    """Raises RenderError if the host is at fault, and BrokenResourceError if the proxy is."""
    if proxy.scheme == "socks5":
        await _log_in_to_socks(stream, proxy)
        await stream.send_all(message(CONNECT, host, port))
        code, _, _ = await receive_message(stream)
        if code != SUCCEEDED:
            raise _tunnel_refused(proxy, host, f"SOCKS error {code}", tried=code != NOT_ALLOWED)
        return
    target = authority(host, port).encode()
    fields = b"".join(b"%b: %b\r\n" % field for field in [(b"Host", target), *_auth_fields(proxy)])
    await stream.send_all(b"CONNECT %b HTTP/1.1\r\n%b\r\n" % (target, fields))
    status = await _receive_status(stream)
    if status == 407:
        raise WrongPassword
    if not 200 <= status < 300:
        raise _tunnel_refused(proxy, host, f"status {status}", tried=status in (502, 503, 504))


async def probe(stream: trio.abc.Stream, proxy: Proxy) -> None:
    """Wait for any reply to a request that needs no site, and close the stream."""
    request = b"OPTIONS * HTTP/1.1\r\nHost: %b\r\nMax-Forwards: 0\r\n\r\n"
    request %= authority(proxy.host, proxy.port).encode()
    try:
        await stream.send_all(_greeting(proxy) if proxy.scheme == "socks5" else request)
        await stream.receive_some()
    finally:
        await trio.aclose_forcefully(stream)


def _tunnel_refused(proxy: Proxy, host: str, answer: str, *, tried: bool) -> RenderError:
    message = f"The proxy {proxy} made no connection to {host} ({answer})."
    return RenderError(Reason.CONNECT, message, unreachable=tried, unsent=True)


def _auth_fields(proxy: Proxy) -> list[tuple[bytes, bytes]]:
    if proxy.credentials is None:
        return []
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(b":".join(proxy.credentials)))]


async def _receive_status(stream: trio.abc.Stream) -> int:
    # Nothing follows the head until the client speaks, as it does first in both TLS and HTTP.
    head = b""
    while not re.search(rb"\n\r?\n", head):
        more = await stream.receive_some()
        if not more or len(head := head + more) > _LONGEST_HEAD:
            raise trio.BrokenResourceError
    if not (status := _STATUS.match(head)):
        raise trio.BrokenResourceError
    return int(status[1])


def _greeting(proxy: Proxy) -> bytes:
    methods = [NO_LOGIN, PASSWORD] if proxy.credentials else [NO_LOGIN]
    return bytes([VERSION]) + length_prefixed(bytes(methods))


async def _log_in_to_socks(stream: trio.abc.Stream, proxy: Proxy) -> None:
    await stream.send_all(_greeting(proxy))
    version, method = await receive(stream, 2)
    if version != VERSION:
        raise trio.BrokenResourceError
    if method == PASSWORD and proxy.credentials:
        await stream.send_all(b"\1" + b"".join(map(length_prefixed, proxy.credentials)))
        if (await receive(stream, 2))[1] != SUCCEEDED:
            raise WrongPassword
    elif method != NO_LOGIN:
        raise WrongPassword


class WatchedStream(trio.abc.Stream):
    """A connection to a proxy. `watch` runs while what was sent has no answer, and may raise."""

    def __init__(
        self,
        stream: trio.abc.Stream,
        watch: Callable[[], Awaitable[None]],
        on_bytes: Callable[[], None],
    ) -> None:
        self.transport_stream = stream
        self._watch = watch
        self._on_bytes = on_bytes
        self._sent = trio.Event()

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        self._sent.set()
        await self.transport_stream.send_all(data)

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        async with open_background() as nursery:
            nursery.start_soon(self._watch_once_sent)
            data = await self.transport_stream.receive_some(max_bytes)
        self._sent = trio.Event()
        if data:
            self._on_bytes()
        return data

    async def _watch_once_sent(self) -> None:
        await self._sent.wait()
        await self._watch()

    async def wait_send_all_might_not_block(self) -> None:
        await self.transport_stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self.transport_stream.aclose()


class ForwardingStream(trio.abc.Stream):
    """Looks like a plain connection to a host, but each request is addressed to an HTTP proxy.

    Many proxies tunnel to port 443 only. `on_status` gets the status of each response, and may
    raise. It gets None if the stream is closed while a request is unanswered.
    """

    def __init__(
        self,
        stream: trio.abc.Stream,
        proxy: Proxy,
        host: str,
        port: int,
        on_status: Callable[[int | None], None],
    ) -> None:
        self.transport_stream = stream
        self._proxy = proxy
        self._host = host
        self._auth_fields = _auth_fields(proxy)
        self._origin = f"http://{authority(host, port)}".removesuffix(":80").encode()
        self._on_status = on_status
        self._awaits_status = False
        self._start_over()

    def _start_over(self) -> None:
        self._reader = h11.Connection(h11.SERVER, max_incomplete_event_size=_LONGEST_HEAD)
        self._writer = h11.Connection(h11.CLIENT)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        try:
            readdressed = self._readdress(bytes(data)) if data else b""
        except h11.ProtocolError:
            raise trio.BrokenResourceError from None
        await self.transport_stream.send_all(readdressed)

    def _readdress(self, data: bytes) -> bytes:
        self._reader.receive_data(data)
        pieces = []
        while isinstance(event := self._reader.next_event(), h11.Event):
            if isinstance(event, h11.Request):
                self._awaits_status = True
                fields = [*event.headers.raw_items(), *self._auth_fields]
                target = self._origin + event.target
                event = h11.Request(method=event.method, target=target, headers=fields)
            pieces.append(self._writer.send(event) or b"")
            if isinstance(event, h11.EndOfMessage):
                self._start_over()  # neither client pipelines, so nothing is left unread
        return b"".join(pieces)

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        data = await self.transport_stream.receive_some(max_bytes)
        if data and self._awaits_status:
            self._awaits_status = False
            if status := _STATUS.match(data):
                self._on_status(int(status[1]))
                # From 500 on, a page counts as a failure whoever wrote it.
                head = data.partition(b"\r\n\r\n")[0]
                if status[1].startswith(b"4") and _ERROR_PAGE.search(head):
                    answer = f"status {int(status[1])}"
                    message = f"The proxy {self._proxy} answered for {self._host} ({answer})."
                    raise RenderError(Reason.CONNECT, message)
        return data

    async def wait_send_all_might_not_block(self) -> None:
        await self.transport_stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        if self._awaits_status:
            self._awaits_status = False
            self._on_status(None)
        await self.transport_stream.aclose()


def message(code: int, host: str, port: int) -> bytes:
    """A SOCKS5 request or reply: both have this layout."""
    try:
        address = ip_address(host)
        where = bytes([_IPV4 if address.version == 4 else _IPV6]) + address.packed
    except ValueError:
        where = bytes([_NAME]) + length_prefixed(host.encode()[:255])
    return bytes([VERSION, code, 0]) + where + port.to_bytes(2)


async def receive_message(stream: trio.abc.ReceiveStream) -> tuple[int, str, int]:
    version, code, _, kind, first = await receive(stream, 5)
    if version != VERSION or kind not in (_IPV4, _NAME, _IPV6):
        raise trio.BrokenResourceError
    rest = await receive(stream, {_IPV4: 3, _NAME: first, _IPV6: 15}[kind] + 2)
    where, port = rest[:-2], int.from_bytes(rest[-2:])
    host = where.decode("latin-1") if kind == _NAME else str(ip_address(bytes([first]) + where))
    return code, host, port


async def receive(stream: trio.abc.ReceiveStream, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := await stream.receive_some(count - len(data))):
            raise trio.BrokenResourceError
        data += more
    return data


def length_prefixed(data: bytes) -> bytes:
    return bytes([len(data)]) + data
