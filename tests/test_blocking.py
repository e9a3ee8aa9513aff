import asyncio
import itertools
import threading

import pytest
import trio

import trawl
from tests.browsers import descendants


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
