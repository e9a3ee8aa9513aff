"""Running the drivers in turn, and counting the pages that they got right."""

import difflib
import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import attrs

import trawl
from tests.benchmarks.drivers import DRIVERS, Task
from tests.benchmarks.meter import Cost, measure
from tests.benchmarks.scenarios import SCENARIOS

REFERENCE = "trawl-local"


@attrs.frozen
class Run:
    scenario: str
    driver: str
    asked: int
    right: int
    cost: Cost
    machine: str

    @property
    def pages_a_second(self):
        return self.right / self.cost.seconds

    @property
    def cpu_ms_a_page(self):
        return 1000 * self.cost.cpu_seconds / max(self.right, 1)

    @property
    def peak_mb(self):
        return self.cost.peak_pss / 2**20


def save(run, path):
    with path.open("a") as file:
        print(json.dumps(attrs.asdict(run)), file=file)


def load(path):
    rows = map(json.loads, path.read_text().splitlines())
    return [Run(**row | {"cost": Cost(**row["cost"])}) for row in rows]


def run_rounds(name, drivers, *, pages, rounds, browser, machine):
    """Yield a Run for each driver in each round. Another driver goes first each time."""
    scenario = SCENARIOS[name]
    with scenario.open_site() as site:

        def crawl(driver, urls, read):
            return _crawl(driver, urls, read, scenario, site.selector, browser)

        if scenario.whole_text:
            expected = _reference(crawl, site, pages)
            read = text_of
        else:
            expected = site.pages(pages)

            def read(url, html):
                return expected[url] if expected[url] in html else ""

        urls = list(expected)
        for driver in drivers:  # uncounted: it brings the driver's files into the page cache
            crawl(driver, urls[:1], read)
        for turn in range(rounds):
            first = turn % len(drivers)
            for driver in drivers[first:] + drivers[:first]:
                cost, found = crawl(driver, urls, read)
                wrong = [url for url in urls if found.get(url) != expected[url]]
                for url in wrong[:3]:
                    _tell_difference(driver, url, expected[url], found.get(url, ""))
                yield Run(name, driver, len(urls), len(urls) - len(wrong), cost, machine)


def text_of(url, html):
    """The title and text, from the HTML alone, which is all that every driver gives."""
    page = trawl.Page(
        url=url, headers={"content-type": "text/html"}, body=html.encode(), encoding="utf-8"
    )
    return f"{page.title}\n{page.text}"


def _reference(crawl, site, pages):
    urls = list(site.pages(pages))
    _, texts = crawl(REFERENCE, urls, text_of)
    # Pages that were read while they loaded would look alike, and any driver could match them.
    if len(set(texts.values())) < len(urls):
        raise RuntimeError(f"{REFERENCE} did not give each page a text of its own.")
    return {url: texts[url] for url in urls}


def _crawl(driver, urls, read, scenario, selector, browser):
    """The cost, and `read(url, html)` for each page that the driver wrote."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        task = Task(
            scenario, Path(folder, "urls.txt"), Path(folder, "out.jsonl"), browser, selector
        )
        task.urls.write_text("".join(f"{url}\n" for url in urls))
        cost = measure(DRIVERS[driver].command(task), cwd=folder, log=log)
        asked = set(urls)
        found = {url: read(url, html) for url, html in _pages(task.output) if url in asked}
        if cost.status or len(found) < len(urls):
            log.seek(0)
            print(f"{driver} fell short (exit {cost.status}):", log.read()[-2000:], file=sys.stderr)
        return cost, found


def _pages(output):
    # A driver that died has left no file, or half a line.
    with suppress(FileNotFoundError, json.JSONDecodeError), output.open("rb") as lines:
        for record in map(json.loads, lines):
            if record["html"]:
                yield record["url"], record["html"]


def _tell_difference(driver, url, expected, found):
    lines = difflib.unified_diff(expected.splitlines(), found.splitlines(), n=0)
    changes = [line[:80] for line in lines if not line.startswith(("---", "+++", "@@"))]
    print(f"{driver} got {url} wrong: {changes[:6]}", file=sys.stderr)
