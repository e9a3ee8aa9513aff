"""Captures, archives, pictures, devices, blocking and POST."""

import base64
import gzip
import json
import struct

import pytest
import trio

import trawl
from tests.browsers import browser_elsewhere, full_chromium
from tests.net.world import resolve
from trawl import Request, SetupError
from trawl._browser.page import pictures
from trawl._model.page_options import Click, Evaluate
from trawl.testing._server import Reply, redirect

GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
IMAGE = Reply(GIF, content_type="image/gif")


def size_of(png):
    return struct.unpack(">II", png[16:24])


async def test_json_is_captured_by_its_bytes_and_the_page_still_gets_it(show, site):
    async def events():
        yield b"data: 1\n\n"
        await trio.sleep_forever()

    zipped = {"content-encoding": "gzip", "set-cookie": "a=1; Path=/"}
    site.add("/api/a", Reply(gzip.compress(b'{"a": 1}'), 200, "text/plain", zipped))
    site.add("/api/html", "<p>No JSON")
    site.add("/api/events", Reply(events(), content_type="text/event-stream"))
    site.add("/api/b", Reply("[2]", 599, "application/json"))
    site.add("/next", "Next<script>fetch('/api/b').then(r => document.title = r.status)</script>")
    html = """<a href=/next hidden id=a>Next</a><script>fetch('/api/html');
    new EventSource('/api/events').onmessage = () =>
      fetch('/api/a').then(r => r.json()).then(data => a.hidden = !data.a)</script>"""
    page = await show(html, capture="/api/*", actions=[Click("a")])
    assert [(one.status, one.json()) for one in page.captured] == [(200, {"a": 1}), (599, [2])]
    assert (page.title, site.hits("/next")[0].headers["cookie"]) == ("599", "a=1")


async def test_an_archive_has_every_response_as_it_was_sent(local, site):
    html = (
        "<meta charset=shift_jis><title>\u65e5\u672c</title><link rel=stylesheet href=/a.css>"
        "<iframe src=/frame></iframe><p style='height:9000px'></p><img loading=lazy src=/a.gif>"
    ).encode("shift_jis")
    css = b"/* \xe9\xff */"
    site.add("/a.css", Reply(css, 200, "text/css", {"cache-control": "max-age=99"}))
    site.add("/a.gif", IMAGE)
    site.add("/frame", "<p>Frame")
    site.add("/page", Reply(html, content_type="text/html"))
    sent = {"/": b"", "/page": html, "/a.css": css, "/frame": b"<p>Frame", "/a.gif": GIF}
    for _ in range(2):
        page = await local.render(Request(site.add("/", redirect("/page")), archive=True))
        assert {one.url.removeprefix(site.base): one.body for one in page.resources} == sent
        assert page.title == "\u65e5\u672c"


async def test_an_archived_page_on_a_private_host_still_gets_its_scripts(site):
    resolve({"intranet.test": "127.0.0.1"})
    site.add("/a.js", Reply("document.title = 'Ran'", content_type="text/javascript"))
    url = site.add("/", "<script src=/a.js></script>").replace("127.0.0.1", "intranet.test")
    async with trawl.open_renderer() as renderer:
        assert (await renderer.render(Request(url, archive=True))).title == "Ran"


async def test_what_is_kept_is_bounded(site):
    site.add("/api", Reply(json.dumps("x" * 400), content_type="application/json"))
    html = "Text<script>Promise.all([1, 2, 3].map(n => fetch(`/api?${n}`).then(r => r.json())))"
    url = site.add("/", f"{html}.then(all => document.title = all.length)</script>")
    async with trawl.open_renderer(max_body_size=1000) as renderer:
        page = await renderer.render(Request(url, capture="/api", archive=True))
    assert (page.title, len(page.captured), len(page.resources)) == ("3", 2, 3)
    assert [(w.kind, "--max-body-size" in w.message) for w in page.warnings] == [("limit", True)]


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_pictures_get_images_and_other_pages_do_not(site, tmp_path, elsewhere):
    async def check(**options):
        async with trawl.open_renderer(concurrency=1, **options) as renderer:
            await renderer.render(Request(url))
            assert not site.hits("/a.gif")
            page = await renderer.render(Request(url, screenshot=True, pdf=True))
            assert (size_of(page.screenshot), page.pdf[:4]) == ((1280, 3000), b"%PDF")
            assert site.hits("/a.gif")[0].headers["cookie"] == "a=1"
            site.log.clear()
            await renderer.render(Request(url))
            assert not site.hits("/a.gif")

    site.add("/a.gif", IMAGE)
    html = "<body style='margin:0;height:3000px'><img src=/a.gif>"
    url = site.add("/", Reply(html, headers={"set-cookie": "a=1"}))
    if elsewhere:
        async with browser_elsewhere(tmp_path) as address:
            await check(cdp=address)
    else:
        await check()


