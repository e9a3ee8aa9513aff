"""Firecrawl's own client, and raw HTTP, against the installed command."""

import asyncio
import itertools
import json
import random
import ssl
import subprocess

import jsonschema
import pytest
import trio
import trustme

from tests.browsers import eventually
from tests.content.pdfs import lines, pdf_of
from trawl.testing._server import Reply, open_site, redirect

ADDRESSES = itertools.cycle(range(1, 255))
TEXT = "The tide comes in twice a day, and the harbour fills with boats that wait for it. " * 6
ARTICLE = f"""<html lang=en><title>Tides</title><meta name=description content="About tides">
<meta property=og:site_name content=Harbour><link rel=icon href=/icon.png>
<nav><a href=/>Home</a> <a href=/contact?a=1>Contact</a></nav>
<main><h1>Tides</h1><p>{TEXT}<p class=note>{TEXT} <a href=moon>The moon</a><img src=chart.png>
<script>let unseen</script></main><footer>Copyright</footer>"""


@pytest.fixture
async def site():
    """On a new address, since the shared service remembers robots.txt and ports are reused."""
    async with open_site(host=f"127.0.1.{next(ADDRESSES)}") as site:
        yield site


def paths(site, documents):
    return sorted(each.metadata.source_url.removeprefix(site.base) for each in documents)


def add_linked(site, links):
    for path, targets in links.items():
        site.add(path, f"<h1>{path}</h1>" + "".join(f"<a href='{to}'>Link</a>" for to in targets))


async def crawled(service, site, start="/", **options):
    started = await service.client().start_crawl(site.base + start, **options)
    await service.job(started.id)
    job = await service.client().get_crawl_status(started.id)
    assert (job.status, job.completed) == ("completed", len(job.data))
    return paths(site, job.data)


async def test_a_scrape_gives_each_format(service, site):
    site.add("/old", redirect(site.add("/sea/tides", ARTICLE)))
    formats = ["markdown", "html", "rawHtml", "links", "images"]
    page = await service.client().scrape(site.base + "/old", formats=formats)
    assert page.markdown.startswith("# Tides\n\nThe tide") and "Copyright" not in page.markdown
    assert f'href="{site.base}/sea/moon"' in page.html and "unseen" not in page.html
    assert page.raw_html == ARTICLE
    assert page.links == [site.base + path for path in ("/", "/contact?a=1", "/sea/moon")]
    assert page.images == [f"{site.base}/sea/chart.png"]
    assert page.metadata_dict == {
        "title": "Tides",
        "description": "About tides",
        "language": "en",
        "og_site_name": "Harbour",
        "favicon": f"{site.base}/icon.png",
        "source_url": f"{site.base}/old",
        "url": f"{site.base}/sea/tides",
        "status_code": 200,
        "content_type": "text/html; charset=utf-8",
    }


async def test_a_scrape_takes_the_part_that_is_asked_for(service, site):
    async def markdown(**options):
        return (await service.client().scrape(site.add("/", ARTICLE), **options)).markdown

    assert "Copyright" in await markdown(only_main_content=False)
    assert await markdown(include_tags=["footer", "h1"]) == "# Tides\n\nCopyright"
    assert await markdown(exclude_tags=[".note", ".note a"]) == f"# Tides\n\n{TEXT.strip()}"


async def test_files_and_missing_pages(service, site):
    scrape = service.client().scrape
    pdf = Reply(pdf_of(lines("High water at noon")), content_type="application/pdf")
    assert "High water at noon" in (await scrape(site.add("/a.pdf", pdf))).markdown
    data = await scrape(site.add("/a.json", Reply("[1]", content_type="application/json")))
    assert data.markdown == "[1]"
    missing = (await scrape(site.base)).metadata
    assert (missing.status_code, missing.source_url) == (404, site.base)


