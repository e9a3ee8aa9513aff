"""Real Chromium, real servers, real time."""

import base64

import pytest
import trio

import trawl
from tests.engine.web import gaps
from trawl.testing._server import Reply, redirect

PAGE = "<title>Fine</title><link rel=icon href=data:,>"


async def crawl(urls, **options):
    async with trawl.open_crawl(urls, concurrency=4, **options) as crawl:
        return {result.url: result async for result in crawl}


@pytest.mark.slow
async def test_delay_holds_for_pages_redirects_and_robots(site):
    urls = [site.add(f"/{n}", PAGE) for n in range(3)] + [site.add("/old", redirect("/0"))]
    await crawl(urls, delay=0.3)
    assert len(site.log) == 6
    assert min(gaps(site.log)) >= 0.3


@pytest.mark.slow
async def test_per_host_holds_also_for_pages_that_arrive_by_redirect(site, other_site):
    at_once, counts = set(), []

    async def slow(incoming):
        at_once.add(incoming.target)
        counts.append(len(at_once))
        await trio.sleep(0.3)
        at_once.remove(incoming.target)
        return Reply(PAGE)

    url = site.add("/slow", slow)
    hops = [other_site.add(f"/{n}", redirect(f"{url}?hop{n}")) for n in range(4)]
    await crawl([f"{url}?{n}" for n in range(4)] + hops, per_host=2)
    assert len(counts) == 8
    assert max(counts) <= 2


@pytest.mark.slow
async def test_a_redirect_to_a_disallowed_path_is_not_followed(site, other_site):
    urls = []
    for n, target in enumerate([site, other_site]):
        target.add("/robots.txt", Reply("User-agent: *\nDisallow: /no", content_type="text/plain"))
        urls.append(site.add(f"/{n}", redirect(target.add("/no", PAGE))))
    results = await crawl(urls)
    assert [(r.outcome, r.reason) for r in results.values()] == [("skipped", "robots")] * 2
    assert not site.hits("/no") + other_site.hits("/no")


@pytest.mark.slow
async def test_secrets_reach_their_own_site_and_nothing_else(site, other_site, job):
    url = site.add("/", redirect(other_site.add("/", PAGE)))
    basic = base64.b64encode(b"me:hunter2").decode()
    listed = trawl.Request(url.replace("//", "//me:hunter2@"), headers={"x-own": "hunter3"})
    results = await crawl([listed], header=["X-Key: hunter4"], job=job)
    assert results[url].page.title == "Fine"
    secrets = {"authorization": f"Basic {basic}", "x-own": "hunter3", "x-key": "hunter4"}
    assert [hit.path for hit in site.log + other_site.log] == ["/robots.txt", "/"] * 2
    assert all(secrets.items() <= dict(hit.headers).items() for hit in site.log)
    assert [name for hit in other_site.log for name in secrets if name in hit.headers] == []
    kept = repr(results).encode() + b"".join(file.read_bytes() for file in job.parent.iterdir())
    assert b"hunter" not in kept
    assert basic.encode() not in kept
