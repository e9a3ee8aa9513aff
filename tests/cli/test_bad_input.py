import shlex
from pathlib import Path

import pytest

from tests.cli.running import files_here, trawl, write_list

CRAWL = "crawl urls.txt -o pages.jsonl"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("crwal", "No such command"),
        ("crawl", "nothing to crawl"),
        ("crawl absent.txt -o pages.jsonl", "absent.txt: no such file"),
        ("crawl folder -o pages.jsonl", "folder is a folder"),
        (f"{CRAWL} --wiat load", "--wait"),
        (f"{CRAWL} -c many", "--concurrency must be a whole number, 1 or more, not 'many'"),
        (f"{CRAWL} --wait-for 'a[['", "--wait-for must be a CSS selector"),
        (f"{CRAWL} -H hunter2", "--header must be 'Name: value'"),
        (f"{CRAWL} --fields url,titel", "did you mean 'title'?"),
        (f"{CRAWL} --format xml", "--format must be"),
        (f"{CRAWL} --backend cloud", "--backend must be"),
        (f"{CRAWL} --backend managed", "Set CRAWLBASE_JS_TOKEN"),
        (f"{CRAWL} --browser false", "did not start"),
        (f"{CRAWL} --config absent.toml", "absent.toml cannot be read"),
        (f"{CRAWL} --config urls.txt", "is not TOML"),
        (f"{CRAWL} --config typo.toml", "did you mean 'per_host'?"),
        (f"{CRAWL} --job old.jsonl", "not a trawl job"),
        (f"{CRAWL} --job absent/job.trawl", "its folder exists"),
        ("crawl urls.txt -o old.jsonl", "add --force"),
        ("crawl urls.txt -o old.jsonl --force --browser absent", "install-browser"),
        ("crawl urls.txt -o urls.txt --format jsonl --force", "must be different files"),
        ("crawl urls.txt -o absent/pages.jsonl", "no folder absent"),
        ("crawl urls.txt -o folder --format jsonl", "folder is a folder"),
        ("crawl urls.txt -o pages.doc", "end it in .jsonl"),
        ("render 'not a url'", "cannot be fetched"),
        ("status absent.trawl", "no job at absent.trawl"),
        ("export old.jsonl -o pages.jsonl", "not a trawl job"),
        ("retry absent.trawl", "no job at absent.trawl"),
        ("retry absent.trawl --reason luck", "--reason must be one of timeout"),
        ("demo --browser absent", "install-browser"),
    ],
)
async def test_bad_input_gets_one_line_and_changes_nothing(site, line, words):
    write_list([site.add("/", "Hello")])
    Path("folder").mkdir()
    Path("old.jsonl").write_text('{"precious": true}\n')
    Path("typo.toml").write_text("per-hots = 2\n")
    before = files_here()
    ended = await trawl(*shlex.split(line))
    [complaint] = ended.stderr.splitlines()
    assert complaint.startswith("trawl: ")
    assert words in complaint
    assert "hunter2" not in complaint
    assert (ended.status, ended.stdout) == (2, b"")
    assert files_here() == before
    assert not site.log


async def test_a_bad_value_is_named_as_it_was_given(site):
    Path("trawl.toml").write_text("delay = -1\n")
    command = ("crawl", site.base, "--config", "trawl.toml")
    assert "delay in trawl.toml must be" in (await trawl(*command)).stderr
    assert "TRAWL_DELAY must be" in (await trawl(*command, env={"TRAWL_DELAY": "soon"})).stderr


async def test_bad_input_leaves_a_kept_job_as_it_was(site, api):
    command = ("crawl", site.add("/", "Hello"), "-o", "pages.jsonl", "--job", "job.trawl")
    await trawl(*command)
    before = files_here()
    assert (await trawl(*command, "--backend", "cloud")).status == 2
    assert (
        "the job itself"
        in (
            await trawl("export", "job.trawl", "-o", "job.trawl", "--format", "jsonl", "--force")
        ).stderr
    )
    assert "add --force" in (await trawl("export", "job.trawl", "-o", "pages.jsonl")).stderr
    assert files_here() == before
