import pytest
import trio

import trawl
from tests.engine.web import REFUSED, answer, endings, failure, gaps, in_turn, robots, urls_on
from trawl import Reason
from trawl._engine.robots import KEPT_FOR
from trawl.testing._server import Reply, redirect

ROBOTS = "http://a.test/robots.txt"


async def test_it_is_fetched_once_an_origin_and_obeyed(web, autojump_clock):
    web.sites[ROBOTS] = robots("Disallow: /1")
    results = await web.crawl([*urls_on("a.test", 10), "https://a.test/1"])
    assert {url: r.reason for url, r in results.items() if r.outcome != "ok"} == {
        "http://a.test/1": "robots"
    }
    assert not web.hits("http://a.test/1")
    assert len(web.hits(ROBOTS)) == len(web.hits("https://a.test/robots.txt")) == 1


async def test_it_can_be_ignored(web, autojump_clock):
    web.sites[ROBOTS] = robots("Disallow: /")
    assert endings(await web.crawl(urls_on("a.test", 2), ignore_robots=True)) == {("ok", None)}
    assert not web.hits(ROBOTS)


async def test_it_is_kept_for_a_day(web, autojump_clock):
    async def twice_a_day():
        for url in urls_on("a.test", 3):
            yield url
            await trio.sleep(13 * 3600)

    web.sites[ROBOTS] = in_turn(robots(""), robots("Disallow: /"))
    results = await web.crawl(twice_a_day())
    assert [result.outcome for result in results.values()] == ["ok", "ok", "skipped"]
    assert len(web.hits(ROBOTS)) == 2


async def test_a_job_keeps_it_between_runs(web, autojump_clock, job):
    web.sites[ROBOTS] = robots("Disallow: /1")
    await web.crawl(urls_on("a.test", 1), job=job)
    assert endings(await web.crawl(urls_on("a.test", 2), job=job)) == {("skipped", "robots")}
    assert len(web.hits(ROBOTS)) == 1


@pytest.mark.parametrize(("delay", "gap"), [(0, 10), (20, 20)])
async def test_the_longer_of_crawl_delay_and_delay_holds(web, autojump_clock, delay, gap):
    web.sites[ROBOTS] = robots("Crawl-delay: 10")
    await web.crawl(urls_on("a.test", 6), delay=delay)
    assert all(gap <= seen < gap + 0.5 for seen in gaps(web.log))
    assert web.longest_idle < 0.5


async def test_a_disallowed_url_uses_no_turn(web, autojump_clock):
    web.sites[ROBOTS] = robots("Crawl-delay: 10\nDisallow: /\nAllow: /open")
    results = await web.crawl(
        ["http://a.test/open1", *urls_on("a.test", 100), "http://a.test/open2"]
    )
    assert len(results) == 102
    assert min(gaps(web.log)) >= 10
    assert trio.current_time() < 25


@pytest.mark.parametrize(
    ("response", "ending", "fetches"),
    [
        (answer(401, "User-agent: *\nDisallow: /"), ("ok", None), 1),
        (answer(403), ("ok", None), 1),
        (answer(404), ("ok", None), 1),
        (failure(Reason.REDIRECT_LOOP), ("ok", None), 1),
        (REFUSED, ("failed", "connect"), 3),
        (failure(Reason.DNS), ("failed", "dns"), 3),
        (failure(Reason.TLS), ("failed", "tls"), 1),
        (answer(seconds=100), ("failed", "timeout"), 1),
    ],
)
async def test_when_it_cannot_be_had(web, autojump_clock, response, ending, fetches):
    web.sites[ROBOTS] = response
    assert endings(await web.crawl(urls_on("a.test", 20))) == {ending}
    assert len(web.hits(ROBOTS)) == fetches
    assert bool(web.pages()) == (ending == ("ok", None))


@pytest.mark.parametrize("trouble", [answer(500), answer(429), REFUSED])
async def test_its_rules_are_found_after_passing_trouble(web, autojump_clock, trouble):
    web.sites[ROBOTS] = in_turn(trouble, robots("Disallow: /1"))
    results = await web.crawl(urls_on("a.test", 2))
    assert endings(results) == {("ok", None), ("skipped", "robots")}


