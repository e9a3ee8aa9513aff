import random

import pytest
import trio

from tests.engine.web import REFUSED, answer, endings, gaps, in_turn, most_at_once, urls_on

OK = {("ok", None)}


async def test_per_host_and_concurrency_are_reached_and_not_passed(web, autojump_clock):
    await web.crawl(urls_on("a.test", 20) + urls_on("b.test", 4), per_host=3)
    assert most_at_once(web.pages("a.test")) == 3
    assert most_at_once(web.pages()) == 4


@pytest.mark.parametrize("delay", [0.05, 0.7, 100])
async def test_delay_holds_and_is_not_charged_to_the_deadline(web, autojump_clock, delay):
    results = await web.crawl(urls_on("a.test", 10), delay=delay, timeout=2, retries=0)
    assert endings(results) == OK
    assert all(delay <= gap < delay + 0.35 for gap in gaps(web.log))
    assert {result.elapsed for result in results.values()} == {1}


async def test_a_redirect_waits_its_turn_with_the_clock_stopped(web, autojump_clock):
    web.sites["a.test"] = web.sites["b.test"] = answer(302, location="http://c.test/")
    results = await web.crawl(["http://a.test/", "http://b.test/"], delay=50, timeout=3, retries=0)
    assert endings(results) == OK
    assert gaps(web.pages("c.test"))[0] >= 50
    assert {result.elapsed for result in results.values()} == {2}


async def test_redirects_share_one_deadline(web, autojump_clock):
    web.sites["a.test"] = answer(302, location="http://a.test/again")
    results = await web.crawl(["http://a.test/"], timeout=4.5, retries=0)
    assert [(result.reason, result.elapsed) for result in results.values()] == [("timeout", 4.5)]


async def test_hosts_that_redirect_to_each_other_do_not_deadlock(web, autojump_clock):
    for here, there in ["ab", "ba"]:
        web.sites[f"http://{here}.test/"] = answer(302, location=f"http://{there}.test/end")
    assert endings(await web.crawl(["http://a.test/", "http://b.test/"], per_host=1)) == OK


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("afterwards", [{}, {"status": 302, "location": "http://b.test/"}])
async def test_a_host_is_slowed_down_and_recovers(web, autojump_clock, status, afterwards):
    busy, fine = answer(status, seconds=0.01), answer(seconds=0.01, **afterwards)
    web.sites |= {"a.test": in_turn(*[busy] * 5, fine), "b.test": answer(seconds=0.01)}
    assert endings(await web.crawl(urls_on("a.test", 60), per_host=1, retries=5)) == OK
    seen = gaps(web.pages("a.test"))
    assert seen[:5] == pytest.approx([0.25, 0.5, 1, 2, 4], abs=0.02)
    assert max(seen[-10:]) < 0.03


async def test_retry_after_pauses_its_host_alone_and_holds_no_session(
    web, autojump_clock, exchanges
):
    web.sites["a.test"] = in_turn(answer(429, seconds=0.5, retry_after=600), answer())
    assert endings(await web.crawl(urls_on("a.test", 20) + urls_on("b.test", 40))) == OK
    assert not [hit for hit in web.pages("a.test") if 0.6 < hit.at < 600.5]
    assert web.pages("b.test")[-1].at < 12
    assert web.longest_idle < 0.5
    assert not [at for at in exchanges if 15 < at < 600]


async def test_retry_after_outlasts_a_restart(web, autojump_clock, job):
    web.sites["a.test"] = in_turn(answer(429, retry_after=600), answer())
    await web.crawl(urls_on("a.test", 1), job=job, max_time=5)
    assert endings(await web.crawl([], job=job)) == OK
    assert gaps(web.pages())[0] >= 600


async def test_the_delay_of_an_earlier_run_is_not_kept(web, autojump_clock, job):
    await web.crawl(urls_on("a.test", 40), job=job, delay=30, max_time=100)
    assert len(await web.crawl([], job=job)) == 37
    assert web.pages()[-1].at - web.pages()[3].at < 15


async def test_a_host_that_asks_for_hours_is_given_up(web, autojump_clock):
    web.sites["a.test"] = answer(429, retry_after=7200)
    results = await web.crawl(urls_on("a.test", 50))
    assert endings(results) == {("blocked", "http_status")}
    assert all("7,200 s" in result.error for result in results.values())
    assert len(web.pages()) == 4


@pytest.mark.parametrize("options", [{}, {"delay": 1}])
@pytest.mark.parametrize("ignore_robots", [False, True])
async def test_a_dead_host_is_given_up_quickly(web, autojump_clock, ignore_robots, options):
    web.sites["a.test"] = web.sites["http://a.test/robots.txt"] = REFUSED
    results = await web.crawl(urls_on("a.test", 200), ignore_robots=ignore_robots, **options)
    assert (len(results), endings(results)) == (200, {("failed", "connect")})
    assert len(web.log) < 12
    assert trio.current_time() < 12


async def test_no_host_starves(web, autojump_clock):
    await web.crawl(urls_on("big.test", 300) + [f"http://small{n}.test/" for n in range(8)])
    assert max(hit.at for hit in web.pages("small")) < web.pages("big.test")[150].at


@pytest.mark.parametrize("options", [{"per_host": 1}, {"delay": 3}])
async def test_a_sorted_list_is_as_fast_as_a_shuffled_one(web, autojump_clock, options):
    urls = [url for n in range(12) for url in urls_on(f"{n}.test", 20)]
    await web.crawl(urls, **options)
    by_host = web.ended.elapsed
    await web.crawl(random.sample(urls, len(urls)), **options)
    assert by_host <= web.ended.elapsed * 1.1
    assert by_host < 1.4 * len(urls) / web.concurrency


async def test_sessions_that_a_renderer_gains_are_used_before_any_page_ends(
    web, autojump_clock, exchanges
):
    web.sites["a.test"] = answer(seconds=20)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: web.crawl(urls_on("a.test", 6), per_host=6))
        await trio.sleep(10)
        web.sessions.total_tokens = 6
    assert 10 <= web.pages()[-1].at <= 10.25
    assert not [at for at in exchanges if 1 < at < 10]
