"""Several workers on one job, in real time, as the sites see them."""

import collections
import functools

import pytest
import trio

import trawl
from tests.cli.running import until
from tests.engine.web import Web, answer, gaps, in_turn, most_at_once, robots, urls_on
from tests.postgres import PASSWORD
from tests.runners import submit, worker
from tests.store.test_job import all_results, query
from trawl._api.jobs import open_kept, stored_options
from trawl._model.nurseries import open_background


class Fleet:
    """Each worker has a renderer of its own, of four sessions. They all log to one web."""

    def __init__(self, job, renderer=Web):
        self.job, self.web, self.workers, self.renderer = job, Web(), [], renderer

    async def submit(self, urls, **options):
        return await submit(urls, {"job": self.job, **options})

    async def run_worker(self, **options):
        renderer = self.renderer()
        renderer.sites, renderer.log = self.web.sites, self.web.log
        self.workers.append(runner := await worker(self.job, renderer, **options))
        await runner.work()

    async def work(self, count=3, is_alone=True, **options):
        """The results by URL, each of which must come once."""
        async with open_background() as nursery:
            for _ in range(count):
                nursery.start_soon(functools.partial(self.run_worker, **options))
            await until(lambda: not nursery.child_tasks)
        assert all(worker.is_complete for worker in self.workers[-count:])
        async with open_kept(self.job) as job:
            results = await all_results(job)
            assert await job.usable_sessions() == 0
            assert not (is_alone and await job.is_running())
        assert len({result.url for result in results}) == len(results)
        return {result.url: result for result in results}

    @property
    def shares(self):
        return [w.statistics().done - w.statistics().done_before for w in self.workers]


@pytest.fixture
def fleet(postgres):
    return Fleet(postgres.job())


async def test_workers_share_one_host_within_its_limit(fleet):
    fleet.web.sites["a.test"] = answer(seconds=0.6)
    fleet.web.sites["http://a.test/robots.txt"] = answer(body="User-agent: *\nDisallow: /7$")
    await fleet.submit(urls := urls_on("a.test", 30), per_host=9)
    results = await fleet.work()
    assert results.pop("http://a.test/7").reason == "robots"
    assert sorted(hit.url for hit in fleet.web.pages()) == sorted(results)
    assert (len(results), len(fleet.web.hits("http://a.test/robots.txt"))) == (len(urls) - 1, 1)
    assert 4 < most_at_once(fleet.web.pages()) <= 9
    assert sum(fleet.shares) == 30


async def test_delays_hold_among_workers_also_for_redirects(fleet):
    web = fleet.web
    web.sites["http://b.test/robots.txt"] = robots("Crawl-delay: 0.6")
    web.sites["a.test"] = web.sites["b.test"] = answer(seconds=0.5)
    others = [f"http://{n}.test/" for n in range(3)]
    web.sites |= dict.fromkeys(others, answer(302, location="http://a.test/", seconds=0))
    await fleet.submit([*others, *urls_on("a.test", 2), *urls_on("b.test", 4)], delay=0.2)

    class SlowToStart(Web):
        """Whenever their claims were handed out, all sessions become free together."""

        async def render(self, request, gate):
            await trio.sleep(0 if request.plain else -trio.current_time() % 1)
            return await super().render(request, gate)

        concurrency = 2

    fleet.renderer = SlowToStart
    await fleet.work(4)
    on_a = [hit for hit in web.log if "//a.test" in hit.url]
    assert (len(on_a), len(web.pages("b.test"))) == (6, 4)
    assert min(gaps(on_a)) >= 0.2
    assert min(gaps([hit for hit in web.log if "//b.test" in hit.url])) >= 0.6


async def test_a_retry_after_pauses_every_worker(fleet):
    busy = answer(429, seconds=0.1, retry_after=3)
    fleet.web.sites["a.test"] = in_turn(busy, answer(seconds=0.9))
    await fleet.submit(urls_on("a.test", 9), per_host=6, ignore_robots=True)
    assert {result.outcome for result in (await fleet.work()).values()} == {"ok"}
    asked = fleet.web.log[0].ended
    assert len(fleet.web.log) == 10
    assert not [hit for hit in fleet.web.log if asked + 0.8 < hit.at < asked + 3]


async def test_page_caps_are_of_the_whole_job(fleet):
    for host in ("a.test", "b.test", "c.test"):
        for n, url in enumerate(urls_on(host, 100)):
            links = "".join(f"<a href=/{3 * n + k}>x</a>" for k in (1, 2, 3))
            fleet.web.sites[url] = answer(body=links, seconds=0.05, content_type="text/html")
    seeds = [f"http://{host}.test/0" for host in "abc"]
    await fleet.submit(seeds, follow="host", max_pages=50, max_pages_per_host=18)
    assert len(await fleet.work()) == len(fleet.web.pages()) == 50
    assert max(len(fleet.web.pages(host)) for host in "abc") <= 18


