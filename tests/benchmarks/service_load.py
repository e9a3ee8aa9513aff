"""The service under load, and what a warm scrape adds: python -m tests.benchmarks.service_load

`trawl crawl` and `trawl serve` turn the same pages of the React shop into main-content Markdown,
in turns and at their defaults. Rates leave out the first pages, and so the start.
"""

import argparse
import collections
import http.client
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import trawl
from tests.benchmarks.meter import measure
from tests.sites.react import CARDS, open_react_shop

TRAWL = (sys.executable, "-m", "trawl")
WARM_UP = 20  # pages


@contextmanager
def open_service():
    """Yields its host and port."""
    command = [*TRAWL, "serve", "--port", "0", "--allow-private"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process,
    ):
        try:
            if not (found := re.search(r"http://(\S+)", line := process.stderr.readline())):
                raise SystemExit(line)
            yield found[1]
        finally:
            process.terminate()
            process.communicate()


def ask(address, path, body=None):
    """On a new connection, as firecrawl-py does."""
    with closing(http.client.HTTPConnection(address)) as connection:
        headers = {"content-type": "application/json"}
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def metric(address, name):
    return float(re.search(rf"^{name} (\S+)", ask(address, "/metrics")[1], re.M)[1])


def is_right(markdown, url):
    first = int(url.rpartition("/")[2]) * CARDS
    return all(f"Product {id}" in markdown for id in range(first, first + CARDS))


def rate_of(times):
    times = sorted(times)[WARM_UP:]
    return (len(times) - 1) / (times[-1] - times[0])


def crawl(urls):
    """Pages a second, and CPU seconds a page."""
    with tempfile.TemporaryDirectory() as name, Path(name, "log").open("w") as log:
        Path(name, "urls.txt").write_text("\n".join(urls))
        output = ("-o", "pages.jsonl", "--main-content", "--fields", "url,fetched_at,markdown")
        cost = measure([*TRAWL, "crawl", "urls.txt", *output], cwd=name, log=log)
        records = list(map(json.loads, Path(name, "pages.jsonl").read_text().splitlines()))
    if sum(is_right(record["markdown"] or "", record["url"]) for record in records) != len(urls):
        raise SystemExit("The crawl got some pages wrong.")
    times = [datetime.fromisoformat(record["fetched_at"]).timestamp() for record in records]
    return rate_of(times), cost.cpu_seconds / len(urls)


def serve(urls, clients):
    """As `crawl`, then the count of each status, and the memory in MB after each tenth."""
    memory, statuses = [], collections.Counter()
    with open_service() as address, ThreadPoolExecutor(clients) as pool:

        def scrape(url):
            status, text = ask(address, "/v2/scrape", {"url": url})
            is_wrong = status == 200 and not is_right(json.loads(text)["data"]["markdown"], url)
            return "wrong" if is_wrong else status, time.monotonic()

        times = []
        for done, (status, at) in enumerate(pool.map(scrape, urls), 1):
            statuses[status] += 1
            times += [at] if status == 200 else []
            if done % (len(urls) // 10) == 0:
                memory.append(round(metric(address, "trawl_memory_bytes") / 2**20))
        cpu = metric(address, "trawl_cpu_seconds_total")
    return rate_of(times), cpu / len(urls), statuses, memory


def warm_times(urls, pause):
    """The median seconds of each way to get a page, one page at a time."""
    took = collections.defaultdict(list)
    with trawl.renderer() as renderer, open_service() as address:

        def render(url):
            return renderer.render(trawl.Request(url))

        ways = {
            "render": render,
            "render with Markdown": lambda url: render(url).main_content.markdown,
            "scrape": lambda url: ask(address, "/v2/scrape", {"url": url}),
        }
        for start in range(0, len(urls), 10):
            for name, way in ways.items():
                for url in urls[start : start + 10]:
                    began = time.perf_counter()
                    way(url)
                    took[name].append(time.perf_counter() - began)
                    time.sleep(pause)
    return {name: statistics.median(times[10:]) for name, times in took.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--warm-pages", type=int, default=60)
    options = parser.parse_args()
    ratios, errors = [], 0
    with open_react_shop() as shop:
        urls = list(shop.pages(options.pages))
        for _ in range(options.rounds):
            crawl_rate, cpu = crawl(urls)
            print(f"crawl {crawl_rate:5.1f} pages/s {1000 * cpu:4.0f} ms of CPU", flush=True)
            rate, cpu, statuses, memory = serve(urls, options.clients)
            print(f"serve {rate:5.1f} pages/s {1000 * cpu:4.0f} ms of CPU, {dict(statuses)}")
            print(f"      MB after each tenth: {' '.join(map(str, memory))}", flush=True)
            ratios.append(rate / crawl_rate)
            errors += sum(n for status, n in statuses.items() if str(status).startswith("5"))
        if ratios:
            print(f"The service has {statistics.median(ratios):.2f} of the rate, and {errors} 5xx.")
        # With no pause, a scrape also waits for the tab to be wiped after the one before.
        for pause in (0.2, 0) if options.warm_pages else ():
            took = warm_times(list(shop.pages(options.warm_pages)), pause)
            print(f"{pause} s apart:", ", ".join(f"{n} {1000 * s:.0f} ms" for n, s in took.items()))


if __name__ == "__main__":
    main()
