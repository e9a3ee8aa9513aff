"""`--recrawl` as cron runs it."""

import json
import random
import shutil
from pathlib import Path

import pytest
import trio

from tests.cli.running import records_in, start, trawl
from tests.sites.changing import open_changing_site
from trawl.testing._server import Reply


@pytest.fixture
async def site():
    async with open_changing_site() as site:
        yield site


def nightly(site, *flags):
    command = ("crawl", site.base, "--follow", "host", "--job", "site.trawl", "--retries", 0)
    return (*command, "--backend", "http", "--select", "article", "--max-outage", 0, *flags)


def verdicts(site, path="pages.jsonl"):
    records = records_in(path)
    return sorted((record["url"].removeprefix(site.base), record["change"]) for record in records)


async def test_a_finished_job_says_that_it_fetched_nothing(site):
    site.put("/")
    await trawl(*nightly(site, "-o", "pages.jsonl"))
    again = await trawl(*nightly(site, "-o", "pages.jsonl"))
    assert (again.status, len(site.answers), len(records_in())) == (0, 1, 1)
    assert again.stderr.startswith("Nothing was fetched") and "add --recrawl" in again.stderr
    assert " ok " not in again.stderr
    second = await trawl(*nightly(site, "-o", "pages.jsonl", "--recrawl", "--changed-only"))
    assert "changes    0 new, 0 changed, 1 same, 0 gone  (pass 2)" in second.stderr
    assert records_in() == []
    await trawl(*nightly(site, "-o", "pages.jsonl"))
    assert verdicts(site) == [("/", "same")]
    status = json.loads((await trawl("status", "site.trawl", "--json")).stdout)
    assert (status["pass"], status["changes"]) == (
        2,
        {"new": 0, "changed": 0, "same": 1, "gone": 0},
    )


async def test_a_selector_that_matches_nothing_is_named(site):
    site.pages["/"] = "<main>Text</main>"
    ran = await trawl(*nightly(site, "--recrawl", "--fields", "url,change"))
    assert "The selector article matched on no page." in ran.stderr


async def test_a_markdown_folder_is_updated_in_place(site):
    paths = ["/same", "/edited", "/failing", "/old/gone", "/theirs"]
    site.put("/", "Home", *paths)
    for path in paths:
        site.put(path, path)
    await trawl(*nightly(site, "--recrawl", "-o", "docs/"))
    [folder] = Path("docs").glob("*/")
    (folder / "theirs.md").write_text("My notes")
    before = {file.name: file.stat().st_ino for file in folder.glob("*.md")}
    site.put("/", "Home", *paths[:3], "/new")
    site.put("/edited", "Edited")
    site.put("/new")
    site.pages["/failing"] = 500
    assert (await trawl(*nightly(site, "--recrawl", "-o", "docs/"))).status == 1
    after = {file.name: file.stat().st_ino for file in folder.iterdir()}
    assert dict(after.items() - before.items()).keys() == {"edited.md", "new.md"}
    assert after.keys() == {*before, "new.md"}
    assert (folder / "edited.md").read_text().endswith("\n\nEdited\n")
    listed = [
        line.rpartition("/")[2] for line in Path("docs/llms.txt").read_text().splitlines()[6:]
    ]
    assert listed == ["edited.md)", "failing.md)", "index.md)", "new.md)", "same.md)"]


async def test_a_folder_of_earlier_passes_stays_whole_with_changed_only(site):
    site.put("/", "Home", "/a")
    site.put("/a")
    command = nightly(site, "--recrawl", "--changed-only")
    await trawl(*command, "-o", "docs/")
    [file] = Path("docs").glob("*/a.md")
    file.unlink()
    site.put("/", "Edited", "/a")
    await trawl(*command, "-o", "tonight/")
    assert [file.name for file in Path("tonight").rglob("*.md")] == ["index.md"]
    await trawl(*command, "-o", "docs/")
    assert file.exists() and "Edited" in file.with_name("index.md").read_text()


async def test_a_raised_cap_leaves_one_record_for_each_url(site):
    urls = [f"{site.base}/{n}" for n in range(4)]
    for cap in (1, 3):
        await trawl("crawl", *urls, "--backend", "http", "-o", "pages.jsonl", "--max-pages", cap)
    outcomes = sorted((record["url"], record["outcome"]) for record in records_in())
    assert outcomes == list(zip(urls, ["ok", "ok", "ok", "skipped"], strict=True))
    assert len(site.answers) == 3


async def test_a_pass_that_is_killed_gives_the_same_verdicts(site):
    hubs = {f"/{hub}": [f"/{hub}/{n}" for n in range(15)] for hub in "abcd"}
    site.put("/", "Home", *hubs)
    for hub, paths in hubs.items():
        site.put(hub, hub, *paths)
        for path in paths:
            site.put(path, path)
    command = nightly(site, "--recrawl", "--changed-only", "-o", "pages.jsonl")
    await trawl(*command)
    site.put("/", "Home", "/a", "/b", "/c", "/new")
    site.put("/new")
    site.pages |= {"/a": 500, "/b/3": 404}
    for path in hubs["/c"]:
        site.put(path, "Edited")
    shutil.copytree(".", "../unkilled")
    await trawl(*command)
    expected = verdicts(site)
    assert [
        sum(change == kind for _, change in expected) for kind in ("new", "changed", "gone")
    ] == [*(1, 15, 17)]
    shutil.copytree("../unkilled", ".", dirs_exist_ok=True)
    shutil.rmtree("../unkilled")
    chance = random.Random(0)
    for requests in (1, 6, 25):
        asked = trio.Semaphore(0)

        async def count(incoming, asked=asked):
            asked.release()

        site.before_answer = count
        async with start(*command) as running:
            for _ in range(requests):
                await asked.acquire()
            await trio.sleep(chance.random() / 500)
            running.signal(9)
    assert "(pass 2)" in (await trawl(*command)).stderr
    assert verdicts(site) == expected


async def test_a_pass_whose_output_failed_is_not_passed_over(site):
    site.put("/")
    await trawl(*nightly(site, "--recrawl"))
    site.put("/", "Edited")
    assert (
        await trawl(*nightly(site, "--recrawl", "-o", "/dev/full", "--format", "csv"))
    ).status == 2
    await trawl(*nightly(site, "--recrawl", "-o", "pages.jsonl"))
    assert verdicts(site) == [("/", "changed")]


async def test_auto_renders_again_and_keeps_what_it_has_learned(site):
    static = [f"/static/{n}" for n in range(8)]
    site.put("/", "Home", "/app", *static)
    for path in static:
        site.put(path, path)
    script = "fetch('/data').then(r => r.text()).then(t => a.textContent = t)"
    site.pages["/app"] = f"<title>App</title><article id=a></article><script>{script}</script>"
    command = (*nightly(site, "--recrawl", "-o", "pages.jsonl"), "--backend", "auto")
    samples = []
    for price in ("Tea costs 3", "Tea costs 4"):
        site.pages["/data"] = Reply(price, content_type="text/plain")
        await trawl(*command, "--fields", "url,change,diff,backend")
        samples.append(sum(path in ("/", *static) for path, _ in site.take_answers()) - 9)
    [changed] = [record for record in records_in() if record["change"] != "same"]
    assert (changed["url"], changed["backend"]) == (f"{site.base}/app", "local")
    assert changed["diff"].endswith("-Tea costs 3\n+Tea costs 4\n")
    assert samples[0] >= 3 > samples[1] > 0
