"""The benchmark still runs, and its arithmetic is right. No peer is installed."""

from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from tests.benchmarks.__main__ import main
from tests.benchmarks.drivers import DRIVERS
from tests.benchmarks.meter import Cost
from tests.benchmarks.runs import Run, save
from tests.benchmarks.scenarios import SCENARIOS


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def row_of(driver, output):
    [row] = [line for line in output.splitlines() if line.startswith(f"| {driver} |")]
    return row


@pytest.mark.slow
def test_a_page_counts_only_if_it_equals_a_full_load(tmp_path):
    options = ["--scenario", "shop", "--pages", 2, "--rounds", 1, "--save", tmp_path / "runs"]
    ran = command(*options, "--driver", "trawl-selector", "--driver", "trawl-http")
    assert "| 2 of 2 |" in row_of("trawl-selector", ran.stdout)
    assert "| 0 of 2 |" in row_of("trawl-http", ran.stdout)
    assert ran.exit_code == 1
    assert command("--load", tmp_path / "runs").stdout == ran.stdout


def test_leads_are_over_the_best_framework(tmp_path):
    saved, picture = tmp_path / "runs", tmp_path / "chart.svg"
    for scenario, driver, seconds, cpu in [
        ("mui", "trawl-auto", 9, 1),
        ("mui", "crawlee", 1, 8),
        ("mui", "crawl4ai", 2, 6),
        ("mui", "bare-cdp", 2, 2),
        ("static", "trawl-http", 2, 1),
        ("static", "scrapy", 5, 1),
    ]:
        save(Run(scenario, driver, 10, 10, Cost(0, seconds, cpu, 0, []), "A machine"), saved)
    output = command("--load", saved, "--chart", picture).stdout
    assert row_of("trawl-auto", output).endswith("| 6.00 × |")
    assert row_of("trawl-http", output).endswith("| 2.50 × |")
    assert "100 (6.0×)" in ElementTree.parse(picture).getroot().itertext()


def test_every_scenario_names_drivers_that_exist():
    assert {name for scenario in SCENARIOS.values() for name in scenario.drivers} <= set(DRIVERS)
