"""A real site, crawled with and without an outage: `python -m tests.benchmarks.outage`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import trio

from tests.cli.running import lines_in, records_in, start, until
from tests.postgres import free_port
from tests.sites.python_docs import DOCS
from trawl._model.nurseries import open_background

FIELDS = "url,outcome,status,attempts,title,text,links"


async def serve(port, seconds, is_time_to_stop):
    """A server in a process of its own, which is killed and started again."""
    command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", DOCS, str(port)]

    async def run():
        await trio.run_process(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    async with open_background() as nursery:
        nursery.start_soon(run)
        await until(is_time_to_stop, timeout=3600)
    await trio.sleep(seconds)
    await run()


async def crawl(port, seconds, after):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "pages.jsonl")
        flags = ("--follow", "host", "--fields", FIELDS, "-o", output)
        async with open_background() as nursery:
            nursery.start_soon(serve, port, seconds, lambda: seconds and lines_in(output) >= after)
            await trio.sleep(1)
            began = trio.current_time()
            async with start("crawl", f"http://127.0.0.1:{port}/", *flags) as command:
                await command.wait()
        records = {record["url"]: record for record in records_in(output)}
    took = trio.current_time() - began
    click.echo(
        f"Down for {seconds} s: {len(records)} records in {took:.0f} s, exit {command.status}"
    )
    return command.status, records


@click.command(context_settings={"show_default": True})
@click.option("--seconds", type=click.IntRange(1), default=120)
@click.option("--after", type=click.IntRange(1), default=200, help="Pages before the outage.")
def main(seconds, after):
    """Crawl Python's documentation on `local`. Exits with 1 if the outage changes any record."""
    port = free_port()
    _, calm = trio.run(crawl, port, 0, after)
    status, disturbed = trio.run(crawl, port, seconds, after)
    different = sorted(url for url in calm | disturbed if calm.get(url) != disturbed.get(url))
    click.echo("\n".join(different) or "All records are the same.")
    sys.exit(1 if status or different else 0)


if __name__ == "__main__":
    main()
