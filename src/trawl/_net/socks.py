"""The pieces of SOCKS5 (RFC 1928) that both its ends need."""

from ipaddress import ip_address

import trio

VERSION = 5
NO_LOGIN, PASSWORD, NO_METHOD = 0, 2, 255
CONNECT = 1
SUCCEEDED, FAILED, NOT_ALLOWED = 0, 1, 2

_IPV4, _NAME, _IPV6 = 1, 3, 4


async def receive(stream: trio.abc.ReceiveStream, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := await stream.receive_some(count - len(data))):
            raise trio.BrokenResourceError
        data += more
    return data


def counted(data: bytes) -> bytes:
    return bytes([len(data)]) + data


def message(code: int, host: str, port: int) -> bytes:
    """A request or a reply, which are of one shape."""
    try:
        address = ip_address(host)
        where = bytes([_IPV4 if address.version == 4 else _IPV6]) + address.packed
    except ValueError:
        where = bytes([_NAME]) + counted(host.encode()[:255])
    return bytes([VERSION, code, 0]) + where + port.to_bytes(2)


async def receive_message(stream: trio.abc.ReceiveStream) -> tuple[int, str, int]:
    version, code, _, kind, first = await receive(stream, 5)
    if version != VERSION or kind not in (_IPV4, _NAME, _IPV6):
        raise trio.BrokenResourceError
    rest = await receive(stream, {_IPV4: 3, _NAME: first, _IPV6: 15}[kind] + 2)
    where, port = rest[:-2], int.from_bytes(rest[-2:])
    host = where.decode("latin-1") if kind == _NAME else str(ip_address(bytes([first]) + where))
    return code, host, port
