"""The control plane of a large fleet: `python -m tests.benchmarks.fleet_simulation`.

Real `trawl worker` processes share a real PostgreSQL. Only the backend is a stand-in.
"""

import collections
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import attrs
import click
import psutil
import psycopg

from tests.benchmarks.fleet_stand_in import busy_sessions
from tests.cli.running import TRAWL
from tests.postgres import open_cluster

SESSIONS_GOAL = 10_000
RATE_GOAL = 1_800
PLACES = 16_000  # that --per-host allows, over all hosts
SLICE = 30.0
JOB = "simulation"
# Commits are durable. All else is PostgreSQL's default.
SERVER = {"max_connections": 300, "shared_buffers": "2GB", "max_wal_size": "8GB"}

_COUNTERS = f"""SELECT
    (SELECT coalesce(sum(count), 0) FROM trawl_{JOB}.tally WHERE name LIKE '#ending ok %'),
    (SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()),
    pg_current_wal_lsn() - '0/0'"""


@attrs.frozen
class Reading:
    at: float
    pages: int
    transactions: int
    wal: int
    cpu: collections.Counter  # seconds, by who spent them


class Meter:
    def __init__(self, cluster, workers, busy):
        self._database = psycopg.connect(cluster.url, autocommit=True)
        self._server = psutil.Process(cluster.process.pid)
        self._workers = workers
        self._busy = busy

    def ask(self, sql):
        return self._database.execute(sql).fetchall()

    def read(self):
        cpu = collections.Counter({"PostgreSQL": sum(self._server.cpu_times()[:4])})
        for backend in self._server.children():
            with suppress(psutil.NoSuchProcess):
                cpu["PostgreSQL"] += sum(backend.cpu_times()[:2])
        for worker in self._workers:
            process = psutil.Process(worker.pid)
            [loop] = [sum(thread[1:]) for thread in process.threads() if thread.id == worker.pid]
            cpu["Workers: the engine's loop"] += loop
            cpu["Workers: the store's threads"] += sum(process.cpu_times()[:2]) - loop
        cpu["Idle"] = sum(psutil.cpu_times()[3:5])
        return Reading(time.monotonic(), *map(int, self.ask(_COUNTERS)[0]), cpu)

    def watch(self, seconds):
        """The number of busy sessions, ten times a second."""
        seen, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            seen.append(sum(self._busy))
            time.sleep(0.1)
        if any(worker.poll() is not None for worker in self._workers):
            raise click.ClickException("A worker has ended.")
        return seen


def _install_stand_in(folder):
    """Returns the environment in which trawl finds it."""
    (package := folder / "stand_in-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: stand-in\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[trawl.backends]\nstand-in = tests.benchmarks.fleet_stand_in:open_stand_in\n"
    )
    path = os.pathsep.join(map(str, [folder, Path(__file__).parents[2]]))
    return os.environ | {"PYTHONPATH": path, "STAND_IN_FILE": str(folder / "busy")}


def _submit(job, folder, environ, urls, hosts):
    with (folder / "urls.txt").open("w") as file:
        for n in range(urls):
            host = n % hosts
            file.write(f"http://127.1.{host // 250}.{host % 250 + 1}/products/{n}\n")
    began = time.monotonic()
    flags = ["--backend", "stand-in", "--per-host", str(math.ceil(PLACES / hosts)), "--job", job]
    command = [*TRAWL, "crawl", folder / "urls.txt", *flags, "--submit"]
    subprocess.run(command, env=environ, check=True, capture_output=True)
    click.echo(f"{urls:,} URLs were queued in {time.monotonic() - began:.0f} s.")


def _report(meter, readings, busy):
    first, last = readings[0], readings[-1]
    pages, seconds = last.pages - first.pages, last.at - first.at
    click.echo(
        f"\n{pages:,} pages in {seconds:.0f} s: {pages / seconds:,.0f} a second. Sessions at once: "
        f"{statistics.mean(busy):,.0f} on average, {max(busy):,} at most.\n"
        f"{(last.transactions - first.transactions) / seconds:,.0f} transactions a second, and "
        f"{(last.wal - first.wal) / pages:,.0f} bytes of write-ahead log a page.\n\n"
        "| CPU | ms a page | Cores |\n|---|--:|--:|"
    )
    for who in last.cpu:
        spent = last.cpu[who] - first.cpu[who]
        click.echo(f"| {who} | {1000 * spent / pages:.2f} | {spent / seconds:.2f} |")
    click.echo("\n| Table | Rows | Bytes a row, with indexes |\n|---|--:|--:|")
    for table in ("seen", "task", "result", "host"):
        name = f"trawl_{JOB}.{table}"
        [(rows, size)] = meter.ask(f"SELECT count(*), pg_total_relation_size('{name}') FROM {name}")
        click.echo(f"| {table} | {rows:,} | {size / max(rows, 1):,.0f} |")
    return pages / seconds


@click.command(context_settings={"show_default": True})
@click.option("--workers", type=click.IntRange(1, 250), default=2)
@click.option("--sessions", type=click.IntRange(1), default=5_200, help="Of each worker.")
@click.option("--urls", type=click.IntRange(1), default=1_000_000)
@click.option("--hosts", type=click.IntRange(1, 60_000), default=2_000)
@click.option("--warm-up", type=float, default=30.0, help="Seconds, once every worker has a page.")
@click.option("--seconds", type=click.FloatRange(1), default=300.0)
def main(workers, sessions, urls, hosts, warm_up, seconds):
    """Exits with 1 if a goal is missed."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = stack.enter_context(open_cluster(**SERVER))
        job, environ = cluster.job(JOB), _install_stand_in(folder)
        _submit(job, folder, environ, urls, hosts)
        (folder / "busy").write_bytes(bytes(4 * workers))
        running, counts = [], busy_sessions(folder / "busy")
        for index in range(workers):
            command = [*TRAWL, "worker", job, "--concurrency", str(sessions)]
            own = environ | {"STAND_IN_INDEX": str(index)}
            running.append(stack.enter_context(subprocess.Popen(command, env=own)))
            stack.callback(running[-1].kill)
        meter = Meter(cluster, running, counts)
        while not all(counts):
            meter.watch(1)
        meter.watch(warm_up)

        click.echo("\n| Until | Pages a second | Sessions at once |\n|--:|--:|--:|")
        readings, busy = [meter.read()], []
        while (left := seconds - (readings[-1].at - readings[0].at)) > 0:
            busy += (seen := meter.watch(min(SLICE, left)))
            readings.append(now := meter.read())
            rate = (now.pages - readings[-2].pages) / (now.at - readings[-2].at)
            until = now.at - readings[0].at
            click.echo(f"| {until:.0f} s | {rate:,.0f} | {statistics.mean(seen):,.0f} |")
        for worker in running:
            worker.kill()
        rate = _report(meter, readings, busy)
    goals = {
        f"{SESSIONS_GOAL:,} sessions at once": max(busy) >= SESSIONS_GOAL,
        f"{RATE_GOAL:,} pages a second": rate >= RATE_GOAL,
    }
    for goal, met in goals.items():
        click.echo(f"{'Met' if met else 'Missed'}: {goal}")
    sys.exit(0 if all(goals.values()) else 1)


if __name__ == "__main__":
    main()
