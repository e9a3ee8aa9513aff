"""The crawlers in the race. Each turns a Task into a command that writes JSON Lines."""

import subprocess
import sys
from pathlib import Path

import attrs

from tests.benchmarks.scenarios import Scenario
from tests.sites.cache import cached


@attrs.frozen
class Task:
    """Read `urls`, one a line. Write an object with `url` and `html` for each to `output`."""

    scenario: Scenario
    urls: Path
    output: Path
    browser: Path
    selector: str


class Trawl:
    """As users run it: the command, with its job file and robots.txt."""

    def command(self, task):
        concurrency = task.scenario.concurrency
        return [
            *(sys.executable, "-m", "trawl", "crawl", task.urls, "-o", task.output),
            *("-c", concurrency, "--per-host", concurrency),
            *("--wait-for", task.selector, "--browser", task.browser),
            *task.scenario.trawl_flags,
        ]


@attrs.frozen
class Peer:
    """A script in peers/, run in an environment of its own."""

    script: str
    environment: str
    requirements: tuple[str, ...]

    def command(self, task):
        recipe = " ".join([sys.version, *self.requirements]).encode()
        python = cached(f"venv-{self.environment}", recipe, self._install) / "bin" / "python"
        return [
            *(python, Path(__file__).with_name("peers") / self.script),
            *(task.urls, task.output, task.browser, task.selector, task.scenario.concurrency),
        ]

    def _install(self, folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [folder / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, *self.requirements], check=True)


DRIVERS = {
    "trawl": Trawl(),
    "playwright-pool": Peer("playwright_pool.py", "playwright", ("playwright==1.66.1",)),
}
