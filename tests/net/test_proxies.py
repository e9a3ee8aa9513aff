import logging
import os
from contextlib import suppress

import psutil
import pytest
import trio

import trawl
from tests.net.world import listening, open_proxy, resolve, server_tls
from trawl import Request
from trawl._config.settings import RendererSettings
from trawl._model.credentials import StorageState
from trawl._model.errors import Reason, RenderError, SetupError
from trawl._net import dialer, relay
from trawl._net.dialer import Network
from trawl._net.proxy import MOST_UNANSWERED, REST, ProxyRotation
from trawl.testing._server import Reply, open_site, redirect

SCHEMES = ["http", "https", "socks5"]


def named(url):
    """By a name that only the proxy knows."""
    resolve({})
    return url.replace("127.0.0.1", "shop.test")


def test_proxies_come_from_urls_and_files(tmp_path):
    (tmp_path / "list").write_text("# ours\n\nsocks5h://a:hunter%402@[::1]\nhttps://b.test/\n")
    settings = RendererSettings(proxy=["http://a.test:3128", tmp_path / "list"])
    assert list(map(str, settings.proxy)) == [
        "http://a.test:3128",
        "socks5://[::1]:1080",
        "https://b.test:443",
    ]
    assert settings.proxy[1].credentials == (b"a", b"hunter@2")
    assert "hunter" not in repr([settings, settings.proxy])


@pytest.mark.parametrize(
    "text",
    [
        "ftp://a:hunter2@b:1",
        "http://a:hunter2/@b",
        "http://a:1#hunter2@b",
        "a:hunter2@b:1",
        "http://",
    ],
)
def test_a_bad_proxy_is_explained_and_not_quoted(text, tmp_path):
    (tmp_path / "list").write_text(text)
    for value in (text, tmp_path / "list"):
        with pytest.raises(SetupError, match="socks5 URL") as caught:
            RendererSettings(proxy=value)
        assert "hunter2" not in str(caught.value)


def test_a_failing_proxy_rests():
    proxies = ProxyRotation("ab")
    assert [proxies.take(0) for _ in range(3)] == ["a", "b", "a"]
    proxies.failed("b", 0, rejected=False)
    assert [proxies.take(now) for now in (1, 2, REST)] == ["a", "a", "b"]


@pytest.mark.parametrize("scheme", SCHEMES)
async def test_everything_goes_through_and_the_password_nowhere(
    backend, scheme, site, caplog, tmp_path
):
    caplog.set_level(logging.DEBUG)
    async with open_proxy(scheme) as proxy, open_site(tls=server_tls()) as secure:
        end = named(secure.add("/", "<title>End</title>"))
        urls = [
            named(site.add("/", redirect(end))),
            Request(named(site.add("/post", "ok")), method="POST", body="a=1"),
        ]
        options = {"proxy": proxy.url(), "insecure": True, "job": tmp_path / "job"}
        async with trawl.open_crawl(urls, backend=backend, **options) as crawl:
            assert [result.page.status async for result in crawl] == [200, 200]
            assert "hunter" not in str(
                [one.as_dict(["cmdline"]) for one in psutil.Process().children()]
            )
    assert site.hits("/robots.txt")
    assert site.hits("/post")[0].body == b"a=1"
    assert not any("proxy-authorization" in hit.headers for hit in site.log + secure.log)
    assert "hunter" not in caplog.text
    assert not any(b"hunter" in file.read_bytes() for file in tmp_path.iterdir())
    with pytest.raises(SetupError, match="proxy was set"):
        await trawl.open_crawl(urls, backend=backend, job=tmp_path / "job").__aenter__()


@pytest.mark.parametrize(
    ("scheme", "url"), [("http", "http"), ("http", "https"), ("socks5", "http")]
)
async def test_a_wrong_password_ends_the_run(backend, scheme, url):
    async with (
        open_proxy(scheme) as proxy,
        trawl.open_renderer(backend, proxy=proxy.url("hunter3")) as renderer,
    ):
        with pytest.raises(SetupError, match="password") as caught:
            await renderer.render(Request(named(f"{url}://shop.test/")))
    assert "hunter" not in str(caught.value)
    assert 1 <= proxy.rejected <= 6


async def test_a_dead_proxy_is_passed_over_and_never_blamed_on_the_site(backend, site, closed_port):
    dead, request = f"http://127.0.0.1:{closed_port}", Request(named(site.add("/", "ok")))
    async with (
        open_proxy() as proxy,
        trawl.open_renderer(backend, proxy=[dead, proxy.url()]) as renderer,
    ):
        assert (await renderer.render(request)).text == "ok"
    async with trawl.open_renderer(backend, proxy=dead) as renderer:
        with pytest.raises(RenderError, match=f"The proxy {dead} failed") as caught:
            await renderer.render(request)
    assert (caught.value.reason, caught.value.unreachable) == (Reason.CONNECT, False)
    assert caught.value.unsent


async def ignore(stream):
    with suppress(trio.BrokenResourceError):
        async for _ in stream:
            pass


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(dialer, "PROXY_TIMEOUT", 0.4)


