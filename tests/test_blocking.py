import asyncio
import itertools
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
    assert not [thread for thread in threading.enumerate() if "_work" in thread.name]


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
