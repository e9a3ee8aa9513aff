"""A browser context's only way out: a SOCKS5 server on loopback."""

import collections
import functools
import os
import socket
import struct
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio
from cachetools import FIFOCache

from trawl._model.errors import RenderError, TrawlError
from trawl._model.nurseries import open_background
from trawl._net import guard, proxy
from trawl._net.connection import BodyDecoder, BodyTooLarge
from trawl._net.dialer import Dialer, Network
from trawl._net.guard import endpoint_of
from trawl._net.http11 import Http11, ProtocolError

_GRACE = 0.2  # for bytes on which the announced length and the compressed stream disagree
_WITHOUT_BODY = (204, 205, 301, 302, 303, 304, 307, 308)

# The user and group of root's browsers: an id that no distribution assigns. `nobody` is shared
# with other services, which could then use the relay and read the profile.
BROWSER_UID = 65530
GREETING_TIMEOUT = 30.0
_FAILURES_KEPT = 256
_CHUNK = 2**18
_SOCKETS = Path("/proc/net/tcp")
_BROKEN = (trio.BrokenResourceError, trio.ClosedResourceError, OSError)


class Relay:
    """Carries one browser context's connections through its dialer, and never alters a byte.

    SOCKS tells the browser only that a connection failed, so the reason is kept here.
    """

    def __init__(
        self, network: Network, trusted: bool, running: trio.CancelScope, ports: Sequence[int]
    ) -> None:
        http_port, other_port = ports
        self._running = running
        self._network = network
        self._failures = FIFOCache[tuple[str, int], TrawlError](_FAILURES_KEPT)
        self._private_connections: set[trio.CancelScope] = set()
        self._dialling = collections.Counter[tuple[str, int]]()
        self.tap: Tap | None = None  # for the document that the tab is about to ask for
        self.dialer = Dialer(network)
        self.trusted = trusted
        # SOCKS does not say what a connection is for, so plain HTTP has a port of its own.
        other = f"socks5://127.0.0.1:{other_port}"
        self.rules = f"http=socks5://127.0.0.1:{http_port};https={other};socks={other}"

    async def admit_hop(self, url: str) -> None:
        """Ask before the tab goes on to another document. A public one ends the trust."""
        if not await self._network.guard.admit_hop(url, trusted=self.trusted):
            self.trusted = False
            for scope in self._private_connections:
                scope.cancel()

    def failure_at(self, url: str) -> TrawlError | None:
        return self._failures.get(endpoint_of(url))

    def is_dialling(self, url: str) -> bool:
        """Whether the site has yet to accept a connection. Behind a proxy that is not known."""
        return not self._network.proxies and endpoint_of(url) in self._dialling

    async def _serve(self, browser: trio.SocketStream, *, http: bool) -> None:
        with suppress(*_BROKEN, trio.TooSlowError):
            if self._network.proxies and not await trio.to_thread.run_sync(_is_ours, browser):
                return
            with trio.fail_after(GREETING_TIMEOUT):
                host, port = await _receive_request(browser)
            await self._connect(browser, host, port, http)

    async def _dial(self, host: str, port: int, http: bool) -> trio.abc.Stream:
        self._dialling[host, port] += 1
        try:
            return await self.dialer.dial(host, port, trusted=self.trusted, http=http)
        finally:
            self._dialling -= collections.Counter([(host, port)])

    def _tap_for(self, endpoint: tuple[str, int], sent: bytes) -> "Tap | None":
        tap = self.tap
        return tap if tap and tap.is_for(sent) and endpoint_of(tap.url) == endpoint else None

    async def _connect(self, browser: trio.SocketStream, host: str, port: int, http: bool) -> None:
        try:
            site = await self._dial(host, port, http)
        except TrawlError as error:
            self._failures[host, port] = error
            await browser.send_all(proxy.message(proxy.FAILED, "0.0.0.0", 0))
            return
        self._failures.pop((host, port), None)
        scope = trio.CancelScope()
        try:
            if _is_private(site, host, proxied=bool(self._network.proxies)):
                if not self.trusted:  # the trust ended during the dial
                    return
                self._private_connections.add(scope)
            with scope:
                await browser.send_all(proxy.message(proxy.SUCCEEDED, "0.0.0.0", 0))
                await _splice(browser, site, functools.partial(self._tap_for, (host, port)))
        except TrawlError as error:
            self._failures[host, port] = error
        finally:
            self._private_connections.discard(scope)
            await trio.aclose_forcefully(site)


@asynccontextmanager
async def open_relay(
    nursery: trio.Nursery, network: Network, *, trusted: bool
) -> AsyncIterator[Relay]:
    """It runs in `nursery`, so that one task can enter this block and another leave it."""
    relay = await nursery.start(_run, network, trusted)
    assert isinstance(relay, Relay)
    try:
        yield relay
    finally:
        relay._running.cancel()


async def _run(network: Network, trusted: bool, task_status: trio.TaskStatus[Relay]) -> None:
    [for_http] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with for_http:
        [for_others] = await trio.open_tcp_listeners(0, host="127.0.0.1")
        async with for_others, trio.open_nursery() as nursery:
            ports = [listener.socket.getsockname()[1] for listener in (for_http, for_others)]
            relay = Relay(network, trusted, nursery.cancel_scope, ports)
            for listener in (for_http, for_others):
                serve = functools.partial(relay._serve, http=listener is for_http)
                nursery.start_soon(trio.serve_listeners, serve, [listener])
            task_status.started(relay)


