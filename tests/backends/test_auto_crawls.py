"""What auto does in a crawl: it compares what will be read, and holds pages back for a sample."""

import attrs
import pytest
import trio

import trawl
from tests.backends.test_auto_choice import ARTICLE, SCRIPT, Rig
from tests.engine.conftest import web  # noqa: F401
from trawl._api.outputs import Outputs
from trawl._backends.auto import sessions
from trawl._backends.auto.comparison import difference_of
from trawl._config.settings import Config
from trawl._engine import unchecked

PRICED = ARTICLE + "7 EUR"


class Site(Rig):
    """From its `changes_at`th request on, a script adds a price to the pages that `is_priced`."""

    def __init__(self, changes_at=10**9, is_priced=lambda url: True):
        super().__init__(paid=False)
        self.priced = set()  # the pages that were first asked for after the change
        seen = set()

        def source(url):
            if url not in seen and len(seen) >= changes_at and is_priced(url):
                self.priced.add(url)
            seen.add(url)
            return 404 if url.endswith("robots.txt") else ARTICLE

        def rendered(url):
            source(url)
            return PRICED if len(seen) > changes_at and is_priced(url) else ARTICLE

        self.http.answer, self.local.answer = source, rendered

    async def crawl(self, urls, **options):
        async with trawl.open_crawl(urls, renderer=self.auto, **options) as crawl:
            results = [result async for result in crawl]
        assert sorted(result.url for result in results) == sorted(urls)
        return results

    def wrong(self, results):
        return [one.url for one in results if one.url in self.priced and "EUR" not in one.page.text]

    def loads(self, backend):
        return sum(name == backend for name, _ in self.log)


def urls(count, folders=("p",)):
    return [f"http://a.test/{folders[n % len(folders)]}/{n}" for n in range(count)]


@pytest.fixture(autouse=True)
def in_memory(web):  # noqa: F811
    pass


async def test_a_site_that_does_not_change_is_rarely_rendered(autojump_clock):
    site = Site()
    results = await site.crawl(urls(300))
    assert site.loads("local") <= 12
    assert site.loads("http") == 300
    served = site.auto.statistics().served
    assert served["http", "static"] == sum(one.backend == "http" for one in results) >= 288


@pytest.mark.parametrize("changes_at", [5, 14, 60, 97, 119])
@pytest.mark.parametrize("options", [{}, {"delay": 3}, {"per_host": 1}])
async def test_a_change_leaves_no_wrong_record(autojump_clock, changes_at, options):
    site = Site(changes_at)
    results = await site.crawl(urls(120), **options)
    assert site.priced
    assert site.wrong(results) == []
    assert sum(site.auto.statistics().served.values()) == 120


async def test_a_change_in_one_folder_spares_the_others(autojump_clock):
    site = Site(100, lambda url: "/shop/" in url)
    results = await site.crawl(urls(300, ("docs", "shop", "blog")))
    assert site.wrong(results) == []
    assert sum(one.backend == "http" for one in results if "/shop/" not in one.url) > 180


async def test_a_handler_sees_a_page_once_and_only_when_it_is_right(autojump_clock):
    site, plugin, texts = Site(40), trawl.Plugin("prices"), []

    @plugin.page("*")
    async def read(visit):
        texts.append((visit.page.url, visit.page.text))

    await site.crawl(urls(80), plugins=[plugin])
    assert sorted(url for url, _ in texts) == sorted(urls(80))
    assert all("EUR" in text for url, text in texts if url in site.priced)


async def test_middleware_does_not_wait_for_the_sample(autojump_clock):
    site, plugin, one_at_a_time = Site(40), trawl.Plugin("strict"), trio.Lock()

    @plugin.around
    async def guard(request, render):
        async with one_at_a_time:
            with trio.fail_after(3):
                return await render(request)

    results = await site.crawl(urls(80), plugins=[plugin], per_host=1)
    assert {result.outcome for result in results} == {"ok"}
    assert site.wrong(results) == []


async def test_pages_whose_sample_fails_are_loaded_in_full(autojump_clock):
    site = Site()

    def rendered(url):
        if url.endswith("/29"):
            raise trawl.RenderError(trawl.Reason.TOO_LARGE)
        return ARTICLE

    site.local.answer = rendered
    results = await site.crawl(urls(30), per_host=1)
    assert [one.url for one in results if one.outcome != "ok"] == ["http://a.test/p/29"]
    assert {one.backend for one in results[-10:] if one.page} == {"local"}


