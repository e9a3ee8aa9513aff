"""The main job, with default settings, on pages whose code was not written for trawl."""

import json
import sys

import pytest
import trio
from selectolax.lexbor import LexborHTMLParser

from tests.sites.python_docs import DOCS, open_python_docs
from tests.sites.react import CARDS, open_react_shop


async def crawl(urls, folder):
    """Each URL's record, once it is certain that each has one, and a good one."""
    (folder / "urls.txt").write_text("\n".join(urls))
    command = [sys.executable, "-m", "trawl", "crawl", "urls.txt", "-o", "out.jsonl"]
    ran = await trio.run_process(command, cwd=folder, capture_stderr=True, check=False)
    assert ran.returncode == 0, ran.stderr.decode()
    records = [json.loads(line) for line in (folder / "out.jsonl").read_bytes().splitlines()]
    assert sorted(record["url"] for record in records) == sorted(urls)
    assert {(record["outcome"], record["status"]) for record in records} == {("ok", 200)}
    return {record["url"]: record for record in records}


@pytest.mark.slow
async def test_a_react_shop(tmp_path):
    with open_react_shop() as shop:
        proofs = shop.pages(24)
        records = await crawl(proofs, tmp_path)
    for number, (url, proof) in enumerate(proofs.items(), 1):
        assert proof in records[url]["html"]
        assert records[url]["title"] == f"Catalogue, page {number}"
        assert len(LexborHTMLParser(records[url]["html"]).css(".card .price")) == CARDS


@pytest.mark.slow
async def test_the_python_documentation(tmp_path):
    async with open_python_docs() as base:
        files = [DOCS / "index.html", *DOCS.glob("tutorial/*.html"), *DOCS.glob("reference/*.html")]
        pages = {f"{base}/{file.relative_to(DOCS)}": file for file in files}
        search = f"{base}/search.html?q=namedtuple"
        records = await crawl([*pages, search], tmp_path)

    assert len(pages) > 25
    for url, file in pages.items():
        source, rendered = map(LexborHTMLParser, (file.read_text(), records[url]["html"]))
        assert records[url]["title"] == source.css_first("title").text()
        assert len(rendered.css("pre")) == len(source.css("pre"))
        # jQuery adds a button to each example of the interactive prompt.
        assert not source.css(".copybutton")
        if source.css(".highlight-python3 .gp"):
            assert rendered.css(".copybutton")

    hits = LexborHTMLParser(records[search]["html"]).css("#search-results li a")
    assert "collections.namedtuple" in [hit.text() for hit in hits]
