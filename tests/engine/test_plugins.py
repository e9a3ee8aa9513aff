import dataclasses
import datetime

import attrs
import pytest
import trio

import trawl
from tests.engine.web import answer, endings, in_turn, urls_on
from trawl import Request, SetupError

HOME = "http://a.test/"


@pytest.fixture
def shop():
    return trawl.Plugin("shop", start=[HOME])


def items_of(results):
    return [item for result in results.values() for item in result.items]


async def test_the_first_match_of_each_plugin_runs(web, autojump_clock, shop):
    other = trawl.Plugin("other")

    @shop.page("/p/*")
    async def product(visit):
        visit.emit({"by": "product"})

    @shop.page("*")
    async def rest(visit):
        visit.emit({"by": "rest"})

    @other.page("http://a.test/p/*")
    async def too(visit):
        visit.emit({"by": "other"})

    web.sites["http://a.test/p/gone"] = answer(404)
    results = await web.crawl([f"{HOME}p/1?x", f"{HOME}p/gone"], plugins=[shop, other])
    assert {url: [item["by"] for item in result.items] for url, result in results.items()} == {
        HOME: ["rest"],
        f"{HOME}p/1?x": ["product", "other"],
        f"{HOME}p/gone": [],
    }


async def test_emit_takes_dicts_attrs_classes_and_dataclasses(web, autojump_clock, shop):
    @shop.page("/")
    async def home(visit):
        item = {"day": datetime.date(2020, 1, 2), "half": "\ud83d"}
        visit.emit(item)
        item["day"] = "changed afterwards"
        visit.emit(attrs.make_class("A", ["n"])(1))
        visit.emit(dataclasses.make_dataclass("D", ["n"])((2,)))
        for bad in ("text", {"page": object()}):
            with pytest.raises(TypeError):
                visit.emit(bad)

    results = await web.crawl([], plugins=[shop])
    assert items_of(results) == [{"day": "2020-01-02", "half": "\ufffd"}, {"n": 1}, {"n": [2]}]


async def test_follow_names_a_handler_that_a_resume_remembers(web, autojump_clock, shop, job):
    @shop.page("/")
    async def home(visit):
        visit.follow((f"p/{n}#x" for n in range(40)), to=product, data={"from": "home"})
        visit.follow(["mailto:a@a.test", "http://[", "/p/0"])
        visit.follow(Request("/p/0", method="POST", body="a=1"), to=product)

    @shop.page(headers={"X-Key": "hush"})
    async def product(visit):
        visit.emit({"url": visit.page.url, "depth": visit.depth, **visit.data})

    web.capabilities |= {trawl.Capability.POST}
    items = []
    for stop_after in (5, None):
        async with trawl.open_crawl(renderer=web, plugins=[shop], job=job) as crawl:
            async for result in crawl:
                items += result.items
                if len(items) == stop_after:
                    break
    assert len(items) == 41
    assert {"url": f"{HOME}p/39", "depth": 1, "from": "home"} in items
    assert crawl.statistics().tally == {"invalid": 2}
    assert web.hits(f"{HOME}p/39")[0].headers == {"x-key": "hush"}
    assert b"hush" not in job.read_bytes()
    with pytest.raises(SetupError, match=r"other plugins \(shop\).* replay"):
        await web.crawl([HOME], job=job)


async def test_an_error_costs_its_page_and_names_its_line(web, autojump_clock, shop):
    @shop.page("*")
    async def any_page(visit):
        visit.emit({"url": visit.page.url})
        if visit.page.url.endswith("1"):
            visit.follow("/never")
            visit.page.first(".price").text  # noqa: B018
        if visit.page.url.endswith("2"):
            await trio.sleep_forever()

    results = await web.crawl(urls_on("a.test", 3), plugins=[shop])
    broken, slow = results[f"{HOME}1"], results[f"{HOME}2"]
    assert (broken.outcome, broken.reason, broken.attempts) == ("failed", "plugin_error", 1)
    assert f"{__file__}:{any_page.__code__.co_firstlineno + 5}: AttributeError" in broken.error
    assert "shop.any_page took more than 120 s" in slow.error
    assert (len(results), len(items_of(results)), broken.page.status) == (4, 2, 200)


async def test_a_plugin_that_always_fails_stops_the_crawl(web, autojump_clock, shop):
    @shop.page("*")
    async def any_page(visit):
        raise KeyError("price")

    with pytest.raises(SetupError, match=r"failed on all.*test_plugins.py:\d+: KeyError: 'price'"):
        await web.crawl(urls_on("a.test", 500), plugins=[shop])
    assert len(web.pages()) < 20


async def test_a_retry_doubles_nothing(web, autojump_clock, shop):
    @shop.page("/")
    async def home(visit):
        visit.emit({"n": 1})

    web.sites[HOME] = in_turn(answer(500), answer())
    assert items_of(await web.crawl([], plugins=[shop])) == [{"n": 1}]


