"""A crawl whose login has expired, with no plugin to renew it."""

import json
from pathlib import Path

import pytest

import trawl
from tests.cli.running import records_in, write_list
from tests.cli.running import trawl as command
from trawl._engine.logouts import LOGOUTS_IN_A_ROW
from trawl.testing import open_crawlbase_double
from trawl.testing._server import Reply, redirect

FORM = "<form><input name=user><input type=password><button>Log in</button></form>"


class Members:
    """Pages that need the cookie `sid=good`, which `/bye` and `/logout` make worthless."""

    def __init__(self, site, folder):
        self.site = site
        self.state = folder / "state.json"
        self.valid = "good"
        self.refusal = redirect(site.add("/login", FORM))
        site.add("/bye", self._sign_out)
        site.add("/logout", self._sign_out)

    def log_in(self, sid):
        self.state.write_text(json.dumps([{"name": "sid", "value": sid, "domain": "127.0.0.1"}]))
        return self.state

    def add(self, path, html="<h1>Order</h1>"):
        async def answer(incoming):
            is_member = f"sid={self.valid}" in incoming.headers.get("cookie", "")
            return Reply(html) if is_member else self.refusal

        return self.site.add(path, answer)

    def orders(self, count):
        return [self.add(f"/orders/{n}") for n in range(count)]

    async def _sign_out(self, incoming):
        self.valid = None
        return redirect("/login")


@pytest.fixture
async def members(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Members(site, tmp_path)


async def crawl(urls, backend="http", **options):
    async with trawl.open_crawl(urls, backend=backend, **options) as running:
        return [result async for result in running]


def reasons(results):
    return [result.reason for result in results]


@pytest.mark.parametrize(
    "backend", ["http", "local", pytest.param("auto", marks=pytest.mark.slow), "managed"]
)
async def test_a_login_page_fails_without_waiting_for_the_selector(members, backend, monkeypatch):
    options = {"storage_state": members.log_in("old"), "wait_for": "h1"}
    async with open_crawlbase_double() as double:
        if backend == "managed":
            monkeypatch.setenv("TRAWL_CRAWLBASE_URL", double.url)
            monkeypatch.setenv("CRAWLBASE_TOKEN", double.token)
            options = {"storage_state": members.state, "send_cookies": True}
        [result] = await crawl(members.orders(1), backend, **options)
    assert (result.outcome, result.reason, result.attempts) == ("failed", "logged_out", 1)
    assert f"{members.site.base}/login" in result.error
    assert result.page.first("[type=password]")


@pytest.mark.slow
async def test_an_app_whose_call_is_refused(members, shared_browser):
    members.site.add("/api", Reply("{}", 401, "application/json"))
    url = members.site.add("/", "<p>Loading...</p><script>fetch('/api')</script>")
    [result] = await crawl([url], "local", storage_state=members.log_in("old"))
    assert (result.reason, result.page.text) == ("logged_out", "Loading...")


async def test_with_no_login_it_is_a_warning_and_none_if_it_was_asked_for(members):
    results = await crawl([*members.orders(1), f"{members.site.base}/login"], concurrency=1)
    assert reasons(results) == [None, None]
    kinds = {result.url[-1]: [each.kind for each in result.warnings] for result in results}
    assert kinds == {"0": ["login_page"], "n": []}


@pytest.mark.parametrize("where", ["robots", "sso", "partner"])
async def test_a_login_page_that_may_not_be_fetched(members, other_site, where):
    home = members.site.add("/", f"<a href={members.orders(1)[0]}>Order</a>")
    members.site.add("/robots.txt", Reply("User-agent: *\nDisallow: /login", 200, "text/plain"))
    if where != "robots":
        query = f"?redirect_uri={home}" if where == "sso" else ""
        members.refusal = redirect(f"{other_site.base}/login{query}")
    results = await crawl([home], follow="host", storage_state=members.log_in("old"))
    assert reasons(results) == [None, "out_of_scope" if where == "partner" else "logged_out"]


@pytest.mark.slow
async def test_the_crawl_stops_early_and_resumes_with_a_new_login(members):
    urls = write_list(members.orders(80))
    arguments = ("crawl", "urls.txt", "--backend", "http", "-c", "2", "-o", "pages.jsonl")
    stopped = await command(*arguments, "--storage-state", members.log_in("old"))
    assert stopped.status == 2
    assert "in a row failed as logged_out" in stopped.stderr
    assert LOGOUTS_IN_A_ROW <= len(records_in()) < 30
    resumed = await command(*arguments, "--storage-state", members.log_in("good"))
    assert resumed.status == 0
    assert sorted((each["url"], each["outcome"]) for each in records_in()) == [
        (url, "ok") for url in urls
    ]
    assert not Path("pages.jsonl.trawl").exists()


async def test_a_login_that_expires_on_the_way_stops_the_crawl(members):
    urls = members.orders(80)
    urls.insert(5, f"{members.site.base}/logout")
    with pytest.raises(trawl.AccountError, match="in a row failed as logged_out"):
        await crawl(urls, storage_state=members.log_in("good"), concurrency=1)
    assert not members.site.hits("/orders/79")


async def test_pages_that_a_good_login_does_not_cover_stop_nothing(members):
    closed = [members.site.add(f"/admin/{n}", members.refusal) for n in range(110)]
    home, state = members.add("/", "<button>Log out</button>"), members.log_in("good")
    results = await crawl([home, *closed, *members.orders(1)], storage_state=state, concurrency=1)
    assert reasons(results) == [None, *["logged_out"] * 110, None]


async def test_a_public_page_only_puts_the_stop_off(members):
    urls = [members.site.add("/", "<h1>Welcome</h1>"), *members.orders(150)]
    with pytest.raises(trawl.AccountError, match="100 URLs in a row"):
        await crawl(urls, storage_state=members.log_in("old"), concurrency=1)


@pytest.mark.parametrize(
    ("include", "is_followed"), [([], False), (["*"], False), (["*/bye"], True)]
)
async def test_a_sign_out_link_is_left_unless_it_is_named(members, include, is_followed):
    links = "".join(f"<a href={url}>Order</a>" for url in members.orders(3))
    home = members.add("/", f"<a href=/bye>Sign out</a><a href=/logout>×</a>{links}")
    options = {"follow": "host", "include": include, "storage_state": members.log_in("good")}
    async with trawl.open_crawl([home], backend="http", **options) as running:
        results = [result async for result in running]
    assert bool(members.site.hits("/bye")) is is_followed
    assert running.statistics().tally["sign_out"] == 2 - is_followed
    assert is_followed or reasons(results) == [None] * 4
