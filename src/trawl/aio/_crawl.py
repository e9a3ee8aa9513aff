"""A crawl for asyncio."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self

from trawl._api.crawl import Crawl, ThreadedCrawl, Urls, crawl_block, open_fed_crawl
from trawl._api.feeds import feed_from_thread
from trawl._api.runner import Plugins
from trawl._config.keywords import CrawlOptions
from trawl._model.renderer import Renderer
from trawl._model.result import Result
from trawl.aio._hooks import HookRunner
from trawl.aio._renderer import STATISTICS_TIMEOUT, AsyncioRenderer, holding, run


class AsyncioCrawl(ThreadedCrawl):
    """The results of a running crawl, as they are committed. A cancelled read loses none."""

    def __aiter__(self) -> Self:
        self._start_loop(asyncio.current_task())
        return self

    def __anext__(self) -> Coroutine[Any, Any, Result]:
        # The reader is the task that asks, though `asyncio.wait_for` may await it in another.
        return self._read(asyncio.current_task())

    async def _read(self, reader: object) -> Result:
        _, result = await run(self._block.portal, self._next_for(reader))
        return result


@asynccontextmanager
async def open_asyncio_crawl(
    urls: Urls, renderer: AsyncioRenderer | None, plugins: Plugins, options: CrawlOptions
) -> AsyncIterator[AsyncioCrawl]:
    hooks = HookRunner(asyncio.get_running_loop())
    if isinstance(urls, AsyncIterable):
        feed = partial(hooks.feed, urls)
    else:
        feed = partial(feed_from_thread, urls)

    @asynccontextmanager
    async def opening(shared: Renderer | None) -> AsyncIterator[Crawl]:
        async with (
            hooks.portal.serving(),
            open_fed_crawl(urls, feed, shared, plugins, options, hooks.adapt) as crawl,
        ):
            yield crawl

    async with holding(block := crawl_block(opening, renderer, asyncio.current_task())):
        yield AsyncioCrawl(block, STATISTICS_TIMEOUT)
