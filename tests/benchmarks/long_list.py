"""What a long list costs `trawl crawl`: `python -m tests.benchmarks.long_list`."""

import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import attrs
import click
import trio

from trawl._model.nurseries import open_background
from trawl.testing._server import Reply, serve

FIRST_PAGE_GOAL = 3.0
MEMORY_GOAL = 200e6
SCALING_GOAL = 1.25  # the time for each URL of the long list, over that of the short one


@attrs.frozen
class Figures:
    first_record: float
    loaded: float
    peak_memory: int


async def _page(incoming):
    return Reply("<title>A page</title><link rel=icon href=data:,>")


def _queued(job):
    """How many URLs the job has taken in. Counting its rows would slow the crawl down."""
    with closing(sqlite3.connect(f"{job.as_uri()}?mode=ro", uri=True)) as database:
        [(count,)] = database.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = 'queue'")
    return count or 0


def _peak_memory(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


async def measure(count, folder):
    urls, output, job, log = (folder / name for name in ("urls.txt", "out.jsonl", "job", "log"))
    command = [sys.executable, "-m", "trawl", "crawl", urls, "-o", output, "--job", job]

    async def seconds_until(condition):
        while not condition():
            if crawl.returncode is not None:
                raise click.ClickException(f"The crawl ended early:\n{log.read_text()}")
            await trio.sleep(0.02)
        return trio.current_time() - began

    async def run(task_status):
        with log.open("w") as errors:
            await trio.run_process(
                command,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                check=False,
                task_status=task_status,
            )

    async with serve(_page) as base, open_background() as nursery:
        with urls.open("w") as file:
            file.writelines(f"{base}/products/{n}\n" for n in range(count))
        began = trio.current_time()
        crawl = await nursery.start(run)
        first_record = await seconds_until(lambda: output.exists() and output.stat().st_size)
        loaded = await seconds_until(lambda: _queued(job) >= count)
        return Figures(first_record, loaded, _peak_memory(crawl.pid))


@click.command(context_settings={"show_default": True})
@click.option("--urls", type=click.IntRange(100_000), default=1_000_000)
def main(urls):
    """Crawl a list, and a tenth of it, until each is in its job. Exits with 1 if a goal is missed.

    Times include start-up. Memory is the peak resident size of the Python process alone.
    """
    click.echo("| URLs | First record | Whole list in the job | Peak memory |\n|--:|--:|--:|--:|")
    runs = []
    for count in (urls // 10, urls):
        with tempfile.TemporaryDirectory() as folder:
            runs.append(run := trio.run(measure, count, Path(folder)))
        click.echo(
            f"| {count:,} | {run.first_record:.1f} s | {run.loaded:.1f} s "
            f"| {run.peak_memory / 1e6:.0f} MB |"
        )
    short, long = runs
    goals = {
        f"first page within {FIRST_PAGE_GOAL:g} s": long.first_record <= FIRST_PAGE_GOAL,
        f"under {MEMORY_GOAL / 1e6:g} MB": long.peak_memory < MEMORY_GOAL,
        "a tenth in a tenth of the time": long.loaded <= 10 * short.loaded * SCALING_GOAL,
    }
    for goal, met in goals.items():
        click.echo(f"{'Met' if met else 'Missed'}: {goal}")
    sys.exit(0 if all(goals.values()) else 1)


if __name__ == "__main__":
    main()
