"""The real DataTables, AG Grid, Swagger UI and docsify from npm, over an API that can be slow.

    /datatables/   27 boats, 10 a page. With `?server`, each page is a call
    /ag-grid/      500 boats. `?wide` has 40, with a pinned column and 20 more; `?paged` has 120,
                   50 a page; `?infinite` has 250, and makes a call for each 100
    /swagger/      12 operations, each closed
    /docsify/      4 pages, with 3 headings each

`python -m tests.sites.apps [DELAY]` serves them until it is interrupted.
"""

import json
import mimetypes
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from tests.sites.cache import cached
from trawl.testing._server import Reply, serve

SOURCE = Path(__file__).with_name("npm_apps")
OPERATIONS = [
    (method, thing)
    for thing in ("boats", "berths", "crews", "tides")
    for method in ("get", "post", "delete")
]
GUIDE = {"README": "Welcome", "mooring": "Mooring", "fees": "Fees", "weather": "Weather"}


def boat(number):
    return {"number": number, "name": f"Boat {number}", "berth": f"Pier {number % 3}"}


def description(method, thing):
    """What Swagger UI shows only once the operation is open."""
    return f"All about how to {method} {thing}."


@asynccontextmanager
async def open_apps(delay=0.0):
    """Yields the base URL. Whatever is under /api/ takes `delay` seconds."""
    recipe = (SOURCE / "package.json").read_bytes()
    modules = await trio.to_thread.run_sync(cached, "npm-apps", recipe, _install) / "node_modules"

    async def answer(incoming):
        first, _, rest = incoming.path[1:].partition("/")
        if first == "api":
            await trio.sleep(delay)
            return _api(rest, incoming.query)
        file = modules / rest if first == "npm" else SOURCE / f"{first}.html"
        if ".." in rest or not file.is_file():
            return Reply("<title>Not found</title>", 404)
        return Reply(
            file.read_bytes(), content_type=f"{mimetypes.guess_type(file)[0]};charset=utf-8"
        )

    async with serve(answer) as base:
        yield base


def _install(folder):
    if not shutil.which("npm"):
        raise RuntimeError("These apps need npm. Run tests/setup.sh.")
    shutil.copy(SOURCE / "package.json", folder)
    command = "npm --loglevel=error install --no-package-lock --no-audit --no-fund --ignore-scripts"
    subprocess.run(command.split(), cwd=folder, stdout=2, check=True)


def _api(path, query):
    if path.startswith("guide/"):
        return _guide(path.removeprefix("guide/").removesuffix(".md"))
    value = _boats(query) if path == "boats" else _openapi()
    return Reply(json.dumps(value), content_type="application/json")


def _boats(query):
    total, start = int(query["total"]), int(query.get("start", 0))
    numbers = range(1, total + 1)[start : start + int(query.get("length", total))]
    counts = {"recordsTotal": total, "recordsFiltered": total}
    return {"data": [boat(number) for number in numbers], **counts}


def _openapi():
    paths = {}
    for method, thing in OPERATIONS:
        paths.setdefault(f"/{thing}", {})[method] = {
            "tags": [thing],
            "summary": f"{method.title()} {thing}",
            "description": description(method, thing),
            "responses": {"200": {"description": "Done"}},
        }
    return {"openapi": "3.0.3", "info": {"title": "Harbour API", "version": "1"}, "paths": paths}


def _guide(name):
    if name == "_sidebar":
        links = (f"- [{title}](/{page.replace('README', '')})\n" for page, title in GUIDE.items())
        return Reply("".join(links), content_type="text/markdown")
    if name not in GUIDE:
        return Reply("Not found", 404)
    parts = (f"## Part {n}\n\n{GUIDE[name]}, paragraph {n}.\n\n" for n in (1, 2, 3))
    see_also = "See [the second part of Fees](fees.md#part-2).\n"
    return Reply(f"# {GUIDE[name]}\n\n{''.join(parts)}{see_also}", content_type="text/markdown")


async def _main(delay="0"):
    async with open_apps(float(delay)) as base:
        print(base, flush=True)
        await trio.sleep_forever()


if __name__ == "__main__":
    trio.run(_main, *sys.argv[1:])
