"""Statistics in words."""

from collections.abc import Iterator, Mapping

import click

from trawl._cli._terminal import COLOURS
from trawl._model.result import Change
from trawl._model.statistics import (
    BILLED,
    SITEMAPS_FAILED,
    CrawlStatistics,
    JobStatistics,
    PoolStatistics,
)
from trawl._report.formatting import count as count
from trawl._report.formatting import duration as duration

_TALLIES = {
    "changes": {f"change:{change}": change.value for change in Change},
    "sitemaps": {"sitemaps": "read", SITEMAPS_FAILED: "not read"},
    "links left": {
        "out_of_scope": "out of scope",
        "too_deep": "too deep",
        "over_cap": "over the cap",
        "nofollow": "nofollow",
        "endless": "endless",
        "invalid": "invalid",
    },
}


def row(label: str, text: str, colour: str | None = None) -> str:
    return f"  {click.style(f'{label:<11}', fg=colour)}{text}"


def job_rows(job: JobStatistics) -> list[str]:
    rows = []
    for outcome, total in job.outcomes.items():
        reasons = [
            (n, why) for (ending, why), n in job.endings.items() if ending is outcome and why
        ]
        detail = ", ".join(f"{n:,} {why}" for n, why in sorted(reasons, reverse=True))
        if total:
            rows.append(row(outcome, f"{total:,}" + (detail and f"  ({detail})"), COLOURS[outcome]))
    if job.pending:
        rows.append(row("pending", f"{job.pending:,}"))
    for label, words in _TALLIES.items():
        if counts := [
            f"{job.tally[key]:,} {word}" for key, word in words.items() if key in job.tally
        ]:
            rows.append(row(label, ", ".join(counts)))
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
            yield row(backend, f"{count(sum(n for n, _ in reasons), 'page')}  ({detail})")


def crawl_rows(crawl: CrawlStatistics, *, resumed: bool, shared: bool = False) -> list[str]:
    done, renderer = crawl.done - crawl.done_before, crawl.renderer
    rate = done / crawl.elapsed if crawl.elapsed else 0.0
    headline = f"{count(done, 'URL')} in {duration(crawl.elapsed)} ({rate:,.1f} a second)"
    if crawl.done_before:
        headline += f"; with {'other workers' if shared else 'earlier runs'}, {crawl.done:,}"
    rows = [click.style(headline, bold=True), *job_rows(crawl)]
    if crawl.duplicates and not resumed:
        rows.append(row("duplicates", f"{crawl.duplicates:,}"))
    if crawl.retries:
        rows.append(row("retries", f"{crawl.retries:,}"))
    rows += _served_rows(renderer.served)
    if renderer.pool is not None:
        rows.append(row("pool", _pool(renderer.pool)))
    cap = renderer.max_billed_calls
    if renderer.billed_calls or renderer.free_calls or cap is not None:
        calls = f"{renderer.billed_calls:,} billed, {renderer.free_calls:,} free"
        if cap is not None:
            calls += f"; the job has used {crawl.tally.get(BILLED, 0):,} of {cap:,}"
        rows.append(row("API calls", calls))
    return rows
