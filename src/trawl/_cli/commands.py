"""The subcommands. Each imports what it runs only when it is called, so that --help is quick."""

import gc
import sys
from collections.abc import Sequence
from contextlib import nullcontext

import click

from trawl._cli.options import Flag, command
from trawl._cli.terminal import (
    CANNOT_GO_ON,
    TOO_MANY_FAILED,
    print_to_stderr,
    say,
    show_log,
    show_short_lines,
    wants_short_lines,
)
from trawl._config.option import flag_of, options_of, pick
from trawl._config.settings import (
    EVERY_GROUP,
    PER_WORKER,
    Config,
    CrawlSettings,
    OutputSettings,
    RendererSettings,
    WatchSettings,
)
from trawl._content.text import printable
from trawl._fleet.scaling import PAGE_FIGURES, FleetSettings
from trawl._model import parsing
from trawl._model.errors import Reason
from trawl._model.location import job_location
from trawl._model.parsing import convert
from trawl._report.formatting import count
from trawl.capacity import Inputs

_CHECK_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}
_NOT_FOR_ONE_PAGE = {"concurrency", "max_session_age", "max_session_uses"} | (
    options_of(CrawlSettings).keys() - options_of(RendererSettings).keys() - {"extract", "each"}
)


@command(*EVERY_GROUP)
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
def crawl(sources: tuple[str, ...], options: dict[str, object]) -> int:
    """Fetch every URL, and write one record for each.

    \b
      trawl crawl urls.txt -o pages.jsonl
      trawl crawl urls.txt --backend managed -o pages.jsonl
      trawl crawl shops.csv --wait-for .price --fields url,status,title

    A SOURCE is a file, a URL, or - for standard input. With -o or --job, the same command
    resumes. Each flag is also a variable: --per-host is TRAWL_PER_HOST.
    """
    return _crawl(Config.parse(options), sources)


@command(RendererSettings, CrawlSettings, without=_NOT_FOR_ONE_PAGE)
@click.argument("url")
@click.option(
    "--format",
    cls=Flag,
    section="Output",
    type=click.Choice(["html", "markdown", "text"]),
    help="Default: HTML, or what the site sent if that is no HTML.",
)
@click.option(
    "--select",
    cls=Flag,
    section="Output",
    metavar="SELECTOR",
    help="Make markdown or text of these parts only, such as main.",
)
@click.option(
    "--main-content",
    cls=Flag,
    section="Output",
    is_flag=True,
    help="Print what the page is about, without navigation and the like.",
)
@click.option(
    "-v",
    "--verbose",
    cls=Flag,
    section="Watching",
    is_flag=True,
    help="Explain the page: its requests, console errors, waits, and what selectors match.",
)
def render(
    url: str,
    format: str | None,
    select: str | None,
    main_content: bool,
    verbose: bool,
    options: dict[str, object],
) -> int:
    """Print one page as HTML, Markdown or text, after its scripts have run.

    \b
      trawl render https://example.com --wait-for h1
      trawl render https://example.com --format markdown --main-content
      trawl render https://example.com --screenshot > page.png
      trawl render https://example.com -v --extract price=.price > page.html

    Like a browser, it does not consult robots.txt. It exits with 1 if the page failed, was
    blocked, or has nothing of what was asked for.
    """
    import trio

    from trawl._api.renderers import render_once
    from trawl._cli.explaining import explain, show_timeline
    from trawl._cli.printing import PagePrinter
    from trawl._model.extraction import Extraction

    settings = pick(RendererSettings, options)
    printer = PagePrinter(settings, format, select, main_content)
    wanted = pick(CrawlSettings, options)
    extraction = Extraction(wanted.extract, wanted.each)
    with show_log(verbose=verbose), show_timeline() if verbose else nullcontext():
        verdict = trio.run(render_once, url, settings)
        page = verdict.page
        missing = page and printer.print(page)
    if page and (verbose or wanted.extract):
        explain(page, settings.page_options, extraction, select)
    for warning in page.warnings if page and verdict.reason is not Reason.INCOMPLETE else ():
        say(printable(f"trawl: warning: {warning.kind}: {warning.message}"))
    if missing and not verdict.error:
        say(printable(f"trawl: {missing}"))
    if verdict.error:
        say(f"trawl: {verdict.reason}: {printable(verdict.error)}")
    elif page and page.status >= 400:
        say(f"trawl: The site answered with status {page.status}.")
    return 1 if verdict.error or missing else 0


