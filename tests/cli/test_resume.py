import secrets
import signal
from pathlib import Path

import psutil
import pytest

from tests.cli.running import (
    files_here,
    lines_in,
    records_in,
    start,
    trawl,
    until,
    urls_of,
    write_list,
)
from trawl.testing._server import Reply

CRAWL = ("crawl", "urls.txt", "-o", "pages.jsonl")
KEPT = (*CRAWL, "--job", "job.trawl")


def has_stalled(stalling):
    return lambda: stalling.waiting == 4 and lines_in() == 4


async def test_the_same_command_goes_on_after_a_kill(site, api, stalling):
    async with start(*CRAWL) as crawl:
        await until(has_stalled(stalling))
        crawl.signal(signal.SIGKILL)
    with Path("pages.jsonl").open("a") as file:
        file.write('{"url": "torn')
    stalling.release()
    ended = await trawl(*CRAWL)
    assert ended.status == 0
    assert "with earlier runs, 12" in ended.stderr
    assert "duplicates" not in ended.stderr
    assert urls_of(records_in()) == stalling.urls
    assert len(site.hits("/quick")) == 4
    assert sorted(files_here()) == ["pages.jsonl", "urls.txt"]


@pytest.mark.parametrize(
    ("backend", "number"), [("local", signal.SIGINT), ("managed", signal.SIGTERM)]
)
async def test_one_signal_lets_the_pages_in_flight_finish(api, stalling, backend, number):
    command = (*CRAWL, "--backend", backend, "-c", 4)
    async with start(*command) as crawl:
        await until(has_stalled(stalling))
        crawl.signal(number)
        await until(lambda: "Stopping" in crawl.stderr)
        stalling.release()
        await crawl.wait()
    assert crawl.status == 130
    assert "To resume, run the same" in crawl.stderr
    assert [record["outcome"] for record in records_in()] == ["ok"] * 8
    assert (await trawl(*command)).status == 0
    assert urls_of(records_in()) == stalling.urls
    assert stalling.waiting == 8


async def test_a_second_ctrl_c_waits_for_no_page(api, stalling):
    async with start(*CRAWL) as crawl:
        await until(has_stalled(stalling))
        crawl.signal(signal.SIGINT)
        await until(lambda: "Stopping" in crawl.stderr)
        crawl.signal(signal.SIGINT)
        await crawl.wait()
    assert crawl.status == 130
    assert len(records_in()) == 4
    stalling.release()
    assert (await trawl(*CRAWL)).status == 0
    assert urls_of(records_in()) == stalling.urls


async def test_ctrl_c_while_standard_input_is_idle(site, api):
    async with start("crawl", "-") as crawl:
        await crawl.process.stdin.send_all(f"{site.add('/', 'Hello')}\n".encode())
        await until(lambda: crawl.stdout)
        crawl.signal(signal.SIGINT)
        await crawl.wait()
    assert crawl.status == 130
    assert "Nothing is kept to resume from" in crawl.stderr


async def test_ctrl_c_while_the_browser_starts_leaves_nothing(site):
    Path("browser").write_text("#!/bin/sh\nexec sleep 60\n")
    Path("browser").chmod(0o755)
    async with start("crawl", site.base, "-o", "pages.jsonl", "--browser", "browser") as crawl:
        # The keeper, and the browser under it.
        await until(lambda: len(psutil.Process(crawl.process.pid).children(recursive=True)) > 1)
        crawl.signal(signal.SIGINT)
        await crawl.wait()
    assert crawl.status == 130
    assert sorted(files_here()) == ["browser"]


async def test_a_second_writer_is_refused_and_readers_are_not(api, stalling):
    async with start(*CRAWL) as crawl:
        await until(has_stalled(stalling))
        for second in (CRAWL, ("retry", "pages.jsonl.trawl")):
            refused = await trawl(*second)
            assert refused.status == 2
            assert "Another crawl is working on the job" in refused.stderr
        assert b"running, 4 of 12 URLs done" in (await trawl("status", "pages.jsonl.trawl")).stdout
        assert (await trawl("export", "pages.jsonl.trawl")).records == records_in()
        stalling.release()
        assert (await crawl.wait()).status == 0
    assert urls_of(records_in()) == stalling.urls


async def test_a_longer_list_adds_only_the_new_urls(site, api):
    urls = [site.add(f"/{n}", "Hello") for n in range(5)]
    for listed in (urls[:3], urls):
        write_list(listed)
        await trawl(*KEPT)
        assert urls_of(records_in()) == listed
    assert len(api.ledger) == 5


async def test_a_changed_or_deleted_output_is_written_again_from_the_job(site, api):
    write_list([site.add(f"/{n}", "Hello") for n in range(3)])
    await trawl(*KEPT)
    output = Path("pages.jsonl")
    whole = output.read_bytes()
    for spoil in (output.unlink, lambda: output.write_bytes(whole.partition(b"\n")[2])):
        spoil()
        await trawl(*KEPT)
        assert output.read_bytes() == whole
    await trawl(*KEPT, "--fields", "status")
    assert records_in() == [{"status": 200}] * 3
    assert len(api.ledger) == 3


async def test_settings_that_change_a_records_meaning_are_named(site, api):
    write_list([site.add("/", "Hello")])
    await trawl(*KEPT, "--country", "de", "-H", "X-Key: 1")
    refused = await trawl(*KEPT, "--country", "fr", "--timeout", 5, "--max-pages", 9)
    assert refused.status == 2
    assert "--country was 'DE' and is now 'FR'; " in refused.stderr
    assert "; --header was set" in refused.stderr
    assert "--timeout" not in refused.stderr
    assert "A cap can be raised, but not lowered" in refused.stderr
    assert (await trawl(*KEPT, "--country", "de", "-H", "X-Key: 2", "--timeout", 5)).status == 0


async def test_a_closed_pipe_stops_the_crawl_with_the_job_intact(site, api):
    urls = write_list([site.add(f"/{n}", "Hello " * 20_000) for n in range(12)])
    command = ("crawl", "urls.txt", "--job", "job.trawl")
    stopped = await trawl(*command, shell="{} | head -n 1")
    assert stopped.status == 2
    assert stopped.stderr.endswith("the output's reader has gone.\n")
    resumed = await trawl(*command)
    assert resumed.status == 0
    assert sorted(set(urls_of(stopped.records + resumed.records))) == urls


@pytest.mark.parametrize(
    ("fields", "body", "words"),
    [
        ("url,html", "Hello " * 50_000, "pages.jsonl cannot be written"),
        ("url", secrets.token_hex(200_000), "The job pages.jsonl.trawl cannot be used"),
    ],
    ids=["output", "job"],
)
async def test_a_full_disk_stops_the_crawl_until_there_is_room(site, api, fields, body, words):
    urls = write_list([site.add(f"/{n}", Reply(body)) for n in range(12)])
    stopped = await trawl(*CRAWL, "--fields", fields, shell="ulimit -f 2000; {}")
    assert stopped.status == 2
    assert words in stopped.stderr.splitlines()[-1]
    assert len(records_in()) < 12
    assert (await trawl(*CRAWL, "--fields", fields)).status == 0
    assert urls_of(records_in()) == urls
