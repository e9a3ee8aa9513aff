"""Crawlee's PlaywrightCrawler, at a fixed concurrency."""

import asyncio
import os

from arguments import BROWSER, CONCURRENCY, SELECTOR, URLS, write
from crawlee import ConcurrencySettings, Request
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

    # Else all of an app's hash routes are one request.
    await crawler.run([Request.from_url(url, keep_url_fragment=True) for url in URLS])


asyncio.run(main())
