"""Passes over a site that changes, in a job file and in a shared job."""

import time
from email.utils import formatdate

import attrs
import pytest
import trio

import trawl
from tests.runners import submit, work
from tests.sites.changing import open_changing_site
from tests.store.test_job import all_results, query
from trawl._api.jobs import open_kept
from trawl._store import passes
from trawl.testing._server import Reply, redirect

OLDER, OLD, TODAY = (formatdate(time.time() - days * 86_400, usegmt=True) for days in (99, 50, 0))


@pytest.fixture
async def site():
    async with open_changing_site() as site:
        yield site


@pytest.fixture(params=["file", "postgresql"])
def either_job(request, job):
    return job if request.param == "file" else request.getfixturevalue("postgres").job()


async def crawl(site, job, paths=("/",), **options):
    options = {"backend": "http", "follow": "host", "recrawl": True, "retries": 0} | options
    urls = [site.base + path for path in paths]
    async with trawl.open_crawl(urls, job=job, max_outage=0, **options) as running:
        results = [result async for result in running]
    by_path = {result.url.removeprefix(site.base): result for result in results}
    assert len(by_path) == len(results)
    return by_path


async def changes(site, job, *paths, **options):
    return {path: one.change for path, one in (await crawl(site, job, *paths, **options)).items()}


async def test_each_pass_tells_what_changed_since_the_last(site, either_job):
    kept = ["/same", "/edited", "/removed"]
    site.put("/", "Home", *kept, "/unlinked")
    for path in (*kept, "/new", "/behind"):
        site.put(path, path)
    site.put("/unlinked", "Unlinked", "/behind")
    assert set((await changes(site, either_job, select="article")).values()) == {"new"}
    site.put("/", "Home", *kept, "/new", aside="Another menu")
    site.put("/edited", "Edited")
    del site.pages["/removed"]
    site.take_answers()
    results = await crawl(site, either_job, select="article")
    assert {path: result.change for path, result in results.items()} == {
        "/": "same",
        "/same": "same",
        "/edited": "changed",
        "/new": "new",
        "/removed": "gone",
        "/unlinked": "gone",
        "/behind": "gone",
    }
    assert {path: one.diff for path, one in results.items() if one.diff} == {
        "/edited": "@@ -1,1 +1,1 @@\n-/edited\n+Edited\n"
    }
    assert dict(site.take_answers()) == {
        "/": 200,
        "/same": 304,
        "/edited": 200,
        "/new": 200,
        "/removed": 404,
    }
    third = await changes(site, either_job, select="article")
    assert third == {**dict.fromkeys(["/", "/same", "/edited", "/new"], "same"), "/removed": None}
    async with open_kept(either_job) as job:
        counts = await job.statistics()
        assert await query(job, "SELECT count(*) FROM result") == [(5,)]
    assert (counts.pass_number, counts.done, counts.changes["same"]) == (3, 5, 4)


async def test_a_page_that_fails_keeps_its_version_and_its_links(site, either_job):
    site.put("/", "Home", "/hub", "/shared")
    site.put("/hub", "Hub", "/child", "/shared")
    site.put("/child", "Child", "/grandchild")
    site.put("/grandchild", "Grandchild")
    site.put("/shared", "Shared")
    await crawl(site, either_job)
    site.put("/", "Home", "/hub")
    site.pages["/hub"] = 500
    for _ in range(2):
        assert (await changes(site, either_job)).items() - {("/", "changed"), ("/", "same")} == {
            ("/hub", None)
        }
    site.put("/hub", "The hub", "/child")
    results = await crawl(site, either_job, select="article", changed_only=True)
    assert {path: one.change for path, one in results.items()} == {
        "/hub": "changed",
        "/shared": "gone",
    }
    assert "-Hub\n+The hub" in results["/hub"].diff


def sitemap(site, *paths):
    entries = "".join(f"<url><loc>{site.base}{path}</loc></url>" for path in paths)
    return Reply(f"<urlset>{entries}</urlset>", content_type="application/xml")


async def gone(*arguments, **options):
    return {path for path, one in (await changes(*arguments, **options)).items() if one == "gone"}


