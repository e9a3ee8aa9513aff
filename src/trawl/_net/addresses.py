"""Which addresses belong to the internet at large. No I/O."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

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


def known_without_asking(host: str) -> tuple[Address, ...]:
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