async def colour_at(show, png, x, y):
    script = f"""async () => {{
        const picture = await fetch("data:image/png;base64,{base64.b64encode(png).decode()}");
        const canvas = new OffscreenCanvas(1, 1).getContext("2d");
        canvas.drawImage(await createImageBitmap(await picture.blob()), {-x}, {-y});
        return [...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)] }}"""
    return (await show("<p>Text", actions=[Evaluate(script)])).evaluated[0]


@pytest.mark.parametrize("pane", ["", "height:100vh;overflow:auto"])
async def test_a_screenshot_has_all_that_scrolls_with_its_lazy_images(show, site, pane):
    red = "<svg xmlns='http://www.w3.org/2000/svg' style='background:red'/>"
    site.add("/red.svg", Reply(red, content_type="image/svg+xml"))
    image = "<img data-src=/red.svg style='display:block;width:500px;height:1000px'>"
    html = f"""<!doctype html><body style=margin:0><main style='{pane}'>Boats{image * 4}</main>
        <script>
        const observer = new IntersectionObserver((entries) => entries.forEach(
            ({{ target, isIntersecting }}) => isIntersecting && (target.src = target.dataset.src)));
        for (const image of document.images) observer.observe(image)</script>"""
    page = await show(html, screenshot=True)
    assert (size_of(page.screenshot)[1] // 100, page.warnings) == (40, ())
    for y in (2500, 3900):
        assert await colour_at(show, page.screenshot, 250, y) == [255, 0, 0]


async def test_a_screenshot_has_a_greatest_height(show):
    page = await show("<p style='height:900000px'>Text", screenshot=True)
    assert size_of(page.screenshot)[1] == pictures.MAX_HEIGHT
    assert [warning.kind for warning in page.warnings] == ["limit"]


async def test_device_locale_and_time_zone(site, other_site):
    html = "<meta name=viewport content='width=device-width'><p style='height:2000px'></p>"
    html += "<button onclick='document.title = event.isTrusted'>Go</button>"
    probe = Evaluate(
        "[innerWidth, navigator.maxTouchPoints > 0, navigator.language, (1.5).toLocaleString(),"
        "new Date(0).getHours()]"
    )
    options = {"device": "mobile", "locale": "de_de", "timezone": "asia/tokyo"}
    async with trawl.open_renderer(concurrency=1, **options) as renderer:
        for one in (site, site, other_site):
            request = Request(one.add("/", html), actions=[Click("button"), probe], screenshot=True)
            page = await renderer.render(request)
            assert (page.title, page.evaluated) == ("true", ([390, True, "de-DE", "1,5", 9],))
            assert size_of(page.screenshot)[0] == 390
    sent = site.log[0].headers
    assert all(word in sent["user-agent"] for word in ("Android", "Mobile", "trawl/"))
    assert sent["accept-language"] == "de-DE,de;q=0.9"


async def test_viewport(site):
    url = site.add("/", "Text<script>document.title = [innerWidth, innerHeight]</script>")
    async with trawl.open_renderer(viewport="800X600") as renderer:
        assert (await renderer.render(Request(url))).title == "800,600"


@pytest.mark.parametrize(
    "options",
    [
        {"device": "watch"},
        {"viewport": "0x0"},
        {"viewport": "wide"},
        {"locale": "german"},
        {"timezone": "Mars/Olympus"},
        {"block": "images"},
        {"block": __file__},
    ],
)
def test_a_bad_option_is_refused_up_front(options):
    with pytest.raises(SetupError, match=f"{next(iter(options))} must be"):
        trawl.open_renderer(**options)


async def test_blocking_spares_the_main_document(site, other_site, tmp_path):
    hosts = tmp_path / "hosts"
    many = "".join(f"0.0.0.0 ads{n}.invalid\r\n" for n in range(100_000))
    hosts.write_text(f"# Ads\n127.0.0.1 localhost\n{many}127.0.0.2 # ours\n", "utf-8-sig")
    url = site.add(
        "/ads/page",
        f"""<p>Tide tables</p>
        <link rel=stylesheet href=/a.css><iframe src=/frame></iframe><script src=/a.js></script>
        <script src={other_site.base}/b.js></script><script>fetch('/ads/x')</script>""",
    )
    for block, reached, reached_elsewhere in [
        (["stylesheet", "frame", "xhr"], {"/a.js"}, 1),
        (["/ads/*", hosts, "script"], {"/a.css", "/frame"}, 0),
        ([hosts], {"/a.css", "/frame", "/a.js", "/ads/x"}, 0),
    ]:
        site.log.clear()
        other_site.log.clear()
        async with trawl.open_renderer(block=block) as renderer:
            await renderer.render(Request(url, wait="load", actions=[Evaluate("1")]))
            assert {hit.path for hit in site.log} == {"/ads/page", *reached}
            assert len(other_site.log) == reached_elsewhere
            assert (await renderer.render(Request(other_site.base))).status == 404


async def test_only_the_document_is_posted(local, site):
    site.add("/next", "<title>Next</title>")
    html = (
        "<script>fetch('/api', {method: 'POST', body: 'a'}).then(() => location = '/next')</script>"
    )
    json_type = {"content-type": "application/json"}
    await local.render(Request(site.add("/", html), method="POST", body="{}", headers=json_type))
    assert [(hit.method, hit.headers.get("content-type"), hit.body) for hit in site.log] == [
        ("POST", "application/json", b"{}"),
        ("POST", "text/plain;charset=UTF-8", b"a"),
        ("GET", None, b""),
    ]


WINDOW = """<meta name=viewport content="width=device-width"><p id=out></p>
<p id=low style="position:absolute;top:600px;left:300px">Low</p>
<iframe src={frame} style="position:absolute;top:300px;left:50px"></iframe>
<p id=far style="position:absolute;top:5000px">Far</p><script>
const observed = (element) => new Promise((end) =>
  new IntersectionObserver(([entry]) => end(entry.intersectionRatio)).observe(element));
const painted = new Promise((end) =>
  new PerformanceObserver(() => end("painted")).observe({{ type: "paint", buffered: true }}));
const told = new Promise((end) => (onmessage = ({{ data }}) => end(data)));
out.textContent = "Loading...";
Promise.all([observed(low), observed(far), painted, told]).then((seen) => {{
  const sizes = [innerWidth, innerHeight, outerWidth, outerHeight, screen.width, screen.height,
    visualViewport.width, visualViewport.height, visualViewport.scale, devicePixelRatio];
  out.textContent = [...seen, document.elementFromPoint(310, 625).id, ...sizes].join(" ");
}});
</script>"""
FRAME = """<p id=p>Frame</p><script>new IntersectionObserver(([entry]) => entry.isIntersecting &&
requestAnimationFrame(() => parent.postMessage("framed", "*"))).observe(p)</script>"""


@pytest.mark.parametrize("device", [None, "mobile"])
@pytest.mark.parametrize("is_full", [False, True])
async def test_a_page_cannot_tell_whether_it_is_drawn(site, other_site, is_full, device):
    url = site.add("/window", WINDOW.format(frame=other_site.add("/frame", FRAME)))
    browser = full_chromium() if is_full else None
    async with trawl.open_renderer(browser=browser, device=device, concurrency=1) as renderer:
        options = [{}, {"actions": [Click("#low")]}, {}, {"screenshot": True}]
        pages = [await renderer.render(Request(url, **one)) for one in options]
    seen = [page.css("#out")[0].text for page in pages]
    assert seen == seen[:1] * 4
    width, height = (390, 844) if device else (1280, 720)
    assert seen[0].startswith(f"1 0 painted framed low {width} {height} ")
    assert size_of(pages[-1].screenshot)[0] == width
