"""Bodies that are kept outside the job."""

import random
from pathlib import Path

import pytest

from tests import s3
from tests.cli.running import trawl, write_list
from tests.runners import submit, work
from tests.store.test_job import URL, all_results, exchange, finished, query
from trawl import Page, SetupError
from trawl._model.task import Task
from trawl._store import bodies


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if s3.WEED is None:
        pytest.skip("SeaweedFS is not installed; run tests/setup.sh")
    with s3.open_s3(tmp_path_factory.mktemp("s3")) as environ:
        yield environ


@pytest.fixture
def bucket(s3_server, clean_environment, monkeypatch, tmp_path):
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    return f"s3://{s3.BUCKET}/{tmp_path.name}"


@pytest.fixture(params=["folder", "s3"])
def shelf(request, tmp_path):
    return (
        str(tmp_path / "my bodies%")
        if request.param == "folder"
        else request.getfixturevalue("bucket")
    )


def objects_in(shelf):
    listed = bodies._store_at(shelf).list().collect()
    return [each["path"] for each in listed if each["path"].endswith(".zst")]


async def test_a_batch_is_one_object_and_its_pages_come_back_whole(job, shelf):
    bodies.prepare(shelf)
    dice = random.Random(0)
    pages = [
        Page(url=f"{URL}0", body=dice.randbytes(50_000), screenshot=dice.randbytes(999)),
        Page(url=f"{URL}1", body=b""),
        Page(url=f"{URL}2", body=b"", pdf=b"%PDF"),
        None,
        Page(url=f"{URL}4", body=b"<p>Last"),
    ]
    claims = (await exchange(job, 5, added=[Task(f"{URL}{n}") for n in range(5)])).claims
    endings = [finished(claim, page=page) for claim, page in zip(claims, pages, strict=True)]
    await exchange(job, finished=endings, bodies=shelf)
    await exchange(job, bodies=shelf)
    assert [result.page for result in await all_results(job)] == pages
    assert (await job.result_of(Task(f"{URL}4"))).page == pages[4]
    assert await query(job, "SELECT count(body), count(extras) FROM result") == [(0, 0)]
    assert len(objects_in(shelf)) == 1


async def store(job, pages, shelf=None):
    """In one commit, and so in one object."""
    claims = (await exchange(job, len(pages), added=[Task(page.url) for page in pages])).claims
    endings = [finished(claim, page=page) for claim, page in zip(claims, pages, strict=True)]
    await exchange(job, finished=endings, bodies=shelf)


def random_pages(numbers):
    return [Page(url=f"{URL}{n}", body=random.Random(n).randbytes(1000)) for n in numbers]


@pytest.mark.parametrize(
    ("spoil", "lost"),
    [
        (None, [0, 1, 2]),
        (lambda data: b"", [0, 1, 2]),
        (lambda data: data[:-1], [2]),
        (lambda data: data[:1500] + b"flipped" + data[1507:], [1]),
    ],
    ids=["missing", "empty", "cut", "flipped"],
)
async def test_a_damaged_object_costs_only_the_pages_that_it_lost(job, shelf, spoil, lost):
    bodies.prepare(shelf)
    pages = random_pages(range(5))
    await store(job, pages[:3], shelf)
    [key], objects = objects_in(shelf), bodies._store_at(shelf)
    await store(job, pages[3:], shelf)
    if spoil is None:
        objects.delete(key)
    else:
        objects.put(key, spoil(bytes(objects.get(key).bytes())))
    assert [(r.outcome, r.reason, r.page) for r in await all_results(job)] == [
        ("failed", "damaged", None) if n in lost else ("ok", None, pages[n]) for n in range(5)
    ]
    assert len(job.damaged) == len(lost)


async def test_a_store_that_is_out_of_reach_is_an_error(job, tmp_path):
    bodies.prepare(shelf := str(tmp_path / "bodies"))
    await store(job, random_pages([0]), shelf)
    Path(shelf).rename(tmp_path / "unmounted")
    Path(shelf).mkdir()
    with pytest.raises(SetupError, match="mounted"):
        await job.results(0)


@pytest.mark.parametrize("body", ["NULL", "substr(body, 2)", "substr(body, 2) || 'x'"])
async def test_a_damaged_body_in_the_job_costs_its_page(job, body):
    await store(job, random_pages(range(3)))
    value = body if job.path is None else f"CAST({body} AS BLOB)"
    sql = f"UPDATE result SET body = {value} WHERE seq = 2"
    await job.transactions.run(lambda: job._db.execute(sql), write=True)
    assert [result.reason for result in await all_results(job)] == [None, "damaged", None]


@pytest.mark.parametrize("where", ["body", "screenshot", "bodies", "items"])
async def test_large_results_are_read_a_few_at_a_time(job, where, tmp_path):
    shelf, large = str(tmp_path) if where == "bodies" else None, "a" * 2**20
    claims = (await exchange(job, 12, added=[Task(f"{URL}{n}") for n in range(12)])).claims
    page = Page(url=URL, **{"screenshot" if where == "screenshot" else "body": large.encode()})
    fields = {"items": ({"text": large},)} if where == "items" else {"page": page}
    await exchange(job, finished=[finished(claim, **fields) for claim in claims], bodies=shelf)
    assert len(await job.results(0)) <= 8
    assert [result.url for result in await all_results(job)] == [c.task.url for c in claims]


async def test_no_result_is_committed_without_its_body(job, tmp_path):
    [claim] = (await exchange(job, 1, added=[Task(URL)])).claims
    with pytest.raises(SetupError, match="mounted"):
        ending = finished(claim, page=Page(url=URL, body=b"<p>"))
        await exchange(job, finished=[ending], bodies=str(tmp_path / "unmounted"))
    assert ((await job.statistics()).pending, await all_results(job)) == (1, [])


async def test_a_worker_refuses_a_folder_that_is_not_the_submitters(postgres, tmp_path):
    await submit([URL], {"job": (job := postgres.job()), "bodies": tmp_path / "bodies"})
    (tmp_path / "bodies").rename(tmp_path / "on another machine")
    (tmp_path / "bodies").mkdir()
    with pytest.raises(SetupError, match="same folder"):
        await work(job)


async def test_a_worker_that_cannot_write_bodies_fetches_nothing(
    postgres, site, tmp_path, monkeypatch
):
    options = {"job": (job := postgres.job()), "backend": "http", "bodies": tmp_path}
    await submit([site.add("/", "<p>")], options)
    # Modes do not stop root, but a file in the place of a folder does.
    monkeypatch.setattr(bodies, "_new_key", lambda suffix: "trawl-bodies/new")
    with pytest.raises(SetupError, match="may write there"):
        await work(job)
    assert site.log == []


async def test_workers_write_to_s3_and_export_reads_it(postgres, bucket, site, tmp_path):
    urls = write_list([site.add(f"/{n}", f"<title>{n}</title>") for n in range(9)], tmp_path / "u")
    job = postgres.job()
    await submit([str(tmp_path / "u")], {"job": job, "backend": "http", "bodies": bucket})
    refused = await trawl("worker", job, env={"AWS_SECRET_ACCESS_KEY": "hunter2"})
    assert (refused.status, site.log) == (2, [])
    assert "AWS_SECRET_ACCESS_KEY" in refused.stderr and "hunter2" not in refused.stderr
    await work(job)
    records = (await trawl("export", job)).records
    assert {r["url"]: r["html"] for r in records} == {u: f"<title>{u[-1]}</title>" for u in urls}
    assert objects_in(bucket)