@click.command()
@click.argument("job")
@click.option("--watch", is_flag=True, help="Keep showing it, until nothing works on the job.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, one line each time.")
def status(job: str, watch: bool, as_json: bool) -> None:
    """Show how far a job has come, and who works on it.

    \b
      trawl status shop.trawl --watch
      trawl status shop.trawl --json
    """
    import trio

    from trawl._api.status import show_status
    from trawl._cli.summary import open_status_display

    with open_status_display(as_json=as_json, watch=watch) as show:
        trio.run(show_status, job, show, watch)


@command(OutputSettings)
@click.argument("job")
def export(job: str, options: dict[str, object]) -> int:
    """Write a job's records, also while it runs.

    \b
      trawl export shop.trawl -o pages.jsonl --fields url,status,title
      trawl export shop.trawl --items prices.csv
      trawl export docs.trawl -o docs/ --select main
    """
    import trio

    from trawl._api.export import export_job
    from trawl._cli.summary import output_lines

    location, config = convert(job_location, job, "JOB"), Config.parse(options)
    only_items = config.output.items and not config.output.output
    show = show_short_lines if wants_short_lines(config) and not only_items else None
    with show_log():
        written = trio.run(export_job, location, config.output, show)
    if not only_items:
        say(f"Wrote {count(written.records, 'record')}.")
    for line in output_lines(written):
        say(line)
    return TOO_MANY_FAILED if written.has_failures else 0


@command(*EVERY_GROUP, without={"job"})
@click.argument("job")
@click.argument("lists", nargs=-1, metavar="[LIST]...")
@click.option(
    "--reason",
    cls=Flag,
    section="Input",
    multiple=True,
    metavar="NAME",
    help="Only this reason. Repeatable.",
)
def retry(
    job: str, lists: tuple[str, ...], reason: tuple[str, ...], options: dict[str, object]
) -> int:
    """Fetch a job's failed and blocked URLs again.

    \b
      trawl retry pages.jsonl.trawl
      trawl retry pages.jsonl.trawl --reason timeout --timeout 90

    The job's own settings and output apply, unless a flag says otherwise. A job stores no
    passwords, so name the lists that had them; nothing else is taken from those.
    """
    import trio

    from trawl._api.jobs import retry_config

    names = [name for given in reason for name in convert(parsing.names, given, "--reason")]
    reasons = [convert(parsing.one_of(Reason), name, "--reason") for name in names]
    config = trio.run(retry_config, job, Config.parse(options))
    return _crawl(config, lists, reasons)


def _crawl(config: Config, sources: Sequence[str], retry: Sequence[Reason] | None = None) -> int:
    import trio

    from trawl._api.outputs import Outputs
    from trawl._api.runner import CrawlRunner
    from trawl._cli.running import run_crawl, submit

    # Python would spend 50 ms on collecting these modules as it exits. Plugins are loaded later.
    gc.freeze()
    with show_log(verbose=config.watch.verbose), print_to_stderr():
        if config.submit:
            submit(CrawlRunner(config, sources if retry is None else (), retry=retry))
            return 0
        outputs = Outputs(config.output, config.changed)
        return trio.run(run_crawl, CrawlRunner(config, sources, retry=retry, outputs=outputs))


@click.command()
@click.argument("job")
@click.option("-o", "--output", metavar="FILE", help="Write it here. Default: NAME.report.html.")
@click.option(
    "--prices",
    metavar="FILE",
    default="example",
    help="Your prices, as for `trawl plan`. Default: example ones.",
)
@click.option("--pages-per-day", metavar="N", help="The volume to plan for. Default: 1M.")
@click.option("--peak-ratio", metavar="X", help="Its peak, as a multiple of the mean. Default: 1.")
@click.option("--node-cores", metavar="N", help="The cores of the node that the prices are for.")
@click.option("--node-ram-gb", metavar="GB", help="That node's memory. Default: 32.")
@click.option("--node-reserve-gb", metavar="GB", help="What sessions do not get of it. Default: 4.")
def report(job: str, output: str | None, prices: str, **flags: str | None) -> None:
    """Write one HTML file on how a job went, and what it costs.

    \b
      trawl report shop.trawl
      trawl report shop.trawl --prices ours.toml --pages-per-day 250k

    The file needs no network, and can be sent on as it is.
    """
    import trio

    from trawl._api.plans import EXAMPLE_PRICES, read_prices
    from trawl._report.page import write_report

    inputs = options_of(Inputs)
    given = {
        name: convert(inputs[name].parse, value, flag_of(name))
        for name, value in flags.items()
        if value is not None
    }
    if output is not None:
        output = str(convert(parsing.path, output, "--output"))
    file = EXAMPLE_PRICES if prices == "example" else convert(parsing.path, prices, "--prices")
    with show_log():
        written = trio.run(write_report, job, output, read_prices(file), given)
    if written:
        say(f"Wrote {printable(str(written))}.")


