"""The core that servers share: isolation, the guard, politeness, priority and maps."""

import itertools
import json

import attrs
import pytest
import trio

import trawl
from tests.browsers import eventually
from trawl._api.admission import AdmissionQueue
from trawl._api.feeds import feed_iterable
from trawl._api.mapping import SitemapUse, map_site
from trawl._api.scopes import SiteScope
from trawl._api.scraper import open_scraper
from trawl._engine.politeness import Hosts
from trawl._model.page_options import PageOptions
from trawl._model.visitor import Visitor
from trawl._net import guard
from trawl.testing._server import Reply, redirect

STORE = """<p id=out>Loading</p><script>
const store = () => {
  document.cookie = "script=1";
  localStorage.left = sessionStorage.left = window.name = "1";
};
(async () => {
  const found = [
    document.cookie, window.name, ...Object.keys(localStorage), ...Object.keys(sessionStorage),
    ...(await indexedDB.databases()).map((one) => one.name), ...(await caches.keys()),
    ...(await navigator.serviceWorker.getRegistrations()).map((one) => one.scope),
    ...(await navigator.storageBuckets.keys()),
    ...(await Array.fromAsync((await navigator.storage.getDirectory()).keys())),
  ].filter(Boolean);
  store();
  for (const type of ["pagehide", "unload"]) addEventListener(type, store);
  addEventListener("pagehide", () => navigator.sendBeacon("/cookie"));
  setInterval(store, 5);
  await new Promise((done) => (indexedDB.open("database").onsuccess = done));
  await caches.open("cache");
  await navigator.storageBuckets.open("bucket");
  await (await navigator.storage.getDirectory()).getFileHandle("file", { create: true });
  await navigator.serviceWorker.register("/worker.js");
  await fetch("/cached");
  out.outerHTML = `<p id=found>${JSON.stringify(found)}</p>`;
})();
</script><script src=/cached.js></script>"""
FOR_AN_HOUR = {"cache-control": "max-age=3600"}


def over_http(**options):
    return open_scraper({"backend": "http", **options}, allow_private=True)


async def crawl(scraper, urls, scope=None, **options):
    runner = scraper.new_runner(options, PageOptions(), Visitor(returns=True), scope)
    results = []
    async with runner.stream(lambda engine: feed_iterable(urls, engine)) as (_, _, delivery, start):
        while taken := await delivery.take():
            results += [result for _, result in taken]
            delivery.confirm(start, len(taken))
    return results


def add_store(site):
    site.add("/cookie", Reply(headers={"set-cookie": "late=1"}))
    site.add("/cached", Reply("data", headers=FOR_AN_HOUR))
    site.add("/cached.js", Reply(";", content_type="text/javascript", headers=FOR_AN_HOUR))
    site.add("/worker.js", Reply(";", content_type="text/javascript"))
    return site.add("/", Reply(STORE, headers={"set-cookie": "server=1; HttpOnly", **FOR_AN_HOUR}))


@pytest.fixture
async def one_session(shared_browser):
    async with open_scraper({"concurrency": 1}, allow_private=True) as scraper:
        yield scraper


@pytest.fixture
def contexts(monkeypatch):
    from trawl._backends import local

    opened, open_context = [], local.open_context
    monkeypatch.setattr(local, "open_context", lambda *a: opened.append(a) or open_context(*a))
    return opened


@pytest.mark.slow
async def test_a_kept_tab_leaves_nothing_to_the_next_scrape(one_session, site, contexts):
    request = trawl.Request(add_store(site), wait_for="#found")
    for headers in ({}, {}, {"referer": site.base + "/elsewhere"}):
        result = await one_session.scrape(attrs.evolve(request, headers=headers))
        assert json.loads(result.page.first("#found").text) == []
    assert [len(site.hits(path)) for path in ("/", "/cached", "/cached.js")] == [3, 3, 3]
    assert [hit.headers.get("cookie") for hit in site.hits("/")] == [None] * 3
    assert len(contexts) == 1


@pytest.mark.slow
async def test_a_scrape_and_a_crawl_leave_nothing_to_each_other(one_session, site):
    request = trawl.Request(add_store(site), wait_for="#found")
    results = [
        await one_session.scrape(request),
        *await crawl(one_session, [request]),
        *await crawl(one_session, [request]),
        await one_session.scrape(request),
    ]
    assert [result.page.first("#found").text for result in results] == ["[]"] * 4
    assert [hit.headers.get("cookie") for hit in site.hits("/")] == [None] * 4


