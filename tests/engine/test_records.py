"""Every URL gets one record, after the attempts that it deserves."""

import pytest
import trio

import trawl
from tests.engine.web import answer, endings, failure, gaps, in_turn, urls_on
from trawl import Reason
from trawl._store.job import Job

URL = "http://a.test/"


async def test_each_distinct_url_gets_one_record(web, autojump_clock):
    urls = urls_on("a.test", 30) + urls_on("b.test", 30)
    results = await web.crawl([*urls, *urls[:5], "HTTP://A.test:80/x/../1#top"])
    assert sorted(results) == sorted(hit.url for hit in web.pages()) == sorted(urls)
    assert endings(results) == {("ok", None)}
    assert (web.ended.done, web.ended.pending, web.ended.duplicates) == (60, 0, 6)


async def test_pages_that_end_moments_apart_share_a_commit(web, autojump_clock, monkeypatch):
    sizes, commit = [], Job.commit_and_claim

    async def noting(job, batch, request):
        sizes.append(len(batch.finished))
        return await commit(job, batch, request)

    async def pause(request, render):
        page = await render(request)
        await trio.sleep(pauses.pop())
        return page

    monkeypatch.setattr(Job, "commit_and_claim", noting)
    pauses, plugin = [0, 0.0007, 0.0014, 0.5], trawl.Plugin("pause")
    plugin.around(pause)
    await web.crawl(urls_on("a.test", 4), plugins=[plugin])
    assert list(filter(None, sizes)) == [3, 1]


async def test_an_empty_list_ends_at_once(web, autojump_clock):
    assert await web.crawl([]) == {}
    assert trio.current_time() == 0


async def test_a_record_has_its_page_and_its_data(web, autojump_clock):
    result = (await web.crawl([trawl.Request(URL, data={"sku": "é\0"})]))[URL]
    assert (result.page.title, result.data) == ("Fine", {"sku": "é\0"})
    assert (result.attempts, result.elapsed) == (1, 1)


async def test_a_bad_url_costs_its_own_record_only(web, autojump_clock):
    bad = ["not a url", "file:///etc/hosts", "", "http://\udc80/", "ftp://me:hunter2@a.test/"]
    results = await web.crawl([*bad, URL, URL + "x" * 100], max_url_length=50, delay=60)
    assert web.ended.endings == {
        ("skipped", "invalid_url"): 5,
        ("failed", "too_large"): 1,
        ("ok", None): 1,
    }
    assert [hit.url for hit in web.pages()] == [URL]
    assert "hunter2" not in repr(results)


@pytest.mark.parametrize(
    ("response", "outcome", "reason", "attempts"),
    [
        (answer(404), "ok", None, 1),
        (answer(401), "ok", None, 1),
        (answer(403), "blocked", "http_status", 3),
        (answer(429), "blocked", "http_status", 3),
        (answer(500), "failed", "http_status", 3),
        (answer(501), "failed", "http_status", 1),
        (answer(503), "failed", "http_status", 3),
        (answer(seconds=31), "failed", "timeout", 3),
        (failure(Reason.CONNECT), "failed", "connect", 3),
        (failure(Reason.DNS), "failed", "dns", 3),
        (failure(Reason.TLS), "failed", "tls", 1),
        (failure(Reason.TOO_LARGE), "failed", "too_large", 1),
        (failure(Reason.REDIRECT_LOOP), "failed", "redirect_loop", 1),
    ],
)
async def test_only_what_may_pass_is_retried(
    web, autojump_clock, response, outcome, reason, attempts
):
    web.sites[URL] = response
    result = (await web.crawl([URL]))[URL]
    assert (result.outcome, result.reason, result.attempts) == (outcome, reason, attempts)
    assert len(web.hits(URL)) == attempts == web.ended.retries + 1
    assert (result.error is None) == (outcome == "ok")


async def test_a_challenge_is_not_stored_as_content(web, autojump_clock):
    web.sites[URL] = answer(403, "<title>Just a moment...</title>", cf_mitigated="challenge")
    result = (await web.crawl([URL], retries=0))[URL]
    assert (result.outcome, result.reason, result.page.html) == ("blocked", "challenge", None)


async def test_retries_back_off_with_jitter(web, autojump_clock):
    urls = [f"http://{n}.test/" for n in range(10)]
    for url in urls:
        web.sites[url] = in_turn(*[answer(500, seconds=0)] * 4, answer(seconds=0))
    results = await web.crawl(urls, retries=4)
    assert {(result.outcome, result.attempts) for result in results.values()} == {("ok", 5)}
    rounds = zip(*(gaps(web.hits(url)) for url in urls), strict=True)
    for longest, pauses in zip([1, 2, 4, 8], rounds, strict=True):
        assert all(longest / 2 <= pause <= longest + 0.01 for pause in pauses)
        assert max(pauses) - min(pauses) > longest / 10


async def test_crashes_use_no_retries(web, autojump_clock):
    web.sites[URL] = in_turn(*[failure(Reason.CRASHED)] * 3, answer())
    result = (await web.crawl([URL], retries=0))[URL]
    assert (result.outcome, result.attempts) == ("ok", 1)


async def test_a_killer_is_set_aside_and_its_bystanders_are_cleared(web, autojump_clock):
    urls, in_browser = urls_on("a.test", 12), set()

    async def share_a_browser(url):
        with trio.move_on_after(0.5 if url == urls[0] else 5) as page:
            in_browser.add(page)
            await trio.sleep_forever()
        if url == urls[0]:
            for victim in in_browser:
                victim.cancel()
            in_browser.clear()
        if page not in in_browser:
            raise trawl.RenderError(Reason.CRASHED)
        return trawl.Page(url=url)

    web.sites["a.test"] = share_a_browser
    results = await web.crawl(urls, retries=0)
    assert results.pop(urls[0]).reason == "crashed"
    assert endings(results) == {("ok", None)}
    assert len(web.hits(urls[0])) == 5
    assert len(web.hits(urls[1])) > 1


async def test_a_hung_page_costs_its_own_deadline_only(web, autojump_clock):
    web.sites[URL] = answer(seconds=10_000)
    results = await web.crawl([URL, *urls_on("a.test", 30)], timeout=20, retries=0)
    assert results.pop(URL).elapsed == 20
    assert endings(results) == {("ok", None)}
    assert trio.current_time() < 22  # with a second for the probe
