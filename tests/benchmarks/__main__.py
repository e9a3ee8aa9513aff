import sys
from pathlib import Path

import attrs
import click

from tests.benchmarks import chart, report
from tests.benchmarks.drivers import DRIVERS
from tests.benchmarks.runs import run_rounds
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
@click.option("--chart", "picture", type=Path, help="Draw the first scenario in this SVG file.")
def main(scenarios, drivers, rounds, pages, browser, picture):
    """Time crawlers on loopback and print a table. Exits with 1 if a page lacks its proof."""
    try:
        browser = find_browser(browser)
    except SetupError as error:
        raise click.UsageError(str(error)) from None
    click.echo(report.setting(browser))
    complete = True
    for name in dict.fromkeys(scenarios):
        runs = []
        scenario = attrs.evolve(SCENARIOS[name], pages=pages or SCENARIOS[name].pages)
        for run in run_rounds(
            scenario, drivers or scenario.drivers, rounds=rounds, browser=browser
        ):
            click.echo(f"{run.driver}: {run.proven} pages in {run.cost.seconds:.1f} s", err=True)
            runs.append(run)
            complete &= run.proven == run.asked
        at_once = f"{scenario.concurrency} at once, " if scenario.concurrency else ""
        click.echo(
            f"\n{scenario.description}: {scenario.pages} pages, {at_once}"
            f"{rounds} rounds, start-up included.\n\n{report.table(runs)}"
        )
        if picture and name == scenarios[0]:
            picture.write_text(chart.draw(f"{scenario.description}: pages a second", runs))
    sys.exit(0 if complete else 1)


if __name__ == "__main__":
    main()
