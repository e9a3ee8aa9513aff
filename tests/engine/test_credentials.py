"""Credentials go to their own origin, on every backend, and are never stored."""

import base64
import stat

import attrs
import pytest

import trawl
from tests.cli.running import records_in, write_list
from tests.cli.running import trawl as command
from trawl._model.page_options import PageOptions
from trawl.testing import open_crawlbase_double
from trawl.testing._server import Reply, redirect

each_backend = pytest.mark.parametrize("backend", ["http", "local"])
SECRET = "hunter2-of-mine"


async def crawl(urls, **options):
    async with trawl.open_crawl(urls, **options) as running:
        return {result.url: result async for result in running}


def follower(*urls, **options):
    """Follows from page to page, in this order."""
    plugin, coming = trawl.Plugin("follower"), iter(urls)

    @plugin.page(options.pop("pattern", "*"), **options)
    async def page(visit):
        visit.follow([url] if (url := next(coming, None)) else [])

    return plugin


def carrying(site, name):
    return {hit.path for hit in site.log if name in hit.headers} - {"/robots.txt", "/favicon.ico"}


@each_backend
@pytest.mark.parametrize("source", ["handler", "crawl", "renderer", "request", "password"])
async def test_they_skip_another_origin_and_are_there_again_at_home(
    site, other_site, backend, source
):
    start, back = site.add("/", "<p>a</p>"), site.add("/back", "<p>c</p>")
    site.add("/landing", "<p>d</p><script src=/own.js></script>")
    away = other_site.add("/away", f"<p>b</p><script src={site.base}/borrowed.js></script>")
    bounce = other_site.add("/bounce", redirect(f"{site.base}/landing"))
    given = {source: {"authorization": SECRET}}.get
    listed = start.replace("//", "//me:word@") if source == "password" else start
    plugin = follower(away, back, bounce, headers=given("handler"))
    async with trawl.open_renderer(backend, header=given("renderer")) as renderer:
        request = trawl.Request(listed, headers=given("request", {}))
        results = await crawl([request], renderer=renderer, plugins=[plugin], header=given("crawl"))
    assert [result.outcome for result in results.values()] == ["ok"] * 4
    assert not [hit for hit in other_site.log if "authorization" in hit.headers]
    scripts = {"/own.js"} if backend == "local" else set()
    assert carrying(site, "authorization") == {"/", "/back", "/landing"} | scripts


async def test_a_header_reaches_a_listed_site_by_way_of_another(site, other_site):
    listed = [other_site.add("/", "<p>a</p>"), site.add("/", "<p>b</p>")]
    plugin = follower(site.add("/deep", "<p>c</p>"), pattern=f"{other_site.base}/*")
    await crawl(listed, backend="http", plugins=[plugin], header={"x-key": SECRET})
    assert carrying(site, "x-key") == {"/", "/deep"}


async def test_a_handler_that_names_an_origin_sends_its_headers_there(site, other_site):
    api = other_site.add("/api", "<p>b</p>")
    named = follower(pattern=f"{other_site.base}/*", headers={"x-key": SECRET})
    named.name = "named"
    await crawl([site.add("/", "<p>a</p>")], backend="http", plugins=[follower(api), named])
    assert (carrying(site, "x-key"), carrying(other_site, "x-key")) == (set(), {"/api"})


@pytest.mark.slow
async def test_a_live_tab_takes_them_nowhere_else(site, other_site):
    plugin = trawl.Plugin("live")

    @plugin.page("*", live=True)
    async def wander(visit):
        await visit.tab.goto(other_site.add("/away", "<p>b</p>"))
        await visit.tab.goto(site.add("/back", "<p>c</p>"))

    async with trawl.open_renderer(header={"x-key": SECRET}) as renderer:
        await crawl([site.add("/", "<p>a</p>")], renderer=renderer, plugins=[plugin])
    assert (carrying(site, "x-key"), carrying(other_site, "x-key")) == ({"/", "/back"}, set())


async def greet(incoming):
    """Whoever has the cookie is that user, as with most logins."""
    basic = base64.b64decode(incoming.headers.get("authorization", "")[6:]).decode()
    asked = basic.partition(":")[0] or incoming.headers.get("x-api-key")
    user = incoming.headers.get("cookie", "")[5:] or asked
    return Reply(f"<title>{user or 'nobody'}</title>", headers={"set-cookie": f"user={user or ''}"})


@each_backend
async def test_users_share_no_cookies(site, backend):
    url = site.add("/", greet)
    requests = [
        url.replace("//", "//alice:a@") + "?1",
        url.replace("//", "//bob:b@") + "?2",
        trawl.Request(url + "?3", headers={"x-api-key": "carol"}),
        url + "?4",
    ]
    results = await crawl(requests, backend=backend, concurrency=1)
    titles = [results[url].page.title for url in sorted(results)]
    assert titles == ["alice", "bob", "carol", "nobody"]


