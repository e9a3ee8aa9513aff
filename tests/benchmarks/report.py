"""A benchmark's results as Markdown."""

import os
import platform
import subprocess
from statistics import median

import psutil

from tests.benchmarks.runs import median_rates


def setting(browser):
    version = subprocess.run([browser, "--version"], capture_output=True, text=True).stdout.strip()
    return (
        f"{len(os.sched_getaffinity(0))} cores ({platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}, "
        f"{version} ({browser.name}). Each figure is a median, then the least and the most."
    )


def table(runs):
    """The last column divides the first driver's median rate by each one's."""
    drivers = {run.driver: [own for own in runs if own.driver == run.driver] for run in runs}
    rates = median_rates(runs)
    first = runs[0].driver
    rows = [
        ["Driver", "Pages proven", "Pages/s", "CPU ms a page", "Peak PSS, MB", f"{first}'s lead"],
        ["---"] * 6,
    ]
    for name, own in drivers.items():
        rows.append(
            [
                name,
                f"{sum(run.proven for run in own)} of {sum(run.asked for run in own)}",
                _spread([run.pages_a_second for run in own], ".1f"),
                _spread([run.cpu_ms_a_page for run in own], ".0f"),
                _spread([run.peak_mb for run in own], ".0f"),
                f"{rates[first] / rates[name]:.2f} ×" if rates[name] and name != first else "",
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _spread(values, style):
    return f"{median(values):{style}} ({min(values):{style}}–{max(values):{style}})"
