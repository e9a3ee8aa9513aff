"""`trawl.aio`. Each test's sites are served on trio, while its program runs on asyncio."""

import asyncio
import contextvars
import functools
import itertools
import subprocess
import sys
import threading

import pytest
import trio

import trawl
from tests.browsers import descendants
from trawl import aio
from trawl.testing import open_shop

HTTP = {"backend": "http", "delay": 0}
trace = contextvars.ContextVar("trace", default=())


def on_asyncio(test):
    """Run it under asyncio.run, and check that it leaves no task, thread or logged error."""

    async def checked(fixtures):
        logged = []
        asyncio.get_running_loop().set_exception_handler(lambda _, error: logged.append(error))
        async with asyncio.timeout(60):
            await test(**fixtures)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert not [thread for thread in threading.enumerate() if thread.name == "trawl"]
        assert not logged

    @functools.wraps(test)
    async def run(**fixtures):
        await trio.to_thread.run_sync(asyncio.run, checked(fixtures))

    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


async def hang(incoming):
    await trio.sleep_forever()


@pytest.fixture
def urls(site):
    return [site.add(f"/{n}", f"<title>{n}</title><p>Page {n}</p>") for n in range(6)]


@pytest.fixture
async def shop():
    async with open_shop() as shop:
        yield shop


async def crawl_all(urls, **options):
    async with aio.open_crawl(urls, **HTTP | options) as crawl:
        return [result async for result in crawl]


@on_asyncio
async def test_tasks_and_crawls_share_a_renderer(urls):
    async def titles(some):
        async with aio.open_crawl(some, renderer=renderer, delay=0) as crawl:
            found = sorted([result.page.title async for result in crawl])
        assert crawl.statistics().done == len(some)
        return found

    async with aio.open_renderer("http", concurrency=3) as renderer:
        assert isinstance(renderer, aio.Renderer)
        assert renderer.concurrency == 3
        assert trawl.Capability.PLAIN in renderer.capabilities
        page, *crawled = await asyncio.gather(
            renderer.render(trawl.Request(urls[0])), titles(urls[:2]), titles(urls[2:4])
        )
        assert (page.title, crawled) == ("0", [["0", "1"], ["2", "3"]])
        with pytest.raises(KeyError):
            async with aio.open_crawl(urls, renderer=renderer):
                raise KeyError
        with pytest.raises(trawl.RenderError) as raised:
            await renderer.render(trawl.Request("ftp://nowhere"))
        assert raised.value.reason == "invalid_url"
        with pytest.raises(trawl.ConfigError, match='backend="local"'):
            await renderer.render(trawl.Request(urls[0], screenshot=True))
    with pytest.raises(trio.ClosedResourceError, match="renderer is closed"):
        await renderer.render(trawl.Request(urls[0]))
    with pytest.raises(trio.ClosedResourceError, match="renderer is closed"):
        await titles(urls)


@on_asyncio
async def test_closing_a_renderer_ends_what_still_uses_it(site):
    slow = site.add("/slow", hang)

    async def crawl_slowly():
        async with aio.open_crawl([slow], renderer=renderer) as crawl:
            await anext(crawl)

    async with aio.open_renderer("http") as renderer:
        users = [renderer.render(trawl.Request(slow)), crawl_slowly()]
        ended = asyncio.gather(*users, return_exceptions=True)
        await until(lambda: len(site.hits("/slow")) == 2)
    assert [str(error)[:23] for error in await ended] == ["This renderer is closed"] * 2


@pytest.mark.slow
@on_asyncio
async def test_cancelling_frees_the_session(site, urls, shared_browser):
    slow = trawl.Request(site.add("/slow", hang))

    async def hold_a_tab():
        async with renderer.lease() as tab:
            await tab.goto(slow)

    async with aio.open_renderer(concurrency=1) as renderer:
        for number, use in enumerate([functools.partial(renderer.render, slow), hold_a_tab], 1):
            task = asyncio.create_task(use())
            await until(lambda number=number: len(site.hits("/slow")) == number)
            with pytest.raises(TimeoutError):  # while it waits for the one session
                await asyncio.wait_for(renderer.render(slow), 0.01)
            while task.cancel():
                await asyncio.sleep(0)
            pool = renderer.statistics().pool
            assert (task.cancelled(), pool.in_use, pool.waiting) == (True, 0, 0)
        async with renderer.lease() as tab:
            await tab.goto(urls[1])
            assert await tab.evaluate("document.title") == (await tab.snapshot()).title == "1"
        with pytest.raises(trio.ClosedResourceError, match="tab is closed"):
            await tab.click("p")


