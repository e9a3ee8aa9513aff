"""A browser context's only way out: a SOCKS5 server on loopback, in front of a dialler.

It passes bytes on and never makes any up. The browser learns only that a connection failed, so
the reason is kept here.
"""

import functools
import os
import socket
import struct
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from trawl._model.errors import TrawlError
from trawl._model.scopes import open_background
from trawl._net import addresses, socks
from trawl._net.dialler import Dialler, Network
from trawl._net.guard import endpoint_of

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

    async def _connect(self, browser: trio.SocketStream, host: str, port: int, http: bool) -> None:
        try:
            site = await self.dialler.dial(host, port, trusted=self.trusted, http=http)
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
                await _splice(browser, site)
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


async def _splice(browser: trio.SocketStream, site: trio.abc.Stream) -> None:
    async def upload() -> None:
        with suppress(*_BROKEN):
            while data := await browser.receive_some(_CHUNK):
                # A site that stops listening may have answered all the same.
                with suppress(*_BROKEN):
                    await site.send_all(data)
        nursery.cancel_scope.cancel()

    async with open_background() as nursery:
        nursery.start_soon(upload)
        try:
            while data := await site.receive_some(_CHUNK):
                await browser.send_all(data)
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
