import gzip
import ssl

import pytest
import trio
import trustme

import trawl
from tests.browsers import descendants, eventually
from trawl import Reason, Redirect, RenderError, Request
from trawl.testing._server import Reply, open_site, redirect


async def reason_of(rendering):
    with pytest.raises(RenderError) as caught:
        await rendering
    return caught.value.reason


def streaming(chunk, content_type, closed=None, pause=0.0):
    async def chunks():
        try:
            while True:
                yield chunk
                await trio.sleep(pause)
        finally:
            if closed is not None:
                closed.set()

    async def answer(_):
        return Reply(chunks(), content_type=content_type)

    return answer


async def test_every_hop_is_listed(local, site):
    hops = [
        site.add("/a", redirect("/b", 301)),
        site.add("/b", "<meta http-equiv=refresh content='0;url=/c'>"),
        site.add("/c", Reply("<script>location = '/d'</script>", 404)),
    ]
    site.add("/d", "<h1>D</h1>")
    page = await local.render(Request(hops[0], wait_for="h1"))
    assert page.redirects == tuple(map(Redirect, hops, (301, 200, 404)))
    assert (page.final_url, page.status) == (site.base + "/d", 200)


@pytest.mark.parametrize("wait", ["settled", "domcontentloaded", "load"])
async def test_a_late_redirect_never_mixes_two_documents(show, site, wait):
    target = site.add("/target", Reply("<title>Target</title>", 202, headers={"x-page": "Target"}))
    scripts = [
        f"onload = () => setTimeout(() => location = '/target', {ms})" for ms in range(0, 51, 5)
    ]
    for html in (
        "<meta http-equiv=refresh content='0;/target'>",
        *(f"<script>{s}</script>" for s in scripts),
    ):
        page = await show(
            Reply("<title>Source</title>" + html, headers={"x-page": "Source"}), wait=wait
        )
        seen = (
            page.final_url,
            page.status,
            page.title,
            page.headers["x-page"],
            len(page.redirects),
        )
        ends = [(target, 202, "Target", "Target", 1), (page.url, 200, "Source", "Source", 0)]
        assert seen in (ends[:1] if wait == "settled" else ends)


async def test_loops_end(show, local, site):
    assert await reason_of(show("<meta http-equiv=refresh content=0>")) is Reason.REDIRECT_LOOP
    assert await reason_of(show("<script>location.reload()</script>")) is Reason.REDIRECT_LOOP
    assert (
        await reason_of(local.render(Request(site.add("/a", redirect("/a")))))
        is Reason.REDIRECT_LOOP
    )
    assert (await show("<title>Slow</title><meta http-equiv=refresh content=30>")).title == "Slow"


async def test_a_redirect_that_leads_to_no_document_leaves_the_first(show, site):
    site.add(
        "/file",
        Reply(b"a,b", content_type="text/csv", headers={"content-disposition": "attachment"}),
    )
    site.add("/nothing", Reply(status=204))
    for target in ("/file", "/nothing", "mailto:a@example.com", "file:///etc/hostname", "#part"):
        page = await show(f"<title>First</title><script>location = '{target}'</script>")
        assert (page.title, page.status, page.final_url) == ("First", 200, page.url)


async def test_a_redirect_that_fails_says_why(show, local, site):
    async with open_site() as dead:
        pass
    assert await reason_of(show(f"<script>location = '{dead.base}'</script>")) is Reason.CONNECT
    assert await reason_of(show("<script>location = 'about:blank'</script>")) is Reason.INVALID_URL
    for target in ("file:///etc/hostname", "mailto:a@example.com", "http://"):
        assert await reason_of(show(redirect(target))) is Reason.INVALID_URL
    assert (await show("<title>Next</title>")).title == "Next"


async def test_dialogs_are_answered(show):
    dialogs = "alert(1); onbeforeunload = e => e.preventDefault(); confirm() && prompt('?', 'a')"
    assert (await show(f"<script>{dialogs}; document.title = 'After'</script>")).title == "After"
    assert (await show("<title>Next</title>")).title == "Next"


async def test_pages_that_never_finish_cost_their_deadlines_only(site):
    stuck = ["while (!prompt()) {}", "setTimeout(() => { for (;;); })", "for (;;);"]
    urls = [site.add(f"/{n}", f"<script>{stuck[n % 3]}</script>") for n in range(10)]
    urls += [site.add("/silent", lambda _: trio.sleep_forever())] * 10
    reasons = []

    async def render(url):
        reasons.append(await reason_of(renderer.render(Request(url), Hasty())))

    class Hasty:
        check = trawl.OPEN_GATE.check

        def fetch(self, url, **_):
            return trawl.OPEN_GATE.fetch(url, timeout=0.5)

    async with trawl.open_renderer(concurrency=2) as renderer:
        async with trio.open_nursery() as nursery:
            for url in urls:
                nursery.start_soon(render, url)
        assert reasons == [Reason.TIMEOUT] * 20
        assert (await renderer.render(Request(site.add("/a", "<title>A</title>")))).title == "A"
        assert renderer.statistics().pool.live == 2
        await eventually(lambda: len(descendants("renderer")) <= 2)


async def test_a_page_that_will_not_unload_is_not_held_against_the_next(site):
    urls = [
        site.add("/a", "<p>a</p><script>onpagehide = () => { for (;;); }</script>"),
        site.add("/b", "<p>b</p>"),
    ]
    async with trawl.open_crawl(urls, concurrency=1, retries=0, timeout=2) as crawl:
        assert [result.outcome async for result in crawl] == ["ok", "ok"]


