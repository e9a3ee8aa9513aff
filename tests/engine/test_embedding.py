"""A crawl inside somebody's program: how it is fed, read, left and resumed."""

import asyncio
import contextlib
import itertools
from contextlib import nullcontext

import pytest
import trio

import trawl
from tests.engine.web import answer, endings, in_turn, most_at_once, urls_on
from trawl._engine.engine import READ_AHEAD, STOP_GRACE

URLS = urls_on("a.test", 40)


async def test_an_endless_iterator_is_read_as_needed(web, autojump_clock):
    numbers = itertools.count()
    async with trawl.open_crawl((f"http://a.test/{n}" for n in numbers), renderer=web) as crawl:
        for _ in range(20):
            assert (await anext(crawl)).outcome == "ok"
        await trio.sleep(1000)
    assert next(numbers) < READ_AHEAD * 1.1


async def test_a_service_feeds_it_from_a_channel_and_it_sleeps_between(
    web, autojump_clock, exchanges
):
    send, receive = trio.open_memory_channel(0)
    async with trawl.open_crawl(receive, renderer=web) as crawl:
        for url in URLS[:3]:
            await send.send(url)
            assert (await anext(crawl)).url == url
            await trio.sleep(1)
            before = len(exchanges)
            with trio.move_on_after(3600):
                await anext(crawl)
            assert len(exchanges) - before <= 1
        send.close()
        assert [result async for result in crawl] == []


async def test_it_sleeps_between_turns(web, autojump_clock, exchanges):
    await web.crawl(URLS[:5], delay=1000)
    assert len(exchanges) < 50


async def test_a_slow_consumer_slows_the_crawl(web, autojump_clock, exchanges):
    async with trawl.open_crawl(urls_on("a.test", 200), renderer=web) as crawl:
        await anext(crawl)
        await trio.sleep(1000)
        assert len(web.pages()) <= 24
        assert exchanges[-1] < 10
        assert len([result.page.title async for result in crawl if result.page.title]) == 199


async def test_break_and_resume_loses_nothing(web, autojump_clock, job):
    seen = []
    async with trawl.open_crawl(URLS, renderer=web, job=job) as crawl:
        async for result in crawl:
            seen.append(result.url)
            if len(seen) == 10:
                break
    await trio.sleep(100)
    assert len(web.pages()) < 20
    rest = await web.crawl([*URLS, "http://a.test/new"], job=job)
    assert sorted([*seen, *rest]) == sorted([*URLS, "http://a.test/new"])
    assert len(web.pages()) <= len(URLS) + 1 + web.concurrency
    assert await web.crawl(URLS, job=job) == {}


@pytest.mark.parametrize("seconds", [0, 0.005, 0.5, 1.01, 3.2])
async def test_cancelling_loses_nothing(web, autojump_clock, job, seconds):
    seen = []
    with trio.move_on_after(seconds):
        async with trawl.open_crawl(URLS, renderer=web, job=job) as crawl:
            async for result in crawl:
                seen.append(result.url)
    rest = await web.crawl(URLS, job=job)
    assert {*seen, *rest} == set(URLS)
    assert {result.attempts for result in rest.values()} == {1}


async def test_the_callers_exception_is_bare_and_its_result_comes_again(web, autojump_clock, job):
    with pytest.raises(KeyError):
        async with trawl.open_crawl(URLS, renderer=web, job=job) as crawl:
            first, second = await anext(crawl), await anext(crawl)
            raise KeyError(second.url)
    assert set(await web.crawl([], job=job)) == set(URLS) - {first.url}


@pytest.mark.parametrize("is_caught", [False, True])
async def test_what_several_readers_did_not_finish_comes_again(web, autojump_clock, job, is_caught):
    finished = []

    async def read(crawl, seconds, fails=False):
        async for result in crawl:
            await trio.sleep(seconds)
            if fails:
                raise KeyError
            finished.append(result.url)

    with contextlib.suppress(ExceptionGroup):
        async with trawl.open_crawl(URLS, renderer=web, job=job) as crawl:
            with contextlib.suppress(*[ExceptionGroup] * is_caught):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(read, crawl, 3.25, True)
                    await read(crawl, 0.3)
    assert 2 < len(finished) < len(URLS)
    assert sorted([*finished, *await web.crawl([], job=job)]) == sorted(URLS)
    assert await web.crawl([], job=job) == {}


