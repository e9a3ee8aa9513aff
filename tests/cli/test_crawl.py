import base64
from pathlib import Path

import pytest

from tests.cli.running import files_here, records_in, trawl, urls_of, write_list
from trawl.testing._server import Reply, redirect

KEYS = [
    *("url", "final_url", "redirects", "referrer", "depth", "outcome", "reason", "error"),
    *("status", "content_type", "title", "html", "text", "backend", "attempts", "elapsed"),
    *("fetched_at", "data", "items", "warnings", "duplicate_of"),
]


@pytest.mark.parametrize("backend", [pytest.param("local", marks=pytest.mark.smoke), "managed"])
async def test_every_record_has_the_same_keys_on_both_backends(site, api, backend):
    page = site.add("/page", "<script>document.title = 'Built ' + 6 * 7</script>")
    moved, broken = site.add("/moved", redirect("/page")), site.add("/broken", Reply("No", 500))
    data = site.add("/data", Reply('{"a": 1}', content_type="application/json"))
    listed = [moved, data, broken, "ftp://files.invalid/", moved]
    write_list(["url,sku", *(f"{url},A{n}" for n, url in enumerate(listed))], "urls.csv")
    ended = await trawl("crawl", "urls.csv", "--backend", backend, "--retries", 0, env=api.environ)
    assert [list(record) for record in ended.records] == [KEYS] * 4
    found = {record["url"]: record for record in ended.records}
    wanted = {"final_url": page, "status": 200, "title": "Built 42", "backend": backend}
    assert found[moved].items() >= (wanted | {"data": {"sku": "A0"}, "text": None}).items()
    assert (found[data]["html"], found[data]["text"]) == (None, '{"a": 1}')
    assert (found[broken]["outcome"], found[broken]["reason"]) == ("failed", "http_status")
    assert found[listed[3]]["outcome"] == "skipped"
    assert ended.status == 1
    for words in ("4 URLs in", "duplicates 1", "pool       ceiling", "1 invalid_url"):
        assert words in ended.stderr
    assert "\x1b" not in ended.stderr
    assert list(files_here()) == ["urls.csv"]


async def test_fields_choose_and_order_the_keys(site, api):
    url = site.add("/", Reply("<title>Home</title>", headers={"x-shop": "open"}))
    [record] = (await trawl("crawl", "-", "--fields", "title, headers,url", stdin=url)).records
    assert list(record) == ["title", "headers", "url"]
    assert record["headers"]["x-shop"] == "open"


@pytest.mark.parametrize(("allowed", "status"), [("1", 1), ("2", 0), ("49%", 1), ("50%", 0)])
async def test_max_failed_counts_failed_and_blocked_urls(site, api, allowed, status):
    urls = [site.add(f"/{code}", Reply("Hello", code)) for code in (200, 404, 403, 500)]
    ended = await trawl("crawl", *urls, "--retries", 0, "--max-failed", allowed)
    assert ended.status == status
    assert urls_of(ended.records) == sorted(urls)


async def test_a_flag_beats_a_variable_which_beats_the_file(site, api):
    Path("trawl.toml").write_text('fields = ["status"]\nuser-agent = "from the file"\n')
    command = ("crawl", site.add("/", "<title>Home</title>"), "--config", "trawl.toml")
    variable = {"TRAWL_FIELDS": "title"}
    assert (await trawl(*command)).records == [{"status": 200}]
    assert (await trawl(*command, env=variable)).records == [{"title": "Home"}]
    assert (await trawl(*command, "--fields", "depth", env=variable)).records == [{"depth": 0}]
    assert [hit.headers["user-agent"] for hit in site.hits("/")] == ["from the file"] * 3


async def test_force_overwrites_and_a_spent_job_is_removed(site, api):
    url = site.add("/", "Hello")
    Path("pages.jsonl").write_text("precious\n" * 1000)
    ended = await trawl("crawl", url, "-o", "pages.jsonl", "--force")
    assert (ended.status, ended.stdout) == (0, b"")
    assert urls_of(records_in()) == [url]
    assert list(files_here()) == ["pages.jsonl"]


async def test_a_named_job_is_kept_whatever_its_name(site, api):
    await trawl("crawl", site.add("/", "Hello"), "-o", "pages.jsonl", "--job", "pages.jsonl.trawl")
    assert (await trawl("retry", "pages.jsonl.trawl")).status == 0
    assert sorted(files_here()) == ["pages.jsonl", "pages.jsonl.trawl"]


@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
async def test_a_stream_as_output_gets_no_job(site, api, output):
    url = site.add("/", "Hello")
    assert urls_of((await trawl("crawl", url, "-o", output)).records) == [url]
    assert not files_here()


async def test_closed_standard_streams_do_no_harm(site, api):
    url = site.add("/", "Hello")
    assert (await trawl("crawl", url, "-o", "pages.jsonl", shell="{} <&- >&- 2>&-")).status == 0
    assert urls_of(records_in()) == [url]


@pytest.mark.parametrize(("fault", "words"), [("token", "know the token"), ("credit", "no credit")])
async def test_a_refused_account_stops_the_crawl_and_fails_no_url(site, api, fault, words):
    urls = write_list([site.add(f"/{n}", "Hello") for n in range(12)])
    command = ("crawl", "urls.txt", "-o", "pages.jsonl")
    api.credit = 3
    stopped = await trawl(*command, env={"CRAWLBASE_TOKEN": "mistyped"} if fault == "token" else {})
    assert stopped.status == 2
    assert words in stopped.stderr.splitlines()[-1]
    assert "mistyped" not in stopped.stderr
    api.credit = None
    assert (await trawl(*command)).status == 0
    assert urls_of(records_in()) == urls
    assert {(record["outcome"], record["attempts"]) for record in records_in()} == {("ok", 1)}


@pytest.mark.parametrize("backend", ["local", "managed"])
async def test_secrets_reach_the_site_and_nothing_else(site, api, backend):
    async def hang_up(incoming):
        return None

    urls = [site.add("/", "Hello"), site.add("/drop", hang_up), "ftp://files.invalid/", "http://["]
    listed = "".join(url.replace("://", "://ann:opensesame@") + "\n" for url in urls)
    flags = ("--backend", backend, "-H", "X-Key: hunter2", "--retries", 0, "-o", "pages.jsonl")
    ended = await trawl("crawl", "-", *flags, stdin=listed)
    basic = base64.b64encode(b"ann:opensesame").decode()
    sent = site.hits("/")[0].headers
    assert (sent["x-key"], sent["authorization"]) == ("hunter2", f"Basic {basic}")
    assert len(records_in()) == 4
    assert "pages.jsonl.trawl" in files_here()
    for written in (ended.stdout, ended.stderr.encode(), *files_here().values()):
        for secret in ("opensesame", basic, "hunter2", api.token):
            assert secret.encode() not in written
