"""A pool of Playwright contexts: a new page for each URL or, `tuned`, one page and no images."""

import asyncio
import sys

from arguments import BROWSER, CONCURRENCY, SELECTOR, URLS, VARIANT, write
from playwright.async_api import Error, async_playwright

TUNED = "tuned" in VARIANT


async def work(browser, urls):
    context = await browser.new_context()
    kept = await context.new_page() if TUNED else None
    for url in urls:
        page = kept or await context.new_page()
        try:
            # Like trawl, wait for the selector alone: not for `load`, nor for it to be visible.
            await page.goto(url, wait_until="commit")
            await page.wait_for_selector(SELECTOR, state="attached")
            write(url, await page.content())
        except Error as error:
            print(url, error, file=sys.stderr)
        if not kept:
            await page.close()


async def main():
    urls = iter(URLS)
    async with async_playwright() as playwright:
        flags = ["--blink-settings=imagesEnabled=false"] if TUNED else []
        browser = await playwright.chromium.launch(executable_path=BROWSER, args=flags)
        async with asyncio.TaskGroup() as workers:
            for _ in range(CONCURRENCY):
                workers.create_task(work(browser, urls))
        await browser.close()


asyncio.run(main())
