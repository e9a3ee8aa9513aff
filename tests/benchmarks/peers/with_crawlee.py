"""Crawlee's PlaywrightCrawler, at a fixed concurrency."""

import asyncio
import os

from arguments import BROWSER, CONCURRENCY, SELECTOR, URLS, write
from crawlee import ConcurrencySettings
from crawlee.crawlers import PlaywrightCrawler


async def main():
    crawler = PlaywrightCrawler(
        browser_launch_options={"executable_path": BROWSER, "chromium_sandbox": os.geteuid() != 0},
        concurrency_settings=ConcurrencySettings(
            min_concurrency=CONCURRENCY,
            desired_concurrency=CONCURRENCY,
            max_concurrency=CONCURRENCY,
        ),
    )

    @crawler.router.default_handler
    async def handle(context):
        await context.page.wait_for_selector(SELECTOR, state="attached")
        write(context.request.url, await context.page.content())

    await crawler.run(URLS)


asyncio.run(main())
