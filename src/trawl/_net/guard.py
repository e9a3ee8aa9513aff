"""The address guard: which addresses may be dialled, and for whom.

A request is *trusted* while every URL that led to it, from the user's list on, is on a private
host. Only a trusted request may reach a private address.
"""

import socket
from collections.abc import Iterable, MutableMapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import trio
from cachetools import TTLCache

from trawl._config.settings import RendererSettings
from trawl._content.urls import host_of
from trawl._model.errors import Reason, RenderError
from trawl._model.request import Request
from trawl._net.failures import refuse_if_exhausted

Address = IPv4Address | IPv6Address
Range = IPv4Network | IPv6Network

LOOPBACK = (IPv4Address("127.0.0.1"), IPv6Address("::1"))

# Mapped, translated, compatible and NAT64: each ends in the IPv4 address that it stands for.
_ENDING_IN_IPV4 = tuple(
    map(ip_network, ("::ffff:0:0/96", "::ffff:0:0:0/96", "::/96", "64:ff9b::/96"))
)
# `is_global` passes these, at least in some versions of Python. The last is Azure's host agent.
_ALSO_PRIVATE = tuple(
    map(ip_network, ("192.0.0.0/24", "64:ff9b:1::/48", "fec0::/10", "168.63.129.16/32"))
)

ANSWER_KEPT_FOR = 60.0
_ANSWERS_KEPT = 1024

BY_PUBLIC_ONLY = "is at a private address, which --public-only refuses"
_NOT_LISTED = "is at a private address, and a public page led to it. List it to crawl it"


class Guard:
    """Resolves hosts, and refuses the addresses that a request may not reach.

    A document's host stays private or public as first seen, and is dialled only at addresses of
    that class. So a changed DNS answer cannot gain trust.
    """

    def __init__(self, settings: RendererSettings) -> None:
        self._denied = settings.deny_net
        self._public_only = settings.public_only
        self._resolves = not settings.proxy  # a proxy resolves names itself
        self._is_private: MutableMapping[str, bool] = {}
        if settings.public_only:  # there is no trust to gain, so a service need not keep every host
            self._is_private = TTLCache(_ANSWERS_KEPT, ANSWER_KEPT_FOR, trio.current_time)
        self._answers = TTLCache[str, Sequence[Address]](
            _ANSWERS_KEPT, ANSWER_KEPT_FOR, trio.current_time
        )

    async def admit(self, request: Request) -> bool:
        """Whether the request is trusted. Raises RenderError if it may not be made."""
        trusted = await self.admit_hop(request.url, trusted=True)
        for url in request.via if trusted else ():
            if not await self._is_private_host(endpoint_of(url)[0]):
                raise _refused(endpoint_of(request.url)[0], _NOT_LISTED)
        return trusted

    async def admit_hop(self, url: str, *, trusted: bool) -> bool:
        """Whether a request that goes on to this document is still trusted there."""
        host, _ = endpoint_of(url)
        private = await self._is_private_host(host)
        if private and (self._public_only or not trusted):
            raise self._refusal_of_private(host)
        return private

    async def addresses_of(self, host: str, *, trusted: bool) -> Sequence[Address]:
        """The addresses that may be dialled. Empty only if a proxy resolves the name."""
        found = await self._resolve(host)
        if any(is_within(address, self._denied) for address in found):
            raise _refused(host, "is at an address that --deny-net refuses")
        was_private = self._is_private.get(host)
        same_class = [one for one in found if was_private in (None, is_private(one))]
        if found and not same_class:
            now = "public" if was_private else "private"
            raise _refused(host, f"has moved to a {now} address during this run")
        if trusted and not self._public_only:
            return same_class
        public = [one for one in same_class if not is_private(one)]
        if found and not public:
            raise self._refusal_of_private(host)
        return public

    def _refusal_of_private(self, host: str) -> RenderError:
        return _refused(host, BY_PUBLIC_ONLY if self._public_only else _NOT_LISTED)

    async def _is_private_host(self, host: str) -> bool:
        if (known := self._is_private.get(host)) is not None:
            return known
        found = await self._resolve(host)
        return self._is_private.setdefault(host, bool(found) and all(map(is_private, found)))

    async def _resolve(self, host: str) -> Sequence[Address]:
        if (found := literal_addresses(host)) or not self._resolves:
            return found
        if (answer := self._answers.get(host)) is None:
            answer = self._answers[host] = await _look_up(host)
        return answer


def endpoint_of(url: str) -> tuple[str, int]:
    """The host, without brackets, and the port of a normalised URL."""
    host, colon, port = host_of(url).rpartition(":")
    if not (colon and port.isdecimal()):
        host, port = host_of(url), "443" if url.startswith("https:") else "80"
    return host.strip("[]"), int(port)


def literal_addresses(host: str) -> tuple[Address, ...]:
    """The addresses of a literal, or of localhost and its subdomains, as in a browser."""
    if f".{host}".removesuffix(".").endswith(".localhost"):
        return LOOPBACK
    try:
        return (ip_address(host),)
    except ValueError:
        return ()


def is_private(address: Address) -> bool:
    """Also loopback, link-local, multicast and whatever else is not routed in public."""
    target = _target(address)
    return not target.is_global or target.is_multicast or is_within(target, _ALSO_PRIVATE)


def is_within(address: Address, ranges: Iterable[Range]) -> bool:
    return any(address in one or _target(address) in one for one in ranges)


def _target(address: Address) -> Address:
    """Where packets to this address end up."""
    if isinstance(address, IPv6Address) and int(address) > 1:
        if any(address in one for one in _ENDING_IN_IPV4):
            address = IPv4Address(address.packed[-4:])
        else:
            address = address.sixtofour or (address.teredo[1] if address.teredo else address)
    return LOOPBACK[address.version == 6] if address.is_unspecified else address


async def _look_up(host: str) -> Sequence[Address]:
    # As bytes, since the name is ASCII already and trio would refuse one with an underscore.
    with suppress(OSError, UnicodeError):
        if found := await trio.socket.getaddrinfo(host.encode(), 0, type=socket.SOCK_STREAM):
            return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
    refuse_if_exhausted()
    raise RenderError(Reason.DNS, f"No address was found for {host}.")


def _refused(host: str, why: str) -> RenderError:
    return RenderError(Reason.ADDRESS_REFUSED, f"{host} {why}.")
