"""The default wait: it sees what scripts build, and is not held up by what never ends."""

import pytest
import trio
from trio_websocket import serve_websocket

import trawl
from trawl.testing._server import Reply

DONE = "const done = () => { document.title = 'done'; window.p && (p.textContent = 'Arrived') };"
TEXT = f"<p>{'The ferry leaves the harbour at noon. ' * 4}</p>"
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
    "style sheet": "document.head.append(Object.assign(document.createElement('link'),"
    "{ rel: 'stylesheet', href: '/slow', onload: done, onerror: done }))",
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
    "long poll": "fetch('/poll')",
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
    site.pages |= {"/slowest": after(7), "/events": after(3.5), "/poll": after(600)}
    return site


async def test_late_content_is_there(show, site):
    titles = {
        name: (await show(f"<body><p>Shell</p><script>{DONE}{script}</script>")).title
        for name, script in LATE.items()
    }
    assert titles == dict.fromkeys(LATE, "done")
    assert not site.hits("/a.png")


async def render_all(site, pages, **settings):
    """Each page's Page or RenderError. They wait side by side, so that the test is short."""
    results = {}

    async def render(name, html):
        url = site.add(f"/{len(site.pages)}", html)
        try:
            results[name] = await renderer.render(trawl.Request(url))
        except trawl.RenderError as error:
            results[name] = error

    async with (
        trawl.open_renderer(concurrency=min(len(pages), 8), **settings) as renderer,
        trio.open_nursery() as nursery,
    ):
        for name, html in pages.items():
            nursery.start_soon(render, name, html)
    return results


@pytest.mark.slow
async def test_slow_content_is_waited_for_while_the_page_shows_that_it_is_to_come(
    shared_browser, site
):
    async def slow_socket(request):
        socket = await request.accept()
        await socket.send_message("hello")
        await socket.get_message()
        await trio.sleep(1.5)
        await socket.send_message("1")
        await trio.sleep_forever()

    async def rows():
        for _ in range(8):
            yield b"row\n"
            await trio.sleep(0.3)

    site.add("/rows", Reply(rows(), content_type="application/x-ndjson"))
    call, timer = "fetch('/slower').then(done)", "setTimeout(done, 2500)"
    site.add("/w.js", Reply("setTimeout(() => postMessage(1), 1500)", 200, "text/javascript"))
    site.add("/calls", f"{TEXT}<p id=p>Loading…</p><script>{DONE}{call}</script>")
    site.add("/timer", f"<p id=p>Loading…</p><script>{DONE}setTimeout(done, 1500)</script>")
    async with trio.open_nursery() as nursery:
        server = await nursery.start(serve_websocket, slow_socket, "127.0.0.1", 0, None)
        socket = f"s = new WebSocket('ws://127.0.0.1:{server.port}'); s.onopen = () => s.send(1);"
        scripts = {
            "call, and no sign": (TEXT + "<p id=p>-", call),
            "call, and an empty list": (TEXT + "<ul id=p></ul>", "fetch('/slowest').then(done)"),
            "call to a path like a stream's": ("<p id=p>Loading...", "fetch('/events').then(done)"),
            "timer, on a blank page": ("<div id=p></div>", timer),
            "timer, and a placeholder": (TEXT + "<p>Fare: <b id=p>Loading…", timer),
            "timer, and a spinner": (
                TEXT + "<div id=p><div class=spinner style='height:20px'></div></div>",
                "setTimeout(done, 1500)",
            ),
            "animation frames, and a placeholder": (
                TEXT + "<p id=p>Fetching your orders, one moment",
                "const f = t => t > 2500 ? done() : requestAnimationFrame(f); f(0)",
            ),
            "hidden frame": (
                TEXT + "<p id=p>Loading…<iframe hidden srcdoc="
                "'<script>setTimeout(() => parent.postMessage(1, `*`), 2500)</script>'></iframe>",
                "onmessage = done",
            ),
            "status that is polled": (
                TEXT + "<p id=p>Bitte warten",
                "let n = 0; const poll = () => ++n > 8 ? done() : "
                "fetch('/ping').then(() => setTimeout(poll, 300)); poll()",
            ),
            "long chain": (
                TEXT + "<p id=p>-",
                "(async () => { for (n = 0; n < 25; n++) await fetch('/slow?' + n); done() })()",
            ),
            "stream of rows": (
                TEXT + "<p id=p>-",
                "fetch('/rows').then(r => r.body.pipeTo(new WritableStream("
                "{ write: () => document.body.append('One more row.'), close: done })))",
            ),
            "worker": (TEXT + "<p id=p>-", "new Worker('/w.js').onmessage = done"),
            "socket": (TEXT + "<ul id=p></ul>", socket + "s.onmessage = e => +e.data && done()"),
            "service worker": (
                "<div id=p></div>",
                "w = navigator.serviceWorker;"
                "w.register('/sw').then(() => w.ready).then(() => w.controller && done())",
            ),
        }  # fmt: skip
        pages = {
            name: f"<body>{html}<script>{DONE}{script}</script>"
            for name, (html, script) in scripts.items()
        }
        other_site = site.base.replace("127.0.0.1", "localhost")
        pages["frame with a call"] = f"{TEXT}<iframe src=/calls></iframe>"
        pages["frame of another site"] = f"{TEXT}<iframe src={other_site}/timer></iframe>"
        pages["lazy frame"] = f"{TEXT}<p style=height:30000px></p><iframe loading=lazy src=/timer>"
        results = await render_all(site, pages)
        nursery.cancel_scope.cancel()
    assert [name for name, page in results.items() if "Arrived" not in page.text] == []
    assert {name: page.warnings for name, page in results.items() if page.warnings} == {}


