"""The least that a CDP client can do: a kept tab, no images, and none of a crawler's care."""

import json
from pathlib import Path

import trio
from arguments import BROWSER, CONCURRENCY, SELECTOR, URLS, write

from trawl._browser.process.launch import open_process
from trawl._browser.process.privileges import best_isolation
from trawl._cdp import open_connection

READ = f"""new Promise((resolve) => {{
  const look = () => document.querySelector({json.dumps(SELECTOR)})
    && resolve(document.documentElement.outerHTML);
  new MutationObserver(look).observe(document, {{ childList: true, subtree: true }});
  look();
}})"""


async def load(tab, url):
    with tab.listen({"Page.domContentEventFired"}) as parsed:
        await tab.call("Page.navigate", url=url)
        await parsed.wait()


async def work(link, urls):
    context = await link.browser.call("Target.createBrowserContext")
    target = await link.browser.call("Target.createTarget", url="about:blank", **context)
    tab = await link.attach(target["targetId"])
    await tab.call("Page.enable")
    for url in urls:
        if "#" in url:  # a change of the fragment alone would load nothing
            await load(tab, "about:blank")
        await load(tab, url)
        reply = await tab.call("Runtime.evaluate", expression=READ, awaitPromise=True)
        write(url, reply["result"]["value"])


async def main():
    urls = iter(URLS)
    async with (
        open_process(Path(BROWSER), images=False, isolation=best_isolation()) as process,
        process.open_transport(30) as transport,
        open_connection(transport) as link,
        trio.open_nursery() as nursery,
    ):
        for _ in range(CONCURRENCY):
            nursery.start_soon(work, link, urls)


trio.run(main)