async def test_a_reader_that_feeds_the_crawl_is_not_kept_waiting(autojump_clock):
    site, (send, receive) = Site(), trio.open_memory_channel(1)
    async with trawl.open_crawl(receive, renderer=site.auto) as crawl:
        for url in urls(8):
            await send.send(url)
            with trio.fail_after(5):
                assert (await anext(aiter(crawl))).url == url


async def test_held_pages_are_bounded(autojump_clock, monkeypatch):
    monkeypatch.setattr(unchecked, "MOST_PAGES", 8)
    site, held = Site(), []
    async with trawl.open_crawl(urls(200), renderer=site.auto) as crawl:
        held += [crawl.statistics().held async for _ in crawl]
    assert len(held) == 200
    assert max(held) <= 8 + 4
    assert site.loads("local") > 200 / (8 + 4 + 1)


async def test_a_class_that_no_sample_had_is_looked_at_in_the_browser(autojump_clock):
    site, odd = Site(), ARTICLE + "<p class=d-none>Sold out</p>"

    def source(url):
        own = f"<p class='tag-{'abcdefghij'[int(url[-1])]}{'abcdefghij'[int(url[-2:]) // 10]}'>Tag"
        return (odd if url.endswith("/77") else ARTICLE) + own

    site.http.answer = lambda url: source(url) if url[-2:].isdigit() else 404
    site.local.answer = lambda url: source(url).replace("Sold out", "")
    results = await site.crawl(urls(100)[10:])
    assert not any("Sold" in result.page.text for result in results)
    assert site.loads("local") < 15


async def test_a_page_with_a_warning_in_the_browser_is_rendered(autojump_clock):
    site = Site()
    site.local.warnings = (trawl.PageWarning("failed_call", "GET /stock gave status 500."),)
    assert all(result.page.warnings for result in await site.crawl(urls(20)))


async def test_a_freed_session_stays_with_its_site_but_no_site_starves(autojump_clock, monkeypatch):
    monkeypatch.setattr(sessions, "MOST_PASSED_OVER", 5)
    queue, order = sessions.SessionQueue(1, is_strict=False), []

    async def load(origin, delay):
        await trio.sleep(delay)
        async with queue.turn(origin):
            order.append(origin)
            await trio.sleep(1)

    async with trio.open_nursery() as nursery:
        for place, origin in enumerate("ab" * 8):
            nursery.start_soon(load, origin, place / 100)
    assert "".join(order) == "aaaaaabbbbbbbbaa"


SOURCE = (
    "<title>T</title><meta name=description content=D><nav><a href=/a>Menu</a></nav>"
    f"<main><h1>Name</h1><p>{'Many words, in a sentence. ' * 30}</p></main>{SCRIPT}"
)
CHANGES = {
    "title": ("<title>T", "<title>U"),
    "description": ("content=D", "content=E"),
    "link": ("href=/a", "href=/b"),
    "menu": ("Menu", "Other"),
    "robots": ("<nav>", "<meta name=robots content=nofollow><nav>"),
    "line": ("words, in", "words,<br>in"),
    "body": ("Many words", "Few words"),
}


@pytest.mark.parametrize(
    ("options", "matter"),
    [
        ({}, "title description link menu robots body"),
        ({"fields": "url,status"}, ""),
        ({"fields": "url,title"}, "title"),
        ({"fields": "url,meta"}, "description robots"),
        ({"fields": "url,links"}, "link menu"),
        ({"fields": "url,text"}, "menu body"),
        ({"fields": "url,content_hash"}, "menu line body"),
        ({"fields": "url,markdown"}, "link menu body"),
        ({"fields": "url,markdown", "select": "main"}, "body"),
        ({"fields": "url,items", "chunks": 100, "select": "nav"}, "link menu"),
        ({"main_content": True}, "title body"),
        ({"output": "pages/", "select": "main"}, "title description body"),
        ({"output": "pages.csv"}, "title"),
    ],
)
def test_only_what_is_written_is_compared(options, matter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    use = Outputs(Config.parse(options).output, ()).page_use
    page = trawl.Page(url="http://a.test/", body=SOURCE.encode())

    def differs(change, use):
        full = attrs.evolve(page, body=SOURCE.replace(*CHANGES[change]).encode())
        return difference_of(page, full, trawl.Request(page.url, _use=use))

    assert [change for change in CHANGES if differs(change, use)] == matter.split()
    following = attrs.evolve(use, follows_links=True)
    assert differs("link", following)
    assert differs("robots", following)
