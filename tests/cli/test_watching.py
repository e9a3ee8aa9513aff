"""Metrics, logs and status, of the real command."""

import json
import re
import signal
from datetime import datetime
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.cli.running import files_here, lines_in, on_a_terminal, start, trawl, until, write_list
from trawl.testing._server import Reply

NOISY = """
import logging, sys, warnings
import trawl

noisy = trawl.Plugin("noisy")

@noisy.page("/*")
async def page(visit):
    print("two\\nlines", file=sys.stderr)
    warnings.warn("an old habit")
    logging.getLogger("library").error("a library's own")
    raise KeyError("price")
"""


def log_of(command):
    entries = [json.loads(line) for line in command.stderr.splitlines()]
    assert all(datetime.fromisoformat(entry["time"]).tzinfo for entry in entries)
    return entries


async def test_metrics_follow_a_crawl_and_name_no_site(stalling, api):
    flags = ("-o", "pages.jsonl", "-c", 2, "--metrics", 0)
    async with start("crawl", "urls.txt", *flags) as crawl, httpx.AsyncClient(trust_env=False) as c:
        await until(lambda: lines_in() == 4 and stalling.waiting == 2)
        base = re.search(r"at (http://127.0.0.1:\d+)/metrics", crawl.stderr)[1]
        assert (await c.get(f"{base}/healthz")).status_code == 200
        text = (await c.get(f"{base}/metrics")).text
        stalling.release()
        assert (await crawl.wait()).status == 0
    families = list(text_string_to_metric_families(text))
    found = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert found["trawl_urls_total", "managed", "ok", ""] == 4
    assert found["trawl_api_calls_total", "true"] == found["trawl_fetch_seconds_count",] == 4
    assert (found["trawl_pending_urls",], found["trawl_sessions_in_use",]) == (8, 2)
    assert found["trawl_memory_bytes",] > 2**20
    assert "127.0.0.1" not in text
    manual = (Path(__file__).parents[2] / "docs/watching.md").read_text()
    assert [family.name for family in families if f"`{family.name}" not in manual] == []


async def test_a_taken_port_is_refused_before_any_work(site, api):
    port = site.base.rpartition(":")[2]
    ended = await trawl("crawl", site.add("/", "Hello"), "-o", "pages.jsonl", "--metrics", port)
    assert ended.status == 2
    assert f"127.0.0.1:{port}: Address already in use. Give --metrics" in ended.stderr
    assert not files_here()


async def test_every_line_of_a_json_log_is_json(site, api):
    Path("noisy.py").write_text(NOISY)
    good, broken = site.add("/good", "Hello"), site.add("/broken", Reply("No", 500))
    flags = ("-p", "noisy.py", "--retries", 1, "-o", "pages.jsonl", "--log-format", "json", "-v")
    async with start("crawl", good, broken, *flags) as crawl:
        await until(lambda: crawl.status is not None)
    entries = log_of(crawl)
    levels = {entry["message"]: entry["level"] for entry in entries}
    assert (levels["two"], levels["lines"], levels["a library's own"]) == ("info", "info", "error")
    assert any("an old habit" in message for message in levels)
    assert any("KeyError: 'price'" in entry.get("traceback", "") for entry in entries)
    assert [e["url"] for e in entries if e["message"].startswith("Retrying")] == [broken]
    [summary] = [entry for entry in entries if entry["event"] == "summary"]
    assert summary["outcomes"] == {"ok": 0, "failed": 2, "blocked": 0, "skipped": 0}
    assert {"outcome": "failed", "reason": "plugin_error", "count": 1} in summary["reasons"]
    assert (summary["complete"], summary["run"]["retries"], crawl.status) == (True, 1, 1)


async def test_a_fatal_error_is_the_last_line_of_a_json_log(site, api):
    url = site.add("/", "Hello")
    ended = await trawl("crawl", url, env={"TRAWL_LOG_FORMAT": "json"}, shell="{} >/dev/full")
    *earlier, fatal = log_of(ended)
    assert "summary" in [entry["event"] for entry in earlier]
    assert (fatal["event"], fatal["level"]) == ("fatal", "error")
    assert "No space left" in fatal["message"]
    assert ended.status == 2


async def test_verbose_tells_why_and_keeps_passwords_out(site):
    site.add("/robots.txt", Reply("User-agent: *\nDisallow: /no", content_type="text/plain"))
    broken, forbidden = site.add("/broken", Reply("No", 500)), f"{site.base}/no"
    app = site.add("/app", "<body><script>document.body.innerHTML = 'Words. '.repeat(99)</script>")
    write_list([broken.replace("//", "//me:hunter2@"), forbidden, app, "mailto:me@a.test"])
    told = (await trawl("crawl", "urls.txt", "--backend", "auto", "--retries", 1, "-v")).stderr
    assert re.search(rf"Retrying {broken} in .* status 500", told)
    assert re.search(rf"{broken} ends failed \(http_status\)", told)
    assert re.search(rf"{forbidden} ends skipped \(robots\). .*robots.txt", told)
    assert "mailto:me@a.test ends skipped (invalid_url)" in told
    assert f"{app} needs a full load" in told
    assert "hunter2" not in told


async def test_status_is_watched_to_the_end_of_a_job_that_removes_itself(stalling, api):
    job = "pages.jsonl.trawl"
    async with start("crawl", "urls.txt", "-o", "pages.jsonl") as crawl:
        await until(lambda: lines_in() == 4)
        async with start("status", job, "--watch", "--json") as watch:
            await until(lambda: watch.stdout)
            stalling.release()
            assert (await watch.wait()).status == (await crawl.wait()).status == 0
    first, *_, last = watch.records
    assert (first["state"], first["done"], first["pending"]) == ("running", 4, 8)
    assert (last["state"], last["outcomes"]["ok"], last["billed_calls"]) == ("finished", 12, 12)
    assert [worker["state"] for worker in first["workers"] + last["workers"]] == ["working", "left"]
    assert job not in files_here()


async def test_status_tells_of_a_worker_that_was_killed(stalling, api):
    async with start("crawl", "urls.txt", "-o", "pages.jsonl") as crawl:
        await until(lambda: lines_in() == 4)
        crawl.signal(signal.SIGKILL)
        await crawl.wait()
    shown = await on_a_terminal("status", "pages.jsonl.trawl", "--watch")
    assert shown.rindex("\x1b[?25l") < shown.rindex("\x1b[?25h")
    assert "stopped, 4 of 12 URLs done" in shown
    assert re.search(rf":{crawl.process.pid}:\w+ +lost +0/20 .* s ago", shown)
