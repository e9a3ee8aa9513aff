"""Asking an upstream proxy for the way to a host."""

import base64
import re
from collections.abc import Awaitable, Callable

import h11
import trio

from trawl._model.errors import Reason, RenderError
from trawl._model.proxy import Proxy, authority
from trawl._model.scopes import open_background
from trawl._net import socks

_LONGEST_HEAD = 2**20
_STATUS = re.compile(rb"HTTP/1\.[01] ([0-9]{3})")
# How a proxy signs an error page of its own. The first is RFC 9209's way.
_SIGNATURE = re.compile(
    rb"\n(?:proxy-status:.*; *error=|x-squid-error:|proxy-agent:"
    rb"|server: *(?:squid|tinyproxy|privoxy|mitmproxy))",
    re.IGNORECASE,
)


class WrongPassword(Exception):
    """The proxy wants other credentials."""


async def tunnel(stream: trio.abc.Stream, proxy: Proxy, host: str, port: int) -> None:
    """Raises RenderError if the host is at fault, and BrokenResourceError if the proxy is.

    After any failure the stream is closed.
    """
    try:
        await _ask_for_a_tunnel(stream, proxy, host, port)
    except BaseException:
        await trio.aclose_forcefully(stream)
        raise


async def _ask_for_a_tunnel(stream: trio.abc.Stream, proxy: Proxy, host: str, port: int) -> None:
    if proxy.scheme == "socks5":
        await _log_in_to_socks(stream, proxy)
        await stream.send_all(socks.message(socks.CONNECT, host, port))
        code, _, _ = await socks.receive_message(stream)
        if code != socks.SUCCEEDED:
            raise _no_way(proxy, host, f"SOCKS error {code}", tried=code != socks.NOT_ALLOWED)
        return
    target = authority(host, port).encode()
    fields = b"".join(b"%b: %b\r\n" % field for field in [(b"Host", target), *_login(proxy)])
    await stream.send_all(b"CONNECT %b HTTP/1.1\r\n%b\r\n" % (target, fields))
    status = await _receive_status(stream)
    if status == 407:
        raise WrongPassword
    if not 200 <= status < 300:
        raise _no_way(proxy, host, f"status {status}", tried=status in (502, 503, 504))


async def probe(stream: trio.abc.Stream, proxy: Proxy) -> None:
    """Ask what needs no site to answer, and close the stream. A refusal is a sign of life too."""
    question = b"OPTIONS * HTTP/1.1\r\nHost: %b\r\nMax-Forwards: 0\r\n\r\n"
    question %= authority(proxy.host, proxy.port).encode()
    try:
        await stream.send_all(_greeting(proxy) if proxy.scheme == "socks5" else question)
        await stream.receive_some()
    finally:
        await trio.aclose_forcefully(stream)


def _no_way(proxy: Proxy, host: str, answer: str, *, tried: bool) -> RenderError:
    message = f"The proxy {proxy} made no connection to {host} ({answer})."
    return RenderError(Reason.CONNECT, message, unreachable=tried, unsent=True)


def _login(proxy: Proxy) -> list[tuple[bytes, bytes]]:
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
    methods = [socks.NO_LOGIN, socks.PASSWORD] if proxy.credentials else [socks.NO_LOGIN]
    return bytes([socks.VERSION]) + socks.counted(bytes(methods))


async def _log_in_to_socks(stream: trio.abc.Stream, proxy: Proxy) -> None:
    await stream.send_all(_greeting(proxy))
    version, method = await socks.receive(stream, 2)
    if version != socks.VERSION:
        raise trio.BrokenResourceError
    if method == socks.PASSWORD and proxy.credentials:
        await stream.send_all(b"\1" + b"".join(map(socks.counted, proxy.credentials)))
        if (await socks.receive(stream, 2))[1] != socks.SUCCEEDED:
            raise WrongPassword
    elif method != socks.NO_LOGIN:
        raise WrongPassword


class Watched(trio.abc.Stream):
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


class Forwarded(trio.abc.Stream):
    """Looks like a plain connection to a host, but each request is addressed to an HTTP proxy.

    Many proxies tunnel to port 443 only. `on_status` hears how each response begins, and may raise.
    It hears None of a request that is still unanswered when the stream is closed.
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
        self._login = _login(proxy)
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
                fields = [*event.headers.raw_items(), *self._login]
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
                if status[1].startswith(b"4") and _SIGNATURE.search(data.partition(b"\r\n\r\n")[0]):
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
