"""A shared job, from the command line."""

import signal
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pytest
import trio

from tests import runners
from tests.cli.running import records_in, start, trawl, until, urls_of, write_list
from tests.postgres import PASSWORD
from tests.store.test_job import all_results, query
from trawl import SetupError
from trawl._api.jobs import open_kept
from trawl.testing._server import Reply, redirect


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
    queued = await trawl("crawl", "urls.txt", "--job", job, "--backend", "http", "--submit")
    assert (queued.status, site.log) == (0, [])
    assert "Queued 60 URLs" in queued.stderr
    workers = await at_once(2, "worker", job, "-c", 2)
    assert [(worker.status, worker.stdout) for worker in workers] == [(0, b"")] * 2, workers
    export = await trawl("export", job)
    assert urls_of(export.records) == urls
    assert (len(site.hits("/")), len(site.hits("/robots.txt"))) == (60, 1)
    assert PASSWORD not in "".join(ran.stderr for ran in (queued, *workers, export))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
async def test_a_submit_that_is_cut_short_leaves_no_finished_job(postgres, site, how):
    job, page = postgres.job(), site.add("/", "<title>Hi</title>")
    urls = write_list([f"{page}?n={n}" for n in range(4)])
    flags = ("--job", job, "--backend", "http", "--claim-timeout", 2, "--submit")
    async with start("crawl", "-", *flags) as submitting:
        await submitting.process.stdin.send_all("".join(f"{url}\n" for url in urls[:2]).encode())
        queued = f"SELECT count(*) FROM trawl_{job.rpartition('#')[2]}.queue"

        def has_begun():
            with suppress(psycopg.Error):
                return postgres.query(queued) == [(2,)]

        await until(has_begun)
        submitting.signal(how)
        assert (await submitting.wait()).status != 0
    worker = await trawl("worker", job)
    assert (worker.status, "cut short" in worker.stderr) == (2, True), worker
    await runners.submit([f"{page}?other"], {"job": job, "backend": "http"})
    async with open_kept(job) as kept:
        assert (await kept.statistics()).partial_lists == (urls[0],)
    await submit(job)
    assert (await trawl("worker", job)).status == 0
    assert len(await exported(job)) == 5


async def submit(job, **options):
    await runners.submit(["urls.txt"], {"job": job, "backend": "http", **options})


async def exported(job):
    async with open_kept(job) as kept:
        return await all_results(kept)


async def test_sigterm_lets_the_pages_in_flight_end_and_starts_no_more(postgres, stalling):
    await submit(job := postgres.job())
    async with start("worker", job, "-c", 2) as worker:
        await until(lambda: stalling.waiting == 2)
        worker.signal(signal.SIGTERM)
        await until(lambda: "Stopping" in worker.stderr)
        stalling.release()
        assert (await worker.wait()).status == 130
    assert (len(await exported(job)), stalling.waiting) == (6, 2)
    async with open_kept(job) as kept:
        assert await query(kept, "SELECT sum(busy), sum(queued) FROM host") == [(0, 6)]


async def test_a_frozen_worker_wakes_to_neither_commit_nor_fetch(postgres, site):
    is_frozen, waiting = trio.Event(), []

    def late(stale):
        async def answer(incoming):
            if is_frozen.is_set():
                return Reply("<title>Fresh</title>")
            waiting.append(incoming)
            await is_frozen.wait()
            return stale

        return answer

    # When it wakes, it finds one page to commit, and a redirect to follow.
    page, hop = late(Reply("<title>Stale</title>")), late(redirect("/stale"))
    write_list([site.add("/page", page), site.add("/hop", hop)])
    await submit(job := postgres.job(), claim_timeout=3, ignore_robots=True)
    async with start("worker", job) as frozen:
        await until(lambda: len(waiting) == 2)
        frozen.signal(signal.SIGSTOP)
        await until(lambda: psutil.Process(frozen.process.pid).status() == psutil.STATUS_STOPPED)
        is_frozen.set()
        assert (await trawl("worker", job)).status == 0
        frozen.signal(signal.SIGCONT)
        assert (await frozen.wait()).status == 0
    assert [result.page.title for result in await exported(job)] == ["Fresh"] * 2
    assert sorted(incoming.path for incoming in site.log) == ["/hop", "/hop", "/page", "/page"]


async def test_a_worker_waits_for_its_database_and_fetches_nothing_twice(postgres, site, stalling):
    await submit(job := postgres.job())
    async with start("worker", job, "-c", 4) as worker:
        await until(lambda: stalling.waiting == 4)
        await trio.to_thread.run_sync(postgres.stop)
        try:
            stalling.release()
            await until(lambda: "Waiting for the job's database" in worker.stderr)
        finally:
            await trio.to_thread.run_sync(postgres.start)
        assert (await worker.wait()).status == 0
    assert sorted(result.url for result in await exported(job)) == stalling.urls
    assert (len(site.hits("/quick")), len(site.hits("/slow"))) == (4, 8)


async def test_a_retry_does_not_wait_for_its_own_feed_lock_to_expire(postgres, site):
    write_list([url := site.add("/", Reply(status=500))])
    flags = ("--backend", "http", "--retries", 0, "--claim-timeout", 3600)
    job = postgres.job()
    assert (await trawl("crawl", "urls.txt", "--job", job, *flags)).status == 1
    site.add("/", "Fine")
    retried = await trawl("retry", job)
    assert (retried.status, urls_of(retried.records)) == (0, [url])


async def test_retry_works_alone_or_through_workers(postgres, site):
    urls = write_list([site.add(path, Reply(status=500)) for path in ("/a", "/b", "/c")])
    site.add("/a", "Fine")
    options = ("--job", job := postgres.job(), "--backend", "http", "--retries", 0)
    assert (await trawl("crawl", "urls.txt", *options, "-o", "pages.jsonl")).status == 1
    site.add("/b", "Fine")
    assert urls_of((await trawl("retry", job)).records) == urls[1:]
    site.add("/c", "Fine")
    assert "Queued 1 URL" in (await trawl("retry", job, "--submit")).stderr
    assert (await trawl("crawl", "urls.txt", *options, "-o", "pages.jsonl")).status == 0
    assert [(r["url"], r["status"]) for r in records_in()] == [(url, 200) for url in urls]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"header": "x-key: hunter2"}, "TRAWL_HEADER"),
        ({"proxy": "http://me:hunter2@127.0.0.1:1"}, "TRAWL_PROXY"),
        ({"cdp": "ws://127.0.0.1:1/hunter2"}, "TRAWL_CDP"),
        ({"storage_state": "state.json"}, "TRAWL_STORAGE_STATE"),
        ({"bodies": "s3://me:hunter2@bucket"}, "AWS_ACCESS_KEY_ID"),
        ({"output": "pages.jsonl"}, "trawl export"),
        ({"replay": "old.trawl"}, "needs no workers"),
        ({"backend": "locl"}, "must be one of"),
        ({"job": "a.trawl"}, "needs a shared job"),
    ],
)
async def test_submit_refuses_before_it_makes_a_job(postgres, options, complaint):
    Path("state.json").write_text('{"cookies": []}')
    with pytest.raises(SetupError, match=complaint) as refused:
        await runners.submit(["http://a.test/"], {"job": postgres.job("refused")} | options)
    assert "hunter2" not in str(refused.value)
    assert not postgres.query("SELECT 1 FROM pg_namespace WHERE nspname = 'trawl_refused'")
