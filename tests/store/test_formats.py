"""A job of each released format opens whole. The files in formats/ are never made again."""

import shutil
from pathlib import Path

import pytest

from tests.cli.running import trawl
from trawl._api.jobs import open_kept
from trawl._model.task import Batch, Demand
from trawl._store.schema import FORMAT

FORMATS = Path(__file__).with_name("formats")


@pytest.fixture(params=[f"{n}.{kind}" for n in range(1, FORMAT + 1) for kind in ("trawl", "sql")])
def released(request, tmp_path):
    source = FORMATS / request.param
    if source.suffix == ".trawl":
        return str(shutil.copy(source, tmp_path))
    postgres = request.getfixturevalue("postgres")
    postgres.query(source.read_text(encoding="utf-8"))
    return postgres.job(f"format_{source.stem}")


async def test_records_samples_and_queue_are_all_there(released):
    records = (await trawl("export", released)).records
    by_page = {record["url"].rpartition("/")[2]: record for record in records}
    assert {page: (record["outcome"], record["reason"]) for page, record in by_page.items()} == {
        "": ("ok", None),
        "broken": ("failed", "http_status"),
        "private": ("skipped", "robots"),
    }
    home = by_page[""]
    assert (home["title"], home["items"]) == ("Café", [{"name": "Tea"}])
    assert "<h1>Tea</h1>" in home["html"]

    async with open_kept(released, write=True) as job:
        assert [run.done for run in await job.runs()] == [3]
        assert await job.retry(()) == 1
        supply = await job.exchange(Batch(), Demand(10, 10, 0))
    queued = {claim.task.url for claim in supply.claims}
    assert queued == {f"{home['url']}{page}" for page in ("broken", "waiting")}
