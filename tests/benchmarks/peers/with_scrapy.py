"""Scrapy: with scrapy-playwright or, `plain`, on its own."""

import scrapy
from arguments import BROWSER, CONCURRENCY, SELECTOR, URLS, VARIANT, write
from scrapy.crawler import CrawlerProcess
from scrapy_playwright.page import PageMethod

PLAIN = "plain" in VARIANT
HANDLER = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"


class Spider(scrapy.Spider):
    name = "benchmark"

    async def start(self):
        for url in URLS:
            wait = PageMethod("wait_for_selector", SELECTOR, state="attached")
            meta = {} if PLAIN else {"playwright": True, "playwright_page_methods": [wait]}
            # The filter takes all of an app's hash routes for one request.
            yield scrapy.Request(url, meta=meta, dont_filter="#" in url)

    def parse(self, response):
        write(response.url, response.text)


settings = {
    "CONCURRENT_REQUESTS": CONCURRENCY,
    "CONCURRENT_REQUESTS_PER_DOMAIN": CONCURRENCY,
    "LOG_LEVEL": "WARNING",
    "ROBOTSTXT_OBEY": True,
    "TELNETCONSOLE_ENABLED": False,
}
if not PLAIN:
    settings["DOWNLOAD_HANDLERS"] = {"http": HANDLER, "https": HANDLER}
    settings["PLAYWRIGHT_LAUNCH_OPTIONS"] = {"executable_path": BROWSER}
process = CrawlerProcess(settings)
process.crawl(Spider)
process.start()