class Tap:
    """Reads a plain HTTP response as it is relayed, to find out whether it is cut short.

    Chromium accepts a truncated compressed stream, and does not say how a raw body ended.
    """

    def __init__(self, url: str, limit: int) -> None:
        self.url = url
        self._limit = limit
        self._target = b"/" + url.partition("#")[0].split("/", 3)[3].encode()
        self._reading = trio.Lock()
        self._is_cut = False

    def is_for(self, sent: bytes) -> bool:
        return sent.startswith((b"GET %b " % self._target, b"POST %b " % self._target))

    async def was_cut_short(self) -> bool:
        """Ask once the browser has all of the body that it will get."""
        async with self._reading:
            return self._is_cut

    async def pass_on(self, first: bytes, site: trio.abc.Stream, browser: trio.abc.Stream) -> bool:
        """Relay the response that begins with `first`. False if the connection is to be closed."""
        tee, stays_open = _Tee(first, site, browser), True
        async with self._reading:
            # The browser refuses such responses by itself.
            with suppress(ProtocolError, RenderError, BodyTooLarge):
                stays_open = await self._read(Http11(tee))
        if tee.failure is not None:
            raise tee.failure
        return stays_open

    async def _read(self, link: Http11) -> bool:
        status, fields = await link.request(b"GET", b"/", [], b"")
        head = dict(fields)
        coding, length = head.get(b"content-encoding", b""), head.get(b"content-length", b"")
        announced = int(length[:18]) if length.isdigit() and not link.is_chunked else None
        if status in _WITHOUT_BODY or announced == 0 or (announced and not coding):
            return True  # the browser notices a cut in an uncompressed body of known length
        body = BodyDecoder(coding.decode("latin-1"), self._limit)
        try:
            is_empty = link.is_chunked or status != 200  # only these may have an empty body
            while data := await link.receive():
                is_empty = False
                body.feed(data)
                if _has_inflated_to(body, announced):
                    # The browser waits for as many bytes on the wire, or else for a close.
                    with trio.move_on_after(_GRACE) as waiting:
                        await link.receive()
                    return not waiting.cancelled_caught
            self._is_cut = not (body.is_whole or is_empty)
            if self._is_cut and announced:
                # A small page grows by compression. The browser may hang up before the rest comes.
                with trio.move_on_after(_GRACE, shield=True):
                    while not body.is_whole and (data := await link.receive_surplus()):
                        body.feed(data)
                self._is_cut = not _has_inflated_to(body, announced)
        except ProtocolError:
            self._is_cut = not body.has_ended(announced)
        except RenderError:
            self._is_cut = True
        return not self._is_cut


class _Tee(trio.abc.Stream):
    """Reads from the site, and copies each byte to the browser. Whatever is sent is dropped."""

    def __init__(self, first: bytes, site: trio.abc.Stream, browser: trio.abc.Stream) -> None:
        self._first = first
        self._site = site
        self._browser = browser
        self.failure: Exception | None = None

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        data, self._first = self._first, b""
        try:
            data = data or bytes(await self._site.receive_some(max_bytes))
        except Exception as error:
            self.failure = error
            raise ProtocolError("broke the connection") from None
        with suppress(trio.BrokenResourceError):  # the relay notices that the browser has left
            await self._browser.send_all(data)
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await trio.lowlevel.checkpoint()

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()


def _has_inflated_to(body: BodyDecoder, announced: int | None) -> bool:
    """Some servers announce the size before compression."""
    return announced is not None and body.is_whole and len(body) == announced


def _is_private(site: trio.abc.Stream, host: str, *, proxied: bool) -> bool:
    if not proxied and isinstance(site, trio.SocketStream):
        host = site.socket.getpeername()[0]
    return any(map(guard.is_private, guard.literal_addresses(host)))


async def _receive_request(browser: trio.SocketStream) -> tuple[str, int]:
    _, methods = await proxy.receive(browser, 2)
    await proxy.receive(browser, methods)
    await browser.send_all(bytes([proxy.VERSION, proxy.NO_LOGIN]))
    command, host, port = await proxy.receive_message(browser)
    if command != proxy.CONNECT or not host.isprintable() or " " in host:
        raise trio.BrokenResourceError
    return host, port


async def _splice(
    browser: trio.SocketStream, site: trio.abc.Stream, tap_for: Callable[[bytes], Tap | None]
) -> None:
    taps: list[Tap] = []  # for the next response; a browser sends one request at a time

    async def upload() -> None:
        with suppress(*_BROKEN):
            while data := await browser.receive_some(_CHUNK):
                if tap := tap_for(bytes(data)):
                    taps[:] = [tap]
                # A site that stops listening may have answered all the same.
                with suppress(*_BROKEN):
                    await site.send_all(data)
        nursery.cancel_scope.cancel()

    async with open_background() as nursery:
        nursery.start_soon(upload)
        try:
            while data := await site.receive_some(_CHUNK):
                if not taps:
                    await browser.send_all(data)
                elif not await taps.pop().pass_on(bytes(data), site, browser):
                    break
        except (*_BROKEN, TrawlError):
            # Pass a reset on as one: after an orderly close, half a body could pass for whole.
            browser.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            raise


def _is_ours(client: trio.SocketStream) -> bool:
    """Whether our browser's user is calling. Only Linux tells, and Chromium has no SOCKS login."""
    if not _SOCKETS.exists():
        return True
    users = (0, BROWSER_UID) if os.geteuid() == 0 else (os.geteuid(),)
    ends = [
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (client.socket.getpeername(), client.socket.getsockname())
    ]
    for _ in range(3):  # a row can be missed while the table changes
        for row in map(str.split, _SOCKETS.read_text().splitlines()):
            if row[1:4] == [*ends, "01"]:  # established
                return int(row[7]) in users
    return False
