"""auto with its real backends, and the cap on billed calls."""

import json

import psutil
import pytest
import trio

import trawl
from tests.cli.running import TRAWL
from tests.sites.python_docs import DOCS, open_python_docs
from trawl._engine.coordination import JobBudget
from trawl._model.nurseries import open_background
from trawl._store.job import Job, open_job
from trawl._store.sqlite import open_database
from trawl.testing._server import Reply

BUILT = "<p>Price</p><script>document.querySelector('p').append(': 7')</script>"


def pages(site, count, page="<p>Words</p>"):
    return [site.add(f"/{n}", page) for n in range(count)]


async def crawl(urls, **options):
    async with trawl.open_crawl(urls, managed_rate=1000, **options) as crawl:
        return [result async for result in crawl]


async def command(*arguments):
    ran = await trio.run_process([*TRAWL, *map(str, arguments)], capture_stderr=True, check=False)
    return ran.stderr.decode()


@pytest.mark.slow
async def test_static_and_built_pages_of_one_shape(site):
    urls = [site.add(f"/p/{n}", "<p>Price: 7</p>" if n % 5 else BUILT) for n in range(30)]
    results = await crawl(urls, backend="auto", per_host=1)
    assert {result.page.text for result in results} == {"Price: 7"}
    assert sum(result.backend == "http" for result in results) >= 20


@pytest.mark.slow
async def test_extract_is_part_of_the_comparison(site):
    urls = pages(
        site, 6, "<p class=a>Text</p><script>document.body.firstChild.className='b'</script>"
    )
    results = await crawl(urls, backend="auto", per_host=1, extract=["state=p@class"])
    assert [result.items for result in results] == [({"state": "b"},)] * 6


async def test_the_browser_starts_only_when_needed(site):
    before = set(psutil.Process().children())
    async with trawl.open_renderer("auto") as auto:
        await auto.render(trawl.Request(site.add("/a", Reply("{}", content_type="text/json"))))
        assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"browser": "/nowhere"}, "does not exist"),
        ({"overflow_after": 1}, "max_managed"),
        ({"max_managed": 1}, "CRAWLBASE_JS_TOKEN"),
    ],
)
async def test_refusals_at_open(options, words):
    with pytest.raises(trawl.SetupError, match=words):
        await trawl.open_renderer("auto", **options).__aenter__()


@pytest.mark.slow
async def test_blocked_pages_are_bought_within_the_cap_and_retried(site, double, tmp_path):
    urls, output = pages(site, 5, Reply("<p>No</p>", 403)), tmp_path / "out.jsonl"
    double.script(200, 200, body="<title>Bought</title>", times=5)
    said = await command("crawl", *urls, "--backend", "auto", "--max-managed", 2, "-o", output)
    assert "(3 budget)" in said
    assert "managed    2 pages" in said
    assert "2 billed, 0 free; the job has used 2 of 2" in said
    said = await command("retry", f"{output}.trawl", "--max-managed", 9)
    assert "3 billed, 0 free; the job has used 5 of 9" in said
    assert output.read_text().count('"title":"Bought"') == 5 == len(double.ledger)


@pytest.mark.slow
async def test_pages_overflow_in_a_crawl(site, double, monkeypatch):
    monkeypatch.setenv("CRAWLBASE_JS_TOKEN", double.js_token)
    double.script(200, 200, body="<p>Bought</p>", times=2)
    options = {"concurrency": 1, "overflow_after": 0.05, "max_managed": 2, "pause": 0.2}
    results = await crawl(pages(site, 4), backend="auto", **options)
    assert sorted(result.backend for result in results) == ["local"] * 2 + ["managed"] * 2


async def test_free_calls_leave_room_for_pages_that_waited(site, double):
    urls = [site.add(f"/bad/{n}", Reply(status=501)) for n in range(4)] + pages(site, 4)
    results = await crawl(urls, backend="managed", max_managed=2, retries=0, per_host=8)
    assert sum(result.outcome == "ok" for result in results) == 2
    assert sum(entry.billed for entry in double.ledger) == 2


async def test_robots_txt_is_not_bought_past_the_cap(site, double):
    site.add("/robots.txt", Reply(status=403))
    [result] = await crawl(pages(site, 1), backend="managed", max_managed=0)
    assert (result.outcome, result.reason, double.queries) == ("skipped", "budget", [])


async def test_the_cap_binds_a_renderer_on_its_own(site, double):
    async with trawl.open_renderer("managed", max_managed=1) as managed:
        [url] = pages(site, 1)
        await managed.render(trawl.Request(url))
        with pytest.raises(trawl.RenderError, match="--max-managed 1 is spent"):
            await managed.render(trawl.Request(url))


@pytest.mark.slow
async def test_the_cap_survives_a_kill(site, double, tmp_path):
    called = trio.Event()

    async def hang(_):
        called.set()
        await trio.sleep_forever()

    urls, job = pages(site, 3, hang), tmp_path / "job"
    flags = ["--backend", "managed", "--max-managed", "2", "-c", "1", "--job", job]
    async with open_background() as nursery:
        process = await nursery.start(
            lambda task_status: trio.run_process(
                [*TRAWL, "crawl", *urls, *flags], check=False, task_status=task_status
            )
        )
        await called.wait()
        process.kill()
        await process.wait()
    results = await crawl(pages(site, 3), backend="managed", max_managed=2, job=job)
    assert sorted(result.outcome for result in results) == ["ok", "skipped", "skipped"]
    assert len(double.queries) == 2


async def test_a_worker_waits_for_anothers_call_in_flight(mock_clock, tmp_path):
    mock_clock.autojump_threshold = 0.1

    async def free_call(budget, task_status):
        async with budget.reserve() as bill:
            task_status.started()
            await trio.sleep(2.5)
            bill.free = True

    async with open_job(tmp_path / "job", write=True) as job, trio.open_nursery() as nursery:
        with open_database(job.path, write=True) as database:
            first, second = JobBudget(job, 1, 0), JobBudget(Job(database, job.path), 1, 0)
            await nursery.start(free_call, first)
            async with second.reserve():
                assert trio.current_time() >= 2.5
        with pytest.raises(trawl.RenderError, match="spent"):
            await first.reserve().__aenter__()


@pytest.mark.slow
async def test_pythons_documentation_goes_over_plain_http_for_its_titles(tmp_path):
    names = sorted(path.name for path in (DOCS / "c-api").glob("*.html"))[:45]
    async with open_python_docs() as base:
        urls = [f"{base}/c-api/{name}" for name in names]
        flags = ["--extract", "title=h1", "--fields", "url,items,backend"]
        await command("crawl", *urls, "--backend", "auto", *flags, "-o", tmp_path / "out.jsonl")
    records = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert sum(record["backend"] == "http" for record in records) >= 0.8 * len(urls)
    titles = {record["url"].rpartition("/")[2]: record["items"][0]["title"] for record in records}
    assert titles["list.html"] == "List Objects"
    assert not any("¶" in title for title in titles.values())
