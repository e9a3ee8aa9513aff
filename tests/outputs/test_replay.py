"""A crawl's WARC, replayed by the real pywb."""

import json

import httpx
import pytest

import trawl
from tests import pywb
from tests.cli.running import trawl as run_trawl
from trawl.testing._server import Reply, redirect

pytestmark = pytest.mark.skipif(not pywb.INSTALLS_HERE, reason="pywb needs an older Python")

SHELL = "<!doctype html><title>Shop</title><body><script src=/app.js></script>"
APP = """
const ask = (name) => fetch("/api", {
  method: "POST", headers: {"content-type": "application/json"}, body: JSON.stringify({name}),
}).then((reply) => reply.json());
Promise.all([fetch("/stock").then((reply) => reply.json()), ask("rope"), ask("sail")]).then(
  (parts) => document.body.insertAdjacentHTML("beforeend", `<h1>${parts.join(" ")}</h1>`));
"""
MOVING = "<title>Moving</title><script>history.replaceState(null, '', '/moving/')</script>"
REFRESH = "<meta http-equiv=refresh content='0; url=/shop'>"
PLUGIN = """
import trawl
plugin = trawl.Plugin("posts")

@plugin.page("/search")
async def page(visit):
    for path, body in (("/search", "q=rope"), ("/search", "q=sail"), ("/old-search", "q=mast")):
        visit.follow(trawl.Request(path, method="POST", body=body))
"""


@pytest.fixture
def shop(site):
    async def api(incoming):
        return Reply(json.dumps(json.loads(incoming.body)["name"].upper()), 200, "application/json")

    async def search(incoming):
        return Reply(f"<p>{incoming.method} {incoming.body.decode()}")

    async def app(incoming):
        is_fresh = "if-none-match" in incoming.headers
        headers = {"etag": '"1"', "cache-control": "no-cache"}
        return Reply("" if is_fresh else APP, 304 if is_fresh else 200, "text/javascript", headers)

    site.pages |= {
        "/shop": SHELL,
        "/other": SHELL,
        "/app.js": app,
        "/stock": Reply("42", content_type="application/json"),
        "/api": api,
        "/search": search,
        "/old": redirect("/shop", 301),
        "/old-search": redirect("/search", 307),
        "/refresh": REFRESH,
        "/moving": MOVING,
        "/gone": Reply("<p>Gone", 404),
    }
    return site


async def archive(folder, requests, **options):
    async with trawl.open_crawl(requests, job=folder / "job", **options) as results:
        assert {result.outcome async for result in results} == {"ok"}
    ended = await run_trawl("export", folder / "job", "-o", folder / "a.warc.gz")
    assert ended.status == 0, ended.stderr
    return folder / "a.warc.gz"


async def crawl_to_warc(folder, *arguments):
    ended = await run_trawl("crawl", *arguments, "-o", folder / "a.warc.gz")
    assert ended.status == 0, ended.stderr
    return folder / "a.warc.gz"


def posts(site):
    bodies = {"/search": [b"q=rope", b"q=sail"], "/old-search": [b"q=mast"]}
    return [
        trawl.Request(site.base + path, method="POST", body=body)
        for path in bodies
        for body in bodies[path]
    ]


async def replayed(collection, url, **form):
    async with httpx.AsyncClient(trust_env=False, follow_redirects=False, timeout=60) as client:
        method = "POST" if form else "GET"
        return await client.request(method, f"{collection}/id_/{url}", data=form or None)


@pytest.mark.slow
async def test_pages_replay_as_sent_and_their_scripts_run(tmp_path, shop):
    sent = {"/shop": SHELL, "/other": SHELL, "/moving": MOVING, "/refresh": REFRESH}
    urls = [shop.base + path for path in (*sent, "/old", "/gone")]
    warc = await crawl_to_warc(tmp_path, *urls, "-c", 1)
    shop.pages.clear()
    shop.log.clear()
    async with pywb.open_pywb(warc) as collection:
        for path, html in sent.items():
            assert (await replayed(collection, shop.base + path)).text == html
        gone = await replayed(collection, shop.base + "/gone")
        assert (gone.status_code, gone.text) == (404, "<p>Gone")
        assert (await replayed(collection, shop.base + "/old")).status_code == 301
        async with trawl.open_renderer() as browser:
            url = f"{collection}/{shop.base}/old"
            page = await browser.render(trawl.Request(url, wait_for="h1"))
    assert [heading.text for heading in page.css("h1")] == ["42 ROPE SAIL"]
    assert shop.log == []


@pytest.mark.parametrize(
    ("backend", "sources"), [("http", False), ("local", False), ("local", True)]
)
@pytest.mark.slow
async def test_posts_and_redirects_replay(tmp_path, shop, backend, sources):
    gets = [shop.base + path for path in ("/search", "/refresh")]
    if sources:
        plugin = tmp_path / "posts.py"
        plugin.write_text(PLUGIN)
        warc = await crawl_to_warc(tmp_path, *gets, "-p", plugin)
    else:
        warc = await archive(tmp_path, [*posts(shop), *gets], backend=backend)
    async with pywb.open_pywb(warc) as collection:
        assert "<p>GET" in (await replayed(collection, gets[0])).text
        for word in ("rope", "sail", "mast"):
            assert f"<p>POST q={word}" in (await replayed(collection, gets[0], q=word)).text
        assert (await replayed(collection, shop.base + "/old-search", q="mast")).status_code == 307
        refresh = await replayed(collection, gets[1])
        assert refresh.text == REFRESH if sources else refresh.headers["location"].endswith("/shop")


@pytest.mark.slow
async def test_what_was_typed_is_not_archived(tmp_path, site):
    site.add("/api", Reply("1", content_type="application/json"))
    url = site.add("/", "<input oninput=\"fetch('/api', {method: 'POST', body: this.value})\">")
    request = trawl.Request(url, archive=True, actions=[trawl.Fill("input", "hunter2")])
    async with trawl.open_renderer() as browser:
        page = await browser.render(request)
    assert site.hits("/api")[-1].body == b"hunter2"
    assert {r.request_body for r in page.resources if r.method == "POST"} == {b""}