async def test_endless_activity_does_not_hold_a_finished_page_up(shared_browser, site):
    pages = {name: f"<p id=p>Text</p><script>{script}</script>" for name, script in ENDLESS.items()}
    # With so long a timeout, a page that holds the wait up fails the test.
    with trio.fail_after(40):
        results = await render_all(site, pages, timeout=600)
    assert {name: page.warnings for name, page in results.items()} == dict.fromkeys(ENDLESS, ())


async def test_a_page_that_could_not_be_built_fails_with_its_cause(shared_browser, site):
    site.pages |= {"/502": Reply("", 502), "/500": Reply("", 500), "/app.js": "<h1>Fallback</h1>"}
    site.add("/gateway", Reply("<h1>502 Bad Gateway</h1>", 502))
    shell = "<nav>Home</nav><h1>Shop</h1><p id=p>Loading…</p><script>{}</script>".format
    expected = {
        "<div id=app></div><script src=/no.js?key=1></script>": ("/no.js gave status 404.", False),
        "<div id=app></div><script type=module src=/app.js></script>": ("gave an HTML page", False),
        f"{TEXT}<main>Loading…</main><script src=/no.js></script>": ("/no.js gave", False),
        shell("null.price"): ("TypeError: Cannot read properties of null", False),
        shell("Promise.reject(Error('No config'))"): ("Error: No config", False),
        shell("fetch('/502').then(r => r.json())"): ("/502 gave status 502", True),
        shell("try { null.a } catch (e) { console.error(e) }"): ("TypeError: Cannot read", False),
        shell("fetch('/app.js').then(r => r.json())"): ("/app.js: SyntaxError", False),
        shell("fetch('/404')"): ("/404 gave status 404", False),
        shell("fetch('/500').then(() => p.innerText = 'Failed to load')"): ('says "Failed', True),
        shell("Promise.reject('No key')"): ("No key", False),
        "<iframe src=/gateway></iframe>": ("/gateway gave status 502", True),
        "<script src=/hang?1></script><p>Never parsed": ("/hang had not ended", True),
        "<script defer src=/hang?2></script><div id=app></div>": ("/hang had not ended", True),
        shell("fetch('/hang')"): ("/hang had not ended", True),
    }  # fmt: skip
    results = await render_all(site, {html: html for html in expected}, timeout=8)
    for html, (cause, is_transient) in expected.items():
        error = results[html]
        assert (error.reason, error.transient) == ("incomplete", is_transient), html
        assert cause in error.message
        assert (error.page.status, html[:7] in error.page.html) == (200, True)


