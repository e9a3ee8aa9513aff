"""The one way out to sites: past the guard, and then directly or through a proxy."""

import logging
from collections.abc import Sequence

import trio

from trawl._model.errors import Reason, RenderError, SetupError, TrawlError
from trawl._model.option import flag_of
from trawl._model.proxy import Proxy
from trawl._model.settings import RendererSettings
from trawl._net.addresses import Address
from trawl._net.failures import unreachable
from trawl._net.guard import Guard
from trawl._net.proxies import Proxies

HEAD_START = 0.25  # of one address over the next (RFC 8305)
PROXY_TIMEOUT = 10.0

logger = logging.getLogger("trawl")


def refuse_guard_flags(settings: RendererSettings, instead_of_us: str) -> None:
    for name in ("public_only", "deny_net"):
        if getattr(settings, name):
            raise SetupError(
                f"{flag_of(name)} cannot hold with {instead_of_us}, since names are then resolved "
                "and dialled elsewhere. Drop it, and restrict the network there."
            )


class Network:
    """What all of a renderer's sessions share."""

    def __init__(self, settings: RendererSettings) -> None:
        if settings.proxy:
            refuse_guard_flags(settings, "--proxy")
        self.guard = Guard(settings)
        self.proxies = Proxies(settings.proxy)
        self.insecure = settings.insecure


class Dialler:
    """One session's way out. It keeps to the first proxy that it gets through."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._proxies = network.proxies
        self._proxy = network.proxies.take(trio.current_time())
        self._has_connected = False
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
                stream = await self._through(proxy, host, port, http)
            except _ProxyFailure:
                if self._proxy is proxy:
                    if self._has_connected or not self._proxies.any_is_fit(trio.current_time()):
                        raise
                    self._proxy = self._proxies.take(trio.current_time())
                self.failure = None
            else:
                self._has_connected = True
                return stream
        return await _connect(host, addresses, port)

    async def _through(self, proxy: Proxy, host: str, port: int, http: bool) -> trio.abc.Stream:
        from trawl._net import upstream

        def on_status(status: int) -> None:
            if status == 407:
                raise self._blame(proxy, None)
            self._proxies.worked(proxy)

        stream = await self._reach(proxy)
        if http and proxy.scheme != "socks5":
            return upstream.Forwarded(stream, proxy, host, port, on_status)
        try:
            await upstream.tunnel(stream, proxy, host, port)
        except upstream.WrongPassword:
            raise self._blame(proxy, None) from None
        except trio.BrokenResourceError:
            raise self._blame(proxy, f"It does not answer in {proxy.scheme}.") from None
        self._proxies.worked(proxy)
        return stream

    async def _reach(self, proxy: Proxy) -> trio.abc.Stream:
        """The user named the proxy, so its own address is not the guard's to judge."""
        try:
            with trio.move_on_after(PROXY_TIMEOUT):
                if proxy.scheme != "https":
                    return await trio.open_tcp_stream(proxy.host.encode(), proxy.port)
                from trawl._net.connection import start_tls, tls_context

                context = tls_context(not self._network.insecure)
                stream = await trio.open_tcp_stream(proxy.host.encode(), proxy.port)
                return await start_tls(stream, context, proxy.host)
        except (OSError, UnicodeError, trio.BrokenResourceError) as error:
            raise self._blame(proxy, unreachable(proxy.host, error).message) from None
        raise self._blame(proxy, f"It was silent for {PROXY_TIMEOUT:g} s.")

    def _blame(self, proxy: Proxy, why: str | None) -> TrawlError:
        """With no `why`, it has rejected the credentials."""
        self._proxies.failed(proxy, trio.current_time(), rejected=why is None)
        why = (
            why or "It wants another user name or password. Check --proxy, and percent-encode them."
        )
        message = f"The proxy {proxy} failed. {why}"
        if self._proxies.all_reject_us():
            self.failure = SetupError(message)
        else:
            logger.info("%s", message)
            self.failure = _ProxyFailure(Reason.CONNECT, message, unsent=True)
        return self.failure


class _ProxyFailure(RenderError):
    """It is never `unreachable`, which would hold it against the site."""


async def _connect(host: str, addresses: Sequence[Address], port: int) -> trio.SocketStream:
    """Race the addresses. Given the name, trio would resolve it again, behind the guard's back."""
    streams: list[trio.SocketStream] = []
    errors: list[OSError] = []

    async def attempt(address: Address, failed: trio.Event) -> None:
        try:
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
        raise unreachable(host, errors[0])
    finally:
        for stream in streams:
            stream.socket.close()
