"""Running the drivers in turn, and counting the pages that they really rendered."""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from statistics import median

import attrs

from tests.benchmarks.drivers import DRIVERS, Task
from tests.benchmarks.meter import Cost, measure


@attrs.frozen
class Run:
    driver: str
    asked: int
    proven: int
    cost: Cost

    @property
    def pages_a_second(self):
        return self.proven / self.cost.seconds

    @property
    def cpu_ms_a_page(self):
        return 1000 * self.cost.cpu_seconds / max(self.proven, 1)

    @property
    def peak_mb(self):
        return self.cost.peak_pss / 2**20


def run_rounds(scenario, drivers, *, rounds, browser):
    """Yield a Run for each driver in each round. Another driver goes first each time."""
    with scenario.open_site() as site:
        for driver in drivers:  # uncounted: it brings the driver's files into the page cache
            _run(driver, attrs.evolve(scenario, pages=1), site, browser)
        for turn in range(rounds):
            first = turn % len(drivers)
            for driver in drivers[first:] + drivers[:first]:
                yield _run(driver, scenario, site, browser)


def median_rates(runs):
    """Each driver's median of pages a second."""
    drivers = dict.fromkeys(run.driver for run in runs)
    return {name: median(r.pages_a_second for r in runs if r.driver == name) for name in drivers}


def _run(driver, scenario, site, browser):
    proofs = site.pages(scenario.pages)
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        urls, output = Path(folder, "urls.txt"), Path(folder, "out.jsonl")
        urls.write_text("".join(f"{url}\n" for url in proofs))
        command = DRIVERS[driver].command(Task(scenario, urls, output, browser, site.selector))
        cost = measure(command, cwd=folder, log=log)
        run = Run(driver, len(proofs), len(_proven(output, proofs)), cost)
        if cost.status or run.proven < run.asked:
            log.seek(0)
            print(f"{driver} fell short (exit {cost.status}):", log.read()[-2000:], file=sys.stderr)
        return run


def _proven(output, proofs):
    proven = set()
    # A driver that died has left no file, or half a line.
    with suppress(FileNotFoundError, json.JSONDecodeError), output.open("rb") as lines:
        for record in map(json.loads, lines):
            if record["url"] in proofs and proofs[record["url"]] in (record["html"] or ""):
                proven.add(record["url"])
    return proven
