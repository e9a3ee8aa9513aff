"""What large inputs cost, at two sizes: `python -m tests.benchmarks.large_inputs`."""

import os
import sys
import tempfile
from pathlib import Path

import click
import trio

from tests.cli.running import TRAWL
from tests.postgres import open_cluster
from tests.sites import large
from trawl.testing._server import Reply, open_site

HTTP = ("--backend", "http", "--max-failed", "100%")
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURE = (
    "import resource, subprocess, sys;"
    "status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(used.ru_utime + used.ru_stime, used.ru_maxrss); sys.exit(status)"
)


async def cost(*arguments):
    """The command's CPU seconds and peak megabytes."""
    command = [sys.executable, "-c", _MEASURE, *TRAWL, *map(str, arguments)]
    ran = await trio.run_process(command, capture_stdout=True, capture_stderr=True, check=False)
    if ran.returncode or b"failed" in ran.stderr:
        raise click.ClickException(ran.stderr.decode())
    seconds, kilobytes = ran.stdout.split()
    return float(seconds), int(kilobytes) * 1024 / 1e6


def page(make):
    async def measure(site, size):
        url = site.add("/", make(size))
        return await cost("crawl", url, *HTTP, "--fields", "text,markdown,links")

    return measure


async def links(site, size):
    url = site.add("/", large.link_page(size))
    site.add("/robots.txt", "User-agent: *\nDisallow: /p/")
    return await cost("crawl", url, *HTTP, "--follow", "host", "--max-pages", 1, "--fields", "url")


async def sitemap(site, size, job="job.trawl"):
    entries = "".join(f"<url><loc>{site.base}/p/{n}</loc></url>" for n in range(size))
    url = site.add("/sitemap.xml", Reply(f"<urlset>{entries}</urlset>", content_type="text/xml"))
    return await cost("crawl", url, *HTTP, "--max-pages", 2, "--job", job)


async def shared_sitemap(site, size):
    with open_cluster() as cluster:
        return await sitemap(site, size, cluster.job())


async def export(site, size):
    url = site.add("/", f"<p>{'word ' * 1_600_000}")
    await cost(
        "crawl", *(f"{url}?{n}" for n in range(size)), *HTTP, "--job", "job", "--fields", "url"
    )
    return await cost("export", "job", "--fields", "url,status")


async def wide_list(site, size):
    Path("list.csv").write_text(large.wide_list(size).replace("https://a.example", site.base))
    return await cost("crawl", "list.csv", *HTTP)


INPUTS = {
    "Paragraphs with an unclosed `<font>`": (page(large.font_page), 3_000),
    "Table rows with an unclosed `<font>`": (page(large.font_table), 1_500),
    "Options of a `<select>`": (page(large.select_page), 40_000),
    "Links on a page, with `--follow`": (links, 20_000),
    "URLs in a sitemap": (sitemap, 50_000),
    "The same, on PostgreSQL": (shared_sitemap, 50_000),
    "Pages of 8 MB, exported as `url,status`": (export, 10),
    "Columns of a list": (wide_list, 1_600),
}


async def run(measure, size):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        async with open_site() as site:
            return await measure(site, size)


@click.command()
def main():
    """Print the CPU time and peak memory of trawl's process, start-up included."""
    click.echo("| Input | 1 × | CPU | Memory | 10 ×: CPU | Memory |\n|---|--:|--:|--:|--:|--:|")
    for name, (measure, size) in INPUTS.items():
        costs = (trio.run(run, measure, size * times) for times in (1, 10))
        cells = " | ".join(f"{seconds:.1f} s | {memory:.0f} MB" for seconds, memory in costs)
        click.echo(f"| {name} | {size:,} | {cells} |")


if __name__ == "__main__":
    main()
