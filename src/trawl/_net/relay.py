"""A browser context's only way out: a SOCKS5 server on loopback, in front of a dialler.

It passes bytes on and never makes any up. The browser learns only that a connection failed, so
the reason is kept here.
"""

import collections
import functools
import os
import socket
import struct
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from trawl._model.errors import TrawlError
from trawl._model.scopes import open_background
from trawl._net import addresses, socks
from trawl._net.dialler import Dialler, Network
from trawl._net.guard import endpoint_of
from trawl._net.tap import Tap

# The user and group of root's browsers: an id that no distribution assigns. `nobody` is shared
# with other services, which could then use the relay and read the profile.
BROWSER_UID = 65530
GREETING_TIMEOUT = 30.0
_FAILURES_KEPT = 256
_CHUNK = 2**18
_SOCKETS = Path("/proc/net/tcp")
_BROKEN = (trio.BrokenResourceError, trio.ClosedResourceError, OSError)


class Relay:
    """Made by `open_relay`."""

    def __init__(
        self,
        network: Network,
        trusted: bool,
        running: trio.CancelScope,
        http_port: int,
        other_port: int,
    ) -> None:
        self._running = running
        self._network = network
        self._failures: dict[tuple[str, int], TrawlError] = {}
        self._on_trust: set[trio.CancelScope] = set()  # the connections to private hosts
        self._dialling = collections.Counter[tuple[str, int]]()
        self.tap: Tap | None = None  # for the document that the tab is about to ask for
        self.dialler = Dialler(network)
        self.trusted = trusted
        # SOCKS does not say what a connection is for, so plain HTTP has a port of its own.
        other = f"socks5://127.0.0.1:{other_port}"
        self.rules = f"http=socks5://127.0.0.1:{http_port};https={other};socks={other}"

    async def admit_hop(self, url: str) -> None:
        """Ask before the tab goes on to another document. A public one ends the trust."""
        if not await self._network.guard.admit_hop(url, trusted=self.trusted):
            self.trusted = False
            for scope in self._on_trust:
                scope.cancel()

    def failure_at(self, url: str) -> TrawlError | None:
        return self._failures.get(endpoint_of(url))

    def is_dialling(self, url: str) -> bool:
        """Whether the site has yet to accept a connection. Behind a proxy that is not known."""
        return not self._network.proxies and endpoint_of(url) in self._dialling

    def _note_failure(self, host: str, port: int, error: TrawlError) -> None:
        self._failures[host, port] = error
        if len(self._failures) > _FAILURES_KEPT:
            del self._failures[next(iter(self._failures))]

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
            return await self.dialler.dial(host, port, trusted=self.trusted, http=http)
        finally:
            self._dialling -= collections.Counter([(host, port)])

    def _tap_for(self, endpoint: tuple[str, int], sent: bytes) -> Tap | None:
        tap = self.tap
        return tap if tap and tap.is_for(sent) and endpoint_of(tap.url) == endpoint else None

    async def _connect(self, browser: trio.SocketStream, host: str, port: int, http: bool) -> None:
        try:
            site = await self._dial(host, port, http)
        except TrawlError as error:
            self._note_failure(host, port, error)
            await browser.send_all(socks.message(socks.FAILED, "0.0.0.0", 0))
            return
        self._failures.pop((host, port), None)
        scope = trio.CancelScope()
        try:
            if _is_private(site, host, proxied=bool(self._network.proxies)):
                if not self.trusted:  # any longer
                    return
                self._on_trust.add(scope)
            with scope:
                await browser.send_all(socks.message(socks.SUCCEEDED, "0.0.0.0", 0))
                await _splice(browser, site, functools.partial(self._tap_for, (host, port)))
        except TrawlError as error:
            self._note_failure(host, port, error)
        finally:
            self._on_trust.discard(scope)
            await trio.aclose_forcefully(site)


def _is_private(site: trio.abc.Stream, host: str, *, proxied: bool) -> bool:
    if not proxied and isinstance(site, trio.SocketStream):
        host = site.socket.getpeername()[0]
    return any(map(addresses.is_private, addresses.known_without_asking(host)))


async def _receive_request(browser: trio.SocketStream) -> tuple[str, int]:
    _, methods = await socks.receive(browser, 2)
    await socks.receive(browser, methods)
    await browser.send_all(bytes([socks.VERSION, socks.NO_LOGIN]))
    command, host, port = await socks.receive_message(browser)
    if command != socks.CONNECT or not host.isprintable() or " " in host:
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


async def _run(network: Network, trusted: bool, task_status: trio.TaskStatus[Relay]) -> None:
    [for_http] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with for_http:
        [for_others] = await trio.open_tcp_listeners(0, host="127.0.0.1")
        async with for_others, trio.open_nursery() as nursery:
            ports = (listener.socket.getsockname()[1] for listener in (for_http, for_others))
            relay = Relay(network, trusted, nursery.cancel_scope, *ports)
            for listener in (for_http, for_others):
                serve = functools.partial(relay._serve, http=listener is for_http)
                nursery.start_soon(trio.serve_listeners, serve, [listener])
            task_status.started(relay)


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
