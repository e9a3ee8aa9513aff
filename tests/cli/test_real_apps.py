"""Every row and page of DataTables, AG Grid, Swagger UI and docsify, with flags alone."""

from pathlib import Path

import trio

from tests.cli.running import trawl
from tests.sites.apps import GUIDE, OPERATIONS, boat, description, open_apps

TABLE = ["--paginate", ".dt-paging-button.next"], ["--each", "tbody tr", "--extract", "row=:scope"]
GRID_ROWS = ["--each", ".ag-row", "--extract", "row=:scope"]
SWAGGER = (
    ["--click-all", ".opblock-summary-control"],
    ["--each", ".opblock", "--extract", "row=.opblock-description"],
)


def boats(count, weeks=0):
    return [
        " ".join([*map(str, boat(n).values()), *(f"{n}.{week + 1}" for week in range(weeks))])
        for n in range(1, count + 1)
    ]


LISTS = {
    "datatables/": (*TABLE, boats(27)),
    "datatables/?server": (*TABLE, boats(27)),
    "ag-grid/": (["--scroll"], GRID_ROWS, boats(500)),
    "ag-grid/?wide": (["--scroll"], GRID_ROWS, boats(40, weeks=20)),
    "ag-grid/?infinite": (["--scroll"], GRID_ROWS, boats(250)),
    "ag-grid/?paged": (["--paginate", "[aria-label='Next Page']"], GRID_ROWS, boats(120)),
    "swagger/": (*SWAGGER, [description(*operation) for operation in OPERATIONS]),
}


async def check_list(base, path):
    actions, extraction, rows = LISTS[path]
    name = path.replace("/", "").replace("?", "-")
    fields = ["--fields", "outcome,warnings,text,links,items"]
    ran = await trawl("crawl", f"{base}/{path}", *actions, *extraction, *fields, "--job", name)
    [record] = ran.records
    assert (ran.status, record["outcome"], record["warnings"]) == (0, "ok", []), path
    assert [" ".join(item["row"].split()) for item in record["items"]] == rows
    assert "Loading" not in record["text"]
    if path.startswith("swagger"):
        assert [line for line in record["text"].splitlines() if line in rows] == rows
    else:
        assert " ".join(rows) in " ".join(record["text"].split())
    if path.startswith("datatables"):
        assert [link["url"] for link in record["links"]] == [
            f"{base}/boats/{n}" for n in range(1, 28)
        ]
        assert (await trawl("export", name, *fields)).records == [record]
        assert (await trawl("crawl", "--replay", name, *extraction, *fields)).records == [record]


async def check_docsify(base):
    ran = await trawl("crawl", f"{base}/docsify/", "--follow", "prefix", "-o", "guide/")
    assert ran.status == 0, ran.stderr
    pages = [file.read_text() for file in Path("guide").rglob("*.md")]
    found = [title for page in pages for title in GUIDE.values() if f"{title}, paragraph 3" in page]
    assert (len(pages), sorted(found)) == (4, sorted(GUIDE.values()))


async def test_flags_alone_get_every_row_and_page_from_a_slow_api():
    """All at once, so that their waits overlap."""
    async with open_apps(delay=5) as base, trio.open_nursery() as nursery:
        nursery.start_soon(check_docsify, base)
        for path in LISTS:
            nursery.start_soon(check_list, base, path)