@pytest.mark.slow
async def test_a_frame_of_another_site_keeps_no_storage(one_session, site, other_site):
    script = "document.write(`Seen ${localStorage.n = +(localStorage.n ?? 0) + 1} times`)"
    frame = other_site.add("/", f"<body><script>{script}</script>")
    url = site.add("/", f"<h1>Outer</h1><iframe src={frame}></iframe>")
    for _ in range(2):
        assert "Seen 1 times" in (await one_session.scrape(url)).page.text


@pytest.mark.slow
async def test_a_shared_worker_does_not_reach_the_next_scrape(one_session, site):
    worker = "let n = 0; onconnect = (event) => event.ports[0].postMessage(++n)"
    site.add("/worker.js", Reply(worker, content_type="text/javascript"))
    show = "(event) => document.body.innerHTML = `<p id=n>${event.data}`"
    script = f"new SharedWorker('/worker.js', {{extendedLifetime: true}}).port.onmessage = {show}"
    request = trawl.Request(site.add("/", f"<body><script>{script}</script>"), wait_for="#n")
    assert [(await one_session.scrape(request)).page.text for _ in range(2)] == ["1", "1"]


@pytest.mark.slow
async def test_a_late_answer_sets_no_cookie_for_the_next_scrape(one_session, site):
    next_has_begun = trio.Event()

    async def late(_):
        await next_has_begun.wait()
        return Reply(headers={"set-cookie": "late=1"})

    async def second(_):
        next_has_begun.set()
        await trio.sleep(0.1)
        return Reply("<body><script>document.write(`Cookies: [${document.cookie}]`)</script>")

    site.add("/late", late)
    await one_session.scrape(site.add("/", "<p>One<script>navigator.sendBeacon('/late')</script>"))
    assert (await one_session.scrape(site.add("/second", second))).page.text == "Cookies: []"


async def test_cookies_last_through_a_redirect_and_no_longer(site):
    url = site.add("/", Reply(status=302, headers={"location": "/end", "set-cookie": "a=1"}))
    end = site.add("/end", "<p>End")
    async with over_http() as scraper:
        await scraper.scrape(url)
        await scraper.scrape(end)
    assert [hit.headers.get("cookie") for hit in site.hits("/end")] == ["a=1", None]


async def test_a_private_address_is_refused_with_the_servers_remedy(site):
    async with open_scraper({"backend": "http"}, allow_private=False) as scraper:
        result = await scraper.scrape(site.add("/", "<p>Private"))
        with pytest.raises(trawl.RenderError, match="--allow-private"):
            await map_site(scraper, site.base)
    assert (result.reason, site.log) == ("address_refused", [])
    assert "--allow-private" in result.error


@pytest.mark.slow
async def test_a_public_page_leads_to_nothing_private(
    shared_browser, site, other_site, monkeypatch
):
    monkeypatch.setattr(guard, "is_private", lambda address: str(address) != "127.0.0.2")
    by_name = site.base.replace("127.0.0.1", "localhost")
    embeds = f"<p>Public</p><script src={site.base}/a.js></script><iframe src={by_name}></iframe>"
    other_site.add("/robots.txt", f"Sitemap: {site.base}/sitemap.xml")
    async with open_scraper({"concurrency": 1}, allow_private=False) as scraper:
        moved = await scraper.scrape(other_site.add("/moved", redirect(by_name)))
        found = await map_site(scraper, other_site.add("/", embeds))
    assert (moved.reason, len(found.links), site.log) == ("address_refused", 1, [])


async def test_a_wrong_page_is_not_ok(site):
    site.add("/robots.txt", "User-agent: *\nDisallow: /closed")
    urls = [
        site.add("/closed", "<p>Closed"),
        site.add("/moved", redirect("/closed")),
        site.add("/error", Reply("<p>Error", 500)),
        "ftp://user:secret@host/",
        site.base + "/missing",
    ]
    async with over_http() as scraper:
        results = [await scraper.scrape(url) for url in urls]
    assert [r.reason for r in results] == ["robots", "robots", "http_status", "invalid_url", None]
    assert "secret" not in repr(results)


async def test_one_callers_headers_do_not_hide_robots_txt(site):
    async with over_http() as scraper:
        await scraper.scrape(trawl.Request(site.base, headers={"if-none-match": "*"}))
    assert ["if-none-match" in hit.headers for hit in site.log] == [False, True]


