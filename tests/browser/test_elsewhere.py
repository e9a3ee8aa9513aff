"""Reaching a browser elsewhere by name, behind a virtual host, and with a password."""

import base64
import functools
import logging
import re
import socket
from contextlib import suppress

import httpx
import pytest
import trio

import trawl
from tests.browsers import browser_elsewhere
from trawl import Request, SetupError


class EveryNameIsLoopback(trio.abc.HostnameResolver):
    async def getaddrinfo(self, host, port, *arguments, **options):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", int(port)))]

    async def getnameinfo(self, address, flags):
        raise NotImplementedError


@pytest.fixture
async def addresses(tmp_path):
    """The browser's http and ws addresses."""
    trio.socket.set_custom_hostname_resolver(EveryNameIsLoopback())
    async with browser_elsewhere(tmp_path) as address, httpx.AsyncClient(trust_env=False) as client:
        yield address, (await client.get(f"{address}/json/version")).json()["webSocketDebuggerUrl"]


async def title_through(cdp, site):
    async with trawl.open_renderer(cdp=cdp) as renderer:
        return (await renderer.render(Request(site.add("/", "<title>A</title>")))).title


async def test_a_browser_is_reached_by_name(addresses, site):
    for address in addresses:
        assert await title_through(address.replace("127.0.0.1", "chrome"), site) == "A"


async def test_a_hosted_browser_gets_its_own_host_and_the_password(
    addresses, site, nursery, caplog
):
    async def pump(source, sink):
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for data in source:
                await sink.send_all(data)
        await sink.aclose()

    async def front(client):
        head = await client.receive_some()
        if b"hosted.test" not in head or base64.b64encode(b"me:hush@/") not in head:
            await client.send_all(b"HTTP/1.1 401 No\r\ncontent-length: 0\r\n\r\n")
            return
        browser = await trio.open_tcp_stream("127.0.0.1", int(addresses[0].rpartition(":")[2]))
        await browser.send_all(head.replace(b"hosted.test", b"localhost"))
        async with trio.open_nursery() as both:
            both.start_soon(pump, client, browser)
            both.start_soon(pump, browser, client)

    caplog.set_level(logging.DEBUG)
    [listener] = await nursery.start(functools.partial(trio.serve_tcp, front, 0, host="127.0.0.1"))
    host = f"hosted.test:{listener.socket.getsockname()[1]}"
    for address in addresses:
        with_password = re.sub(r"127\.0\.0\.1:\d+", f"me:{{}}@{host}", address).format
        assert await title_through(with_password("hush%40%2F"), site) == "A"
        for wrong, message in (("hush", f"{host}: it answered with HTTP 401"), ("hush/", "that ")):
            with pytest.raises(SetupError, match=message) as caught:
                await title_through(with_password(wrong), site)
            assert "hush" not in str(caught.value)
    assert "hush" not in caplog.text
