"""How well a plan predicts a crawl: python -m tests.benchmarks.prediction

`trawl plan --measure` samples the React shop. Then a crawl ten times as long runs at another
concurrency, and is measured from outside, with its start-up.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import attrs

from tests.benchmarks.meter import measure
from tests.sites.react import open_react_shop

TRAWL = (sys.executable, "-m", "trawl")
SAMPLE_PAGES = 200
CRAWL_PAGES = 10 * SAMPLE_PAGES
TOLERANCE = 0.25


@attrs.frozen
class Site:
    kind: str
    sample_sessions: int
    crawl_sessions: int


SITES = {"cpu-bound": Site("catalogue", 4, 8), "latency-bound": Site("slow", 16, 48)}


def flags(shop, sessions):
    return [
        "-c",
        str(sessions),
        "--per-host",
        str(sessions),
        "--wait",
        "domcontentloaded",
        "--wait-for",
        shop.selector,
    ]


def plan(site, shop, folder):
    command = [*TRAWL, "plan", "--measure", "urls.txt", *flags(shop, site.sample_sessions)]
    command += ["--sessions", str(site.crawl_sessions), "--json"]
    planned = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    return json.loads(planned.stdout)


def crawl(site, shop, folder, proofs):
    command = [*TRAWL, "crawl", "urls.txt", "-o", "pages.jsonl", *flags(shop, site.crawl_sessions)]
    with (folder / "log").open("w") as log:
        cost = measure(command, cwd=folder, log=log)
    if cost.status:
        raise SystemExit((folder / "log").read_text())
    with (folder / "pages.jsonl").open() as lines:
        proven = sum(proofs[page["url"]] in page["html"] for page in map(json.loads, lines))
    if proven != len(proofs):
        raise SystemExit(f"Only {proven} of {len(proofs)} pages were rendered.")
    return {"pages_per_second": proven / cost.seconds, "peak_ram_mb": cost.peak_pss / 2**20}


def compare(name):
    """Print the plan's inputs and each prediction, and return the errors."""
    site = SITES[name]
    with open_react_shop(site.kind) as shop, tempfile.TemporaryDirectory() as folder:
        proofs = shop.pages(CRAWL_PAGES)
        Path(folder, "urls.txt").write_text("\n".join(proofs))
        planned = plan(site, shop, Path(folder))
        actual = crawl(site, shop, Path(folder), proofs)
    print(f"{name}: sampled with -c {site.sample_sessions}, crawled with -c {site.crawl_sessions}")
    for figure, found in planned["inputs"].items():
        if "low" in found:
            print(f"  {figure:21} {found['value']} ({found['low']} to {found['high']})")
    errors = []
    for figure, predicted in planned["forecast"].items():
        errors.append(error := predicted / actual[figure] - 1)
        print(f"  {figure:21} predicted {predicted:.1f}, was {actual[figure]:.1f}: {error:+.0%}")
    return errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--site", choices=SITES, action="append", help="Default: both.")
    errors = [error for name in parser.parse_args().site or SITES for error in compare(name)]
    if max(map(abs, errors)) > TOLERANCE:
        raise SystemExit(f"A prediction is off by more than {TOLERANCE:.0%}.")


if __name__ == "__main__":
    main()
