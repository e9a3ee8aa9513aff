"""A benchmark's results as Markdown."""

import os
import platform
import subprocess
from statistics import median

import psutil

from tests.benchmarks.scenarios import FRAMEWORKS, SCENARIOS


def describe_machine(browser):
    version = subprocess.run([browser, "--version"], capture_output=True, text=True).stdout.strip()
    return (
        f"{len(os.sched_getaffinity(0))} cores ({platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}, "
        f"{version} ({browser.name})"
    )


def comparisons(runs):
    """Lists of runs that did the same work on the same machine."""
    return list(_group(runs, lambda run: (run.scenario, run.asked, run.machine)).values())


def medians(runs, figure):
    """Each driver's median of a property of Run."""
    drivers = _group(runs, lambda run: run.driver)
    return {name: median(getattr(run, figure) for run in own) for name, own in drivers.items()}


def leads(runs):
    """The best framework, or else the first driver; and how many times better each driver is."""
    if SCENARIOS[runs[0].scenario].by_rate:
        scores = medians(runs, "pages_a_second")
    else:
        scores = {name: 1 / cpu for name, cpu in medians(runs, "cpu_ms_a_page").items()}
    scores = {name: scores[name] for name, right in medians(runs, "right").items() if right}
    frameworks = [name for name in scores if name in (*FRAMEWORKS, "scrapy")]
    best = max(frameworks, key=scores.get, default=next(iter(scores), None))
    return best, {name: score / scores[best] for name, score in scores.items() if name != best}


def table(runs):
    scenario, drivers = SCENARIOS[runs[0].scenario], _group(runs, lambda run: run.driver)
    best, lead = leads(runs)
    last = f"Lead over {best}, in {'rate' if scenario.by_rate else 'CPU'}"
    rows = [["Driver", "Right pages", "Pages/s", "CPU ms a page", "Peak PSS, MB", last]]
    rows.append(["---"] * 6)
    cpu_style = ".0f" if min(run.cpu_ms_a_page for run in runs) >= 10 else ".2f"
    for name, own in drivers.items():
        rows.append(
            [
                name,
                f"{sum(run.right for run in own)} of {sum(run.asked for run in own)}",
                _spread([run.pages_a_second for run in own], ".1f"),
                _spread([run.cpu_ms_a_page for run in own], cpu_style),
                _spread([run.peak_mb for run in own], ".0f"),
                f"{lead[name]:.2f} ×" if name in lead else "",
            ]
        )
    at_once = f"the peers with {scenario.concurrency} at once, " if scenario.concurrency else ""
    rounds = max(map(len, drivers.values()))
    caption = f"{scenario.description}: {runs[0].asked} pages, {at_once}{rounds} rounds."
    return "\n".join([caption, "", *(f"| {' | '.join(row)} |" for row in rows)])


def _group(runs, key):
    groups = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return groups


def _spread(values, style):
    return f"{median(values):{style}} ({min(values):{style}}–{max(values):{style}})"
