"""Whether a long crawl slows down or swells: `python -m tests.benchmarks.endurance`."""

import json
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from statistics import mean

import click

from tests.benchmarks.meter import measure
from tests.sites.react import open_react_shop

GOAL = 0.1  # how far the last fifth may be from the second


def _crawl(pages, folder):
    """Its cost, and when each page with its proof was fetched."""
    with open_react_shop() as shop, (folder / "log").open("w") as log:
        proofs = shop.pages(pages)
        (folder / "urls.txt").write_text("\n".join(proofs))
        command = [sys.executable, "-m", "trawl", "crawl", "urls.txt", "-o", "pages.jsonl"]
        flags = ["-c", 6, "--per-host", 6]
        flags += ["--wait", "domcontentloaded", "--wait-for", shop.selector]
        cost = measure([*command, *flags], cwd=folder, log=log)
    with (folder / "pages.jsonl").open() as lines:
        proven = (r for r in map(json.loads, lines) if proofs[r["url"]] in (r["html"] or ""))
        times = sorted(datetime.fromisoformat(r["fetched_at"]).timestamp() for r in proven)
    if len(times) < pages:
        raise click.ClickException(f"Pages are missing:\n{(folder / 'log').read_text()}")
    return cost, times


@click.command(context_settings={"show_default": True})
@click.option("--pages", type=click.IntRange(1000), default=10_000)
def main(pages):
    """Crawl the React shop, and compare fifths. Exits with 1 if the goal is missed."""
    with tempfile.TemporaryDirectory() as folder:
        cost, times = _crawl(pages, Path(folder))
    click.echo("| Fifth | Pages/s | Mean PSS, MB |\n|---|--:|--:|")
    size, fifths = pages // 5, []
    for number in range(5):
        first, *_, last = times[number * size : (number + 1) * size]
        memory = mean(pss for at, pss in cost.pss if first <= at <= last) / 2**20
        fifths.append(((size - 1) / (last - first), memory))
        click.echo(f"| {number + 1} | {fifths[-1][0]:.1f} | {memory:.0f} |")
    rate, memory = (last / second - 1 for second, last in zip(fifths[1], fifths[4], strict=True))
    click.echo(f"\nThe last fifth against the second: rate {rate:+.1%}, memory {memory:+.1%}.")
    if max(abs(rate), abs(memory)) > GOAL:
        raise click.ClickException("The goal was missed.")


if __name__ == "__main__":
    main()