async def test_warnings_name_what_a_page_with_content_may_lack(shared_browser, site):
    site.pages |= {"/500": Reply("", 500), "/401": Reply("", 401)}
    expected = {
        "<script src=/gone.js></script>": ["missing_script"],
        "<script>null.price</script>": ["script_error"],
        "<script>fetch('/500')</script>": ["failed_call"],
        "<ul></ul><script>fetch('/404')</script>": ["failed_call"],
        "<p>Loading…</p><script>fetch('/hang')</script>": ["open_call", "still_loading"],
        "<img src=/gone.png onerror=0><script>console.error('x'); fetch('/401')</script>": [],
        "<ul></ul><script>fetch('/500/events')</script>": ["failed_call"],
        "<ul></ul><script>fetch('/500/track'); console.error(Error('x'))</script>": [],
        "<iframe srcdoc='Loading…<script>null.a</script>'></iframe>": ["still_loading"],
        "<ul></ul><link rel=stylesheet href=/gone.css>": [],
        "<script src=//localhost:1/ads.js></script>": [],
        "<p aria-live=polite style=width:1px;overflow:hidden>Loading…</p><script>0</script>": [],
        "<h2>Loading</h2><pre>Loading...</pre><p>It says <b>Loading…</b> while the cargo is stowed"
        " in the hold.<p hidden>Loading…</p><span>…</span><script>0</script>": [],
    }
    results = await render_all(site, {html: TEXT + html for html in expected}, timeout=8)
    assert {html: [one.kind for one in results[html].warnings] for html in expected} == expected


async def test_spinners_are_told_from_what_only_resembles_them(shared_browser, site):
    turn = "<style>@keyframes t { to { rotate: 1turn } } div { height: 20px }</style>"
    rows = f"<ul>{'<li style=height:99px>Rope' * 9}</ul>"
    spinner = "The page still shows a spinner."
    expected = {
        "<div role=progressbar style=height:4px></div>": spinner,
        "<div class=animate-pulse style=height:16px></div>": spinner,
        "<div><img src=/ajax-loader.gif></div>": spinner,
        turn + "<div style='animation:t 1s infinite'></div>": spinner,
        rows + "<div><p>Loading more…</div>": 'A list still ends in "Loading more…".',
        turn + "<div style='animation:t 20s infinite'></div>": None,
        "<div class=animate-pulse style=height:8px;width:8px></div>": None,
        "<div><img src=/loading.gif data-src=/boat.jpg></div>": None,
        "<div class=ant-spin-nested-loading>No boats</div>": None,
    }
    results = await render_all(site, {html: f"{TEXT}{html}<script></script>" for html in expected})
    found = {
        html: page.warnings[0].message if page.warnings else None for html, page in results.items()
    }
    assert found == expected


async def test_a_timeout_names_the_script_that_held_the_parser(site):
    url = site.add("/", f"{TEXT}<script src=/hang></script>")
    async with trawl.open_renderer(timeout=4) as renderer:
        with pytest.raises(trawl.RenderError, match=r"still waiting for http\S+/hang\."):
            await renderer.render(trawl.Request(url))


async def test_a_page_may_be_about_loading(show):
    assert not (
        await show("<title>Loading - Manual</title><h1>Loading</h1><script></script>")
    ).warnings


async def test_a_blocked_tracker_does_not_excuse_a_failed_call(site):
    site.add("/502", Reply("", 502))
    url = site.add("/", "<p>Loading…</p><script src=/ad.js></script><script>fetch('/502')</script>")
    async with trawl.open_renderer(block=["/ad.*"]) as renderer:
        with pytest.raises(trawl.RenderError, match="gave status 502"):
            await renderer.render(trawl.Request(url))


async def test_a_page_without_its_blocked_scripts_is_what_was_asked_for(site):
    url = site.add("/", "<p>Loading…</p><script src=/slow></script><script>start()</script>")
    async with trawl.open_renderer(block=["script"]) as renderer:
        assert (await renderer.render(trawl.Request(url))).text == "Loading…"


async def test_a_selector_adds_to_the_wait(show):
    script = f"{DONE}fetch('/slow').then(done)"
    html = f"<p id=p>Text</p><script>{script}</script>"
    assert (await show(html, wait_for="#p")).title == "done"
    late = html.replace(script, f"setTimeout(() => {{ p.className = 'late'; {script} }}, 900)")
    assert (await show(late, wait_for=".late")).title == "done"
    never = html.replace("/slow", "/hang")
    assert (await show(never, wait="domcontentloaded", wait_for="#p")).warnings == ()


async def test_a_failed_page_keeps_what_it_showed(site):
    url = site.add("/", "<p>Sold out</p>")
    async with trawl.open_renderer(timeout=4, screenshot=True) as renderer:
        for options in ({"wait_for": ".price"}, {"actions": [trawl.Evaluate("null.x")]}):
            with pytest.raises(trawl.RenderError) as failure:
                await renderer.render(trawl.Request(url, **options))
            page = failure.value.page
            assert (page.status, page.text, page.screenshot[:4]) == (200, "Sold out", b"\x89PNG")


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