async def test_middleware_wraps_pages_but_not_robots_txt(web, autojump_clock, shop):
    order = []

    @shop.around
    async def outer(request, render):
        order.append(request.url)
        if request.url.endswith("/0"):
            return trawl.Page(url=request.url, body=b"<title>Cached</title>")
        return await render(attrs.evolve(request, headers={"X-By": "outer"}))

    @shop.around
    async def inner(request, render):
        order.append(request.headers["x-by"])
        return None if request.url.endswith("/1") else await render(request)

    results = await web.crawl(urls_on("a.test", 2), plugins=[shop], per_host=1)
    assert order == [HOME, "outer", f"{HOME}0", f"{HOME}1", "outer"]
    assert results[f"{HOME}0"].page.title == "Cached"
    assert "inner must return a Page" in results[f"{HOME}1"].error


async def test_lifespan_and_finish(web, autojump_clock, shop):
    events = []

    @shop.lifespan
    async def open_log():
        yield events
        events.append("closed")

    @shop.page("/")
    async def home(visit):
        visit.state.append("page")

    @shop.finish
    async def count(results):
        results.state.append("finish")
        for _ in range(2):
            results.emit({"titles": [r.page and r.page.title async for r in results].count("Fine")})

    async with trawl.open_crawl(
        [*urls_on("a.test", 300), "junk"], renderer=web, plugins=[shop]
    ) as crawl:
        assert len([result async for result in crawl]) == 302
    assert (events, crawl.items) == (["page", "finish", "closed"], [{"titles": 301}] * 2)

    events.clear()
    with pytest.raises(ZeroDivisionError):
        async with trawl.open_crawl(urls_on("a.test", 300), renderer=web, plugins=[shop]):
            raise ZeroDivisionError
    assert events == ["closed"]


async def test_what_the_backend_lacks_is_refused_before_the_first_page(web, autojump_clock, shop):
    @shop.page("/", actions=[trawl.Scroll()], live=True)
    async def home(visit): ...

    with pytest.raises(SetupError, match=r"shop\.home needs .*: live, scroll"):
        await web.crawl([], plugins=[shop])
    with pytest.raises(SetupError, match="screenshot"):
        await web.crawl([HOME], screenshot=True)
    assert not web.log


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("import trawl\n\n1 / 0", r"mine.py:3: ZeroDivisionError"),
        ("import trawl\ndef (", r"mine.py:2: SyntaxError"),
        ("import no_such_module", r"mine.py:1: ModuleNotFoundError"),
        ("raise SystemExit", r"mine.py:1: SystemExit"),
        ("x = 1", "holds no plugin"),
        ("import trawl\ntrawl.Plugin('a').page('p/*')", r"mine.py:2: .*pattern must be a glob"),
        ("import trawl\ntrawl.Plugin('a').page('/', wait_for='[')", "must be a CSS selector"),
        ("import trawl\n@trawl.Plugin('a').page('/')\ndef f(visit): ...", r"async def f\(visit\)"),
        ("import trawl\n@trawl.Plugin('a').page\nasync def f(visit): ...", "Write @plugin.page"),
    ],
)
async def test_a_plugin_that_will_not_load_says_where(web, tmp_path, source, complaint):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(SetupError, match=complaint):
        await web.crawl([HOME], plugins=[tmp_path / "mine.py"])


async def test_extraction_without_code(web, autojump_clock):
    cards = "".join(f"<li><a href=/p/{n}>Thing {n}</a></li>" for n in range(2))
    web.sites[HOME] = answer(body=f"<h1>All</h1><ul>{cards}</ul>", content_type="text/html")
    results = await web.crawl([HOME], extract=["name=a", "link=a@href", "price=.price"], each="li")
    assert items_of(results) == [
        {"name": f"Thing {n}", "link": f"{HOME}p/{n}", "price": None} for n in range(2)
    ]
    assert items_of(await web.crawl([HOME], extract="heading=h1")) == [{"heading": "All"}]
    with pytest.raises(SetupError, match="each needs"):
        await web.crawl([HOME], each="li")


async def test_replay_runs_new_handlers_on_old_pages(web, autojump_clock, shop, job):
    web.sites[HOME] = answer(body="<a href=/0>a</a><a href=/1>b</a><a href=/2>c</a>")
    web.sites[f"{HOME}2"] = answer(503)

    @shop.page("/")
    async def old(visit):
        visit.follow(visit.page.links, to=old)

    await web.crawl([], plugins=[shop], job=job)
    web.log.clear()
    plugin = trawl.Plugin("new")

    @plugin.page("/")
    async def home(visit):
        visit.follow(["/0", "/unknown"], to=detail, data={"n": 0})

    @plugin.page(actions=[trawl.Scroll()])
    async def detail(visit):
        visit.emit({"title": visit.page.title, **visit.data})

    began = trio.current_time()
    async with trawl.open_crawl(replay=job, plugins=[plugin]) as crawl:
        results = {result.url: result async for result in crawl}
    assert items_of(results) == [{"title": "Fine", "n": 0}]
    assert endings(results) == {("ok", None), ("failed", "http_status"), ("skipped", "not_stored")}
    assert (len(results), results[HOME].backend) == (5, "replay")
    assert (web.log, trio.current_time()) == ([], began)