async def test_a_page_that_is_wrong_is_no_success(service, site):
    async def silent(_):
        await trio.sleep_forever()

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    site.add("/robots.txt", "User-agent: *\nDisallow: /closed")
    async with open_site(tls=tls) as untrusted:
        expected = {
            site.add("/closed", "<p>Closed"): (403, "robots"),
            site.add("/a.zip", Reply(b"PK\0", content_type="application/zip")): (424, "no_text"),
            site.add("/gateway", Reply("<p>Bad gateway", 502)): (424, "http_status"),
            untrusted.base: (424, "SCRAPE_SSL_ERROR"),
            "file:///etc/hostname": (400, "invalid_url"),
        }
        for url, (status, code) in expected.items():
            reply = await service.post("scrape", url=url, skipTlsVerification=True)
            assert (reply.status_code, reply.json()["code"]) == (status, code)
            assert reply.json()["success"] is False
    reply = await service.post("scrape", url=site.add("/silent", silent), timeout=200)
    assert (reply.status_code, reply.json()["code"]) == (408, "SCRAPE_TIMEOUT")


async def test_headers_go_to_their_own_site_only(service, site, other_site):
    url = site.add("/", redirect(other_site.add("/", "<p>Elsewhere")))
    await service.client().scrape(url, headers={"X-Key": "k"})
    assert [each.hits("/")[0].headers.get("x-key") for each in (site, other_site)] == ["k", None]