@pytest.mark.slow
@on_asyncio
async def test_cancelling_while_the_browser_starts_leaves_no_process():
    async def open_one():
        async with aio.open_renderer():
            await asyncio.Future()

    before = set(descendants())
    task = asyncio.create_task(open_one())
    await until(lambda: set(descendants()) - before)
    while task.cancel():
        await asyncio.sleep(0.001)
    assert task.cancelled()
    assert set(descendants()) <= before


@on_asyncio
async def test_a_crawl_that_is_cancelled_at_any_point_loses_nothing(urls, tmp_path):
    seen = set()

    async def read():
        async with aio.open_crawl(urls, job=tmp_path / "job", **HTTP) as crawl:
            async for result in crawl:
                seen.add(result.url)

    for step in itertools.count():
        task = asyncio.create_task(read())
        await asyncio.wait([task], timeout=0.0005 * 1.6**step)
        if not task.cancel():
            break
        await asyncio.wait([task])
        assert task.cancelled()
    await task
    assert seen == set(urls)


@on_asyncio
async def test_a_read_that_times_out_loses_nothing(urls, tmp_path):
    seen = []
    async with aio.open_crawl(urls, job=tmp_path / "job", **HTTP) as crawl:
        for _ in range(3):
            asking = asyncio.create_task(anext(crawl))
            await asyncio.sleep(0)
            # Block the loop until the result has been handed out, so that the cancel comes late.
            while not crawl._block.value._progress._current.get(asyncio.current_task()):
                crawl.statistics()
            asking.cancel()
            await asyncio.wait([asking])
            assert asking.cancelled()
            crawl.statistics()
        for _ in urls:
            seen.append((await asyncio.wait_for(anext(crawl), 30)).url)
    assert sorted(seen) == urls
    assert await crawl_all(urls, job=tmp_path / "job") == []


@on_asyncio
async def test_a_break_resumes_after_its_result_and_an_error_repeats_it(urls, tmp_path):
    options = {"job": tmp_path / "job", **HTTP}
    async with aio.open_crawl(urls, **options) as crawl:
        async for first in crawl:  # noqa: B007
            break
    with pytest.raises(trio.ClosedResourceError, match="crawl is closed"):
        await anext(crawl)
    with pytest.raises(KeyError):
        async with aio.open_crawl(urls, **options) as crawl:
            raise KeyError(await anext(crawl))
    assert sorted([first.url, *(each.url for each in await crawl_all([], **options))]) == urls


@on_asyncio
async def test_where_lists_are_read(urls):
    loop, here, places = asyncio.get_running_loop(), threading.current_thread(), []

    async def endless():
        try:
            for n in itertools.count():
                await asyncio.sleep(0)
                yield f"{urls[0]}?{n}"
        finally:
            places.append(asyncio.get_running_loop() is loop)

    def blocking():
        places.append(threading.current_thread() is not here)
        yield from urls

    async def failing():
        yield urls[0]
        raise LookupError

    async with aio.open_crawl(endless(), **HTTP) as crawl:
        assert (await anext(crawl)).page.title == "0"
    assert len(await crawl_all(blocking())) == len(urls)
    assert places == [True, True]
    with pytest.raises(LookupError):
        await crawl_all(failing())


@on_asyncio
async def test_misuse_is_named(urls):
    for given, options, complaint in [
        (urls[0], {}, "in a list"),
        (urls, {"per_hots": 1}, "per_hots"),
        (urls, {"depth": 1}, 'follow="host"'),
        (urls, {"renderer": object()}, "trawl.aio.open_renderer"),
    ]:
        with pytest.raises(trawl.ConfigError, match=complaint):
            await crawl_all(given, **options)


async def test_on_trio_it_names_the_trio_api():
    with pytest.raises(trawl.ConfigError, match=r"use trawl\.open_crawl"):
        await crawl_all([])


@on_asyncio
async def test_every_hook_runs_on_the_callers_loop_with_its_context(urls):
    plugin, loop, events = trawl.Plugin("mine"), asyncio.get_running_loop(), []

    async def note(name):
        await loop.create_task(asyncio.sleep(0))  # this fails on any other loop
        trace.set((*trace.get(), name))

    @plugin.lifespan
    async def lifespan():
        await note("lifespan")
        async with asyncio.TaskGroup():
            yield "state"
        events.append("closed")

    @plugin.around
    async def outer(request, render):
        await note("outer")
        return await render(request)

    @plugin.around
    async def inner(request, render):
        await note("inner")
        return (
            await asyncio.wait_for(render(request), 30)
            if "?" in request.url
            else await render(request)
        )

    @plugin.page("/0")
    async def handler(visit):
        await note("handler")
        visit.emit({"trace": trace.get(), "state": visit.state})
        visit.follow("/1?a")

    @plugin.finish
    async def finish(results):
        await note("finish")
        results.emit({"trace": trace.get()})
        results.emit({"titles": [result.page.title async for result in results]})

    trace.set(("caller",))
    async with aio.open_crawl(urls[:1], plugins=[plugin], **HTTP) as crawl:
        items = [item async for result in crawl for item in result.items]
    assert items == [
        {"trace": ["caller", "lifespan", "outer", "inner", "handler"], "state": "state"}
    ]
    assert crawl.items == [{"trace": ["caller", "lifespan", "finish"]}, {"titles": ["0", "1"]}]
    assert (events, trace.get()) == (["closed"], ("caller",))