@pytest.mark.parametrize("listed", ["/", "/sitemap.xml"])
async def test_a_sitemap_tells_what_is_gone_only_if_it_is_read(site, either_job, listed):
    named = f"Sitemap: {site.base}/sitemap.xml\nSitemap: {site.base}/dead.xml"
    site.pages["/robots.txt"] = Reply(named, content_type="text/plain")
    for path in ("/", "/a", "/b"):
        site.put(path, path)
    options = {"sitemap": listed == "/", "follow": None}
    whole, shorter = sitemap(site, "/a", "/b"), sitemap(site, "/a")
    for answer, expected in [
        (whole, ()),
        (404, ()),
        (500, ()),
        ("Back soon", ()),
        (shorter, ["/b"]),
    ]:
        site.pages["/sitemap.xml"] = answer
        found = await gone(site, either_job, [listed], **options)
        assert found - {"/sitemap.xml"} == {*expected}


@pytest.mark.parametrize(
    "outage",
    ["<p>Back soon</p>", "<title>Not found</title><h1>Not found</h1><a href=/0>0</a>", 401],
)
async def test_an_outage_that_answers_makes_nothing_gone(site, job, outage):
    paths = [f"/{n}" for n in range(5)]
    site.put("/", "Home", *paths)
    for path in paths:
        site.put(path, path)
    await crawl(site, job, select="article")
    site.pages["/"] = outage
    for _ in range(2):
        assert await gone(site, job, select="article") == set()
    async with open_kept(job) as kept:
        assert (await kept.statistics()).tally["not_reached"] >= 4
    site.put("/", "Home", *paths[1:])
    assert await gone(site, job, select="article") == {"/0"}


async def test_a_redirect_to_a_status_page_makes_nothing_gone(site, other_site, job):
    site.put("/", "Home", "/a")
    site.put("/a")
    await crawl(site, job)
    site.pages["/"] = redirect(other_site.add("/", "<p>We are on it</p>"))
    assert await changes(site, job) == {"/": "changed"}


async def test_a_post_that_fails_spares_what_its_handler_followed(site, job):
    plugin = trawl.Plugin("it", start=[trawl.Request(f"{site.base}/api", method="POST")])

    @plugin.page("/api")
    async def follow(visit):
        visit.follow("/a")

    site.put("/a")
    for answer in (Reply("[]", content_type="application/json"), 500):
        site.pages["/api"] = answer
        assert await gone(site, job, [], follow=None, plugins=[plugin]) == set()
    assert len(site.answers) == 3


async def test_a_crawl_that_began_without_the_flag_is_the_first_pass(site, either_job):
    site.put("/", "Home", "/a")
    site.put("/a", "A")

    async def endless():
        yield site.base
        await trio.sleep_forever()

    options = {"job": either_job, "backend": "http", "follow": "host"}
    async with trawl.open_crawl(endless(), **options) as running:
        await anext(running)
    await crawl(site, either_job)
    async with open_kept(either_job) as job:
        assert [result.change for result in await all_results(job)] == ["new", "new"]
        assert (await job.statistics()).changes["new"] == 2


async def test_a_304_gives_the_whole_record(site, job):
    site.put("/", "Home", "/old")
    site.pages["/old"] = redirect("/page")
    site.put("/page", "Café")
    first, second = [await crawl(site, job, extract="text=article") for _ in range(2)]
    assert sorted(site.answers[3:]) == [("/", 304), ("/old", 302), ("/page", 304)]
    for path, result in second.items():
        assert (result.page, result.items) == (first[path].page, first[path].items)
    assert (second["/old"].page.status, second["/old"].items) == (200, ({"text": "Café"},))


