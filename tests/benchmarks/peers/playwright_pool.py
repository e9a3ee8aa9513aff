"""A pool of Playwright contexts, which opens a new page for each URL."""

import asyncio
import json
import sys
from pathlib import Path

from playwright.async_api import Error, async_playwright


async def work(browser, urls, selector, output):
    context = await browser.new_context()
    for url in urls:
        page = await context.new_page()
        try:
            # Like trawl, wait for the selector alone: not for `load`, nor for it to be visible.
            await page.goto(url, wait_until="commit")
            await page.wait_for_selector(selector, state="attached")
            print(json.dumps({"url": url, "html": await page.content()}), file=output)
        except Error as error:
            print(url, error, file=sys.stderr)
        finally:
            await page.close()


async def main(urls_path, output_path, executable, selector, concurrency):
    urls = iter(Path(urls_path).read_text().split())
    with Path(output_path).open("w") as output:
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=executable)
            async with asyncio.TaskGroup() as workers:
                for _ in range(int(concurrency)):
                    workers.create_task(work(browser, urls, selector, output))
            await browser.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