async def test_the_cap_on_billed_calls_is_of_the_whole_job(fleet):
    class Billed(Web):
        def statistics(self):
            return trawl.RendererStatistics(max_billed_calls=7)

        async def render(self, request, gate):
            async with gate.fetch(request.url, billed=True):
                return await self._get(request.url, request)

    fleet.renderer, fleet.web.sites["a.test"] = Billed, answer(seconds=0.1)
    await fleet.submit(urls_on("a.test", 20), per_host=20, ignore_robots=True)
    reasons = collections.Counter(result.reason for result in (await fleet.work()).values())
    assert (reasons, len(fleet.web.log)) == ({None: 7, "budget": 13}, 7)


FINISHING = """
import pathlib, trawl, trio
counter = trawl.Plugin("counter")

@counter.finish
async def count(results):
    with pathlib.Path(__file__).with_suffix(".log").open("a") as log:
        log.write("ran ")
    await trio.sleep(0.6)
    results.emit({"pages": len([result async for result in results])})
"""


async def test_finish_hooks_run_once_each_time_that_the_job_gets_done(fleet, tmp_path):
    (plugin := tmp_path / "counter.py").write_text(FINISHING)
    fleet.web.sites["a.test"] = answer(seconds=0.05)
    for pages, runs in [(5, 1), (5, 1), (6, 2)]:
        await fleet.submit(urls_on("a.test", pages), plugin=[plugin])
        await fleet.work(plugin=[str(plugin)])
        assert plugin.with_suffix(".log").read_text() == "ran " * runs
        async with open_kept(fleet.job) as job:
            assert await job.final_items(0) == [(1, {"pages": pages})]


async def test_a_job_cannot_make_a_worker_run_a_file(fleet, tmp_path):
    (plugin := tmp_path / "counter.py").write_text(FINISHING)
    await fleet.submit(urls_on("a.test", 1), plugin=[plugin, "seo"], concurrency=3, browser="/b")
    async with open_kept(fleet.job, write=True) as job:
        assert await job.get("settings") == {"plugin": ["seo"], "withheld": []}
        named = {"plugin": ["seo", str(plugin), f"{plugin}/"], "browser": "/b", "withheld": []}
        await job.set("settings", named)
        plugin.write_text("raise SystemExit('It ran.')")
        assert await stored_options(job) == {"plugin": ["seo"], "job": job.location}
        with pytest.raises(trawl.SetupError, match="needs the plugin counter"):
            await fleet.work(1)
        await job.set("settings", {"plugin": ["absent"], "withheld": []})
        with pytest.raises(trawl.SetupError, match="No plugin is named absent"):
            await fleet.work(1)
        await job.set("settings", {"warp": 9, "withheld": []})
        with pytest.raises(trawl.SetupError, match="setting warp"):
            await fleet.work(1)
    assert fleet.web.log == []


async def test_a_long_page_keeps_its_claim_and_an_idle_worker_gives_signs_of_life(fleet):
    fleet.web.sites["a.test"] = answer(seconds=4.5)
    await fleet.submit(urls_on("a.test", 1), claim_timeout=3, ignore_robots=True)
    assert len(await fleet.work(2)) == len(fleet.web.log) == 1
    async with open_kept(fleet.job) as job:
        [idle] = [run for run in await job.runs() if not run.done]
        assert len(await job.samples(idle.worker)) >= 3


async def test_a_page_is_given_up_when_its_claim_is_lost(fleet):
    fleet.web.sites["a.test"] = in_turn(answer(seconds=100), answer(seconds=0))
    await fleet.submit(urls_on("a.test", 1), claim_timeout=2, ignore_robots=True, timeout=200)
    async with trio.open_nursery() as nursery, open_kept(fleet.job, write=True) as job:
        nursery.start_soon(fleet.work, 1)
        await until(lambda: fleet.web.log)
        await job.release_all_claims()
    assert len(fleet.web.log) == 2
    assert fleet.web.log[0].ended - fleet.web.log[0].at < 50