@on_asyncio
async def test_a_handlers_trouble_costs_its_page(urls, monkeypatch):
    monkeypatch.setattr("trawl.aio._hooks._SHUTDOWN_GRACE", 0)
    monkeypatch.setattr("trawl.aio._hooks.CLEAN_UP_GRACE", 0.05)
    plugin = trawl.Plugin("mine")

    @plugin.page("*")
    async def handler(visit):
        match visit.page.title:
            case "0":
                raise KeyError("price")
            case "1":
                try:
                    await asyncio.Future()
                except asyncio.CancelledError:
                    await asyncio.Future()
            case "2":
                await trio.sleep(1)
            case "3":
                raise asyncio.CancelledError

    results = await crawl_all(urls[:5], plugins=[plugin], handler_timeout=1)
    errors = {result.page.title: result.error for result in results}
    assert errors["0"].startswith(f"{__file__}:") and "KeyError: 'price'" in errors["0"]
    assert "mine.handler took more than 1 s" in errors["1"]
    assert "needs trio, but trawl.aio runs plugins on asyncio" in errors["2"]
    assert "was cancelled, and not by trawl" in errors["3"]
    assert errors["4"] is None


@on_asyncio
async def test_cancelled_handlers_clean_up_before_the_lifespan(urls):
    plugin, events = trawl.Plugin("mine"), []

    @plugin.lifespan
    async def lifespan():
        try:
            yield
        finally:
            events.append("lifespan ended")

    @plugin.page("*")
    async def handler(visit):
        try:
            events.append("began")
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.05)
            events.append("handler ended")

    task = asyncio.create_task(crawl_all(urls[:1], plugins=[plugin]))
    await until(lambda: events)
    task.cancel()
    await asyncio.wait([task])
    assert events == ["began", "handler ended", "lifespan ended"]


@pytest.mark.parametrize("when", ["start", "meanwhile", "end"])
@on_asyncio
async def test_a_lifespan_that_fails_stops_the_crawl(site, when):
    plugin = trawl.Plugin("mine")

    async def fail_if(now):
        await asyncio.sleep(0)
        if now == when:
            raise OSError("no database")

    @plugin.lifespan
    async def lifespan():
        await fail_if("start")
        async with asyncio.TaskGroup() as group:
            group.create_task(fail_if("meanwhile"))
            yield
        await fail_if("end")

    with pytest.raises(trawl.ConfigError, match=r"lifespan failed.*no database"):
        await crawl_all([site.add("/", "a" if when == "end" else hang)], plugins=[plugin])


@pytest.mark.slow
@on_asyncio
async def test_a_login_a_live_handler_and_a_shipped_plugin(shop, shared_browser, tmp_path):
    (file := tmp_path / "mine.py").write_text(f"""
import asyncio, trawl
plugin = trawl.Plugin("mine")

@plugin.login(expired=lambda page: page.final_url.endswith("/login"))
async def log_in(tab):
    await tab.goto("{shop.base}/login")
    await tab.fill("[name=username]", await asyncio.sleep(0.001, "ada"))
    await tab.fill("[name=password]", "practice")
    await tab.press("Enter")
    await tab.wait_for(".price")

@plugin.page("/account/*", live=True)
async def heading(visit):
    script = "document.querySelector('h1').textContent"
    visit.emit({{"h1": await asyncio.wait_for(visit.tab.evaluate(script), 30)}})
""")
    listed = [f"{shop.base}/account/p/hemp-rope"]
    async with aio.open_crawl(listed, plugin=file, plugins=["seo"], concurrency=1) as crawl:
        assert [result.items async for result in crawl] == [({"h1": "Hemp Rope"},)]
    assert [item["h1"] for item in crawl.items] == ["Hemp Rope"]


@pytest.mark.slow
def test_the_loops_thread_imports_none_of_the_core():
    program = """
import asyncio, sys, threading, trawl

def note(event, args):
    if event == "import" and threading.current_thread() is threading.main_thread():
        print(args[0])

async def main():
    async with trawl.aio.open_crawl([], backend="http") as crawl:
        assert [trawl.Request("x") async for _ in crawl] == [] and trawl.Plugin

sys.addaudithook(note)
asyncio.run(main())
"""
    ran = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    roots = {name.partition(".")[0] for name in ran.stdout.split() if "trawl.aio" not in name}
    assert roots <= sys.stdlib_module_names
