"""A kept tab shows the next page nothing that a fresh one would not."""

import json

import pytest
import trio

import trawl
from tests.browsers import descendants, eventually
from trawl import Request
from trawl._browser.pool import session
from trawl.testing._server import Reply

# Pages have some text where they can, since trawl gives a blank one a second to fill.
DIRTY = """Text<script>
const soil = () => { name = 'left'; sessionStorage.key = sessionStorage.left = 1; window.left = 1 };
soil(); onpagehide = soil; history.pushState(1, '', '?a'); history.pushState(2, '', '?b');
</script>"""
PROBE = """Text<script>document.title = JSON.stringify([name, sessionStorage.length, window.left,
document.referrer, history.length, history.state, navigation.entries().length, navigation.canGoBack,
navigation.activation?.from?.url, getComputedStyle(document.documentElement).display,
document.visibilityState, performance.getEntriesByType('navigation')[0].type])</script>"""


@pytest.mark.own_browser
async def test_no_state_is_left_in_the_tab(show, local):
    fresh = await show(PROBE)
    renderers = set(descendants("renderer"))
    await show(DIRTY)
    assert json.loads((await show(PROBE)).title) == json.loads(fresh.title)
    assert (await local.render(Request(fresh.url))).title == fresh.title
    assert set(descendants("renderer")) == renderers


async def test_no_state_is_left_for_other_origins(show, other_site):
    frame = other_site.add(
        "/frame",
        "<script>parent.postMessage(sessionStorage.length, '*');sessionStorage.left = 1</script>",
    )
    html = f"Text<script>onmessage = e => document.title = e.data</script><iframe src={frame}>"
    assert [(await show(html, wait_for="title")).title for _ in range(2)] == ["0", "0"]


async def test_a_page_keeps_its_own_state_across_its_redirect(show, site):
    site.add("/next", "Text<script>document.title = sessionStorage.step</script>")
    assert (await show("<script>sessionStorage.step = 1; location = '/next'</script>")).title == "1"


async def test_going_back_does_not_reach_the_previous_url(show):
    await show("<title>Previous</title>Text")
    for back in ("history.back()", "history.go(-1)", "navigation.back()"):
        page = await show(f"<title>Next</title><script>{back}</script>")
        assert (page.title, page.final_url) == ("Next", page.url)


async def test_each_route_is_a_new_document(local, site):
    url = site.add("/app", "Text<script>document.title = location.hash</script>")
    for route in ("#/a", "#/b", "#/b", ""):
        page = await local.render(Request(url + route))
        assert (page.title, page.final_url, page.status) == (route, url + route, 200)


async def test_the_previous_page_cannot_steer(show, site):
    site.add("/elsewhere", "<title>Elsewhere</title>")
    await show(
        "<script>setTimeout(() => setInterval(() => location = '/elsewhere', 1), 0)</script>",
        wait="domcontentloaded",
    )
    assert (await show("<title>Mine</title>")).title == "Mine"
    await show("<p>a</p><script>setTimeout(() => location = '/elsewhere?late', 700)</script>")
    await trio.sleep(1)
    assert (
        await show("<title>Mine</title><script>open('/elsewhere?late')</script>")
    ).title == "Mine"
    assert not any(hit.query for hit in site.hits("/elsewhere"))


async def test_no_service_worker_answers_for_the_server(show, site):
    worker = "oninstall = skipWaiting; onfetch = e => e.respondWith(new Response('worker'))"
    site.add("/sw.js", Reply(worker, content_type="text/javascript"))
    await show("<script>navigator.serviceWorker.register('/sw.js').catch(() => {})</script>")
    assert (await show("<title>Server</title>")).title == "Server"
    assert not site.hits("/sw.js")


async def test_cookies_last_as_long_as_the_session(site):
    url = site.add(
        "/", "Text<script>document.title = document.cookie; document.cookie = 'a=1'</script>"
    )
    for uses, second in ((1000, "a=1"), (1, "")):
        async with trawl.open_renderer(concurrency=1, max_session_uses=uses) as renderer:
            assert [(await renderer.render(Request(url))).title for _ in "12"] == ["", second]


async def test_an_idle_tab_stops_polling(site, monkeypatch):
    monkeypatch.setattr(session, "PARK_AFTER", 0.2)
    url = site.add("/", "<p>a</p><script>onpagehide = () => navigator.sendBeacon('/left')</script>")
    async with trawl.open_renderer(concurrency=1) as renderer:
        await renderer.render(Request(url))
        await eventually(lambda: site.hits("/left"))
        assert (await renderer.render(Request(url))).status == 200


async def test_a_lease_prefers_the_session_that_was_on_the_site(site, other_site):
    count = "Text<script>document.title = localStorage.n = +(localStorage.n ?? 0) + 1</script>"
    urls = [site.add("/", count), other_site.add("/", count)]
    async with trawl.open_renderer(concurrency=2) as renderer:
        async with trio.open_nursery() as nursery:
            for url in urls:
                nursery.start_soon(renderer.render, Request(url))
        titles = [(await renderer.render(Request(urls[n]))).title for n in (0, 0, 1, 1, 0)]
    assert titles == ["2", "3", "2", "3", "4"]