@pytest.mark.parametrize(
    ("modified", "fetched", "then", "asked", "change"),
    [
        (OLD, TODAY, OLD, [OLD], "same"),
        (OLDER, OLD, OLDER, [None], "changed"),  # not downloaded for long
        (TODAY, TODAY, TODAY, [None], "changed"),  # in the second of the first fetch
        (OLD, TODAY, OLDER, [OLD, None], "changed"),  # an older file came back
    ],
)
async def test_a_date_is_relied_on_only_where_it_can_tell(
    site, job, modified, fetched, then, asked, change
):
    site.pages["/"] = Reply("First", headers={"last-modified": modified, "date": fetched})
    await crawl(site, job)
    sent = []

    async def answer_by_date(incoming):
        if incoming.path == "/":
            sent.append(since := incoming.headers.get("if-modified-since"))
            reply = Reply(status=304) if since else Reply("Second")
            site.pages["/"] = attrs.evolve(reply, headers={"last-modified": then})

    site.before_answer = answer_by_date
    assert (await changes(site, job), sent) == ({"/": change}, asked)


@pytest.mark.parametrize("way", ["recrawl", "changed_since"])
async def test_items_and_the_selected_text_are_what_counts(site, job, way):
    def put(menu, price):
        page = f"<nav>{menu}</nav><article>Tea</article><meta name=price content={price}>"
        site.pages |= {"/menu": page.replace(str(price), "1"), "/price": page, "/copy": page}

    options = {"select": "article", "extract": "price=meta@content", "follow": None}
    put("Menu", 1)
    await crawl(site, job, site.pages, **options)
    put("Other menu", 2)
    if way == "changed_since":
        options, job = options | {"changed_since": job, "recrawl": False}, None
    results = await crawl(site, job, ["/menu", "/price"], **options)
    assert {path: (one.change, one.diff) for path, one in results.items()} == {
        "/menu": ("same", None),
        "/price": ("changed", "@@ item 1 @@\n-price: 1\n+price: 2\n"),
        "/copy": ("gone", None),
    }


async def test_copies_are_the_same_whichever_comes_first(site, job):
    site.put("/a", "One page")
    site.pages["/b"] = redirect("/a", 301)
    options = {"extract": "text=article", "follow": None, "per_host": 1}
    first = await crawl(site, job, ["/a", "/b"], **options)
    assert first["/b"].items == ()
    assert await changes(site, job, ["/b", "/a"], **options) == {"/a": "same", "/b": "same"}


async def test_a_failing_plugin_changes_nothing_and_middleware_runs_once(site, job):
    plugin, is_broken = trawl.Plugin("it"), False

    @plugin.around
    async def sign(request, render):
        page = await render(request)
        return attrs.evolve(page, body=page.body + b"Signed")

    @plugin.page("*")
    async def read(visit):
        assert not is_broken
        visit.emit({"text": visit.page.first("article").text})

    site.put("/")
    verdicts = []
    for is_broken in (False, True, False):  # noqa: B007
        verdicts += (await changes(site, job, plugins=[plugin])).values()
    assert verdicts == ["new", None, "same"]


@pytest.mark.slow
async def test_a_warm_browser_does_not_answer_from_its_cache(site, job, shared_browser):
    script = "fetch('/data').then(r => r.text()).then(t => a.textContent = t)"
    cached = {"cache-control": "max-age=3600"}
    site.pages["/"] = Reply(f"<p id=a></p><script>{script}</script>", headers=cached)
    async with trawl.open_renderer(concurrency=1) as warm:
        for price in ("Tea costs 3", "Tea costs 4"):
            site.pages["/data"] = Reply(price, content_type="text/plain", headers=cached)
            async with trawl.open_crawl([site.base], renderer=warm, job=job, recrawl=True) as night:
                [result] = [result async for result in night]
    assert result.diff == "@@ -1,1 +1,1 @@\n-Tea costs 3\n+Tea costs 4\n"


async def test_a_pass_ends_only_once_its_results_are_read(site, job):
    site.put("/", "Home", "/a")
    site.put("/a", "A")
    await crawl(site, job)
    site.put("/a", "Edited")
    options = {"job": job, "backend": "http", "follow": "host", "recrawl": True}
    async with trawl.open_crawl([site.base], **options) as running:
        await running._engine.changed.until(lambda: running._engine.is_complete)
    assert await changes(site, job) == {"/": "same", "/a": "changed"}
    assert await changes(site, job) == {"/": "same", "/a": "same"}