@pytest.mark.parametrize(
    ("scheme", "url"), [("http", "http"), ("http", "https"), ("https", "http"), ("socks5", "http")]
)
async def test_a_silent_proxy_is_named_and_not_blamed_on_the_site(backend, impatient, scheme, url):
    async with (
        listening(ignore) as port,
        trawl.open_renderer(backend, proxy=f"{scheme}://127.0.0.1:{port}") as renderer,
    ):
        with pytest.raises(RenderError, match=f"{port} failed. It does not answer") as caught:
            await renderer.render(Request(named(f"{url}://shop.test/"), method="POST"))
    assert (caught.value.reason, caught.value.unreachable) == (Reason.CONNECT, False)
    assert caught.value.unsent == ((scheme, url) != ("http", "http"))


@pytest.mark.parametrize("scheme", SCHEMES)
async def test_a_silent_proxy_rests(site, scheme):
    async def count(stream):
        accepted.append(stream)
        await ignore(stream)

    accepted, request = [], Request(named(site.add("/", "ok")))
    async with listening(count) as port, open_proxy() as good:
        options = {"proxy": [f"{scheme}://127.0.0.1:{port}", good.url()], "max_session_uses": 1}
        async with trawl.open_renderer("http", timeout=1.5, **options) as renderer:
            assert [(await renderer.render(request)).text for _ in range(6)] == ["ok"] * 6
    assert 1 <= len(accepted) <= 2


async def test_a_proxy_that_only_answers_for_itself_rests():
    async def greet_only(stream):
        await stream.receive_some()
        await stream.send_all(b"\5\0")
        await ignore(stream)

    async with listening(greet_only) as port:
        network = Network(RendererSettings(proxy=f"socks5://127.0.0.1:{port}"))
        for _ in range(MOST_UNANSWERED):
            assert network.proxies.any_is_available(trio.current_time())
            with trio.move_on_after(0.1):
                await dialer.Dialer(network).dial("shop.test", 80, trusted=False, http=True)
    assert not network.proxies.any_is_available(trio.current_time())


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_a_slow_site_is_not_blamed_on_the_proxy(backend, impatient, site, scheme):
    async def slow(incoming):
        await trio.sleep(0.6)
        return Reply("late")

    async with (
        open_proxy(scheme) as proxy,
        trawl.open_renderer(backend, proxy=proxy.url()) as renderer,
    ):
        assert (await renderer.render(Request(named(site.add("/", slow))))).text == "late"


async def test_a_proxys_own_error_page_is_no_page(backend):
    async def deny(stream):
        if await stream.receive_some():
            await stream.send_all(
                b"HTTP/1.1 404 No\r\nProxy-Status: gate; error=dns_error\r\n\r\n<p>No such host"
            )

    async with (
        listening(deny) as port,
        trawl.open_renderer(backend, proxy=f"http://127.0.0.1:{port}") as renderer,
    ):
        with pytest.raises(RenderError, match=r"answered for shop\.test \(status 404\)"):
            await renderer.render(Request(named("http://shop.test/")))


async def test_behind_a_proxy_a_literal_private_address_is_still_refused(backend, site):
    url = named(site.add("/", redirect(site.base + "/inside")))
    async with open_proxy() as proxy, trawl.open_renderer(backend, proxy=proxy.url()) as renderer:
        with pytest.raises(RenderError, match="private address"):
            await renderer.render(Request(url))
    assert not site.hits("/inside")


@pytest.mark.parametrize("login", [None, StorageState()], ids=["anonymous", "logged in"])
@pytest.mark.parametrize(
    "block",
    [Reply("No", 429), Reply("No", headers={"cf-mitigated": "challenge"})],
    ids=["429", "challenge"],
)
async def test_a_session_is_sticky_until_it_is_blocked(backend, site, block, login):
    url = named(site.add("/", Reply("ok", headers={"set-cookie": "a=1"})))
    async with (
        open_proxy() as first,
        open_proxy() as second,
        trawl.open_renderer(backend, concurrency=1, proxy=[first.url(), second.url()]) as renderer,
    ):
        for one in (url, url, named(site.add("/block", block))):
            await renderer.render(Request(one, login=login))
        assert not second.asked
        await renderer.render(Request(url, login=login))
    assert bool(second.asked) == (login is None)
    assert [hit.headers.get("cookie") for hit in site.hits("/")] == [None, "a=1", login and "a=1"]


async def test_cookies_last_for_a_session_and_one_login(site):
    url = site.add("/", Reply("ok", headers={"set-cookie": "a=1"}))
    async with trawl.open_renderer("http", max_session_uses=2) as renderer:
        for login in (None, StorageState(), StorageState(), None, None):
            await renderer.render(Request(url, login=login))
    assert [hit.headers.get("cookie") for hit in site.log] == [None, None, None, "a=1", None]


@pytest.mark.skipif(not relay._SOCKETS.exists(), reason="only Linux says whose a socket is")
async def test_another_user_cannot_borrow_the_proxy(nursery, monkeypatch, closed_port):
    async def greet():
        async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
            await stream.send_all(b"\5\1\0")
            try:
                return await stream.receive_some()
            except trio.BrokenResourceError:
                return b""

    network = Network(RendererSettings(proxy=f"http://127.0.0.1:{closed_port}"))
    async with relay.open_relay(nursery, network, trusted=False) as way_out:
        port = int(way_out.rules.rpartition(":")[2])
        assert await greet() == b"\5\0"
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert await greet() == b""
