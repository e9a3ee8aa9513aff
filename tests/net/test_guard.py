import socket
import struct
from ipaddress import ip_address, ip_network

import pytest
import trio
import trio_websocket

import trawl
from tests.net.world import PUBLIC, listening, resolve, server_tls
from trawl import Request
from trawl._model.errors import Reason, RenderError, SetupError
from trawl._net import guard
from trawl.testing._server import Reply, open_site, redirect

REFUSED = ("skipped", "address_refused")
OK = ("ok", None)


def script(source):
    return Reply(source, content_type="text/javascript")


async def failure(renderer, request):
    with pytest.raises(RenderError) as caught:
        await renderer.render(Request(request) if isinstance(request, str) else request)
    return caught.value


async def crawl(urls, backend, **options):
    """Follows every link, wherever it leads."""
    plugin = trawl.Plugin("everywhere")

    @plugin.page("*")
    async def follow(visit):
        visit.follow(link.url for link in visit.page.links)

    async with trawl.open_crawl(urls, backend=backend, plugins=[plugin], **options) as results:
        return {result.url: (result.outcome, result.reason) async for result in results}


def test_classes_of_addresses():
    private = [
        "127.0.0.1",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.0.1",
        "169.254.1.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "192.0.0.192",
        "::",
        "::1",
        "fe80::1",
        "fc00::1",
        "fec0::1",
        "ff02::1",
        "::127.0.0.1",
        "::ffff:100.64.0.1",
        "::ffff:0:a00:1",
        "64:ff9b::7f00:1",
        "64:ff9b:1::1",
        "2002:7f00:1::",
        "2001:0:808:808::80ff:fffe",
    ]
    public = ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"]
    assert [one for one in private + public if guard.is_private(ip_address(one))] == private


@pytest.mark.parametrize("disguise", ["::ffff:127.0.0.1", "64:ff9b::7f00:1", "0.0.0.0"])
def test_a_range_covers_its_disguises(disguise):
    assert guard.is_within(ip_address(disguise), [ip_network("127.0.0.0/8")])


async def test_a_public_page_leads_to_no_private_host(backend, public, site):
    resolve({"inside.test": "127.0.0.1"})
    by_name = site.base.replace("127.0.0.1", "inside.test") + "/named"
    hop = public.add("/hop", redirect(site.base + "/redirected"))
    start = public.add(
        "/", f"<a href={site.base}/linked>a</a><a href={by_name}>b</a><a href=/hop>c</a>"
    )
    public.add("/robots.txt", Reply(f"Sitemap: {site.base}/map.xml", content_type="text/plain"))
    endings = await crawl([start], backend, sitemap=True)
    assert endings.items() >= {start: OK, hop: REFUSED, by_name: REFUSED}.items()
    assert endings[site.base + "/linked"] == REFUSED
    assert (site.log, len(public.hits("/hop"))) == ([], 1)


async def test_a_robots_txt_that_redirects_inwards(backend, public, site):
    public.add("/robots.txt", redirect(site.base + "/robots.txt"))
    assert await crawl([public.base + "/"], backend) == {public.base + "/": REFUSED}
    assert (site.log, len(public.log)) == ([], 1)


async def test_trust_descends_until_a_public_page(backend, public, site, other_site):
    near, far = other_site.add("/near", "near"), other_site.add("/far", "far")
    public.add("/out", f"<a href={far}>far</a><a href={site.base}/back>back</a>")
    site.add("/away", redirect(public.base + "/out"))
    site.add("/bounce", redirect(public.add("/bounce", redirect(site.base + "/bounced"))))
    start = site.add("/", f"<a href={near}>a</a><a href=/away>b</a><a href=/bounce>c</a>")
    assert await crawl([start], backend, concurrency=1) == {
        **dict.fromkeys([start, near, site.base + "/away"], OK),
        **dict.fromkeys([far, site.base + "/back", site.base + "/bounce"], REFUSED),
    }
    assert not site.hits("/back") + site.hits("/bounced") + other_site.hits("/far")


async def test_nor_is_robots_txt_fetched_behind_a_public_hop(backend, public, site, other_site):
    start = site.add("/", redirect(public.add("/", redirect(other_site.base))))
    assert (await crawl([start], backend), other_site.log) == ({start: REFUSED}, [])


@pytest.mark.parametrize("flag", [{"public_only": True}, {"deny_net": "127.0.0.0/31"}])
async def test_flags_refuse_listed_hosts(backend, public, site, flag):
    inside, outside = site.add("/", "in"), public.add("/", "out")
    assert await crawl([inside, outside], backend, **flag) == {inside: REFUSED, outside: OK}
    assert site.log == []


# On 127.0.0.1, any other connection may hold the port that the public site got.
INSIDE = "127.0.0.9"


