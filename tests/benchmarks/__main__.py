import sys
from pathlib import Path

import click

from tests.benchmarks import chart, report
from tests.benchmarks.drivers import DRIVERS
from tests.benchmarks.runs import load, run_rounds, save
from tests.benchmarks.scenarios import SCENARIOS
from trawl._browser.process.install import find_browser
from trawl._model.errors import SetupError


@click.command(context_settings={"show_default": True})
@click.option(
    "--scenario", "scenarios", type=click.Choice(SCENARIOS), multiple=True, default=list(SCENARIOS)
)
@click.option(
    "--driver",
    "drivers",
    type=click.Choice(DRIVERS),
    multiple=True,
    help="In place of the scenario's own.",
)
@click.option("--rounds", type=click.IntRange(1), default=3)
@click.option("--pages", type=click.IntRange(1), help="In place of the scenario's own number.")
@click.option("--browser", type=Path, help="For every driver. Default: the one that trawl finds.")
@click.option("--save", "journal", type=Path, help="Append each run to this JSON Lines file.")
@click.option(
    "--load",
    "saved",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="Run nothing, and report the runs in this file. --scenario and --driver choose from them.",
)
@click.option("--chart", "picture", type=Path, help="Draw CPU a page in this SVG file.")
def main(scenarios, drivers, rounds, pages, browser, journal, saved, picture):
    """Time crawlers on loopback and print tables. Exits with 1 if a page is wrong or missing."""
    earlier = [run for path in saved for run in load(path)]
    earlier = [run for run in earlier if not drivers or run.driver in drivers]
    everything = []
    for name in dict.fromkeys(scenarios):
        if saved:
            runs = [run for run in earlier if run.scenario == name]
        else:
            runs = list(_measure(name, drivers, rounds, pages, browser, journal))
        for comparison in report.comparisons(runs):
            click.echo(f"{report.table(comparison)}\n")
        everything += runs
    if not everything:
        raise click.UsageError("These files hold no run of those scenarios and drivers.")
    machines = "; ".join(dict.fromkeys(run.machine for run in everything))
    click.echo(f"{machines}. Each figure is a median, then the least and the most, with start-up.")
    if picture:
        picture.write_text(chart.draw(everything), encoding="utf-8")
    sys.exit(0 if all(run.right == run.asked for run in everything) else 1)


def _measure(name, drivers, rounds, pages, browser, journal):
    try:
        browser = find_browser(browser)
    except SetupError as error:
        raise click.UsageError(str(error)) from None
    for run in run_rounds(
        name,
        drivers or SCENARIOS[name].drivers,
        pages=pages or SCENARIOS[name].pages,
        rounds=rounds,
        browser=browser,
        machine=report.describe_machine(browser),
    ):
        click.echo(f"{name}, {run.driver}: {run.right} pages in {run.cost.seconds:.1f} s", err=True)
        if journal:
            save(run, journal)
        yield run


if __name__ == "__main__":
    main()