@pytest.mark.slow
async def test_each_user_gets_a_login_of_their_own(site):
    url, plugin = site.add("/", greet), trawl.Plugin("p")

    @plugin.login(expired=lambda page: False)
    async def log_in(tab):
        await tab.goto(url)

    listed = [url.replace("//", f"//{user}:a@") + f"?{user}" for user in ("dora", "eve")]
    results = await crawl(listed, plugins=[plugin])
    assert [results[url].page.title for url in sorted(results)] == ["dora", "eve"]


async def test_two_cookie_headers_are_both_cookies(site):
    await crawl([site.add("/", "a")], backend="http", header=["Cookie: a=1", "Cookie: b=2"])
    assert site.hits("/")[0].headers["cookie"] == "a=1; b=2"


@pytest.mark.parametrize("send_cookies", [False, True])
@pytest.mark.parametrize("header", ["cookie", "x-api-key", None])
@pytest.mark.slow
async def test_auto_gives_crawlbase_none_unless_told_to(site, monkeypatch, header, send_cookies):
    site.add("/robots.txt", Reply(status=403))
    url = site.add("/", Reply(status=403, content_type="text/plain"))
    listed = url if header else url.replace("//", f"//me:{SECRET}@")
    async with open_crawlbase_double() as double:
        monkeypatch.setenv("TRAWL_CRAWLBASE_URL", double.url)
        monkeypatch.setenv("CRAWLBASE_TOKEN", double.token)
        options = {"max_managed": 9, "send_cookies": send_cookies, "retries": 0}
        async with trawl.open_crawl(
            [listed], backend="auto", header=header and {header: f"a={SECRET}"}, **options
        ) as running:
            [result] = [result async for result in running]
    calls = running.statistics().renderer
    assert bool(calls.billed_calls + calls.free_calls) == send_cookies
    assert result.outcome == "blocked"


FORM = "<input oninput='document.title = this.value.length'>"


@pytest.mark.slow
async def test_a_fills_text_is_not_stored_and_comes_back_on_resume(site, job):
    fill = [trawl.Fill("input", SECRET)]
    listed = trawl.Request(site.add("/listed", FORM), actions=fill)
    start, followed = site.add("/", "<p>a</p>"), site.add("/followed", FORM)
    plugin = follower(*[trawl.Request(followed, actions=fill)] * 2, pattern="/")
    options = {"job": job, "plugins": [plugin], "ignore_robots": True}
    async with trawl.open_crawl([start, listed], delay=2, **options) as running:
        assert (await anext(running)).url == start
    results = await crawl([start, listed], **options)
    assert [results[url].page.title for url in (listed.url, followed)] == [str(len(SECRET))] * 2
    assert SECRET.encode() not in job.read_bytes()
    assert stat.S_IMODE(job.stat().st_mode) == 0o600


@pytest.mark.slow
async def test_retry_keeps_a_record_until_it_is_given_the_password(site, tmp_path):
    url, output, listed = site.add("/", Reply(status=500)), tmp_path / "a.jsonl", tmp_path / "list"
    write_list([url.replace("//", "//alice:a@")], listed)
    await command("crawl", listed, "--backend", "http", "--retries", 0, "-o", output)
    site.add("/", greet)
    ran = await command("retry", f"{output}.trawl")
    assert (ran.status, "trawl retry JOB LIST" in ran.stderr) == (1, True)
    assert [record["status"] for record in records_in(output)] == [500]
    assert (await command("retry", f"{output}.trawl", listed)).status == 0
    assert [record["title"] for record in records_in(output)] == ["alice"]


@pytest.mark.slow
async def test_a_handlers_actions_come_on_top_of_the_crawls(site):
    button = "<button id={0} onclick='document.title += this.id'>{0}</button>".format
    plugin = follower(actions=[trawl.Click("#b")])
    url = site.add("/", button("a") + button("b"))
    assert (await crawl([url], plugins=[plugin], click=["#a"]))[url].page.title == "ab"


def test_merging_options_twice_is_as_once():
    crawls = PageOptions(wait="load", actions=[trawl.Scroll()], capture="/a", screenshot=True)
    own = trawl.Request("a.test", wait_for="p", actions=[trawl.Press("a")], capture="/b")
    merged = crawls.merge(own)
    assert merged == crawls.merge(merged) == attrs.evolve(
        own, wait="load", actions=[trawl.Scroll(), trawl.Press("a")], capture=["/a", "/b"],
        screenshot=True,
    )  # fmt: skip
