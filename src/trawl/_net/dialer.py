"""Every connection to sites: past the guard, then directly or through a proxy."""

import functools
import logging
from collections.abc import Sequence
from contextlib import nullcontext, suppress

import trio

from trawl._config.network import Proxy
from trawl._config.option import flag_of
from trawl._config.settings import RendererSettings
from trawl._model.errors import AccountError, ConfigError, TrawlError
from trawl._model.renderer import DEFAULT_TIMEOUT
from trawl._net.failures import ProxyFailure, spare_descriptors, unreachable
from trawl._net.guard import Address, Guard
from trawl._net.proxy import (
    ForwardingStream,
    ProxyRotation,
    WatchedStream,
    WrongPassword,
    probe,
    tunnel,
)
from trawl._net.tls import MissingIssuer, start_tls

HEAD_START = 0.25  # of one address over the next (RFC 8305)
PROXY_TIMEOUT = 10.0

_SILENT = "It does not answer."

logger = logging.getLogger("trawl")


class Network:
    """What all of a renderer's sessions share: the guard, the proxies and the connection limit."""

    def __init__(self, settings: RendererSettings) -> None:
        if settings.proxy:
            refuse_guard_flags(settings, "--proxy")
        self.guard = Guard(settings)
        self.proxies = ProxyRotation(settings.proxy)
        self.probing = {proxy: trio.Lock() for proxy in settings.proxy}
        # Short enough to leave a page time for the next proxy.
        self.proxy_timeout = min(PROXY_TIMEOUT, (settings.timeout or DEFAULT_TIMEOUT) / 2)
        self.insecure = settings.insecure
        # The other half is for brief needs: a second address of a host, or a probe of a proxy.
        self.most_connections = spare_descriptors() // 2
        self.extra_attempts = trio.Semaphore(self.most_connections)


