"""Single-page apps on real routers and component libraries from npm.

    mui       React Router's data router with MUI. The last page stays while the next one loads
    element   Vue Router with Element Plus, and a lazily loaded chunk for each kind of route
    docsify   docsify with a sidebar, over the 300 pages of Bun's documentation

The first two are one back office: /orders/N has tabs, /orders/page/N a table, /catalogue/N cards.

`python -m tests.sites.heavy` serves them until it is interrupted.
"""

import itertools
import json
import random
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import attrs

from tests.sites.cache import cached

SOURCE = Path(__file__).with_name("heavy_apps")
ROUTES = ("orders", "orders/page", "orders", "catalogue")


@attrs.frozen
class HeavyApp:
    base: str
    paths: list[str] = attrs.field(repr=False)
    selector: str  # the earliest that gives the whole page

    def urls(self, count):
        if count > len(self.paths):
            raise ValueError(f"This site has {len(self.paths)} pages, not {count}.")
        return [self.base + path for path in self.paths[:count]]

    pages = urls  # what a benchmark asks every site for


@contextmanager
def open_mui():
    with _serve("mui") as base:
        yield HeavyApp(base, _back_office_paths(), "main h1")


@contextmanager
def open_element():
    # Its tables get their cells after the heading has come.
    selector = ".el-table__row td, main:not(:has(.el-table)) h1"
    with _serve("element") as base:
        yield HeavyApp(base, _back_office_paths(), selector)


@contextmanager
def open_docsify(router_mode="hash"):
    """With "history", a page is at /page and not at /#/page."""
    pages = json.loads((_built() / "dist" / "docsify" / "pages.json").read_text())
    random.Random(0).shuffle(pages)  # so that a short run has long and short pages too
    prefix = {"hash": "/#/", "history": "/"}[router_mode]
    selector = ".sidebar-nav li"  # the sidebar comes after the page, and brings the title
    with _serve("docsify", router_mode) as base:
        yield HeavyApp(base, [prefix + page for page in pages], selector)


def _back_office_paths():
    return [f"/{route}/{n}" for n, route in zip(range(1, 1001), itertools.cycle(ROUTES))]


@contextmanager
def _serve(*arguments):
    """From a process of its own, so that a benchmark does not count the server's work."""
    command = ["node", _built() / "server.mjs", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        if not (base := server.stdout.readline().decode().strip()):
            raise RuntimeError("The app's server did not start; its error is above.")
        yield base


def _built():
    if not (shutil.which("node") and shutil.which("npm")):
        raise RuntimeError("These apps need node and npm. Run tests/setup.sh.")
    recipe = b"".join(path.read_bytes() for path in sorted(SOURCE.rglob("*.*")))
    return cached("heavy-apps", recipe, _build)


def _build(folder):
    shutil.copytree(SOURCE, folder, dirs_exist_ok=True)
    for step in ("install --no-package-lock --no-audit --no-fund --ignore-scripts", "run build"):
        subprocess.run(["npm", "--loglevel=error", *step.split()], cwd=folder, stdout=2, check=True)
    shutil.rmtree(folder / "node_modules")  # hundreds of MB, which the server does not need


def _main():
    sites = {
        "mui": open_mui(),
        "element": open_element(),
        "docsify": open_docsify(),
        "docsify-history": open_docsify("history"),
    }
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        for name, opening in sites.items():
            site = stack.enter_context(opening)
            print(f"{name:16} {site.base}  such as {site.urls(1)[0]}", flush=True)
        signal.pause()


if __name__ == "__main__":
    _main()
