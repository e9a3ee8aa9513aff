"""Every page's examples run. A page that promises a result has a test of its own."""

import json
import re
import runpy
from pathlib import Path

import pytest
import trio
from selectolax.lexbor import LexborHTMLParser

from tests.docs.reader import PAGES, Block, blocks_of, rows_of
from tests.service.serving import serving
from tests.sites.python_docs import DOCS

TUTORIAL = sorted(DOCS.glob("tutorial/*.html"))


def prices_in(name):
    return sorted((row["name"], row["price"]) for row in rows_of(name))


def prices_at(shop, kind="price"):
    return sorted((each.name, f"${getattr(each, kind):.2f}") for each in shop.products.values())


async def test_readme(reader, shop, site):
    await reader.follow(blocks_of("README"))
    assert [row["status"] for row in rows_of("pages.jsonl")] == [200] * 3
    assert prices_in("prices.csv") == prices_at(shop)
    assert f"{site.base}/ ok Example" in reader.printed


async def test_getting_started(reader, shop):
    await reader.follow(blocks_of("getting-started"))
    assert "<h1>Hemp Rope</h1>" in Path("rope.html").read_text()
    rows = rows_of("pages.csv")
    assert len(rows) == 3
    manual = re.sub("[` ]", "", PAGES["getting-started"].read_text())
    for row in rows:
        assert "|".join(row.values()).replace(shop.base, "…").replace(" ", "") in manual


async def test_command_line(reader):
    await reader.follow(blocks_of("command-line"))
    assert [list(row) for row in rows_of("titles.jsonl")] == [["url", "title"]] * 3
    assert len(rows_of("pages.jsonl")) == len(rows_of("pages.csv")) == 4
    assert "shop.trawl: finished, 4 of 4 URLs done" in reader.printed
    assert "--wait-for was not set and is now '.price'" in reader.printed


async def test_sites(reader, shop):
    await reader.follow(blocks_of("sites"))
    files = {file.name: file.read_text() for file in Path("tutorial").rglob("*.md")}
    assert sorted(files) == sorted(f"{page.name}.md" for page in TUTORIAL)
    examples = 0
    for page in TUTORIAL:
        markdown = files[f"{page.name}.md"]
        assert "Report a Bug" not in markdown  # the sidebar
        # A block within a list is indented as a whole.
        fenced = re.findall(r"^( *)(`{3,}).*\n((?s:.*?))^\1\2$", markdown, re.MULTILINE)
        found = [re.sub(f"(?m)^{indent}", "", code).strip() for indent, _, code in fenced]
        wanted = [pre.text().strip() for pre in LexborHTMLParser(page.read_text()).css("pre")]
        assert found == wanted, page.name
        examples += len(wanted)
    assert examples > 300

    assert len(rows_of("docs.csv")) == 8

    assert {row["url"] for row in rows_of("some.jsonl")} == {f"{shop.base}/", *shop.urls[:3]}
    assert prices_in("prices.csv") == prices_at(shop)
    assert {row["url"] for row in rows_of("prices.csv")} == {u for u in shop.urls if "/p/" in u}


async def test_changes(reader, site):
    reader.sites["https://docs.example"] = site.base

    def put(name, text, sidebar=""):
        links = "".join(f"<a href={page}.html>{page}</a>" for page in ("a", "b", *sidebar))
        site.add(f"/tutorial/{name}.html", f"<nav>{links}</nav><p role=main>{text}</p>")

    for name in ("index", "a", "b"):
        put(name, f"Page {name}")
    script, run, python = blocks_of("changes")
    await reader.follow([script, run, python])
    assert [row["change"] for row in rows_of("changes.jsonl")] == ["new"] * 3
    assert f"{site.base}/ new None" in reader.printed

    put("index", "Page index", sidebar="c")
    put("a", "Edited")
    put("c", "Page c")
    del site.pages["/tutorial/b.html"]
    await reader.follow([run])
    assert "changes    1 new, 1 changed, 1 same, 1 gone  (pass 2)" in reader.printed
    assert {row["url"][-6]: (row["change"], row["diff"]) for row in rows_of("changes.jsonl")} == {
        "a": ("changed", "@@ -1,1 +1,1 @@\n-Page a\n+Edited\n"),
        "b": ("gone", None),
        "c": ("new", None),
    }
    files = sorted(file.name for file in Path("tutorial").rglob("*.md"))
    assert files == ["a.html.md", "c.html.md", "index.html.md"]


