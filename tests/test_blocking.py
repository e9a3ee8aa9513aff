import asyncio
import itertools
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio

import trawl
from tests.browsers import descendants


@pytest.mark.slow
async def test_it_works_in_a_script_and_under_asyncio(site):
    urls = [site.add(f"/{n}", f"<title>{n}</title>") for n in range(3)]

    def titles():
        with trawl.crawl(urls, backend="local", concurrency=2) as results:
            found = sorted(result.page.title for result in results)
            assert results.statistics().done == 3
        assert results.statistics().done == 3
        return found

    async def as_in_a_notebook():
        return titles(), await asyncio.to_thread(titles)

    both = await trio.to_thread.run_sync(asyncio.run, as_in_a_notebook())
    assert both == (["0", "1", "2"],) * 2


@pytest.mark.slow
async def test_leaving_stops_it_and_errors_come_out_bare(site):
    url = site.add("/", "<p>a</p>")

    def failing_list():
        yield url
        raise LookupError

    def use():
        endless = (f"{url}?{n}" for n in itertools.count())
        with pytest.raises(KeyboardInterrupt), trawl.crawl(endless) as results:
            next(results)
            raise KeyboardInterrupt
        with pytest.raises(trio.ClosedResourceError):
            next(results)
        with pytest.raises(LookupError), trawl.crawl(failing_list()) as results:
            list(results)
        with pytest.raises(trawl.SetupError, match="retires"), trawl.crawl([url], retires=1):
            pass

    await trio.to_thread.run_sync(use)
    assert not descendants()
    assert not [thread for thread in threading.enumerate() if thread.name == "trawl"]


async def test_the_result_of_a_thread_that_raised_comes_again(site, tmp_path):
    urls = [site.add(f"/{n}", "<p>a</p>") for n in range(6)]
    options = {"backend": "http", "job": tmp_path / "job.trawl"}

    def fail(results):
        for result in results:
            raise KeyError(result.url)

    def use():
        # The pool's one thread goes on to read the rest.
        with trawl.crawl(urls, **options) as results, ThreadPoolExecutor(1) as pool:
            failed, rest = pool.submit(fail, results), pool.submit(list, results)
        assert len(rest.result()) == 5
        with trawl.crawl(urls, **options) as results:
            assert (next(results).url,) == failed.exception().args
        with trawl.crawl(urls, **options) as results:
            assert list(results) == []

    await trio.to_thread.run_sync(use)


@pytest.mark.slow
async def test_threads_crawls_and_tabs_share_a_renderer(site, shared_browser):
    urls = [site.add(f"/{n}", f"<title>{n}</title><input>") for n in range(4)]

    async def as_in_a_notebook():
        with trawl.renderer(concurrency=2) as renderer, ThreadPoolExecutor(4) as pool:
            pages = pool.map(renderer.render, map(trawl.Request, urls))
            with trawl.crawl(urls[:2], renderer=renderer) as results:
                assert sorted(result.page.title for result in results) == ["0", "1"]
            assert [page.title for page in pages] == ["0", "1", "2", "3"]
            with renderer.lease() as tab:
                tab.goto(urls[3])
                tab.fill("input", "rope")
                assert tab.evaluate("document.querySelector('input').value") == "rope"
                assert renderer.statistics().pool.in_use == 1
            with pytest.raises(trio.ClosedResourceError, match="tab is closed"):
                tab.snapshot()
        assert renderer.statistics().pool.peak_in_use == renderer.concurrency == 2
        with pytest.raises(trio.ClosedResourceError, match="renderer is closed"):
            renderer.render(trawl.Request(urls[0]))

    await trio.to_thread.run_sync(asyncio.run, as_in_a_notebook())


async def test_misuse_of_a_blocking_renderer_is_named(site):
    url, plugin = site.add("/", "<p>a</p>"), trawl.Plugin("mine")

    def use():
        with pytest.raises(trawl.ConfigError, match="per_host"), trawl.renderer(per_host=1):
            pass
        with trawl.renderer("http") as renderer:

            @plugin.page("*")
            async def would_wait_for_itself(visit):
                renderer.render(trawl.Request(url))

            async def on_trio():
                async with trawl.open_crawl([url], renderer=renderer):
                    pass

            with pytest.raises(TypeError, match=r"trawl\.Request\(url\)"):
                renderer.render(url)
            with pytest.raises(trawl.ConfigError, match=r"Give it to trawl\.crawl"):
                trio.run(on_trio)
            with (
                pytest.raises(trawl.ConfigError, match="to_thread"),
                trawl.crawl([url], renderer=renderer, plugins=[plugin]) as results,
            ):
                list(results)

    await trio.to_thread.run_sync(use)


@pytest.mark.slow
async def test_ctrl_c_cancels_one_call_and_a_block_left_open_does_not_hold_the_exit(site):
    program = """
import sys, trawl
block = trawl.renderer("http", concurrency=1, timeout=600)
renderer = block.__enter__()
try:
    renderer.render(trawl.Request(sys.argv[1]))
except KeyboardInterrupt:
    print(renderer.render(trawl.Request(sys.argv[2])).title)
"""

    async def interrupt(incoming):
        process.send_signal(signal.SIGINT)
        await trio.sleep_forever()

    urls = site.add("/slow", interrupt), site.add("/", "<title>After</title>")
    command = [sys.executable, "-c", program, *urls]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert await trio.to_thread.run_sync(process.communicate) == (b"After\n", None)
