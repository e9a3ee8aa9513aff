"""How well a plan predicts a crawl: python -m tests.benchmarks.prediction

`trawl plan --measure` samples a site. Then a longer crawl runs, and is measured from outside, with
its start-up.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import attrs

from tests.benchmarks.meter import measure
from tests.sites.heavy import open_mui
from tests.sites.react import open_react_shop

TRAWL = (sys.executable, "-m", "trawl")
TOLERANCES = {"pages_per_second": 0.2, "peak_ram_mb": 0.25}
EARLY_READ = ("--wait", "domcontentloaded", "--wait-for", "#proof")
AUTO = ("--backend", "auto")


@attrs.frozen
class Site:
    open_urls: Callable
    sample_sessions: int
    crawl_sessions: int
    flags: tuple[str, ...]


@contextmanager
def shop_urls(kind, count):
    with open_react_shop(kind) as shop:
        yield list(shop.pages(count))


@contextmanager
def app_urls():
    with open_mui() as app:
        yield app.urls(1000)


SITES = {
    "cpu-bound": Site(partial(shop_urls, "catalogue", 2000), 4, 8, EARLY_READ),
    "latency-bound": Site(partial(shop_urls, "slow", 2000), 16, 48, EARLY_READ),
    "auto-app": Site(app_urls, 4, 4, AUTO),
    "auto-static": Site(partial(shop_urls, "static", 20_000), 4, 4, AUTO),
}


def flags(site, sessions):
    return ["-c", str(sessions), "--per-host", str(sessions), *site.flags]


def plan(site, folder):
    command = [*TRAWL, "plan", "--measure", "urls.txt", *flags(site, site.sample_sessions)]
    command += ["--sessions", str(site.crawl_sessions), "--json"]
    planned = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    return json.loads(planned.stdout)


def crawl(site, folder, count):
    command = [*TRAWL, "crawl", "urls.txt", "-o", "pages.jsonl", *flags(site, site.crawl_sessions)]
    with (folder / "log").open("w") as log:
        cost = measure(command, cwd=folder, log=log)
    if cost.status:  # as for any page that is not `ok`
        raise SystemExit((folder / "log").read_text())
    return {"pages_per_second": count / cost.seconds, "peak_ram_mb": cost.peak_pss / 2**20}


def compare(name):
    """Print the plan's inputs and each prediction, and return whether all are close enough."""
    site = SITES[name]
    with site.open_urls() as urls, tempfile.TemporaryDirectory() as folder:
        Path(folder, "urls.txt").write_text("\n".join(urls))
        planned = plan(site, Path(folder))
        actual = crawl(site, Path(folder), len(urls))
    print(f"{name}: sampled with -c {site.sample_sessions}, crawled with -c {site.crawl_sessions}")
    for figure, found in planned["inputs"].items():
        if "low" in found:
            print(f"  {figure:21} {found['value']} ({found['low']} to {found['high']})")
    errors = {}
    for figure, predicted in planned["forecast"].items():
        errors[figure] = error = predicted / actual[figure] - 1
        print(f"  {figure:21} predicted {predicted:.1f}, was {actual[figure]:.1f}: {error:+.0%}")
    return all(abs(error) <= TOLERANCES[figure] for figure, error in errors.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--site", choices=SITES, action="append", help="Default: all.")
    are_close = [compare(name) for name in parser.parse_args().site or SITES]
    if not all(are_close):
        raise SystemExit("A prediction is too far off.")


if __name__ == "__main__":
    main()
