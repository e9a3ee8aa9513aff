"""Statistics and a job's status, as text and as JSON. JSON keys are public: only add to them."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

import attrs
import click

from trawl._api.outputs import Written
from trawl._api.status import Status, WorkerStatus
from trawl._cli.terminal import COLOURS, has_colour
from trawl._content.text import printable, shorten
from trawl._model.result import Outcome
from trawl._model.statistics import (
    BILLED,
    NOT_REACHED,
    OVER_CAP,
    SITEMAPS_FAILED,
    TOO_DEEP,
    CrawlStatistics,
    JobStatistics,
    PoolStatistics,
    describe_partial_lists,
)
from trawl._outputs.record import as_text
from trawl._report.formatting import count, duration

_PAST_WORKERS = 5  # how many of the workers that have left are listed
_TALLIES = {
    "earlier": {NOT_REACHED: "not reached, and not known to be gone"},
    "sitemaps": {"sitemaps": "read", SITEMAPS_FAILED: "not read"},
    "links left": {
        "out_of_scope": "out of scope",
        TOO_DEEP: "too deep",
        OVER_CAP: "over the cap",
        "nofollow": "nofollow",
        "sign_out": "sign-out",
        "consent": "consent",
        "endless": "endless",
        "invalid": "invalid",
    },
}


def _row(label: str, text: str, colour: str | None = None) -> str:
    return f"  {click.style(f'{label:<11}', fg=colour)}{text}"


def job_rows(job: JobStatistics) -> list[str]:
    rows = []
    for outcome, total in job.outcomes.items():
        reasons = [
            (n, why) for (ending, why), n in job.endings.items() if ending is outcome and why
        ]
        detail = ", ".join(f"{n:,} {why}" for n, why in sorted(reasons, reverse=True))
        if outcome is Outcome.OK and job.not_found:
            detail = f"{job.not_found:,} not found: status 404 or 410"
        if total:
            rows.append(
                _row(outcome, f"{total:,}" + (detail and f"  ({detail})"), COLOURS[outcome])
            )
    if job.copies:
        rows.append(
            _row("copies", f"{job.copies:,}  (another URL gave the page: see duplicate_of)")
        )
    if job.pending:
        rows.append(_row("pending", f"{job.pending:,}"))
    if job.warnings:
        kinds = ", ".join(f"{n:,} {kind}" for kind, n in job.warnings.items())
        rows.append(_row("warnings", kinds, "yellow"))
    if any(job.changes.values()):
        changes = ", ".join(f"{n:,} {change}" for change, n in job.changes.items())
        rows.append(
            _row("changes", changes + (f"  (pass {job.pass_number:,})" * bool(job.pass_number)))
        )
    for label, words in _TALLIES.items():
        if counts := [
            f"{job.tally[key]:,} {word}" for key, word in words.items() if key in job.tally
        ]:
            rows.append(_row(label, ", ".join(counts)))
    return rows


def _pool(pool: PoolStatistics) -> str:
    reasons = ", ".join(f"{n:,} {why}" for why, n in pool.recycled.items())
    return (
        f"ceiling {pool.ceiling}, peak {pool.peak_in_use}, created {pool.created:,}, "
        f"recycled {sum(pool.recycled.values()):,}{reasons and f' ({reasons})'}, "
        f"utilisation {pool.utilization:.0%}"
    )


def _served_rows(served: Mapping[tuple[str, str], int]) -> Iterator[str]:
    for backend in ("http", "local", "managed"):
        reasons = [(n, why) for (name, why), n in served.items() if name == backend]
        if reasons:
            detail = ", ".join(f"{n:,} {why}" for n, why in sorted(reasons, reverse=True))
            yield _row(backend, f"{count(sum(n for n, _ in reasons), 'page')}  ({detail})")


def crawl_rows(crawl: CrawlStatistics, *, resumed: bool, shared: bool = False) -> list[str]:
    done, renderer = crawl.done - crawl.done_before, crawl.renderer
    rate = done / crawl.elapsed if crawl.elapsed else 0.0
    headline = f"{count(done, 'URL')} in {duration(crawl.elapsed)} ({rate:,.1f} a second)"
    if crawl.done_before:
        headline += f"; with {'other workers' if shared else 'earlier runs'}, {crawl.done:,}"
    rows = [click.style(headline, bold=True), *job_rows(crawl)]
    if crawl.duplicates and not resumed:
        rows.append(_row("duplicates", f"{crawl.duplicates:,}"))
    if crawl.retries:
        rows.append(_row("retries", f"{crawl.retries:,}"))
    rows += _served_rows(renderer.served)
    if renderer.pool is not None:
        rows.append(_row("pool", _pool(renderer.pool)))
    cap = renderer.max_billed_calls
    if renderer.billed_calls or renderer.free_calls or cap is not None:
        calls = f"{renderer.billed_calls:,} billed, {renderer.free_calls:,} free"
        if cap is not None:
            calls += f"; the job has used {crawl.tally.get(BILLED, 0):,} of {cap:,}"
        rows.append(_row("API calls", calls))
    return rows


def output_lines(written: Written) -> list[str]:
    lines = []
    if written.unmatched_select is not None:
        lines.append(f"The selector {written.unmatched_select} of --select matched on no page.")
    if written.items is not None:
        lines.append(f"Wrote {count(written.items, 'item')}.")
    if written.unwritten_items:
        emitted = count(written.unwritten_items, "item")
        lines.append(f"Plugins emitted {emitted} at the end, which only --items FILE writes:")
        lines += [shorten(f"  {as_text(row)}", 200) for row in written.first_unwritten]
    if written.damaged:
        lines.append(
            f"{count(written.damaged, 'page')} could not be read from the job, and "
            "failed as `damaged`."
        )
    if written.failed:
        lines.append(f"{count(written.failed, 'page')} could not be written, and failed.")
    if written.uncompared:
        lines.append(
            f"{count(written.uncompared, 'page')} could not be compared: the earlier job's copy "
            "is damaged."
        )
    return [printable(line) for line in lines]


def job_fields(job: JobStatistics) -> dict[str, object]:
    by_count = sorted(job.endings.items(), key=lambda ending: -ending[1])
    return {
        "done": job.done,
        "pending": job.pending,
        "outcomes": dict(job.outcomes),
        "reasons": [
            {"outcome": outcome, "reason": reason, "count": count}
            for (outcome, reason), count in by_count
            if reason and count
        ],
        "warnings": dict(job.warnings),
        "not_found": job.not_found,
        "copies": job.copies,
        "changes": dict(job.changes),
        "pass": job.pass_number or None,
        "billed_calls": job.tally.get(BILLED, 0),
    }


def run_fields(crawl: CrawlStatistics) -> dict[str, object]:
    done, pool = crawl.done - crawl.done_before, crawl.renderer.pool
    return {
        "done": done,
        "elapsed": round(crawl.elapsed, 3),
        "rate": round(done / crawl.elapsed, 3) if crawl.elapsed else 0.0,
        "retries": crawl.retries,
        "duplicates": crawl.duplicates,
        "billed_calls": crawl.renderer.billed_calls,
        "free_calls": crawl.renderer.free_calls,
        "pool": pool and attrs.asdict(pool),
    }


@contextmanager
def open_status_display(*, as_json: bool, watch: bool) -> Iterator[Callable[[Status], None]]:
    if as_json or not (watch and sys.stdout.isatty()):
        yield lambda status: _echo(_status_json(status) if as_json else _status_text(status))
        return
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False) as live:
        yield lambda status: live.update(Text.from_ansi(_status_text(status)), refresh=True)


def _echo(text: str) -> None:
    click.echo(text, color=has_colour(sys.stdout.isatty()))


def _status_text(status: Status) -> str:
    job = status.statistics
    total = count(job.done + job.pending, "URL")
    headline = f"{printable(status.name)}: {status.state}, {job.done:,} of {total} done"
    lines = [click.style(headline, bold=True), *job_rows(job)]
    if billed := job.tally.get(BILLED):
        lines.append(_row("API calls", f"{billed:,} billed"))
    if status.rate:
        left = duration(job.pending / status.rate)
        lines.append(_row("rate", f"{status.rate:,.1f} a second, {left} left"))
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


def _status_json(status: Status) -> str:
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
