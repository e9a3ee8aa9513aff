"""What auto saves over local: `python -m tests.benchmarks.auto_cost`."""

import json
import random
import sys
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median

import click
import trio

from tests.benchmarks.meter import measure
from tests.sites.react import open_react_shop
from trawl import Page
from trawl.testing._server import Reply, serve

CPU_GOAL = 1 / 3
WORDS = ("amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "inlet", "juniper")
# Every page has the site's script, and all share one URL shape: only their source tells them apart.
SCRIPT = """
const slot = document.querySelector("[data-item]");
if (slot) fetch(`/api/${slot.dataset.item}`).then((r) => r.text()).then((t) => slot.innerHTML = t);
"""


def _article(number):
    chance = random.Random(number)
    paragraphs = (" ".join(chance.choices(WORDS, k=80)) for _ in range(20))
    return f"<h1>Item {number}</h1>" + "".join(f"<p>{text}</p>" for text in paragraphs)


async def _answer(incoming):
    kind, _, number = incoming.path[1:].partition("/")
    if kind == "site.js":
        cached = {"cache-control": "max-age=3600"}
        return Reply(SCRIPT, content_type="text/javascript", headers=cached)
    if kind == "api":
        return Reply(_article(int(number)))
    if kind != "items":
        return Reply(status=404)
    menu = "".join(f'<a href="/{word}">{word}</a> ' for word in WORDS)
    main = f'<div data-item="{number}"></div>' if int(number) % 5 == 4 else _article(int(number))
    return Reply(
        f"<!doctype html><title>Item {number}</title><link rel=icon href=data:,>"
        f"<nav>{menu}</nav><main>{main}</main><script src=/site.js></script>"
    )


def _crawl(backend, folder):
    """Its cost, and the records by URL."""
    output, log = folder / f"{backend}.jsonl", folder / f"{backend}.log"
    command = [sys.executable, "-m", "trawl", "crawl", "urls.txt", "--backend", backend]
    with log.open("w") as file:
        cost = measure([*command, "-o", output], cwd=folder, log=file)
    if cost.status:
        raise click.ClickException(f"The crawl failed:\n{log.read_text()}")
    records = map(json.loads, output.read_text().splitlines())
    return cost, {record["url"]: record for record in records}


def _text(record):
    url, body, headers = record["url"], record["html"].encode(), {"content-type": "text/html"}
    return Page(
        url=url, final_url=url, status=200, headers=headers, body=body, encoding="utf-8"
    ).text


@asynccontextmanager
async def _shop(pages):
    """The shop of the other benchmarks: Bootstrap throughout, and React on each fifth page."""
    with open_react_shop() as shop:
        yield [f"{shop.base}/{'catalogue' if n % 5 == 4 else 'static'}/{n}" for n in range(pages)]


@asynccontextmanager
async def _bare(pages):
    """The hard case: pages with no styles, which are cheap in a browser too."""
    async with serve(_answer) as base:
        yield [f"{base}/items/{n}" for n in range(pages)]


SITES = {"shop": _shop, "bare": _bare}


async def _crawl_both(site, pages, order):
    with tempfile.TemporaryDirectory() as folder:
        async with SITES[site](pages) as urls:
            Path(folder, "urls.txt").write_text("".join(f"{url}\n" for url in urls))
            return {one: await trio.to_thread.run_sync(_crawl, one, Path(folder)) for one in order}


@click.command(context_settings={"show_default": True})
@click.option("--site", type=click.Choice(SITES), default="shop")
@click.option("--pages", type=click.IntRange(5), default=1500)
@click.option("--rounds", type=click.IntRange(1), default=3)
def main(site, pages, rounds):
    """Crawl four static pages to each script-built one. Exits with 1 if a goal is missed."""
    click.echo("| Backend | Rendered | Time | CPU a page |\n|---|--:|--:|--:|")
    same, shares = 0, []
    for number in range(rounds):
        order = ("auto", "local") if number % 2 else ("local", "auto")
        runs = trio.run(_crawl_both, site, pages, order)
        for backend, (cost, records) in runs.items():
            rendered = sum(record["backend"] == "local" for record in records.values())
            click.echo(
                f"| {backend} | {rendered:,} of {len(records):,} | {cost.seconds:.1f} s "
                f"| {1000 * cost.cpu_seconds / pages:.1f} ms |"
            )
        (local_cost, expected), (auto_cost, got) = runs["local"], runs["auto"]
        same += sum(_text(got[url]) == _text(record) for url, record in expected.items())
        shares.append(auto_cost.cpu_seconds / local_cost.cpu_seconds)
    click.echo(
        f"\nThe same text on {same:,} of {rounds * pages:,} pages, at {median(shares):.1%} "
        f"of the CPU ({min(shares):.1%} to {max(shares):.1%})."
    )
    if same < rounds * pages or median(shares) > CPU_GOAL:
        raise click.ClickException("A goal was missed.")


if __name__ == "__main__":
    main()
