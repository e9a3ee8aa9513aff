import gzip
import logging
import socket
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager

import psutil
import pytest
import trio
import trustme

from trawl._config.settings import RendererSettings
from trawl._model.errors import Reason, RenderError, SetupError
from trawl._model.page import Redirect
from trawl._model.renderer import OPEN_GATE
from trawl._model.request import Request
from trawl._model.version import USER_AGENT
from trawl._net.fetcher import open_fetcher
from trawl._net.tls import tls_context
from trawl.testing._server import Reply, open_site, redirect, serve

pytestmark = pytest.mark.filterwarnings("error:Async generator")


class Gate:
    def __init__(self, check=None):
        self.calls = []
        self._check = check

    @asynccontextmanager
    async def fetch(self, url, **terms):
        self.calls.append((url, terms))
        async with OPEN_GATE.fetch(url, **terms):
            yield

    async def check(self, url):
        self.calls.append(url)
        if self._check:
            await self._check(url)


async def fetch(request, gate=OPEN_GATE, **settings):
    async with open_fetcher(RendererSettings(**settings)) as fetcher:
        return await fetcher.fetch(Request(request) if isinstance(request, str) else request, gate)


async def failure(request, gate=OPEN_GATE, **settings):
    with pytest.raises(RenderError) as caught:
        await fetch(request, gate, **settings)
    return caught.value


def endless(status=200, **headers):
    async def chunks():
        while True:
            yield b"x" * 1000
            await trio.lowlevel.checkpoint()

    async def handler(incoming):
        return Reply(chunks(), status, headers=headers)

    return handler


def connections_to(site):
    port = int(site.base.rpartition(":")[2])
    return {c.laddr for c in psutil.Process().net_connections() if c.raddr and c.raddr[1] == port}


@pytest.mark.parametrize("status", [200, 302, 404, 503])
async def test_any_status_is_a_page(site, status):
    reply = Reply(gzip.compress(b"<title>T</title>"), status, headers={"content-encoding": "gzip"})
    page = await fetch(site.add("/a", reply) + "?q=%2F|[]&r=a+b#/route")
    assert (page.status, page.title, page.backend) == (status, "T", "http")
    assert site.log[0].target == "/a?q=%2F|[]&r=a+b"


async def test_the_user_agent_names_trawl_unless_it_is_set(site):
    await fetch(site.base + "/")
    await fetch(site.base + "/", user_agent="mine")
    assert [hit.headers["user-agent"] for hit in site.log] == [USER_AGENT, "mine"]


async def test_redirects_are_checked_and_recorded_and_get_no_foreign_headers(site, other_site):
    end = other_site.add("/caf%C3%A9", "end")
    middle = site.add("/b", redirect(other_site.base.replace("//", "//u:pw@") + "/café", 308))
    start = site.add("/a", redirect("b#top", 301))
    gate = Gate()
    page = await fetch(Request(start, headers={"X-Key": "1"}), gate, timeout=7)
    assert (page.url, page.final_url, page.body) == (start, end, b"end")
    assert page.redirects == (Redirect(start, 301), Redirect(middle, 308))
    assert gate.calls == [(start, {"timeout": 7}), middle, end]
    assert [hit.headers.get("x-key") for hit in site.log + other_site.log] == ["1", "1", None]


async def test_a_route_outlives_a_redirect(site):
    page = await fetch(site.add("/a", redirect("/b")) + "#/route")
    assert page.final_url == site.base + "/b#/route"


async def test_a_refused_redirect_is_not_followed(site):
    async def refuse(url):
        raise RenderError(Reason.ROBOTS)

    error = await failure(site.add("/a", redirect("/b")), Gate(refuse))
    assert (error.reason, site.hits("/b")) == (Reason.ROBOTS, [])


async def test_the_gate_can_fetch_robots_while_every_slot_is_held(site):
    async with open_fetcher(RendererSettings(concurrency=1, timeout=5)) as fetcher:
        gate = Gate(lambda url: fetcher.fetch(Request(site.base + "/robots.txt", plain=True)))
        await fetcher.fetch(Request(site.add("/a", redirect("/b"))), gate)
    assert [hit.path for hit in site.log] == ["/a", "/robots.txt", "/b"]


@pytest.mark.parametrize("location", ["mailto:a", "data:text/plain,a", "http://[", "javascript:1"])
async def test_a_redirect_to_what_is_not_http_is_invalid(site, location):
    assert (await failure(site.add("/", redirect(location)))).reason == Reason.INVALID_URL


@pytest.mark.parametrize("most", [0, 3])
async def test_a_redirect_loop_ends(site, most):
    error = await failure(site.add("/", redirect("/")), max_redirects=most)
    assert (error.reason, len(site.log)) == (Reason.REDIRECT_LOOP, most + 1)


async def test_the_body_of_a_redirect_does_not_matter(site):
    site.add("/end", "end")
    assert (await fetch(site.add("/", endless(302, location="/end")))).body == b"end"