async def test_a_long_pause_that_it_asks_for_spares_the_pages_too(web, autojump_clock):
    web.sites[ROBOTS] = answer(429, retry_after=7200)
    assert {r.outcome for r in (await web.crawl(urls_on("a.test", 9))).values()} == {"blocked"}
    assert len(web.log) == 1


@pytest.mark.parametrize(
    ("status", "outcome"), [(500, "failed"), (503, "failed"), (429, "blocked")]
)
async def test_an_error_that_stays_fails_the_site_and_is_not_kept(
    web, autojump_clock, job, status, outcome
):
    web.sites[ROBOTS] = answer(status, seconds=0.01)
    assert endings(await web.crawl(urls_on("a.test", 9), job=job)) == {(outcome, "robots")}
    assert (web.pages(), trio.current_time() < 30) == ([], True)
    web.sites[ROBOTS] = robots("Disallow: /")
    assert endings(await web.crawl(["http://a.test/new"], job=job)) == {("skipped", "robots")}


@pytest.mark.parametrize("status", [502, 503, 429, 408])
async def test_some_seconds_of_errors_are_waited_out(web, autojump_clock, status):
    bad, good = answer(status, seconds=0.01), robots("Disallow: /1")
    web.sites[ROBOTS] = lambda url: (bad if trio.current_time() < 12 else good)(url)
    results = await web.crawl(urls_on("a.test", 2), retries=0)
    assert endings(results) == {("ok", None), ("skipped", "robots")}


async def test_a_crawl_delay_of_a_year_blocks_its_host_alone(web, autojump_clock):
    web.sites[ROBOTS] = robots("Crawl-delay: 31536000")
    await web.crawl(urls_on("a.test", 9) + urls_on("b.test", 3))
    assert web.ended.endings == {("blocked", "robots"): 9, ("ok", None): 3}
    assert (web.pages("a.test"), trio.current_time() < 5) == ([], True)


async def test_its_redirect_is_followed_whatever_the_limit_for_pages(site):
    site.add("/robots.txt", redirect("/rules"))
    site.add("/rules", Reply("User-agent: *\nDisallow: /", content_type="text/plain"))
    async with trawl.open_crawl([site.add("/a", "a")], backend="http", max_redirects=0) as crawl:
        assert [result.reason async for result in crawl] == ["robots"]


async def test_hosts_that_are_slow_to_give_it_hold_up_no_others(web, autojump_clock):
    slow = [f"http://slow{n}.test/" for n in range(8)]
    web.sites |= {f"{url}robots.txt": answer(404, seconds=25) for url in slow}
    await web.crawl(slow + urls_on("a.test", 20))
    assert web.pages("a.test")[-1].at < 10


async def test_redirects_to_dead_hosts_are_not_held_against_the_host_that_redirects(
    web, autojump_clock
):
    urls = urls_on("a.test", 40)
    for n, url in enumerate(urls[:30]):
        web.sites[url] = answer(302, location=f"http://gone{n}.test/")
        web.sites[f"http://gone{n}.test/robots.txt"] = failure(Reason.DNS)
    await web.crawl(urls, per_host=1)
    assert web.ended.endings == {("failed", "dns"): 30, ("ok", None): 10}
    assert max(gaps(web.pages("a.test")[-10:])) <= 1.01


@pytest.mark.slow
async def test_yesterdays_rules_stand_while_robots_txt_cannot_be_had(
    web, autojump_clock, monkeypatch
):
    # Days of the engine's polling take many seconds even on a virtual clock.
    monkeypatch.setattr("trawl._engine.robots.KEPT_FOR", KEPT_FOR / 100)
    web.sites["http://a.test/robots.txt"] = in_turn(robots("Disallow: /3"), answer(500))
    results = await web.crawl(urls_on("a.test", 6), delay=400)
    assert [url for url in results if results[url].reason] == ["http://a.test/3"]
    assert len(web.hits("http://a.test/robots.txt")) > 1