async def test_scrapes_and_crawls_share_robots_txt_and_its_delay(site):
    site.add("/robots.txt", "User-agent: *\nCrawl-delay: 0.1")
    urls = [site.add(f"/{n}", f"<p>{n}") for n in range(6)]
    async with over_http(per_host=1) as scraper, trio.open_nursery() as nursery:
        for some in (urls[:2], urls[2:4]):
            nursery.start_soon(crawl, scraper, some)
        for url in urls[4:]:
            nursery.start_soon(scraper.scrape, url)
    assert len(site.hits("/robots.txt")) == 1
    times = [hit.at for hit in site.log if hit.path != "/robots.txt"]
    assert len(times) == 6
    assert min(b - a for a, b in itertools.pairwise(times)) >= 0.1


async def test_a_scrape_goes_before_the_pages_of_crawls(site):
    release = trio.Event()

    async def held(_):
        await release.wait()
        return Reply("<p>Held")

    site.add("/held", held)
    async with over_http(per_host=1) as scraper, trio.open_nursery() as nursery:
        for n in range(3):
            nursery.start_soon(crawl, scraper, [f"{site.base}/held?{n}"])
        await eventually(lambda: scraper._queue.waiting == 2 and site.hits("/held"))
        nursery.start_soon(scraper.scrape, site.add("/single", "<p>Single"))
        await eventually(lambda: scraper._queue.waiting == 3)
        release.set()
    assert [hit.path for hit in site.log[1:]] == ["/held", "/single", "/held", "/held"]


async def test_a_page_that_waits_for_its_host_holds_no_session(site, other_site):
    site.add("/robots.txt", "User-agent: *\nCrawl-delay: 600")
    async with over_http(concurrency=1) as scraper, trio.open_nursery() as nursery:
        nursery.start_soon(scraper.scrape, site.add("/", "<p>Slow"))
        await eventually(lambda: scraper._queue.waiting)
        assert (await scraper.scrape(other_site.add("/", "<p>Other"))).page.text == "Other"
        nursery.cancel_scope.cancel()


async def test_a_crawl_goes_on_where_its_start_has_moved(site, other_site):
    other_site.add("/docs/", "<a href=a>A</a> <a href=/blog>Blog</a>")
    other_site.add("/docs/a", "<p>A")
    url = site.add("/", redirect(other_site.base + "/docs/"))
    async with over_http() as scraper:
        results = await crawl(scraper, [url], SiteScope(), follow="prefix", sitemap=True)
    assert [result.url for result in results] == [url, other_site.base + "/docs/a"]


async def test_a_map_has_the_sitemaps_and_the_links(site):
    site.add("/robots.txt", "User-agent: *\nDisallow: /closed\nSitemap: /index.xml")
    site.add("/index.xml", "<sitemapindex><sitemap><loc>/a.xml</loc></sitemap></sitemapindex>")
    site.add(
        "/a.xml", "<urlset><url><loc>/listed</loc></url><url><loc>/closed</loc></url></urlset>"
    )
    site.add("/", "<title>Home</title><a href=/linked>Text</a> <a href=//example.com>Out</a>")
    site.add("/linked", "<a href=/deep?a=1>Deep</a>")

    async def found(**options):
        links = (await map_site(scraper, site.base, **options)).links
        return {link.url.removeprefix(site.base): link.title for link in links}

    async with over_http() as scraper:
        assert await found() == {"/": "Home", "/linked": "Text", "/listed": None}
        assert await found(sitemap=SitemapUse.ONLY) == {"/listed": None}
        assert [*await found(sitemap=SitemapUse.SKIP)] == ["/", "/linked", "/deep?a=1"]
        assert "/deep" in await found(sitemap=SitemapUse.SKIP, ignore_query=True)
        assert [*await found(limit=2)] == ["/", "/linked"]


async def test_slow_pages_of_jobs_leave_a_place_for_a_scrape(autojump_clock, nursery):
    queue = AdmissionQueue(lambda: 3, Hosts(8, 0), 8)

    async def take(seconds, **kind):
        async with queue.turn("a.test", None, **kind):
            await trio.sleep(seconds)

    for _ in range(5):
        nursery.start_soon(lambda: take(60, is_urgent=False, is_slow=True))
    await trio.sleep(1)
    await take(1, is_urgent=True, is_slow=False)
    assert (trio.current_time(), queue.in_flight) == (2, 2)