@command(
    RendererSettings,
    CrawlSettings,
    WatchSettings,
    without=options_of(RendererSettings, CrawlSettings).keys() - {*PER_WORKER, "plugin"},
)
@click.argument("job")
def worker(job: str, options: dict[str, object]) -> int:
    """Work on a shared job, beside any other workers, until it is done.

    \b
      trawl crawl urls.txt --job postgresql://db/crawls#shop --submit
      trawl worker postgresql://db/crawls#shop -c 50

    The job holds the crawl's settings. The flags here are this worker's own. SIGTERM lets the
    pages in flight end, and hands the rest back.
    """
    import trio

    from trawl._api.jobs import worker_config
    from trawl._api.runner import CrawlRunner
    from trawl._cli.running import run_crawl

    given = Config.parse(options)
    with show_log(verbose=given.watch.verbose), print_to_stderr():
        return trio.run(run_crawl, CrawlRunner(trio.run(worker_config, job, given)))


@command(FleetSettings, Inputs, without=options_of(Inputs).keys() - PAGE_FIGURES)
@click.argument("job")
@click.option(
    "--from",
    "trial",
    cls=Flag,
    section="Pages",
    metavar="JOB",
    help="Size the workers by this crawl's pages.",
)
def fleet(job: str, trial: str | None, options: dict[str, object]) -> int:
    """Run a shared job's workers on Ray, as many as it can use.

    \b
      trawl fleet postgresql://db/crawls#shop --workers 1:20
      trawl fleet postgresql://db/crawls#shop --workers 2:100 -c 50

    Workers take the database's password, tokens and TRAWL_* variables from their node: from the
    environment in which `ray start` ran.
    """
    import trio

    from trawl._cli.running import run_fleet

    figures = {name: options[name] for name in PAGE_FIGURES if name in options}
    return trio.run(run_fleet, job, trial, pick(FleetSettings, options), figures)


@click.command()
@click.option(
    "--backend",
    type=click.Choice(["local", "managed"]),
    default="local",
    help="managed runs on a stand-in for the Crawlbase API, and needs no token.",
)
@click.option("--browser", metavar="PATH", envvar="TRAWL_BROWSER", help="The browser to launch.")
@click.option("--serve", is_flag=True, help="Keep the shop open afterwards, to try things on it.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The shop's port. Default: any."
)
def demo(backend: str, browser: str | None, serve: bool, port: int) -> int:
    """Crawl a small practice shop, served on loopback."""
    import trio

    from trawl.testing._shop import run_demo

    return trio.run(run_demo, backend, browser, serve, port, say)


@click.command("install-browser", short_help="Get Chromium, unless a browser is already there.")
@click.option(
    "--mirror",
    metavar="URL",
    envvar="TRAWL_MIRROR",
    show_envvar=True,
    help="Download from this copy of Chrome for Testing's files. It holds LATEST_RELEASE_STABLE "
    "and VERSION/PLATFORM/chrome-headless-shell-PLATFORM.zip.",
)
def install_browser(mirror: str | None) -> None:
    """Get Chromium, unless a browser is already there.

    It comes from the system's package manager, as root or through sudo. Failing that, Chrome
    for Testing's headless shell is downloaded into your cache folder.
    """
    from trawl._browser.process import install

    install.install_browser(mirror=mirror, say=lambda step: click.echo(printable(step), err=True))


@click.command(short_help="Say what is wrong with the set-up, and how to fix it.")
@click.option(
    "--browser",
    metavar="PATH",
    envvar="TRAWL_BROWSER",
    show_envvar=True,
    help="The browser to check. Default: the one that a crawl would launch.",
)
def doctor(browser: str | None) -> None:
    """Check the browser, its sandbox, shared memory, file limits and tokens.

    Exits with 0 if trawl can crawl with a browser on this machine, and with 2 if it cannot.
    """
    import trio

    from trawl._api.doctor import CheckStatus, run_checks

    checks = trio.run(run_checks, browser)
    for check in checks:
        label = click.style(f"{check.status:8}", fg=_CHECK_COLOURS.get(check.status))
        click.echo(f"{label} {check.subject:14} {printable(check.detail)}")
    if any(check.status is CheckStatus.FAILED for check in checks):
        sys.exit(CANNOT_GO_ON)
