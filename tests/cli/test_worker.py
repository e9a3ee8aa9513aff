"""A shared job, from the command line."""

import trio

from tests.cli.running import trawl, urls_of, write_list
from tests.postgres import PASSWORD


async def at_once(count, *arguments):
    ended = []

    async def run():
        ended.append(await trawl(*arguments))

    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(run)
    return ended


async def test_workers_do_what_was_submitted_and_nothing_shows_the_password(postgres, site):
    job, page = postgres.job(), site.add("/", "<title>Hi</title>")
    urls = write_list([f"{page}?n={n}" for n in range(60)])
    submit = await trawl("crawl", "urls.txt", "--job", job, "--backend", "http", "--submit")
    assert (submit.status, site.log) == (0, [])
    assert "Queued 60 URLs" in submit.stderr
    workers = await at_once(2, "worker", job, "-c", 2)
    assert [(worker.status, worker.stdout) for worker in workers] == [(0, b"")] * 2, workers
    export = await trawl("export", job)
    assert urls_of(export.records) == urls
    assert (len(site.hits("/")), len(site.hits("/robots.txt"))) == (60, 1)
    assert PASSWORD not in "".join(ran.stderr for ran in (submit, *workers, export))