async def test_half_an_emoji_becomes_valid_text(show):
    half = (
        "const h = '😀'[0]; document.title = h; document.body.innerHTML = `<a href=/${h}>${h}</a>`"
    )
    page = await show(f"<body><script>{half}; fetch('/' + h)</script>")
    assert page.title == "\ufffd"
    assert '<a href="/\ufffd">\ufffd</a>' in page.body.decode()


async def test_a_huge_page_arrives_whole_beside_another(site):
    build = "document.body.append(document.createComment('a' + '😀'.repeat(5e6)))"
    pages = {}

    async def render(html):
        pages[html] = await renderer.render(Request(site.add(f"/{len(html)}", html)))

    async with trawl.open_renderer(concurrency=2) as renderer, trio.open_nursery() as nursery:
        nursery.start_soon(render, huge := f"<body><script>{build}</script>")
        nursery.start_soon(render, "<title>Small</title>")
    assert f"<!--a{'😀' * 5_000_000}-->" in pages[huge].html
    assert pages["<title>Small</title>"].title == "Small"


async def test_too_large_is_for_that_url_alone(site):
    closed = trio.Event()
    bomb = gzip.compress(b" " * 5_000_000)
    pages = [
        "x" * 200_001,
        "<body><script>document.body.append('日'.repeat(90000))</script>",
        Reply(bomb, headers={"content-encoding": "gzip"}),
        Reply(bomb, content_type="text/plain", headers={"content-encoding": "gzip"}),
        streaming(b"<!-- -->" * 4000, "text/html"),
        streaming(b"x" * 32000, "application/zip", closed),
    ]
    async with trawl.open_renderer(concurrency=1, max_body_size=200_000) as renderer:
        for n, page in enumerate(pages):
            assert (
                await reason_of(renderer.render(Request(site.add(f"/{n}", page))))
                is Reason.TOO_LARGE
            )
        assert (await renderer.render(Request(site.add("/a", "<title>A</title>")))).title == "A"
        with trio.fail_after(20):
            await closed.wait()


@pytest.mark.parametrize("content_type", ["text/html", "application/json"])
async def test_a_body_that_breaks_off_is_no_page(show, content_type):
    async def half():
        yield b'["Half",' + b" " * 2000
        await trio.sleep(0.1)
        raise trio.BrokenResourceError

    for headers in ({"content-length": "9000"}, {}):
        reply = Reply(half(), content_type=content_type, headers=headers)
        assert await reason_of(show(reply)) is Reason.CONNECT


async def test_shadow_roots_are_in_the_html(show):
    page = await show(
        """<!doctype html><html lang=en><div id=a></div><script>setTimeout(() => {
        const outer = a.attachShadow({mode: 'open'}); outer.innerHTML = '<p>Outer</p><div></div>';
        outer.lastChild.attachShadow({mode: 'open'}).innerHTML = '<b>Inner</b>' }, 100)</script>""",
        wait_for="b",
    )
    assert page.html.startswith('<!DOCTYPE html><html lang="en"><head>')
    assert '<template shadowrootmode="open"><b>Inner</b></template>' in page.html


async def test_a_page_cannot_fake_or_break_the_read(show):
    fake = "Object.defineProperty(Element.prototype, 'outerHTML', {get: () => 'fake'})"
    page = await show(
        f"<title>Real</title><form name=documentElement></form><script>{fake}</script>"
    )
    assert page.title == "Real"
    for policy in (
        "sandbox",
        "sandbox allow-scripts",
        "default-src 'none'; require-trusted-types-for 'script'",
    ):
        for wait_for in (None, "title"):
            reply = Reply("<title>Real</title>", headers={"content-security-policy": policy})
            assert (await show(reply, wait_for=wait_for)).title == "Real"


async def test_undeclared_utf8_is_utf8_and_other_bytes_are_not(show):
    for codec in ("utf-8", "cp1252"):
        reply = Reply("<title>Viele Grüße aus Köln</title>".encode(codec), content_type="text/html")
        assert (await show(reply)).title == "Viele Grüße aus Köln"


async def test_html_without_a_content_type_is_rendered(show, site):
    site.add("/a.js", Reply("document.title = 'Ran'", content_type="text/javascript"))
    page = await show(Reply("<html><script src=/a.js></script>", content_type=None))
    assert (page.title, page.content_type) == ("Ran", "text/html")


async def test_a_challenge_is_returned_without_waiting_for_the_selector(show):
    challenge = Reply("<title>Just a moment...</title>", headers={"cf-mitigated": "challenge"})
    assert (await show(challenge, wait_for=".price")).title == "Just a moment..."


async def test_a_missing_selector_is_named(site):
    async with trawl.open_renderer(timeout=2) as renderer:
        with pytest.raises(RenderError, match=r"Nothing matched '\.price'"):
            await renderer.render(Request(site.add("/", "<p>a</p>"), wait_for=".price"))


async def test_headers_reach_the_sites_own_api_and_no_other(show, site, other_site):
    await show(
        f"<script>fetch('/api'); fetch('{other_site.base}/api')</script>", headers={"X-Key": "k"}
    )
    await show("<script>fetch('/api')</script>")
    assert [hit.headers.get("x-key") for hit in site.hits("/api") + other_site.log] == [
        "k",
        None,
        None,
    ]


async def test_a_bad_certificate_is_refused_unless_insecure(local):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    async with open_site(tls=tls) as site, trawl.open_renderer(insecure=True) as trusting:
        request = Request(site.add("/", "<title>Secure</title>"))
        assert await reason_of(local.render(request)) is Reason.TLS
        assert (await trusting.render(request)).title == "Secure"