class Dialer:
    """Opens one session's connections. It stays with the first proxy that works for it."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._proxies = network.proxies
        self._proxy = network.proxies.take(trio.current_time())
        self._is_pinned = False
        self.failure: TrawlError | None = None  # of its proxy, which ends the session

    def retire(self) -> None:
        """After a block, so that the session's successor gets another proxy."""
        if self._proxy is not None:
            self._proxies.send_to_the_back(self._proxy)

    async def dial(self, host: str, port: int, *, trusted: bool, http: bool) -> trio.abc.Stream:
        """`http` promises that only plain HTTP requests will be sent. Raises a TrawlError."""
        addresses = await self._network.guard.addresses_of(host, trusted=trusted)
        while (proxy := self._proxy) is not None:
            try:
                return await self._dial_via(proxy, host, port, http)
            except ProxyFailure as failure:
                if not failure.has_successor:
                    failure.unsent = True
                    raise
        return await _connect(host, addresses, port, self._network.extra_attempts)

    async def _dial_via(self, proxy: Proxy, host: str, port: int, http: bool) -> trio.abc.Stream:
        def on_status(status: int | None) -> None:
            if status == 407:
                raise self._proxy_failed(proxy, None)
            if status is None:
                self._note_no_answer(proxy)
            else:
                self._note_success(proxy)

        def on_bytes() -> None:
            self._proxies.heard_at[proxy] = trio.current_time()

        if self._proxies.was_silent(proxy):
            await self._probe(proxy, trio.current_time())
        watch = functools.partial(self._watch, proxy)
        stream = WatchedStream(await self._connect_to_proxy(proxy), watch, on_bytes)
        if http and proxy.scheme != "socks5":
            return ForwardingStream(stream, proxy, host, port, on_status)
        try:
            try:
                await tunnel(stream, proxy, host, port)
            except BaseException:
                await trio.aclose_forcefully(stream)
                raise
        except WrongPassword:
            raise self._proxy_failed(proxy, None) from None
        except trio.BrokenResourceError:
            raise self._proxy_failed(proxy, f"It does not answer in {proxy.scheme}.") from None
        except trio.Cancelled:
            self._note_no_answer(proxy)
            raise
        self._note_success(proxy)
        return stream

    async def _connect_to_proxy(self, proxy: Proxy) -> trio.abc.Stream:
        try:
            with trio.move_on_after(self._network.proxy_timeout):
                return await self._open(proxy)
        except MissingIssuer as error:
            raise self._proxy_failed(proxy, error.message) from None
        except (OSError, UnicodeError, trio.BrokenResourceError) as error:
            raise self._proxy_failed(proxy, unreachable(proxy.host, error).message) from None
        raise self._proxy_failed(proxy, _SILENT)

    async def _open(self, proxy: Proxy) -> trio.abc.Stream:
        """The user named the proxy, so the guard does not check its address."""
        stream = await trio.open_tcp_stream(proxy.host.encode(), proxy.port)
        if proxy.scheme != "https":
            return stream
        return await start_tls(stream, proxy.host, verify=not self._network.insecure)

    async def _watch(self, proxy: Proxy) -> None:
        """Runs while an answer is awaited, and raises if the proxy has gone silent."""
        since = trio.current_time()
        await trio.sleep(self._network.proxy_timeout / 2)
        await self._probe(proxy, since)

    async def _probe(self, proxy: Proxy, since: float) -> None:
        """Tell a silent proxy from a slow site, unless that became known after `since`."""
        heard_at, silent_at = self._proxies.heard_at, self._proxies.silent_at
        async with self._network.probing[proxy]:
            if max(heard_at[proxy], silent_at[proxy]) < since:
                with (
                    trio.move_on_after(self._network.proxy_timeout / 2) as waiting,
                    suppress(OSError, UnicodeError, trio.BrokenResourceError, MissingIssuer),
                ):
                    await probe(await self._open(proxy), proxy)
                if not waiting.cancelled_caught:
                    heard_at[proxy] = trio.current_time()
                elif heard_at[proxy] < since:
                    silent_at[proxy] = trio.current_time()
        if self._proxies.was_silent(proxy):
            raise self._proxy_failed(proxy, _SILENT)

    def _note_success(self, proxy: Proxy) -> None:
        self._is_pinned |= proxy is self._proxy
        self._proxies.worked(proxy)

    def _note_no_answer(self, proxy: Proxy) -> None:
        """The proxy or the site may be at fault. A session that is not pinned switches proxy."""
        if proxy is self._proxy and not self._is_pinned and self.failure is None:
            self._proxies.left_unanswered(proxy, trio.current_time())
            self._proxy = self._proxies.take(trio.current_time())

    def _proxy_failed(self, proxy: Proxy, why: str | None) -> TrawlError:
        """Rest the proxy, and return the error. With no `why`, it rejected the credentials."""
        now = trio.current_time()
        self._proxies.failed(proxy, now, rejected=why is None)
        why = (
            why or "It wants another user name or password. Check --proxy, and percent-encode them."
        )
        message = f"The proxy {proxy} failed. {why}"
        if self._proxies.all_reject_us():
            self.failure = AccountError(message)
            return self.failure
        logger.info("%s", message)
        if proxy is self._proxy:
            if self._is_pinned or not self._proxies.any_is_available(now):
                self.failure = ProxyFailure(message, has_successor=False)
            else:
                self._proxy = self._proxies.take(now)
        return ProxyFailure(message, has_successor=proxy is not self._proxy)


def refuse_guard_flags(settings: RendererSettings, remote: str) -> None:
    for name in ("public_only", "deny_net"):
        if getattr(settings, name):
            raise ConfigError(
                f"{flag_of(name)} cannot hold with {remote}, since names are then resolved "
                "and dialled elsewhere. Drop it, and restrict the network there."
            )


async def _connect(
    host: str, addresses: Sequence[Address], port: int, extra_attempts: trio.Semaphore
) -> trio.SocketStream:
    """Race the addresses. Given the name, trio would resolve it again, bypassing the guard."""
    streams: list[trio.SocketStream] = []
    errors: list[OSError] = []

    async def attempt(address: Address, failed: trio.Event) -> None:
        try:
            is_alone = len(errors) == addresses.index(address)
            async with nullcontext() if is_alone else extra_attempts:
                streams.append(await trio.open_tcp_stream(str(address), port))
            nursery.cancel_scope.cancel()
        except OSError as error:
            errors.append(error)
            failed.set()

    try:
        async with trio.open_nursery() as nursery:
            for address in addresses:
                nursery.start_soon(attempt, address, failed := trio.Event())
                with trio.move_on_after(HEAD_START):
                    await failed.wait()
        if streams:
            return streams.pop(0)
        raise unreachable(host, ExceptionGroup("", errors))
    finally:
        for stream in streams:
            stream.socket.close()
