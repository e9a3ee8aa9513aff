"""A network on loopback: names, a proxy, and addresses that play the public ones."""

import base64
import functools
import socket
import ssl
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import attrs
import trio
import trustme

from trawl._model.nurseries import open_background
from trawl._net.proxy import length_prefixed, message, receive_message

PUBLIC = "127.0.0.3"


def resolve(names):
    """Only these names exist, for this test. Each has one address, or a list."""

    class Resolver:
        async def getaddrinfo(self, host, port, *args, **kwargs):
            if (found := names.get(host.decode())) is None:
                raise socket.gaierror(socket.EAI_NONAME, "unknown")
            found = [found] if isinstance(found, str) else found
            return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (one, port)) for one in found]

    trio.socket.set_custom_hostname_resolver(Resolver())
    return names


@attrs.define
class Proxy:
    """It wants the user `me`, and takes every name for 127.0.0.1."""

    scheme: str
    password: str = "hunter@2"
    port: int = 0
    asked: list = attrs.Factory(list)
    rejected: int = 0

    def url(self, password="hunter%402"):
        return f"{self.scheme}://me:{password}@127.0.0.1:{self.port}"

    async def serve(self, tls, client):
        if tls:
            client = trio.SSLStream(client, tls, server_side=True, https_compatible=True)
        with suppress(trio.BrokenResourceError):
            await (self._socks if self.scheme == "socks5" else self._http)(client)

    async def _socks(self, client):
        await client.receive_some()
        await client.send_all(b"\5\2")
        if not (await client.receive_some()).endswith(length_prefixed(self.password.encode())):
            self.rejected += 1
            await client.send_all(b"\1\1")
            return
        await client.send_all(b"\1\0")
        _, host, port = await receive_message(client)
        self.asked.append(f"{host}:{port}")
        no, yes = (message(code, "0.0.0.0", 0) for code in (5, 0))
        await _join(client, port, no, yes)

    async def _http(self, client):
        head = bytes(await client.receive_some())
        login = b"Proxy-Authorization: Basic %b\r\n" % base64.b64encode(
            f"me:{self.password}".encode()
        )
        if not head:
            return
        if login not in head:
            self.rejected += 1
            await client.send_all(b"HTTP/1.1 407 Who?\r\nContent-Length: 0\r\n\r\n")
            return
        method, target, _ = head.decode().split(" ", 2)
        no = b"HTTP/1.1 502 No way\r\nContent-Length: 0\r\n\r\n"
        if method == "CONNECT":
            self.asked.append(target)
            await _join(client, int(target.split(":")[1]), no, b"HTTP/1.1 200 OK\r\n\r\n")
            return
        where = urlsplit(target)

        def forward(data):
            self.asked += [where.netloc] * (login in data)
            return data.replace(login, b"").replace(f"http://{where.netloc}".encode(), b"", 1)

        await _join(client, where.port, no, b"", head, forward)


async def _join(client, port, no, yes, first=b"", change=bytes):
    async def upload():
        with suppress(trio.BrokenResourceError):
            await site.send_all(change(first))
            async for data in client:
                await site.send_all(change(bytes(data)))
        nursery.cancel_scope.cancel()

    try:
        site = await trio.open_tcp_stream("127.0.0.1", port)
    except OSError:
        await client.send_all(no)
        return
    async with site, open_background() as nursery:
        await client.send_all(yes)
        nursery.start_soon(upload)
        async for data in site:
            await client.send_all(data)


def server_tls():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    return context


@asynccontextmanager
async def listening(handler):
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with listener, open_background() as nursery:
        nursery.start_soon(trio.serve_listeners, handler, [listener])
        yield listener.socket.getsockname()[1]


@asynccontextmanager
async def open_proxy(scheme="http"):
    proxy = Proxy(scheme)
    tls = server_tls() if scheme == "https" else None
    async with listening(functools.partial(proxy.serve, tls)) as proxy.port:
        yield proxy
