"""The long chaos run: `python -m tests.benchmarks.chaos --pages 10000 --faults 100`."""

import functools
import sys

import click
import trio

from tests.chaos import run_chaos


@click.command(context_settings={"show_default": True})
@click.option("--pages", default=10_000, type=click.IntRange(10))
@click.option("--faults", default=100, type=click.IntRange(0))
@click.option("--seed", default=1)
def main(**options):
    """Crawl under faults, and check that each URL ends with one right record."""
    report = trio.run(functools.partial(run_chaos, **options))
    kinds = ", ".join(f"{count} × {fault}" for fault, count in sorted(report.faults.items()))
    print(f"{report.right:,} of {report.pages:,} records right, in {report.seconds:.0f} s")
    print(f"{report.faults.total()} faults: {kinds}")
    print(f"{report.fetches - report.pages:,} fetches were repeats")
    print("\n".join(report.problems) or "No torn line, and no process or profile left")
    sys.exit(bool(report.problems))


if __name__ == "__main__":
    main()