async def test_plugins(reader, shop, docs, outside):
    blocks = blocks_of("plugins")
    tuesday = next(n for n, block in enumerate(blocks) if "--changed-since" in block.text)
    shop.login_pages = 10
    await reader.follow(blocks[:tuesday])
    on_monday = prices_at(shop, "member_price")
    assert prices_in("monday.csv") == on_monday
    assert shop.logins >= 3

    shop.products["hemp-rope"].price = 30
    del shop.products["bronze-cleat"]
    await reader.follow(blocks[tuesday:])
    rows = {row["url"].removeprefix(f"{shop.base}/account"): row for row in rows_of("changes.csv")}
    assert len(rows) == len(on_monday) + 1
    assert {path: row["change"] for path, row in rows.items() if row["change"] != "same"} == {
        "/c/all": "changed",
        "/p/hemp-rope": "changed",
        "/p/bronze-cleat": "gone",
    }
    assert json.loads(rows["/p/hemp-rope"]["items"]) == [{"name": "Hemp Rope", "price": "$27.00"}]
    assert prices_in("replayed.csv") == on_monday

    *heights, total = rows_of("timing.jsonl")
    assert total["ok"] == len(heights) == len(Path("seen.log").read_text().split()) == 3
    assert all(row["height"] > 0 for row in heights)

    audit = {row["url"].removeprefix(f"{docs}/tutorial/"): row for row in rows_of("seo.csv")}
    assert audit.keys() == {"", *(page.name for page in TUTORIAL)}
    assert audit["classes.html"]["title"].startswith("9. Classes")
    assert "no description" in audit["classes.html"]["problems"]

    broken = rows_of("broken.csv")
    assert {row["status"] for row in broken} == {"404"}
    gone = f"{outside}/www.sphinx-doc.org/"
    assert {row["url"] for row in broken} == {gone, f"{docs}/whatsnew/changelog.html"}
    linking = {row["linked_from"] for row in broken if row["url"] == gone}
    assert linking == {f"{docs}/tutorial/{name}" for name in audit}

    assert [row["heading"] for row in rows_of("headings.csv")] == ["Hemp Rope"]


async def test_embedding(reader):
    await reader.follow(blocks_of("embedding"))
    assert re.search(r"^\d\d passed", reader.printed, re.MULTILINE)
    assert [(row["backend"], row["title"]) for row in rows_of("bare.jsonl")] == [
        ("bare", "Example")
    ]


@pytest.mark.slow
async def test_asyncio(reader, shop, shared_browser):
    from fastapi.testclient import TestClient

    def ask_the_app():
        with TestClient(runpy.run_path("app.py")["app"]) as client:
            return client.get("/price/hemp-rope").json(), client.get("/price/none").status_code

    await reader.follow(blocks_of("asyncio"))
    assert f"{shop.base}/p/ash-block ok" in reader.printed
    answers = await trio.to_thread.run_sync(ask_the_app)
    assert answers == ({"name": "Hemp Rope", "price": "$24.00"}, 404)


async def test_service(reader, shop, docs, installed_trawl, tmp_path):
    with serving(installed_trawl, tmp_path, "--allow-private") as service:
        reader.sites["http://localhost:3002"] = service.url
        await reader.follow(blocks_of("service"))
    assert "# Hemp Rope" in reader.printed
    assert f"{docs}/tutorial/appetite.html" in reader.printed
    assert f"completed ['{shop.base}', '{shop.base}/p/" in reader.printed


@pytest.mark.parametrize(
    "page",
    sorted(page for page in PAGES if f"test_{page.lower().replace('-', '_')}" not in globals()),
)
async def test_other_pages(reader, page):
    await reader.follow(blocks_of(page))


async def test_an_example_that_fails_or_names_a_stranger_is_noticed(reader):
    for block in (
        Block("sh", "false\ntrue", None, None),
        Block("python", "assert await trawl.OPEN_GATE.check('')", None, None),
        Block("sh", "echo https://stranger.invalid > ran", None, None),
    ):
        with pytest.raises(AssertionError):
            await reader.follow([block])
    assert not Path("ran").exists()


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", PAGES[page].read_text()):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