@pytest.mark.parametrize("later", [INSIDE, [INSIDE, PUBLIC]])
async def test_a_public_name_never_gains_trust(backend, public, monkeypatch, later):
    monkeypatch.setattr(guard, "ANSWER_KEPT_FOR", 0)
    names = resolve({"moving.test": PUBLIC})
    url = public.add("/", Reply("out", headers={"connection": "close"}))
    url = url.replace(PUBLIC, "moving.test")
    with trio.socket.socket() as inside:
        await inside.bind((INSIDE, guard.endpoint_of(url)[1]))
        inside.listen()
        async with trawl.open_renderer(backend, max_session_uses=1, timeout=5) as renderer:
            await renderer.render(Request(url))
            names["moving.test"] = later
            if PUBLIC in later:
                assert (await renderer.render(Request(url))).text == "out"
            else:
                assert (await failure(renderer, url)).reason is Reason.ADDRESS_REFUSED
        assert not inside.is_readable()


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.slow
async def test_nothing_on_a_public_page_reaches_inwards(public, site, redirected):
    inside = site.base
    public.add(
        "/worker.js", script(f"fetch('{inside}/w').catch(() => 0).then(() => postMessage(0))")
    )
    public.add("/shared.js", script(
        f"onconnect = e => fetch('{inside}/s').catch(() => 0).then(() => e.ports[0].postMessage(0))"
    ))  # fmt: skip
    public.add("/hop", redirect(inside + "/hop"))
    with socket.socket(type=socket.SOCK_DGRAM) as stun:
        stun.bind(("127.0.0.1", 0))
        stun.setblocking(False)
        url = public.add("/", f"""<script src={inside}/a.js></script>
            <iframe src={inside}/f></iframe><script>
            const urls = 'stun:127.0.0.1:{stun.getsockname()[1]}'
            const rtc = new RTCPeerConnection({{iceServers: [{{urls}}]}})
            rtc.createDataChannel('a'), rtc.setLocalDescription()
            Promise.allSettled([
              fetch('{inside}/fetch', {{mode: 'no-cors'}}), fetch('/hop', {{mode: 'no-cors'}}),
              new Promise(end => new WebSocket('{inside.replace("http", "ws")}').onclose = end),
              new Promise(end => new Worker('/worker.js').onmessage = end),
              new Promise(end => new SharedWorker('/shared.js').port.onmessage = end),
              new Promise(end => setTimeout(end, 300)),
            ]).then(() => document.body.id = 'done')</script>""")  # fmt: skip
        url = site.add("/start", redirect(url)) if redirected else url
        async with trawl.open_renderer("local") as renderer:
            assert (await renderer.render(Request(url, wait_for="#done"))).status == 200
        with pytest.raises(BlockingIOError):
            stun.recv(1)
    assert [hit.path for hit in site.log] == ["/start"] * redirected


@pytest.mark.slow
async def test_one_session_serves_both_sides_in_turn(public, site, other_site):
    source = other_site.add("/a.js", script("document.title = 1"))
    html = f"<title>No</title>Text<script src={source}></script>"
    urls = [public.add("/", html), site.add("/", html)] * 2
    async with trawl.open_renderer("local", concurrency=1) as renderer:
        assert [(await renderer.render(Request(url))).title for url in urls] == ["No", "1"] * 2
        async with renderer.lease() as tab:
            assert [(await tab.goto(url)).title for url in urls] == ["No", "1"] * 2


async def test_failures_keep_their_reasons(backend, site, closed_port):
    resolve({})
    async with trawl.open_renderer(backend) as renderer, open_site(tls=server_tls()) as secure:
        for url, expected in {
            "http://nowhere.test/": (Reason.DNS, True),
            site.add("/", redirect("http://nowhere.test/")): (Reason.DNS, True),
            f"http://127.0.0.1:{closed_port}/": (Reason.CONNECT, True),
            site.add("/a", redirect(f"https://127.0.0.1:{closed_port}/")): (Reason.CONNECT, True),
            secure.base: (Reason.TLS, False),
        }.items():
            error = await failure(renderer, url)
            assert (error.reason, error.unreachable) == expected


async def test_a_reset_does_not_pass_for_the_end_of_a_body(backend):
    async def reset(stream):
        if await stream.receive_some():
            await stream.send_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>Half")
            await trio.sleep(0.2)
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    async with listening(reset) as port, trawl.open_renderer(backend) as renderer:
        assert (await failure(renderer, f"http://127.0.0.1:{port}/")).reason is Reason.CONNECT


@pytest.mark.slow
async def test_a_websocket_works(site, nursery):
    async def echo(request):
        connection = await request.accept()
        await connection.send_message(await connection.get_message())

    server = await nursery.start(trio_websocket.serve_websocket, echo, "127.0.0.1", 0, None)
    url = site.add("/", f"""<body><script>const ws = new WebSocket('ws://localhost:{server.port}')
        ws.onopen = () => ws.send('echo')
        ws.onmessage = e => document.body.id = e.data</script>""")  # fmt: skip
    async with trawl.open_renderer("local") as renderer:
        assert (await renderer.render(Request(url, wait_for="#echo"))).status == 200


@pytest.mark.parametrize(
    "flag", [{"public_only": True}, {"deny_net": "127.0.0.9"}, {"proxy": "http://127.0.0.1:9"}]
)
@pytest.mark.parametrize("elsewhere", [{"cdp": "ws://127.0.0.1:9"}, {"backend": "managed"}])
async def test_what_cannot_hold_elsewhere_is_refused(flag, elsewhere, monkeypatch):
    monkeypatch.setenv("CRAWLBASE_JS_TOKEN", "token")
    with pytest.raises(SetupError, match=next(iter(flag))):
        await trawl.open_renderer(**elsewhere, **flag).__aenter__()


async def test_guard_flags_cannot_hold_behind_a_proxy(backend):
    with pytest.raises(SetupError, match="public_only cannot hold with proxy"):
        await trawl.open_renderer(
            backend, proxy="http://127.0.0.1:9", public_only=True
        ).__aenter__()
