"""What the address guard costs on the local backend: python -m tests.benchmarks.guard_cost

The same crawl of the React shop runs as shipped and with no relay, in turns.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.meter import measure
from tests.sites.react import open_react_shop

# There is no switch for this: a session without a network is what --cdp gets.
WITHOUT_THE_RELAY = """
from trawl._backends import local
from trawl._cli import main
open_session = local.open_session
local.open_session = lambda opener, network, **options: open_session(opener, None, **options)
main()
"""
WAYS = {"guard": ("-m", "trawl"), "no relay": ("-c", WITHOUT_THE_RELAY)}


def run(way, shop, options):
    pages = shop.pages(options.pages)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "urls.txt").write_text("\n".join(pages))
        command = [
            *(sys.executable, *WAYS[way], "crawl", "urls.txt", "-o", "pages.jsonl"),
            *("-c", options.concurrency, "--per-host", options.concurrency),
            *("--wait", "domcontentloaded", "--wait-for", shop.selector),
        ]
        with (folder / "log").open("w") as log:
            cost = measure(command, cwd=folder, log=log)
        if cost.status:
            raise SystemExit((folder / "log").read_text())
        records = map(json.loads, (folder / "pages.jsonl").read_text().splitlines())
        if sum(pages[record["url"]] in record["html"] for record in records) != len(pages):
            raise SystemExit(f"With {way}, some pages were not rendered.")
    return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--concurrency", type=int, default=6)
    options = parser.parse_args()
    costs = {way: [] for way in WAYS}
    with open_react_shop() as shop:
        for number in range(options.rounds):
            for way in reversed(WAYS) if number % 2 else WAYS:
                costs[way].append(cost := run(way, shop, options))
                print(f"{way:8} {cost.seconds:6.1f} s {cost.cpu_seconds:6.1f} s of CPU", flush=True)
    for figure in ("cpu_seconds", "seconds"):
        guard, bare = (statistics.median(getattr(c, figure) for c in costs[way]) for way in WAYS)
        print(f"Median {figure}: {guard:.1f} against {bare:.1f}, {guard / bare - 1:+.1%}")


if __name__ == "__main__":
    main()