async def test_cookies_stay_with_one_identity_and_one_host(site, other_site):
    site.add("/b", redirect(other_site.base))
    start = site.add("/a", Reply(status=302, headers={"location": "/b", "set-cookie": "s=é"}))
    async with open_fetcher(RendererSettings()) as fetcher:
        await fetcher.fetch(Request(start, headers={"cookie": "mine=1"}))
        await fetcher.fetch(Request(site.base + "/b"))
    sent = [hit.headers.get("cookie") for hit in site.log + other_site.log]
    assert sent == ["mine=1", "mine=1; s=é".encode().decode("latin-1"), None, None, None]


@pytest.mark.parametrize(
    "page",
    [
        "x" * 101,
        Reply(gzip.compress(b"x" * 10**6), headers={"content-encoding": "gzip"}),
        endless(),
    ],
    ids=["announced", "inflated", "endless"],
)
async def test_a_long_body_fails_or_is_cut(site, page):
    url = site.add("/", page)
    assert (await failure(url, max_body_size=100)).reason == Reason.TOO_LARGE
    assert (await fetch(Request(url, truncate=50), max_body_size=10)).body == b"x" * 50


async def test_silence_times_out(site):
    url = site.add("/", lambda incoming: trio.sleep_forever())
    assert (await failure(url, timeout=0.1)).reason == Reason.TIMEOUT


async def test_a_dropped_connection(site):
    error = await failure(site.add("/", lambda incoming: trio.sleep(0)))
    assert error.reason == Reason.CONNECT
    assert "closed the connection" in str(error)


async def test_a_refused_connection():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        error = await failure(f"http://127.0.0.1:{held.getsockname()[1]}/")
    assert error.reason == Reason.CONNECT
    assert "connection refused" in str(error)


@pytest.mark.parametrize("host", ["nowhere.invalid", "xn--i-7iq.invalid"])
async def test_an_unknown_host(host):
    class Resolver:
        async def getaddrinfo(self, *args, **kwargs):
            raise socket.gaierror(socket.EAI_NONAME, "unknown")

    trio.socket.set_custom_hostname_resolver(Resolver())
    error = await failure(f"http://{host}/")
    assert (error.reason, str(error)) == (Reason.DNS, f"No address was found for {host}.")


@pytest.mark.parametrize("target", ["/a;b=1", "/a?", "//a?b=[1]|%zz", "/" + "a" * 70_000], ids=len)
async def test_the_target_is_sent_as_a_browser_would(target):
    async def echo(incoming):
        return Reply(incoming.target, content_type="text/plain")

    async with serve(echo) as base:
        assert (await fetch(f"{base}{target}#/route")).text == target


async def test_certificates_are_checked_unless_insecure(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    async with open_site(tls=context) as site:
        url = site.add("/", "safe")
        error = await failure(url)
        assert error.reason == Reason.TLS
        assert "certificate" in str(error)
        assert (await fetch(url, insecure=True)).body == b"safe"

        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        tls_context.cache_clear()
        with pytest.raises(SetupError, match="SSL_CERT_FILE"):
            await fetch(url)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        assert (await fetch(url)).body == b"safe"
        tls_context.cache_clear()


async def test_proxy_variables_are_ignored(site, other_site, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, other_site.base)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert (await fetch(site.add("/", "direct"))).body == b"direct"


async def test_no_secret_is_logged(site, caplog):
    caplog.set_level(logging.DEBUG)
    url = site.add("/", Reply(headers={"set-cookie": "s=hunter2"})) + "?token=hunter2"
    await fetch(Request(url, headers={"authorization": "hunter2"}))
    assert "hunter2" not in caplog.text


async def test_a_connection_is_kept_across_redirects_and_fetches_and_then_closed(site):
    seen = set()

    async def note(incoming):
        seen.update(connections_to(site))
        return Reply("moved", 302, headers={"location": "/b"} if incoming.path == "/a" else {})

    site.add("/b", note)
    async with open_fetcher(RendererSettings()) as fetcher:
        for _ in range(3):
            await fetcher.fetch(Request(site.add("/a", note)))
    assert (len(seen), connections_to(site)) == (1, set())


async def test_cancelling_at_any_step_leaks_no_slot(site):
    async def cancel_after(steps, scope):
        for _ in range(steps):
            await trio.lowlevel.checkpoint()
        scope.cancel()

    request = Request(site.add("/", Reply("page", headers={"connection": "close"})))
    async with open_fetcher(RendererSettings(concurrency=1, timeout=5)) as fetcher:
        for steps in range(60):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(fetcher.fetch, request)
                nursery.start_soon(fetcher.fetch, request)
                nursery.start_soon(cancel_after, steps, nursery.cancel_scope)
            assert (await fetcher.fetch(request)).body == b"page"


@pytest.mark.slow
def test_importing_it_does_not_import_httpx():
    code = "import sys, trawl._net.fetcher; sys.exit('httpx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
