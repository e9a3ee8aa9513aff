"""Seeing a run through: signals, display, summary and exit status."""

import shlex
import signal
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import click
import trio

from trawl._api.runs import Run
from trawl._cli import INTERRUPTED, TOO_MANY_FAILED
from trawl._cli._json import job_fields, run_fields
from trawl._cli._json_log import JsonLog
from trawl._cli._summary import count, crawl_rows
from trawl._cli._terminal import say, show_short_lines, showing_the_log, wants_short_lines
from trawl._cli._written import output_lines
from trawl._config.option import pick
from trawl._config.settings import Address, WatchSettings
from trawl._content.text import printable
from trawl._model.location import SharedJobLocation
from trawl._model.nurseries import open_background
from trawl._net.failures import spare_descriptors


async def see_through(run: Run, options: Mapping[str, object]) -> int:
    watch = pick(WatchSettings, options)
    _raise_file_limit()
    spare_descriptors()  # with too few, opening the job or a late import would fail first
    with showing_the_log(verbose=watch.verbose):
        async with _serving_metrics(watch.metrics, run):
            return await _perform(run, options)


@asynccontextmanager
async def _serving_metrics(address: Address | None, run: Run) -> AsyncIterator[None]:
    if address is None:
        yield
        return
    from trawl._report.metrics import serve_metrics

    async with serve_metrics(address, run.sample) as bound:
        say(f"Metrics are at http://{bound}/metrics")
        yield


async def _perform(run: Run, options: Mapping[str, object]) -> int:
    interrupted = trio.Event()
    show = show_short_lines if wants_short_lines(options) else None
    try:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with open_background() as nursery:
                nursery.start_soon(_obey, signals, run, interrupted, nursery.cancel_scope)
                if sys.stderr.isatty() and (show or not _records_may_reach_the_screen(run)):
                    from trawl._cli._live import display

                    nursery.start_soon(display, run.statistics)
                await run.perform(show)
            # A signal that nobody read would be raised again here.
            with trio.move_on_after(0.001):
                async for _ in signals:
                    interrupted.set()
    finally:
        _summarise(run)
    if interrupted.is_set() or not run.is_complete:
        return INTERRUPTED
    return TOO_MANY_FAILED if run.has_too_many_failures() else 0


def _records_may_reach_the_screen(run: Run) -> bool:
    """Directly, or through a pipe such as `| jq`. The live display would then erase them."""
    return run.outputs.uses_standard_output and (sys.stdout.isatty() or not sys.stdout.seekable())


async def _obey(
    signals: AsyncIterator[int], run: Run, interrupted: trio.Event, scope: trio.CancelScope
) -> None:
    async for _ in signals:
        if not interrupted.is_set() and run.stop():
            say("Stopping once the pages in flight are done. Interrupt again to stop at once.")
        else:
            scope.cancel()
        interrupted.set()


def _summarise(run: Run) -> None:
    crawl = run.statistics()
    if crawl is None:
        return
    shared = isinstance(run.job_path, SharedJobLocation)
    rows = crawl_rows(crawl, resumed=run.resumed or run.replays, shared=shared)
    if isinstance(sys.stderr, JsonLog):
        fields = job_fields(crawl) | {"complete": run.is_complete, "run": run_fields(crawl)}
        sys.stderr.event("summary", "info", click.unstyle(rows[0]), **fields)
    else:
        say("\n".join(rows))
    for selector in run.unmatched_selectors():
        say(f"The selector {printable(selector)} matched on no page.")
    for line in output_lines(run.outputs.written):
        say(line)
    pool, per_host = crawl.renderer.pool, run.settings.per_host
    if pool and pool.peak_in_use == per_host < min(pool.ceiling, crawl.done - crawl.done_before):
        say(f"--per-host {per_host} held the pool back. If the site can take more, raise it.")
    if run.job_path is None:
        if not run.is_complete:
            say("Nothing is kept to resume from. With -o FILE or --job PATH, there would be.")
        return
    job = printable(shlex.quote(str(run.job_path)))
    if not run.is_complete and shared:
        say(f"The rest is left to the job's other workers. To start one: trawl worker {job}")
    elif not run.is_complete:
        say(f"The job is kept in {job}. To resume, run the same `trawl crawl` command again.")
    elif run.outputs.written.has_failures:
        say(f"The job is kept in {job}.")
    if run.is_complete and run.retryable:
        say(f"To try {count(run.retryable, 'URL')} again: trawl retry {job}")


def _raise_file_limit() -> None:
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