async def test_results_that_readers_dropped_do_not_hold_the_crawl(web, autojump_clock, job):
    async def drop_one(crawl):
        await anext(crawl)

    async with trawl.open_crawl(URLS, renderer=web, job=job) as crawl:
        for _ in range(30):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(drop_one, crawl)
        finished = [result.url async for result in crawl]
    assert sorted([*finished, *await web.crawl([], job=job)]) == sorted(URLS)


async def test_an_exception_of_the_list_is_bare(web, autojump_clock, job):
    def broken():
        yield from URLS[:2]
        raise KeyError

    with pytest.raises(KeyError):
        await web.crawl(broken(), job=job)
    assert set(await web.crawl([], job=job)) == set(URLS[:2])


@pytest.mark.parametrize("where", ["a.test", "http://a.test/robots.txt"])
async def test_a_setup_error_is_bare_and_fails_no_url(web, autojump_clock, job, where):
    async def spent(url):
        raise trawl.SetupError("The credit is spent.")

    web.sites[where] = spent
    with pytest.raises(trawl.SetupError, match="spent"):
        await web.crawl(URLS, job=job)
    web.sites.clear()
    results = await web.crawl([], job=job)
    assert [(r.outcome, r.attempts) for r in results.values()] == [("ok", 1)] * len(URLS)


async def test_max_time_stops_after_a_grace_and_leaves_the_rest(web, autojump_clock, job):
    web.sites[URLS[0]] = in_turn(answer(seconds=25), answer())
    first = await web.crawl(URLS, job=job, max_time=3.5)
    assert trio.current_time() == 3.5 + STOP_GRACE
    assert (len(first), web.ended.pending) == (12, 28)
    rest = await web.crawl(URLS, job=job)
    assert sorted([*first, *rest]) == sorted(URLS)
    assert rest[URLS[0]].attempts == 1


async def test_a_request_with_headers_waits_until_they_are_given_again(web, autojump_clock, job):
    requests = [trawl.Request(url, headers={"x-key": "hunter2"}) for url in URLS]
    first = await web.crawl(requests, job=job, max_time=1.5)
    assert await web.crawl([], job=job) == {}
    assert len(first) + len(await web.crawl(requests, job=job)) == len(URLS)
    assert all(hit.headers == {"x-key": "hunter2"} for hit in web.log)


async def test_crawls_share_a_renderer_and_waiting_for_it_is_free(web, autojump_clock):
    async def crawl_one(host):
        results = await web.crawl(urls_on(host, 8), timeout=1.5, retries=0)
        assert (sorted(results), endings(results)) == (urls_on(host, 8), {("ok", None)})

    async with trio.open_nursery() as nursery:
        for n in range(5):
            nursery.start_soon(crawl_one, f"{n}.test")
    assert most_at_once(web.pages()) == web.concurrency


@pytest.mark.parametrize(
    ("urls", "options", "complaint"),
    [
        (URLS[0], {}, "in a list"),
        ([42], {}, "not int"),
        ([trawl.Request(URLS[0], data={"a": object()})], {}, "JSON"),
        (URLS, {"concurrency": 2}, "open_renderer"),
        (URLS, {"per_hots": 2}, "per_hots"),
    ],
)
async def test_misuse_is_named(web, autojump_clock, urls, options, complaint):
    with pytest.raises(trawl.SetupError, match=complaint):
        await web.crawl(urls, **options)


async def test_a_closed_crawl_cannot_be_read(web, autojump_clock):
    async with trawl.open_crawl(URLS, renderer=web) as crawl:
        pass
    with pytest.raises(trio.ClosedResourceError):
        await anext(crawl)


@pytest.mark.parametrize(
    "opening",
    [trawl.open_crawl, trawl.open_renderer, lambda: trawl.open_pool(nullcontext, size=1)],
)
def test_the_async_api_says_that_it_needs_trio(opening):
    async def main():
        async with opening():
            pass

    with pytest.raises(trawl.ConfigError, match="runs on trio, and not on asyncio"):
        asyncio.run(main())
