"""Running a crawl, a submission or a fleet: signals, progress, summary and exit status."""

import shlex
import signal
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import click
import trio

from trawl._api.outputs import Written
from trawl._api.runner import CrawlRunner
from trawl._cli.summary import crawl_rows, job_fields, job_rows, output_lines, run_fields
from trawl._cli.terminal import (
    INTERRUPTED,
    TOO_MANY_FAILED,
    JsonLog,
    say,
    show_log,
    show_short_lines,
    wants_short_lines,
)
from trawl._content.text import printable
from trawl._fleet.fleet import FleetState, open_fleet
from trawl._fleet.scaling import FleetSettings
from trawl._model.errors import Reason
from trawl._model.location import SharedJobLocation
from trawl._model.nurseries import open_background
from trawl._model.result import Outcome
from trawl._net.failures import spare_descriptors
from trawl._report.formatting import count

_STOPPING = "Stopping once the pages in flight are done. Interrupt again to stop at once."


async def run_crawl(runner: CrawlRunner) -> int:
    """Run a crawl, or a worker if the runner has no outputs. Returns the exit status."""
    raise_file_limit()
    spare_descriptors()  # with too few, opening the job or a late import would fail first
    async with _serve_metrics(runner):
        try:
            interrupted = await _run_until_signal(runner)
        finally:
            _summarise(runner)
    # After a pass that has ended, the same command would begin the next one, and not resume.
    if not runner.is_complete or (interrupted and not runner.config.crawl.recrawl):
        return INTERRUPTED
    return TOO_MANY_FAILED if runner.has_too_many_failures() else 0


@asynccontextmanager
async def _serve_metrics(runner: CrawlRunner) -> AsyncIterator[None]:
    if (address := runner.config.watch.metrics) is None:
        yield
        return
    from trawl._report.metrics import serve_metrics

    async with serve_metrics(address, runner.sample) as bound:
        say(f"Metrics are at http://{bound}/metrics")
        yield


async def _run_until_signal(runner: CrawlRunner) -> bool:
    """The first signal stops the crawl, and the second cancels it. True if there was one."""
    interrupted = False
    show = show_short_lines if wants_short_lines(runner.config) else None

    async def handle_signals() -> None:
        nonlocal interrupted
        async for _ in signals:
            if not interrupted and runner.stop():
                say(_STOPPING)
            else:
                nursery.cancel_scope.cancel()
            interrupted = True

    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with open_background() as nursery:
            nursery.start_soon(handle_signals)
            if sys.stderr.isatty() and (show or not _records_may_reach_the_screen(runner)):
                from trawl._cli.live import display

                nursery.start_soon(display, runner.statistics)
            await (runner.run(show) if runner.outputs else runner.work())
        # A signal that nobody read would be raised again here.
        with trio.move_on_after(0.001):
            async for _ in signals:
                interrupted = True
    return interrupted


def _records_may_reach_the_screen(runner: CrawlRunner) -> bool:
    """Directly, or through a pipe such as `| jq`. The live display would then erase them."""
    prints_records = runner.outputs is not None and runner.outputs.uses_standard_output
    return prints_records and (sys.stdout.isatty() or not sys.stdout.seekable())


def _summarise(runner: CrawlRunner) -> None:
    crawl = runner.statistics()
    if crawl is None:
        return
    shared = isinstance(runner.location, SharedJobLocation)
    replays = runner.config.renderer.replay is not None
    written = runner.outputs.written if runner.outputs else Written()
    rows = crawl_rows(crawl, resumed=runner.resumed or replays, shared=shared)
    if runner.is_complete and (notice := runner.idle_notice()):
        # Its counts would read like this run's. They are shown only to explain an exit status.
        rows = [printable(notice), *(rows[1:] if runner.has_too_many_failures() else ())]
    if isinstance(sys.stderr, JsonLog):
        fields = job_fields(crawl) | {"complete": runner.is_complete, "run": run_fields(crawl)}
        sys.stderr.event("summary", "info", click.unstyle(rows[0]), **fields)
    else:
        say("\n".join(rows))
    for selector in runner.unmatched_selectors():
        say(f"The selector {printable(selector)} matched on no page.")
    for handler in runner.unmatched_handlers():
        why = f"Its glob is {handler.pattern}" if handler.pattern else "No follow() led to it."
        say(printable(f"The handler {handler.name} matched no page. {why}"))
    for line in output_lines(written):
        say(line)
    pool, per_host = crawl.renderer.pool, runner.config.crawl.per_host
    if pool and pool.peak_in_use == per_host < min(pool.ceiling, crawl.done - crawl.done_before):
        say(f"--per-host {per_host} held the pool back. If the site can take more, raise it.")
    if runner.location is None:
        if not runner.is_complete:
            say("Nothing is kept to resume from. With -o FILE or --job PATH, there would be.")
        return
    job = printable(shlex.quote(str(runner.location)))
    if not runner.is_complete and shared:
        say(f"The rest is left to the job's other workers. To start one: trawl worker {job}")
    elif not runner.is_complete:
        say(f"The job is kept in {job}. To resume, run the same `trawl crawl` command again.")
    elif written.has_failures:
        say(f"The job is kept in {job}.")
    logouts = crawl.endings.get((Outcome.FAILED, Reason.LOGGED_OUT), 0)
    if runner.is_complete and logouts:
        say(f"The login did not open {count(logouts, 'URL')}. Renew it, and run the command again.")
    if runner.is_complete and runner.retryable > logouts:
        say(f"To try {count(runner.retryable, 'URL')} again: trawl retry {job}")


def submit(runner: CrawlRunner) -> None:
    done = trio.run(runner.submit)
    if notice := runner.idle_notice():
        say(printable(notice))
        return
    known = f", and left out {count(done.duplicates, 'duplicate')}" if done.duplicates else ""
    say(f"Queued {count(done.queued, 'URL')}{known}. The job has {done.pending:,} pending.")
    if done.left_to_workers:
        say(f"Not stored, since each worker has its own: {', '.join(done.left_to_workers)}.")
    say(f"On each machine, run: trawl worker {printable(shlex.quote(done.job))}")


async def run_fleet(
    job: str, trial: str | None, settings: FleetSettings, figures: Mapping[str, object]
) -> int:
    async def handle_signals() -> None:
        await anext(signals)
        say(_STOPPING)
        fleet.stop()
        await anext(signals)
        nursery.cancel_scope.cancel()

    async with open_fleet(job, trial, settings, figures) as fleet:
        size = fleet.size
        say(f"Each worker asks Ray for {size.cores:g} CPU and {size.memory / 2**30:.1f} GB.")
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals, show_log():
            async with open_background() as nursery:
                nursery.start_soon(handle_signals)
                await fleet.run(_show_workers)
        if not fleet.is_complete:
            say("The job is kept. To go on with it, run the same command again.")
            return INTERRUPTED
        say(f"{printable(fleet.job.name)} is done.")
        for row in job_rows(await fleet.job.statistics()):
            say(row)
        return 0


def _show_workers(state: FleetState) -> None:
    waiting = f", {state.waiting:,} waiting for a node" if state.waiting else ""
    usable = count(state.usable_sessions, "session")
    say(f"{count(state.working, 'worker')} running{waiting}. The queue can use {usable}.")


def raise_file_limit() -> None:
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
