"""An outage costs time, and no page."""

import math

import pytest
import trio

import trawl
from tests.engine.web import REFUSED, answer, endings, gaps, robots, urls_on
from trawl.testing._server import Reply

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
    assert {results[url].attempts for url in urls[where]} == {3}
    assert max(len(web.hits(url)) for url in urls[where]) <= 7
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


@pytest.mark.parametrize("still_served", ["cached", "files"])
async def test_what_a_gateway_still_serves_hides_no_outage(web, autojump_clock, still_served):
    urls, fast = urls_on("a.test", 200), answer(seconds=0.1)
    gateway = down(TROUBLES["502"], 1, 60, fast)

    def cache(url):
        was_served = any(hit.at <= 1 for hit in web.hits(url))
        return (fast if was_served and still_served == "cached" else gateway)(url)

    web.sites["a.test"] = cache
    if still_served == "files":
        web.sites |= dict.fromkeys(urls[::4], answer(content_type="application/pdf", seconds=0.1))
    assert endings(await web.crawl(urls)) == OK


@pytest.mark.parametrize(
    ("trouble", "options"), [(answer(503), {}), (answer(502), {"delay": 3}), (silence, {})]
)
async def test_bad_urls_at_the_head_of_a_list_do_not_fail_the_rest(
    web, autojump_clock, trouble, options
):
    urls = urls_on("a.test", 40)
    web.sites |= dict.fromkeys(urls[:10], trouble)
    await web.crawl(urls, **options)
    assert web.ended.outcomes["ok"] == 30


async def test_a_silence_that_ends_before_the_probe_costs_no_attempt(web, autojump_clock):
    web.sites["a.test"] = down(silence, 2.5, 17)
    results = await web.crawl(urls_on("a.test", 24), retries=0)
    assert (endings(results), attempts(results)) == (OK, {1})


async def test_a_host_that_has_served_only_robots_txt_is_waited_for(web, autojump_clock):
    web.sites["a.test"] = down(REFUSED, 0)
    web.sites["http://a.test/robots.txt"] = down(REFUSED, 0, usual=robots(""))
    assert endings(await web.crawl(urls_on("a.test", 20))) == OK


async def test_a_host_whose_pages_never_answer_is_given_up_after_one_timeout(web, autojump_clock):
    async def time_out(url):
        await trio.sleep(29.9)
        error = trawl.RenderError(trawl.Reason.TIMEOUT)
        error.silent = True
        raise error

    web.sites["a.test"] = time_out
    assert {r.outcome for r in (await web.crawl(urls_on("a.test", 50))).values()} == {"failed"}
    assert trio.current_time() < 36


@pytest.mark.slow
async def test_a_login_and_a_live_handler_wait_for_their_site(site):
    plugin, down_until, logins = trawl.Plugin("p"), [0.0], []

    async def page(incoming):
        return None if trio.current_time() < down_until[0] else Reply("<p>a</p>")

    def go_down(once):
        if once:
            down_until[0] = trio.current_time() + 1.5

    @plugin.login(expired=lambda page: page.url.endswith("?2") and len(logins) == 1)
    async def log_in(tab):
        logins.append(tab)
        go_down(len(logins) == 2)
        await tab.goto(url)

    @plugin.page("*", live=True)
    async def handle(visit):
        go_down(visit.page.url.endswith("?1") and not down_until[0])
        await visit.tab.goto(url)

    url = site.add("/", page)
    urls = [f"{url}?{n}" for n in range(3)]
    async with trawl.open_crawl(urls, plugins=[plugin], per_host=1, retries=0) as crawl:
        assert [result.error async for result in crawl] == [None] * 3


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