async def test_an_empty_list_or_a_depth_makes_nothing_gone(site, job):
    site.put("/", "Home", "/a", "/b")
    site.put("/a", "A", "/b")
    site.put("/b", "B")
    await crawl(site, job, depth=1)
    assert await changes(site, job, [], depth=1) == {}
    site.put("/", "Home", "/a")
    assert await changes(site, job, depth=1, select="article") == {"/": "same", "/a": "same"}


async def test_a_capped_job_forgets_the_pages_that_it_no_longer_gets(site, job, monkeypatch):
    monkeypatch.setattr(passes, "CAPPED_PASSES_KEPT", 2)
    for night in range(6):
        site.put("/", "Home", f"/{night}", "/archive")
        site.put(f"/{night}", f"News {night}")
        assert "gone" not in (await changes(site, job, max_pages=2)).values()
    async with open_kept(job) as kept:
        assert await query(kept, "SELECT count(*) FROM result") == [(4,)]


async def test_old_bodies_are_deleted(site, job, tmp_path):
    site.put("/")
    for night in range(5):
        change = await changes(site, job, bodies=tmp_path / "bodies")
        assert change == {"/": "same" if night else "new"}
    assert len(list(tmp_path.glob("bodies/**/*.zst"))) == 2


async def test_workers_do_the_passes_of_a_shared_job(site, postgres):
    job, paths = postgres.job(), [f"/{n}" for n in range(20)]
    options = {
        "job": job,
        "backend": "http",
        "follow": "host",
        "recrawl": True,
        "select": "article",
    }

    async def night():
        for _ in range(2):  # the second changes nothing
            await submit([site.base], options)
        async with trio.open_nursery() as nursery:
            for _ in range(2):
                nursery.start_soon(work, job)
        async with open_kept(job) as kept:
            return {one.url.removeprefix(site.base): one.change for one in await all_results(kept)}

    site.put("/", "Home", *paths)
    for path in paths:
        site.put(path, path)
    assert await night() == dict.fromkeys(["/", *paths], "new")
    site.put("/", "Home", *paths[1:], aside="Another menu")
    site.put("/1", "Edited")
    assert await night() == dict.fromkeys(["/", *paths], "same") | {"/0": "gone", "/1": "changed"}


@pytest.mark.parametrize(
    ("cap", "steps"),
    [
        ("max_pages", {2: 2, 5: 5, None: 9}),
        ("max_pages_per_host", {1: 1, 6: 6, 100: 9}),
        ("depth", {0: 3, 1: 6, 2: 9}),
    ],
)
async def test_a_raised_cap_goes_on_and_fetches_nothing_twice(site, either_job, cap, steps):
    listed = ["/a", "/b", "/c"]
    for path in listed:
        site.put(path, path, f"{path}1", *listed)
        site.put(f"{path}1", f"{path}1", f"{path}2")
        site.put(f"{path}2", f"{path}2")
    for value, pages in steps.items():
        await crawl(site, either_job, listed, recrawl=False, **{cap: value})
        assert len(site.answers) == len(set(site.answers)) == pages
    async with open_kept(either_job) as job:
        counts, results = await job.statistics(), await all_results(job)
    assert (counts.done, counts.outcomes["ok"], counts.tally) == (9, 9, {})
    assert sorted(result.depth for result in results) == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    with pytest.raises(trawl.ConfigError, match="raised, but not lowered"):
        await crawl(site, either_job, listed, recrawl=False, **{cap: 1})


async def test_a_cap_can_rise_before_any_worker_has_run(site, postgres):
    job, urls = postgres.job(), [f"{site.base}/{n}" for n in range(5)]
    for cap in (2, 4):
        await submit(urls, {"job": job, "backend": "http", "max_pages": cap})
    await work(job)
    assert site.take_answers() == [(f"/{n}", 404) for n in range(4)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"job": None}, "recrawl needs a job"),
        ({"changed_since": "other.trawl"}, "drop one"),
        ({"recrawl": False, "changed_only": True}, "changed_only needs pages that were compared"),
    ],
)
async def test_what_cannot_work_is_refused(site, job, options, message):
    with pytest.raises(trawl.ConfigError, match=message):
        await crawl(site, **{"job": job} | options)
