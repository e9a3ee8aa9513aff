"""One page's trouble costs one page, and what could not be fetched can be retried."""

import gzip
import signal
import sys

import pytest
import trio

import trawl
from tests.cli.running import records_in
from tests.cli.running import trawl as command
from tests.engine.web import answer, in_turn, urls_on
from trawl._engine.engine import MAX_BATCH
from trawl._engine.results import FOUND_PER_COMMIT
from trawl._store.job import Job
from trawl.testing._server import Reply


class Panic(BaseException):
    """As a Rust library raises."""


def reasons(results):
    return {url: result.reason for url, result in results.items() if result.reason}


@pytest.mark.parametrize("error", [KeyError("x"), Panic(), ExceptionGroup("", [MemoryError()])])
@pytest.mark.parametrize("url", ["http://a.test/1", "http://b.test/robots.txt"])
async def test_a_backends_bug_fails_its_url_alone(web, autojump_clock, error, url):
    async def bug(url):
        raise error

    plugin = trawl.Plugin("p")

    @plugin.around
    async def pass_on(request, render):
        return await render(request)

    web.sites[url] = bug
    results = await web.crawl([*urls_on("a.test", 3), "http://b.test/"], plugins=[plugin])
    assert reasons(results) == {url.removesuffix("robots.txt"): "internal_error"}


async def test_a_parsers_bug_fails_its_url_alone(web, autojump_clock, monkeypatch):
    def links(page):
        return [][0] if page.url.endswith("/1") else ()

    monkeypatch.setattr(trawl.Page, "links", property(links))
    results = await web.crawl(urls_on("a.test", 3), follow="host")
    assert reasons(results) == {"http://a.test/1": "internal_error"}
    assert "IndexError" in results["http://a.test/1"].error


async def test_a_page_that_cannot_be_stored_fails_alone(web, autojump_clock):
    web.sites["http://a.test/1"] = answer(x_name="\ud800")
    results = await web.crawl(urls_on("a.test", 3))
    assert (len(results), reasons(results)) == (3, {"http://a.test/1": "internal_error"})


async def test_a_followed_request_that_the_backend_cannot_do_fails_alone(web, autojump_clock):
    plugin = trawl.Plugin("p")

    @plugin.page("/0")
    async def first(visit):
        visit.follow([trawl.Request("/picture", screenshot=True), "/plain"])

    results = await web.crawl(urls_on("a.test", 1), plugins=[plugin])
    assert (len(results), reasons(results)) == (3, {"http://a.test/picture": "unsupported"})


KILLER = """
import os, sys, trawl
plugin = trawl.Plugin("killer")

@plugin.page("/bad")
async def bad(visit):
    os.kill(os.getpid(), 9)

with trawl.crawl(sys.argv[2:], backend="http", job=sys.argv[1], plugins=[plugin]) as results:
    list(results)
    print(sorted((why or "ok", n) for (_, why), n in results.statistics().endings.items()))
"""


@pytest.mark.slow
async def test_a_page_that_kills_the_process_is_set_aside(site, job):
    urls = [site.add(path, "<p>a</p>") for path in ("/a", "/bad", "/b")]
    for _ in range(6):
        program = [sys.executable, "-c", KILLER, job, *urls]
        ran = await trio.run_process(program, capture_stdout=True, check=False)
        if ran.returncode != -signal.SIGKILL:
            break
    assert ran.stdout.decode().strip() == "[(<Reason.CRASHED: 'crashed'>, 1), ('ok', 2)]"


def urlset(urls):
    return f"<urlset>{''.join(f'<url><loc>{url}</loc></url>' for url in urls)}</urlset>"


@pytest.mark.parametrize("kind", ["links", "sitemap"])
async def test_many_urls_are_queued_in_small_commits(web, autojump_clock, monkeypatch, kind):
    urls, sizes, exchange = urls_on("a.test", 4 * FOUND_PER_COMMIT + 7), [], Job.commit_and_claim

    async def measured(job, batch, demand):
        sizes.append(len(batch.found) + sum(len(one.found) for one in batch.finished))
        return await exchange(job, batch, demand)

    monkeypatch.setattr(Job, "commit_and_claim", measured)
    body = urlset(urls) if kind == "sitemap" else "".join(f"<a href={url}>a</a>" for url in urls)
    web.sites[start := f"http://a.test/{kind}.xml"] = answer(body=body, content_type="text/html")
    await web.crawl([start], follow="host", max_pages=3)
    assert (sum(sizes), web.ended.tally["over_cap"]) == (len(urls), len(urls) - 2)
    assert max(sizes) <= MAX_BATCH + FOUND_PER_COMMIT


async def test_a_sitemap_that_is_cut_short_is_asked_for_again(web, autojump_clock):
    whole = urlset(urls_on("a.test", 4))
    web.sites["http://a.test/sitemap.xml"] = in_turn(answer(body=whole[:90]), answer(body=whole))
    results = await web.crawl(["http://a.test/"], sitemap=True)
    assert (len(results), reasons(results)) == (5, {})


@pytest.mark.parametrize(("status", "fails"), [(200, True), (401, True), (404, False)])
async def test_a_named_sitemap_that_gives_something_else_is_a_failure(
    web, autojump_clock, status, fails
):
    web.sites["http://a.test/robots.txt"] = answer(body="Sitemap: http://a.test/map")
    web.sites["http://a.test/map"] = answer(status, "<html><p>Back soon")
    results = await web.crawl(["http://a.test/"], sitemap=True)
    assert list(reasons(results)) == ["http://a.test/map"] * fails


@pytest.mark.parametrize(
    ("path", "trouble", "reason"),
    [
        ("/sitemap.xml", Reply(status=500), "http_status"),
        ("/sitemap.xml", Reply(gzip.compress(b"<urlset><url>" * 99)[:-9]), "connect"),
        ("/robots.txt", Reply(status=500), "robots"),
    ],
)
@pytest.mark.slow
async def test_a_sitemap_that_failed_counts_and_is_retried(site, tmp_path, path, trouble, reason):
    home, page = site.add("/", "<p>Home</p>"), site.add("/page", "<p>Page</p>")
    site.add("/sitemap.xml", urlset([page]))
    good, site.pages[path] = site.pages.get(path, Reply(status=404)), trouble
    output, job = tmp_path / "pages.jsonl", tmp_path / "pages.jsonl.trawl"
    flags = ("--sitemap", "--backend", "http", "--retries", 0, "--max-outage", 0, "-o", output)
    assert (await command("crawl", home, *flags)).status == 1
    assert (site.base + path, reason) in [(r["url"], r["reason"]) for r in records_in(output)]
    site.pages[path] = good
    again = await command("retry", job)
    assert (again.status, "not read" in again.stderr) == (0, False)
    assert sorted(record["url"] for record in records_in(output)) == [home, page]
