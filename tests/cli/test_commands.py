"""The commands other than `crawl`."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.cli.running import files_here, records_in, trawl, urls_of, write_list
from trawl._cli.commands import fleet, retry
from trawl._cli.plan import plan
from trawl.testing._server import Reply


async def test_render_prints_the_page_after_its_scripts(site):
    url = site.add("/", "<body><script>document.body.innerHTML = `<h1>${6 * 7} €</h1>`</script>")
    ended = await trawl("render", url, "--wait-for", "h1")
    assert ended.status == 0
    assert "<h1>42 €</h1>" in ended.stdout.decode()
    assert not site.hits("/robots.txt")


@pytest.mark.parametrize(("code", "status"), [(404, 0), (500, 1)])
async def test_render_tells_of_an_error_status(site, api, code, status):
    ended = await trawl("render", site.add("/", Reply("Sorry", code)))
    assert ended.status == status
    assert re.fullmatch(rf"trawl: .*{code}.*\n", ended.stderr)


async def test_render_passes_on_bytes_and_tells_of_a_full_disk(site, api):
    url = site.add("/", Reply(bytes(range(256)), content_type="image/png"))
    assert (await trawl("render", url)).stdout == bytes(range(256))
    ended = await trawl("render", url, shell="{} >/dev/full")
    assert ended.status == 2
    assert "No space left" in ended.stderr


async def test_status_export_and_retry_see_a_job_through(site, api):
    good, broken = site.add("/good", "Hello"), site.add("/broken", Reply("No", 500))
    large = site.add("/large", "Hello " * 1000)
    urls, job = write_list([good, broken, large]), "pages.jsonl.trawl"
    flags = ("--retries", 0, "--max-body-size", "1KB", "--fields", "url,reason")
    ended = await trawl("crawl", "urls.txt", "-o", "pages.jsonl", *flags)
    assert ended.stderr.endswith(f"To try 2 URLs again: trawl retry {job}\n")

    shown = (await trawl("status", job)).stdout.decode()
    assert "finished, 3 of 3 URLs done" in shown
    assert "2  (1 too_large, 1 http_status)" in shown

    ended = await trawl("export", job, "-o", "copy.jsonl", "--fields", "url,reason")
    assert ended.stderr == "Wrote 3 records.\n"
    assert records_in("copy.jsonl") == records_in()

    site.add("/broken", "Mended")
    assert (await trawl("retry", job, "--reason", "http_status")).status == 1
    assert urls_of(records_in()) == urls
    assert {"url": broken, "reason": None} in records_in()
    assert len(site.hits("/large")) == 1

    assert (await trawl("retry", job, "--max-body-size", "1MB")).status == 0
    assert urls_of(records_in()) == urls
    assert len(site.hits("/good")) == 1
    assert job not in files_here()


async def test_a_crawl_out_of_time_is_left_to_resume(site, api):
    write_list([site.add(f"/{n}", "Hello") for n in range(3)])
    ended = await trawl("crawl", "urls.txt", "--job", "job.trawl", "--delay", 60, "--max-time", 1)
    assert "To resume" in ended.stderr
    assert ended.status == 130
    assert b"stopped" in (await trawl("status", "job.trawl")).stdout


@pytest.mark.parametrize("backend", ["local", "managed"])
async def test_the_demo_crawls_the_shop_whatever_the_users_settings(backend):
    ended = await trawl("demo", "--backend", backend, env={"TRAWL_FIELDS": "url"})
    assert ended.status == 0
    assert re.search(r"ok +30\n", ended.stderr)
    assert re.search(r"200 .*/p/.* · The Chandlery", ended.stderr)
    assert ended.stderr.endswith(f"trawl crawl urls.txt --backend {backend} -o pages.jsonl\n")
    assert ("double" in ended.stderr) == (backend == "managed")
    assert not files_here()


async def test_help_opens_with_examples_and_groups_the_flags():
    text = (await trawl("crawl", "--help")).stdout.decode()
    assert text.index("trawl crawl urls.txt") < text.index("Backend:")
    assert re.search(r"^Politeness:\n  --per-host N ", text, re.MULTILINE)
    assert re.search(r"^General:\n  --config FILE ", text, re.MULTILINE)
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("command", "first", "general"),
    [(plan, "Load", "--json"), (fleet, "Fleet", "--config"), (retry, "Backend", "--config")],
)
def test_help_leaves_no_flag_out_of_its_section(command, first, general):
    text = CliRunner().invoke(command, ["--help"]).stdout
    assert re.findall(r"^(\w+):$", text, re.MULTILINE)[0] == first
    assert re.findall(r"--\w+", text.partition("General:")[2]) == [general, "--help"]


@pytest.mark.parametrize("server", ["serve", "mcp"])
async def test_a_servers_help_offers_only_the_backends_that_it_takes(server):
    text = (await trawl(server, "--help")).stdout.decode()
    assert "--backend" in text and "managed" not in text


async def test_help_lists_the_commands_without_heavy_imports():
    ended = await trawl("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert {b"crawl", b"render", b"status", b"export", b"retry"} <= set(ended.stdout.split())
    imported = {line.split()[-1] for line in ended.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"trio", "httpx", "rich"}


@pytest.mark.parametrize("line", ["--version", "plan --sessions 1"])
async def test_standard_output_that_fails_is_told_of_once(line):
    ended = await trawl(*line.split(), shell="PYTHONUNBUFFERED= {} >/dev/full")
    assert ended.status == 2
    assert re.fullmatch("trawl: Standard output cannot be written: .*\n", ended.stderr)


async def test_standard_error_that_fails_changes_no_status():
    assert (await trawl("nonsense", shell="PYTHONUNBUFFERED= {} 2>/dev/full")).status == 2


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "ImportError from KeyboardInterrupt"])
async def test_ctrl_c_during_the_first_imports(error):
    Path("click.py").write_text(f"raise {error}")  # `python -m` looks here first
    ended = await trawl("--version", shell="{}")  # a fork has imported it already
    assert (ended.status, ended.stderr) == (130, "")
