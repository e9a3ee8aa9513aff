"""--chunks and llms.txt, from a crawl and from its job."""

import re
from pathlib import Path
from urllib.parse import unquote

import pytest

import trawl
from tests.cli.running import records_in
from tests.runners import run
from trawl._api.export import export_job
from trawl._config.settings import Config
from trawl.testing._server import Reply, redirect

HTTP = {"backend": "http", "ignore_robots": True}
KNOTS = (
    '<title>Knots [1]</title><meta name=description content="Two *good*\nones">'
    "<nav><a href=/>Home</a></nav><main><h1>Knots</h1><p>Learn two of them."
    "<h2>Bowline</h2><p>It makes a loop.</main>"
)
CHUNKS = [
    (["Knots"], "# Knots\n\nLearn two of them."),
    (["Knots", "Bowline"], "## Bowline\n\nIt makes a loop."),
]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
async def urls(site):
    return [
        site.add("/knots", KNOTS),
        site.add("/old", redirect("/knots", 301)),
        site.add("/gone", Reply("<main>No such page</main>", 404)),
    ]


async def export(**options):
    await export_job(Path("job"), Config.parse(options).output)


@pytest.mark.parametrize("narrowing", [{"select": "main"}, {"main_content": True}])
async def test_a_crawl_and_its_export_give_the_chunks_of_good_originals(urls, narrowing):
    await run(urls, HTTP | narrowing | {"job": "job", "chunks": 100, "items": "crawled.jsonl"})
    rows = records_in("crawled.jsonl")
    assert [(row["headings"], row["text"]) for row in rows] == CHUNKS
    assert [(list(row), row["url"]) for row in rows] == [
        (["url", "headings", "text", "hash"], urls[0])
    ] * 2
    await export(chunks=100, output="pages.jsonl", **narrowing)
    assert [item for record in records_in() for item in record["items"]] == rows


async def test_a_growing_file_is_written_again_for_another_size(urls):
    for size, count in ((100, 3), (27, 5)):
        await run(urls[:1], HTTP | {"job": "job", "chunks": size, "output": "pages.jsonl"})
        [record] = records_in()
        assert len(record["items"]) == count


async def test_a_temporary_job_keeps_its_pages_for_the_chunks(site, capfd):
    urls = [f"{site.add('/', '<p>Rope')}?n={n}" for n in range(150)]
    await run(urls, HTTP | {"chunks": 100, "output": "/dev/null", "items": "-"})
    assert capfd.readouterr().out.count('"text":"Rope"') == 150


async def test_chunks_that_would_be_written_nowhere_are_refused(urls):
    with pytest.raises(trawl.ConfigError, match="add --items"):
        await run(urls, HTTP | {"chunks": 100, "output": "pages.csv", "fields": "url"})


async def test_llms_txt_lists_the_folder_s_files(site, urls):
    untitled = site.add("/caf%C3%A9", "<p>Coffee")
    await run([*urls, untitled], HTTP | {"output": "docs/"})
    host = site.base.removeprefix("http://")
    index = Path("docs/llms.txt").read_text()
    assert re.sub(r"\(.*?\)", "()", index) == (
        f"# docs\n\n> The pages that trawl saved in this folder, as Markdown.\n\n## {host}\n\n"
        f"- [{untitled}]()\n- [Knots \\[1\\]](): Two \\*good\\* ones\n"
    )
    listed = {Path("docs", unquote(target)) for target in re.findall(r"\]\((.*?)\)", index)}
    assert listed == set(Path("docs").rglob("*.md"))


async def test_llms_txt_grows_with_its_job_and_a_user_s_own_needs_force(site, urls, caplog):
    options, index = HTTP | {"job": "job", "output": "docs/"}, Path("docs/llms.txt")
    await run(urls, options)
    await run([site.add("/more", "<title>More</title>")], options)
    assert index.read_text().count("\n- [") == 2
    index.write_text("# Mine\n")
    await run(urls, options)
    assert (index.read_text(), "llms.txt was not written by trawl" in caplog.text) == (
        "# Mine\n",
        True,
    )
    await export(output="docs/", force=True)
    assert index.read_text().count("\n- [") == 2
