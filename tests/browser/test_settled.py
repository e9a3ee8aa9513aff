"""The default wait: it sees what scripts build, and is not held up by what never ends."""

import pytest
import trio

import trawl
from trawl._browser.page import read
from trawl._browser.page.navigation import Traffic
from trawl.testing._server import Reply

DONE = "const done = () => document.title = 'done';"
WEBP = "data:image/webp;base64,UklGRiIAAABXRUJQVlA4IBYAAAAwAQCdASoBAAEADsD+JaQAA3AAAAAA"

LATE = {
    "timer": "setTimeout(done, 300)",
    "nested timers": "setTimeout(() => setTimeout(done, 200), 200)",
    "interval": "const i = setInterval(() => { clearInterval(i); done() }, 200)",
    "fetch": "fetch('/slow').then(r => r.text()).then(done)",
    "xhr": "const x = new XMLHttpRequest; x.open('GET', '/slow'); x.onload = done; x.send()",
    "chain": "(async () => { for (const n of 'abc') await fetch('/slow?' + n); done() })()",
    "timer then fetch": "setTimeout(() => fetch('/slow').then(done), 200)",
    "import": "import('/slow').then(done)",
    "frames": "const f = n => n ? requestAnimationFrame(() => f(n - 1)) : done(); f(7)",
    "observer": "new IntersectionObserver(done).observe(document.body)",
    "busy tasks": "const c = new MessageChannel; let n = 0; c.port1.onmessage = () => {"
    "for (const t = Date.now(); Date.now() - t < 5;); ++n < 40 ? c.port2.postMessage(0) : done() };"
    "c.port2.postMessage(0)",
    "image loads": "const i = new Image; i.onload = done; i.src = '/a.png'",
    "image in markup": "document.write('<img src=/a.png onload=done()>')",
    "image decodes": "const i = new Image; i.src = '/a.png'; i.decode().then(done)",
    "image fails": "document.write('<img src=/missing.png onerror=done()>')",
    "webp check": f"const i = new Image; i.onload = () => i.width > 0 && done(); i.src = '{WEBP}'",
    "format check fails": "const i = new Image; i.onload = () => {}; i.onerror = done;"
    "i.src = 'data:image/jxr;base64,AAAA'",
}
ENDLESS = {
    "clock": "setInterval(() => p.textContent = Date.now(), 16)",
    "timeout loop": "(function tick() { p.textContent = Date.now(); setTimeout(tick, 20) })()",
    "animation": "(function tick() { p.textContent = Date.now(); requestAnimationFrame(tick) })()",
    "pings": "setInterval(() => fetch('/ping?' + Date.now()), 100)",
    "event source": "new EventSource('/hang')",
    "long poll": "fetch('/hang')",
    "long timer": "setTimeout(() => {}, 60000)",
}


@pytest.fixture
def site(site):
    def after(seconds):
        async def answer(_):
            await trio.sleep(seconds)
            return Reply("", content_type="text/javascript")

        return answer

    site.pages |= {"/slow": after(0.25), "/slower": after(3.5), "/hang": after(600), "/ping": ""}
    return site


async def test_late_content_is_there(show, site):
    titles = {
        name: (await show(f"<body><p>Shell</p><script>{DONE}{script}</script>")).title
        for name, script in LATE.items()
    }
    assert titles == dict.fromkeys(LATE, "done")
    assert not site.hits("/a.png")


async def test_a_blank_page_gets_longer(show):
    for script in ("setTimeout(done, 1200)", "fetch('/slower').then(done)"):
        assert (await show(f"<body>Loading…<script>{DONE}{script}</script>")).title == "done"


async def test_endless_activity_does_not_run_into_the_cap(show, monkeypatch):
    # With no cap, a page that holds the wait up runs into its deadline instead.
    monkeypatch.setattr(read, "SETTLE_CAP", 600)
    for name, script in ENDLESS.items():
        with trio.fail_after(15):
            assert name in (await show(f"<p id=p>Text</p>{name}<script>{script}</script>")).html


async def test_a_page_that_grows_for_ever_is_read_before_its_deadline(site):
    grow = "<body><script>setInterval(() => document.body.append('more '.repeat(9)), 10)</script>"
    async with trawl.open_renderer(timeout=3) as renderer:
        assert "more more" in (await renderer.render(trawl.Request(site.add("/", grow)))).html


async def test_the_other_waits(show):
    html = f"<iframe src=/slower></iframe><script>{DONE}onload = done</script>"
    assert (await show(html, wait="domcontentloaded")).title is None
    assert (await show(html, wait="load")).title == "done"


async def test_a_selector_outwaits_everything(show):
    html = "<p>Text</p><script>setTimeout(() => document.body.className = 'ready', 2300)</script>"
    assert 'class="ready"' in (await show(html, wait_for=".ready")).html


async def test_images_load_on_request(site):
    async with trawl.open_renderer(images=True) as renderer:
        await renderer.render(trawl.Request(site.add("/", "<img src=/a.png>"), wait="load"))
    assert site.hits("/a.png")


def test_pings_stop_counting_but_chains_do_not():
    def counted(gap):
        traffic = Traffic()
        for n in range(20):
            traffic.started(str(n), f"/api?{n}", "XHR", n * gap)
            traffic.ended(str(n), n * gap)
        return traffic.changes // 2

    assert (counted(0.2), counted(0.01)) == (2, 10)