@pytest.mark.parametrize(
    ("path", "options", "status", "named"),
    [
        ("search", {"query": "tides"}, 400, "/v2/search"),
        ("extract", {}, 400, "/v2/extract"),
        ("crawl/params-preview", {}, 400, "params-preview"),
        ("scrape", {"formats": [{"type": "json", "prompt": "Prices"}]}, 400, "'json' in formats"),
        ("scrape", {"formats": ["summary"]}, 400, "'summary' in formats"),
        ("scrape", {"location": {"country": "DE"}}, 400, "location"),
        ("scrape", {"proxy": "stealth"}, 400, "'stealth' in proxy"),
        ("scrape", {"waitFor": "long"}, 400, "waitFor"),
        ("scrape", {"waitFor": 5}, 400, "waitFor on the http backend"),
        ("scrape", {"includeTags": ["p["]}, 400, "includeTags"),
        ("scrape", {"headers": {"a": "b\r\nc: d"}}, 400, "headers"),
        ("scrape", {"actions": [{"type": "press", "key": "Any"}]}, 400, "actions[0]"),
        ("scrape", {"timeout": 10**9}, 413, "timeout"),
        ("scrape", {"origin": "x" * 2**21}, 413, "body"),
        ("crawl", {"webhook": "http://127.0.0.1/"}, 400, "webhook"),
        ("crawl", {"zeroDataRetention": True}, 400, "zeroDataRetention"),
        ("crawl", {"ignoreRobotsTxt": True}, 400, "--ignore-robots"),
        ("crawl", {"scrapeOptions": {"minAge": 1}}, 400, "scrapeOptions.minAge"),
        ("crawl", {"includePaths": ["(?=a)"]}, 400, "includePaths[0]"),
        ("crawl", {"excludePaths": ["a"] * 101}, 413, "excludePaths"),
        ("crawl", {"excludePaths": [".{999}" * 50]}, 413, "excludePaths"),
        ("crawl", {"limit": 10**6}, 413, "limit"),
        ("map", {"search": "tides"}, 400, "search"),
        ("batch/scrape", {"url": None, "urls": ["a.example"] * 10_001}, 413, "urls"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_what_it_cannot_do_is_refused_by_name(service, site, path, options, status, named):
    reply = await service.post(path, **{"url": site.base, **options})
    assert (reply.status_code, site.log) == (status, [])
    assert named in reply.json()["error"]


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        ({"origin": "http://127.0.0.2"}, None, 403),
        ({"sec-fetch-site": "same-site"}, None, 403),
        ({"host": "rebound.example"}, None, 403),
        ({"content-type": "text/plain"}, None, 415),
        ({}, b'{"url": "\xff"}', 400),
        ({}, b"[" * 100_000, 400),
        ({"sec-fetch-mode": "cors"}, None, 200),  # as Node sends
    ],
    ids=lambda value: str(value)[:20],
)
async def test_only_a_program_can_call_it(service, site, headers, body, status):
    body = body or json.dumps({"url": site.base})
    headers = {"content-type": "application/json", **headers}
    reply = await service.ask("POST", "/v2/scrape", content=body, headers=headers)
    assert (reply.status_code, bool(site.log)) == (status, status == 200)
    assert not [name for name in reply.headers if name.startswith("access-control")]


async def test_it_does_not_fetch_itself(service, site):
    url = site.add("/", redirect(f"{service.url}/v2/crawl/active"))
    assert (await service.post("scrape", url=url)).json()["details"] == {"statusCode": 403}


async def test_a_crawls_scope(service, site, other_site):
    add_linked(other_site, {"/": ["/further"]})
    links = ["a", "b?x=1", "/blog", other_site.base, "index.html"]
    add_linked(site, {"/docs/": links, "/docs/a": ["deep"], "/blog": []})
    add_linked(site, {f"/docs/{name}": [] for name in ("b", "deep", "listed")})
    site.add("/docs/index.html", site.pages["/docs/"])
    site.add("/sitemap.xml", "<urlset><url><loc>/docs/listed</loc></url></urlset>")

    async def check(expected, **options):
        found = await crawled(service, site, "/docs/", **options)
        assert [path.removeprefix("/docs/") for path in found if path != "/docs/"] == expected

    await check(["a", "b?x=1", "deep", "listed"])
    await check(["listed"], sitemap="only")
    await check(["a", "b"], sitemap="skip", max_discovery_depth=1, ignore_query_parameters=True)
    await check(["/blog", "b?x=1"], crawl_entire_domain=True, include_paths=["/b"])
    await check(["a", "deep"], exclude_paths=["^/docs/(b|listed)$", "(a*)*c$"])
    await check(["b?x=1"], include_paths=[r"^http.*\?x"], regex_on_full_url=True)
    await check(["index.html"], include_paths=["html"], deduplicate_similar_urls=False)
    await check([other_site.base + "/"], allow_external_links=True, exclude_paths=["docs/."])
    await check(["a"], limit=2)


async def test_patterns_that_take_too_long_fail_their_crawl(service, site):
    letters = random.Random(0)
    add_linked(site, {"/": ["".join(letters.choices("ab", k=8000)) for _ in range(25)]})
    started = await service.post("crawl", url=site.base, includePaths=["[ab]*a[ab]{900}c"] * 10)
    job = await service.job(started.json()["id"])
    assert (job["status"], "includePaths" in job["error"]) == ("failed", True)


async def test_a_crawl_is_paged_and_is_an_ordinary_job(service, site, installed_trawl):
    site.add("/robots.txt", "User-agent: *\nDisallow: /closed")
    site.add("/a.zip", Reply(b"PK\0", content_type="application/zip"))
    pages = {f"/{n}": [] for n in range(110)}
    add_linked(site, {"/": [*pages, "/closed", "/a.zip"], **pages})
    client = service.client()
    job = await client.crawl(site.base, poll_interval=0.1)
    assert (job.completed, job.total, paths(site, job.data)) == (111, 112, sorted(["", *pages]))
    first = await service.job(job.id)
    assert len(first["data"]) == 100
    assert len((await client.get_crawl_status_page(first["next"])).data) == 11
    assert (await service.job(f"{job.id}?skip=3&limit=2"))["data"] == first["data"][3:5]
    errors = await client.get_crawl_errors(job.id)
    assert [error.url for error in errors.errors] == [f"{site.base}/a.zip"]
    assert errors.robots_blocked == [f"{site.base}/closed"]
    assert await client.cancel_crawl(job.id) is False

    path = service.folder / "trawl-jobs" / f"{job.id}.trawl"
    assert (path.parent.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    assert b"finished, 113 of 113" in subprocess.check_output([installed_trawl, "status", path])
    assert subprocess.check_output([installed_trawl, "export", path]).count(b"\n") == 113


async def test_a_page_of_documents_is_bounded_by_its_size(service, site):
    url = site.add("/large", Reply("a" * 2**22, content_type="text/plain"))
    started = await service.post("batch/scrape", urls=[f"{url}?{n}" for n in range(3)])
    job = await service.job(started.json()["id"])
    assert (job["completed"], len(job["data"]), bool(job["next"])) == (3, 2, True)


async def test_a_batch_with_the_async_client_and_its_watcher(service, site):
    from firecrawl import AsyncFirecrawl

    site.add("/1", Reply("<p>One", headers={"set-cookie": "a=1"}))
    urls = [f"{site.base}/1", site.add("/2", "<p>Two"), site.add("/3", Reply("", 501)), "http://"]

    async def scrape_all():
        client = AsyncFirecrawl(api_url=service.url, api_key="unused")
        started = await client.start_batch_scrape(urls, max_concurrency=1)
        states = [state async for state in client.watcher(started.id, kind="batch")]
        return started, states[-1], await client.get_batch_scrape_errors(started.id)

    started, job, errors = await trio.to_thread.run_sync(asyncio.run, scrape_all())
    assert started.invalid_urls == ["http://"]
    assert (job.status, job.total) == ("completed", 3)
    assert [each.markdown for each in job.data] == ["One", "Two"]
    assert [error["url"] for error in errors["errors"]] == [urls[2]]
    assert "cookie" not in site.hits("/2")[0].headers


async def test_a_sitemap_in_a_batch_is_one_document(service, site):
    sitemap = Reply("<urlset><url><loc>/a</loc></url></urlset>", content_type="application/xml")
    job = await service.client().batch_scrape(
        [site.add("/sitemap.xml", sitemap)], poll_interval=0.1
    )
    assert [each.markdown for each in job.data] == [sitemap.body]


async def test_the_watcher_gets_each_document_once(service, site):
    add_linked(site, {"/": ["/a"], "/a": []})
    client, events = service.client(), []
    watcher = await client.watcher((await client.start_crawl(site.base)).id, poll_interval=60)
    watcher.add_event_listener("document", lambda event: events.append(event["data"]["markdown"]))
    watcher.add_event_listener("done", lambda event: events.append(len(event["data"])))
    watcher.start()
    await eventually(lambda: 2 in events)
    assert [text.split("\n")[0] for text in events[:-1]] == ["# /", "# /a"]


async def test_an_idempotency_key_starts_one_job(service, site):
    start = service.client().start_batch_scrape
    ids = [(await start([site.base], idempotency_key=site.base)).id for _ in range(2)]
    assert ids[0] == ids[1]


async def test_cancelling_or_leaving_frees_the_page(service, site):
    open_requests = []

    async def held(incoming):
        open_requests.append(incoming)
        try:
            await trio.sleep_forever()
        finally:
            open_requests.remove(incoming)

    client, url = service.client(), site.add("/", held)
    started = await client.start_crawl(url)
    await eventually(lambda: open_requests)
    assert started.id in [crawl.id for crawl in (await client.get_active_crawls()).crawls]
    assert await client.cancel_crawl(started.id) is True
    assert (await client.get_crawl_status(started.id)).status == "cancelled"
    await eventually(lambda: not open_requests)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: service.post("scrape", url=url))
        await eventually(lambda: open_requests)
        assert await service.metric("trawl_open_requests") == 1
        nursery.cancel_scope.cancel()
    await eventually(lambda: not open_requests)


async def test_a_map(service, site):
    add_linked(site, {"/": ["/a"]})
    site.add("/sitemap.xml", "<urlset><url><loc>/b</loc></url></urlset>")
    found = await service.client().map(site.base, limit=10)
    assert [link.url.removeprefix(site.base) for link in found.links] == ["/", "/a", "/b"]


async def test_the_routes_for_operators(service, site):
    assert (await service.ask("GET", "/healthz")).text == "ok\n"
    before = await service.metric('trawl_responses_total{status="200"}')
    scraped = await service.post("scrape", url=site.add("/", ARTICLE))
    assert await service.metric('trawl_responses_total{status="200"}') >= before + 2
    document = (await service.ask("GET", "/openapi.json")).json()
    post = document["paths"]["/v2/scrape"]["post"]
    for part, value in (
        (post["requestBody"], {"url": "a"}),
        (post["responses"]["200"], scraped.json()),
    ):
        jsonschema.validate(value, document | part["content"]["application/json"]["schema"])
    for path in ("/v2/crawl/missing", "/v2/crawl/..", "/v1/scrape"):
        assert (await service.ask("GET", path)).json()["code"] == "not_found"


async def test_one_callers_headers_decide_nothing_for_another(service, site):
    async def robots(incoming):
        is_stale = "authorization" in incoming.headers
        return Reply("User-agent: *\nDisallow: /no", 401 if is_stale else 200, "text/plain")

    site.add("/robots.txt", robots)
    await service.post("scrape", url=site.add("/", ARTICLE), headers={"Authorization": "Stale"})
    assert (await service.post("scrape", url=site.add("/no", ARTICLE))).status_code == 403


async def test_a_job_asks_again_for_a_robots_txt_that_failed_a_scrape(service, site):
    site.add("/robots.txt", Reply(status=503))
    assert (await service.post("scrape", url=site.add("/", ARTICLE))).status_code == 424
    del site.pages["/robots.txt"]
    assert await crawled(service, site, limit=1) == ["/"]


async def test_a_scrape_fails_at_once_in_a_pause_that_outlasts_it(service, site):
    await service.post(
        "scrape", url=site.add("/busy", Reply("", 429, headers={"retry-after": "99"}))
    )
    refused = await service.post("scrape", url=site.add("/", ARTICLE))
    assert (refused.status_code, site.hits("/")) == (424, [])
    assert "Try again in" in refused.json()["error"]


async def test_a_limit_is_not_spent_on_urls_that_give_nothing(service, site):
    closed, pages = [f"/no{n}" for n in range(4)], [f"/{n}" for n in range(9)]
    site.add("/robots.txt", Reply("User-agent: *\nDisallow: /no", content_type="text/plain"))
    site.add("/sitemap.xml", Reply(status=403))
    site.add("/index.html", redirect("/", 301))
    add_linked(site, {"/": [*closed, "/index.html", "/café", *pages]} | dict.fromkeys(pages, ()))
    started = await service.client().start_crawl(site.base, limit=5, exclude_paths=["café"])
    job = await service.job(started.id)
    assert (job["status"], job["total"], job["completed"]) == ("completed", 5, 5)
    assert [len(site.hits(page)) for page in pages] == [1] * 4 + [0] * 5


async def test_a_page_that_did_not_get_the_headers_says_so(service, site, other_site):
    site.add("/", redirect(other_site.add("/", ARTICLE)))
    page = await service.client().scrape(site.base, headers={"Cookie": "login=1"})
    assert f"only to {site.base}" in page.warning


async def test_a_reused_idempotency_key_gives_no_other_requests_job(service, site):
    async def start(path):
        key = {"x-idempotency-key": site.base}
        started = await service.ask("POST", "/v2/crawl", {"url": site.base + path}, headers=key)
        return started.json()["id"]

    assert await start("/a") == await start("/a") != await start("/b")


async def test_a_wrong_method_gets_an_error_in_json(service):
    refused = await service.ask("GET", "/v2/scrape")
    assert (refused.status_code, refused.json()["success"]) == (405, False)
