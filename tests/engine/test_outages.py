"""An outage costs time, and no page."""

import math

import pytest
import trio

import trawl
from tests.engine.web import REFUSED, answer, endings, gaps, robots, urls_on

OK = {("ok", None)}


async def silence(url):
    await trio.sleep_forever()


TROUBLES = {
    "refused": REFUSED,
    "silent": silence,
    "502": answer(502, seconds=0.01),
    "503": answer(503, seconds=0.01, retry_after=20),
}
each_trouble = pytest.mark.parametrize("trouble", TROUBLES.values(), ids=TROUBLES)


def down(trouble, start=5, end=125, usual=None):
    usual = usual or answer()
    return lambda url: (trouble if start < trio.current_time() < end else usual)(url)


def attempts(results):
    return {result.attempts for result in results.values()}


@each_trouble
@pytest.mark.parametrize("options", [{}, {"retries": 0}, {"delay": 1}, {"per_host": 1}])
async def test_the_queue_is_parked_until_the_host_is_back(web, autojump_clock, trouble, options):
    web.sites["a.test"] = down(trouble)
    results = await web.crawl(urls_on("a.test", 100), **options)
    assert (len(results), endings(results), attempts(results)) == (100, OK, {1})
    assert len([hit for hit in web.pages() if 5 < hit.at < 125]) <= 25
    assert min(hit.at for hit in web.pages() if hit.at >= 125) < 190


async def test_probes_come_at_growing_intervals_while_other_hosts_go_on(web, autojump_clock):
    web.sites["a.test"] = down(REFUSED, 1.5)
    assert endings(await web.crawl(urls_on("a.test", 40) + urls_on("b.test", 80))) == OK
    assert web.pages("b.test")[-1].at < 26
    during = [hit for hit in web.pages("a.test") if 1.5 < hit.at < 125]
    assert [round(gap) for gap in gaps(during) if gap > 0.9][-4:] == [8, 16, 30, 30]


async def test_the_last_url_of_a_crawl_is_waited_for_too(web, autojump_clock):
    web.sites["a.test"] = down(TROUBLES["502"], 0.5)
    assert endings(await web.crawl(urls_on("a.test", 2), per_host=1)) == OK


@each_trouble
async def test_max_outage_ends_the_wait(web, autojump_clock, trouble):
    web.sites["a.test"] = down(trouble, end=math.inf)
    results = await web.crawl(urls_on("a.test", 100))
    failed = [result for result in results.values() if result.outcome != "ok"]
    assert (len(results), len(failed)) == (100, 80)
    assert all("--max-outage" in result.error for result in failed)
    assert 900 < trio.current_time() < 1030


@pytest.mark.parametrize("where", [slice(0, 6), slice(20, 50), slice(57, 60)])
@pytest.mark.parametrize("trouble", [TROUBLES["502"], silence])
async def test_urls_that_always_fail_are_no_outage(web, autojump_clock, where, trouble):
    urls = urls_on("a.test", 60)
    web.sites |= dict.fromkeys(urls[where], trouble)
    results = await web.crawl(urls, timeout=3)
    assert {url for url in urls if results[url].outcome != "ok"} == set(urls[where])
    assert {(results[url].attempts, len(web.hits(url))) for url in urls[where]} == {(3, 3)}
    assert trio.current_time() < 150


@each_trouble
async def test_a_resumed_job_remembers_that_the_host_has_answered(
    web, autojump_clock, job, trouble
):
    web.sites["a.test"] = down(trouble, end=400)
    await web.crawl(urls_on("a.test", 50), job=job, max_time=100)
    results = await web.crawl([], job=job)
    assert (web.ended.endings, attempts(results)) == ({("ok", None): 50}, {1})


async def test_robots_txt_is_waited_for_with_its_host(web, autojump_clock):
    web.sites["a.test"] = down(REFUSED, 0.5)
    web.sites["https://a.test/robots.txt"] = down(REFUSED, 0.5, usual=robots("Disallow: /1"))
    results = await web.crawl(["http://a.test/", "https://a.test/1"], per_host=1)
    assert [result.reason for result in results.values()] == [None, "robots"]


async def test_a_host_that_redirects_waits_with_its_target(web, autojump_clock):
    web.sites["a.test"] = answer(302, location="http://www.a.test/", seconds=0.01)
    web.sites["www.a.test"] = down(REFUSED)
    results = await web.crawl(urls_on("a.test", 300))
    assert (endings(results), attempts(results)) == (OK, {1})
    assert len([hit for hit in web.pages("a.test") if 5 < hit.at < 125]) < 50


@pytest.mark.parametrize("trouble", [REFUSED, answer(502, seconds=0.2), answer(503, seconds=0.01)])
@pytest.mark.parametrize("has_robots", [False, True])
async def test_a_host_that_never_answered_is_given_up_soon(
    web, autojump_clock, trouble, has_robots
):
    web.sites["a.test"] = trouble
    if not has_robots:
        web.sites["http://a.test/robots.txt"] = trouble
    results = await web.crawl(urls_on("a.test", 1000))
    assert (len(results), {result.outcome for result in results.values()}) == (1000, {"failed"})
    assert trio.current_time() <= 30


def post(n):
    return trawl.Request(f"http://a.test/post{n}", method="POST", body="a=1")


@pytest.mark.parametrize(
    ("response", "times"),
    [
        (answer(500), 1),
        (answer(502), 1),
        (silence, 1),
        (trawl.RenderError(trawl.Reason.CONNECT), 1),
        (trawl.RenderError(trawl.Reason.CRASHED), 1),
        (answer(303, location="http://b.test/"), 1),
        (answer(429), 3),
        (REFUSED, 3),
    ],
)
async def test_a_post_is_sent_again_only_if_it_cannot_have_been_acted_on(
    web, autojump_clock, response, times
):
    async def fail(url):
        raise response

    web.sites["a.test"] = fail if isinstance(response, Exception) else response
    web.sites["b.test"] = REFUSED
    [result] = (await web.crawl([post(0)])).values()
    assert (result.outcome != "ok", len(web.hits(result.url))) == (True, times)


async def test_posts_are_not_spent_as_probes(web, autojump_clock):
    web.sites["a.test"] = down(TROUBLES["502"], 2.5)
    results = await web.crawl(["http://a.test/", *map(post, range(20))], per_host=1)
    assert web.ended.endings == {("ok", None): 20, ("failed", "http_status"): 1}
    assert {len(web.hits(url)) for url in results if "post" in url} == {1}
