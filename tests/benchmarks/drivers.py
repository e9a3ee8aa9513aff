"""The crawlers that are compared. Each turns a Task into a command that writes JSON Lines."""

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


@attrs.frozen
class Trawl:
    """As users run it: the command, with its job file and robots.txt, and by default no more."""

    flags: tuple[str, ...] = ()
    by_selector: bool = False
    at_peers_concurrency: bool = False

    def command(self, task):
        command = [sys.executable, "-m", "trawl", "crawl", task.urls, "-o", task.output]
        if self.by_selector:
            command += ["--wait", "domcontentloaded", "--wait-for", task.selector]
        if self.at_peers_concurrency:
            command += ["-c", task.scenario.concurrency, *_NO_HOST_LIMIT]
        return [*command, "--browser", task.browser, *self.flags]


@attrs.frozen
class Peer:
    """A script in peers/, run in an environment of its own if it needs one."""

    script: str
    requirements: tuple[str, ...] = ()
    variant: tuple[str, ...] = ()

    def command(self, task):
        python = sys.executable
        if self.requirements:
            recipe = " ".join([sys.version, *self.requirements]).encode()
            python = cached(f"venv-{self.script}", recipe, self._install) / "bin" / "python"
        return [
            *(python, Path(__file__).with_name("peers") / f"{self.script}.py"),
            *(task.urls, task.output, task.browser, task.selector, task.scenario.concurrency),
            *self.variant,
        ]

    def _install(self, folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [folder / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, *self.requirements], check=True)


_NO_HOST_LIMIT = ("--per-host", "1000")
_PLAYWRIGHT = ("playwright==1.66.1",)
_SCRAPY = ("scrapy==2.19.*", "scrapy-playwright==0.0.48")

DRIVERS = {
    "trawl-auto": Trawl(("--backend", "auto")),
    "trawl-local": Trawl(("--backend", "local")),
    "trawl-local-images": Trawl(("--backend", "local", "--images")),
    "trawl-selector": Trawl(by_selector=True, at_peers_concurrency=True),
    "trawl-http": Trawl(("--backend", "http"), at_peers_concurrency=True),
    "trawl-no-c": Trawl(_NO_HOST_LIMIT, by_selector=True),
    **{
        f"trawl-c{n}": Trawl(("-c", str(n), *_NO_HOST_LIMIT), by_selector=True)
        for n in (2, 4, 8, 50, 100)
    },
    "playwright-pool": Peer("playwright_pool", _PLAYWRIGHT),
    "playwright-tuned": Peer("playwright_pool", _PLAYWRIGHT, ("tuned",)),
    "crawlee": Peer("with_crawlee", ("crawlee[playwright]==1.11.*",)),
    "scrapy-playwright": Peer("with_scrapy", _SCRAPY),
    "scrapy": Peer("with_scrapy", _SCRAPY, ("plain",)),
    "crawl4ai": Peer("with_crawl4ai", ("crawl4ai==0.9.5",)),
    "bare-cdp": Peer("bare_cdp"),
}
