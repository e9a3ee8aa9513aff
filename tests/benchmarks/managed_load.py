"""What many managed calls in flight cost: `python -m tests.benchmarks.managed_load`."""

import functools
import os
import resource
import sys
import tempfile
from pathlib import Path
from statistics import median

import attrs
import click
import trio

from tests.benchmarks.meter import measure
from trawl import Page
from trawl.testing._crawlbase import CrawlbaseDouble
from trawl.testing._server import serve

GOAL = 1.5
PAGES, RATE, ROUNDS = 4000, 250, 3
BODY = b"<!doctype html><title>A page</title>" + b"<p>Some words about a product.</p>" * 600


@attrs.define
class Waiter:
    """In the place of the fake API's browser, which could not hold 1,000 pages."""

    seconds: float
    waiting: int = 0
    most: int = 0

    async def visit(self, url, *_, **__):
        self.waiting += 1
        self.most = max(self.most, self.waiting)
        await trio.sleep(self.seconds)
        self.waiting -= 1
        headers = {"content-type": "text/html"}
        return Page(url=url, final_url=url, status=200, headers=headers, body=BODY)


async def _cpu_ms_a_page(calls, folder):
    waiter = Waiter(calls / RATE)
    api = CrawlbaseDouble(visitor=waiter, concurrency=calls)
    (folder / "urls.txt").write_text("".join(f"http://127.0.0.1/{n}\n" for n in range(PAGES)))
    command = [sys.executable, "-m", "trawl", "crawl", "urls.txt", "-o", "pages.jsonl"]
    command += ["--backend", "managed", "--ignore-robots", "--managed-rate", 10 * RATE]
    command += ["-c", calls, "--per-host", calls]
    async with serve(api._answer) as base:
        api.url = f"{base}/"
        os.environ.update(api.environ)
        with (folder / "log").open("w") as log:
            run = functools.partial(measure, command, cwd=folder, log=log)
            cost = await trio.to_thread.run_sync(run)
    if cost.status or len(api.ledger) != PAGES:
        raise click.ClickException(f"The crawl failed:\n{(folder / 'log').read_text()}")
    cpu = 1000 * cost.cpu_seconds / PAGES
    click.echo(f"{waiter.most:,} in flight: {cpu:.2f} ms a page, in {cost.seconds:.0f} s")
    return cpu


@click.command()
def main():
    """Make the same calls 20 and 1,000 at a time. Exits with 1 if the goal is missed."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    costs = {20: [], 1000: []}
    for calls in [*costs] * ROUNDS:
        with tempfile.TemporaryDirectory() as folder:
            costs[calls].append(trio.run(_cpu_ms_a_page, calls, Path(folder)))
    few, many = map(median, costs.values())
    click.echo(f"Medians: {many:.2f} ms against {few:.2f} ms, {many / few:.2f} ×")
    if many > few * GOAL:
        raise click.ClickException("The goal was missed.")


if __name__ == "__main__":
    main()
