"""Crawl4AI's arun_many. It also makes Markdown of each page, as it does by default."""

import asyncio
import functools
import os

from arguments import BROWSER, CONCURRENCY, SELECTOR, URLS, write

os.environ["CRAWL4_AI_BASE_DIRECTORY"] = os.getcwd()  # noqa: PTH109
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # else a dependency downloads a table

from crawl4ai import AsyncWebCrawler, BrowserConfig, CrawlerRunConfig, MemoryAdaptiveDispatcher
from playwright.async_api import BrowserType


# It has no option for the browser's path.
async def launch(self, *, _launch=BrowserType.launch, **options):
    return await _launch(self, **options | {"executable_path": BROWSER, "channel": None})


BrowserType.launch = functools.wraps(BrowserType.launch)(launch)


async def main():
    config = CrawlerRunConfig(wait_for=f"css:{SELECTOR}", stream=True, verbose=False)
    dispatcher = MemoryAdaptiveDispatcher(max_session_permit=CONCURRENCY)
    async with AsyncWebCrawler(config=BrowserConfig(verbose=False)) as crawler:
        async for result in await crawler.arun_many(URLS, config=config, dispatcher=dispatcher):
            write(result.url, result.html)


asyncio.run(main())
