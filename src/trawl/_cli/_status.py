"""A job's status in words, and as JSON."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

import click

from trawl._api.status import Status, WorkerStatus
from trawl._cli._json import job_fields
from trawl._cli._summary import count, duration, job_rows, row
from trawl._cli._terminal import has_colour
from trawl._content.text import printable
from trawl._model.statistics import BILLED, describe_partial_lists

_PAST_WORKERS = 5


@contextmanager
def open_display(*, as_json: bool, watch: bool) -> Iterator[Callable[[Status], None]]:
    if as_json or not (watch and sys.stdout.isatty()):
        yield lambda status: _print(_as_json(status) if as_json else _in_words(status))
        return
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as live:
        yield lambda status: live.update(Text.from_ansi(_in_words(status)), refresh=True)


def _print(text: str) -> None:
    click.echo(text, color=has_colour(sys.stdout.isatty()))


def _in_words(status: Status) -> str:
    job = status.statistics
    total = count(job.done + job.pending, "URL")
    headline = f"{printable(status.name)}: {status.state}, {job.done:,} of {total} done"
    lines = [click.style(headline, bold=True), *job_rows(job)]
    if billed := job.tally.get(BILLED):
        lines.append(row("API calls", f"{billed:,} billed"))
    if status.rate:
        left = duration(job.pending / status.rate)
        lines.append(row("rate", f"{status.rate:,.1f} a second, {left} left"))
    if status.workers:
        lines += ["", *_worker_rows(status.workers)]
    if job.partial_lists and not status.running:
        lines += ["", describe_partial_lists(job)]
    if status.retryable and not status.running:
        lines += ["", f"`trawl retry` would try {count(status.retryable, 'URL')} again."]
    return "\n".join(lines)


def _worker_rows(workers: Sequence[WorkerStatus]) -> Iterator[str]:
    past = sorted((w for w in workers if w.state != "working"), key=lambda w: w.silent_for)
    shown = [w for w in workers if w.state == "working"] + past[:_PAST_WORKERS]
    table = [("worker", "state", "sessions", "done", "a second", "last seen")] + [
        (
            printable(worker.name),
            worker.state,
            f"{worker.sessions:,}/{worker.ceiling:,}",
            f"{worker.done:,}",
            f"{worker.rate:,.1f}",
            f"{duration(worker.silent_for)} ago",
        )
        for worker in shown
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for number, cells in enumerate(table):
        columns = zip(cells, "<<>>>>", widths, strict=True)
        line = "".join(f"  {cell:{side}{width}}" for cell, side, width in columns)
        yield click.style(line, dim=not number)
    if hidden := len(workers) - len(shown):
        yield f"  and {count(hidden, 'earlier worker')}"


def _as_json(status: Status) -> str:
    workers = [
        {
            "name": worker.name,
            "state": worker.state,
            "sessions": worker.sessions,
            "ceiling": worker.ceiling,
            "done": worker.done,
            "rate": round(worker.rate, 3),
            "last_seen": f"{datetime.fromtimestamp(worker.last_seen, UTC):%Y-%m-%dT%H:%M:%SZ}",
        }
        for worker in status.workers
    ]
    return json.dumps(
        {"job": status.name, "state": status.state}
        | job_fields(status.statistics)
        | {"retryable": status.retryable, "rate": round(status.rate, 3), "workers": workers}
    )