async def test_a_page_that_kills_workers_is_set_aside_and_its_bystanders_are_not(fleet, postgres):
    killer, *bystanders = urls = urls_on("a.test", 3)
    table = f"trawl_{fleet.job.rpartition('#')[2]}.queue"

    async def kill(url):
        """Its claims lapse at once, and the job takes no more of its words."""
        claimed = f"SELECT seq FROM {table} WHERE token IS NOT NULL FOR UPDATE SKIP LOCKED"
        postgres.query(f"UPDATE {table} SET due = 0, token = 0 WHERE seq IN ({claimed})")
        life.cancel()
        await trio.sleep_forever()

    fleet.web.sites |= {"a.test": answer(seconds=0.1), killer: kill}
    await fleet.submit(urls, ignore_robots=True)
    for _ in range(5):
        with trio.CancelScope() as life:
            await fleet.run_worker()
    results = await fleet.work(1)
    assert (results[killer].reason, len(fleet.web.hits(killer))) == ("crashed", 5)
    assert [results[url].outcome for url in bystanders] == ["ok", "ok"]


async def test_a_crawl_on_a_shared_job_keeps_workers_waiting_and_delivers_their_results(fleet):
    fleet.web.sites["a.test"] = answer(seconds=0.3)
    urls = urls_on("a.test", 24)
    async with trio.open_nursery() as nursery:

        async def slowly():
            nursery.start_soon(fleet.work, 1, False)
            await until(lambda: fleet.workers and fleet.workers[0].statistics())
            await trio.sleep(0.7)
            for url in urls:
                yield url

        results = await fleet.web.crawl(slowly(), job=fleet.job, per_host=8)
    assert sorted(results) == sorted(urls) == sorted(hit.url for hit in fleet.web.pages())
    assert 0 < fleet.shares[0] < 24


def down_after(fleet, count, until):
    """a.test answers so many pages, and then gives 502 until the condition holds."""

    def respond(url):
        is_down = len(fleet.web.pages()) > count and not until()
        return answer(502 if is_down else 200, seconds=0.01)(url)

    fleet.web.sites["a.test"] = respond


async def test_workers_wait_out_an_outage_together(fleet):
    down_after(fleet, 5, lambda: trio.current_time() > fleet.web.pages()[5].at + 2)
    await fleet.submit(urls_on("a.test", 40), retries=0)
    results = await fleet.work()
    assert [(result.outcome, result.attempts) for result in results.values()] == [("ok", 1)] * 40


async def test_an_outage_has_one_clock_for_all_workers(fleet):
    down_after(fleet, 5, lambda: False)
    await fleet.submit(urls_on("a.test", 40), max_outage=2)
    failed = [result for result in (await fleet.work()).values() if result.outcome == "failed"]
    assert len(failed) == 35
    assert all("--max-outage" in result.error for result in failed)


async def test_a_job_stores_no_secret_and_no_worker_goes_without_it(fleet):
    with pytest.raises(trawl.SetupError, match="does not store") as refused:
        await fleet.submit(["http://me:hunter2@a.test/"])
    assert "hunter2" not in str(refused.value)
    fleet.web.sites["a.test"] = answer(seconds=0)
    await fleet.web.crawl(urls_on("a.test", 1), job=fleet.job, header={"x-key": "hunter2"})
    await fleet.submit(urls_on("a.test", 2))
    with pytest.raises(trawl.SetupError, match="--header"):
        await fleet.work(1)
    await fleet.work(1, header={"x-key": "hunter2"})
    assert [hit.headers["x-key"] for hit in fleet.web.pages()] == ["hunter2"] * 2
    async with open_kept(fleet.job) as job:
        assert "hunter2" not in str(await query(job, "SELECT meta, result FROM meta, result"))


async def test_a_plugins_password_outlasts_a_result_that_the_job_refuses(fleet, tmp_path):
    source = "import trawl; it = trawl.Plugin('it', start=['http://me:hunter2@a.test/'])"
    (plugin := tmp_path / "it.py").write_text(source)
    await fleet.submit([], plugin=[plugin], ignore_robots=True)
    async with open_kept(fleet.job, write=True) as job:

        async def too_late(url):
            await job.release_all_claims()
            return trawl.Page(url=url)

        fleet.web.sites["a.test"] = in_turn(too_late, answer(seconds=0))
        assert len(await fleet.work(1, plugin=[str(plugin)])) == 1
    assert ["authorization" in hit.headers for hit in fleet.web.log] == [True, True]


async def test_changes_are_found_against_another_shared_job(fleet, postgres, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    fleet.web.sites["a.test"] = answer(seconds=0)
    await fleet.web.crawl(urls_on("a.test", 3), job=(monday := postgres.job()))
    with pytest.raises(trawl.SetupError, match="There is no job"):
        await fleet.submit(urls_on("a.test", 1), changed_since=postgres.job())
    await fleet.submit(urls_on("a.test", 4)[1:], changed_since=monday)
    results = await fleet.work(2)
    assert [results[url].change for url in sorted(results)] == ["gone", "same", "same", "new"]
    async with open_kept(fleet.job) as job:
        assert PASSWORD not in str(await job.get("settings"))
