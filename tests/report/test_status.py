import json
import time

from tests.report.making import on_both_databases, sample
from trawl._api.status import status_of
from trawl._cli.summary import open_status_display
from trawl._model.task import Batch, ClaimRequest, Task
from trawl._store import locks


async def shown(job, capsys, *, as_json=False):
    with open_status_display(as_json=as_json, watch=False) as show:
        show(await status_of(job))
    return capsys.readouterr().out


@on_both_databases
async def test_the_rate_is_the_recent_one_of_those_who_work(job, capsys):
    tasks = [Task(f"http://a.test/{n}") for n in range(600)]
    await job.commit_and_claim(Batch(added=tasks), ClaimRequest(0, 1, 0, ()))
    await job.acquire_locks([f"{locks.RUN}slowed"])
    for second in range(1, 91):
        done = 50 * min(second, 60) + 2 * second
        await job.add_sample(sample("slowed", elapsed=second, done=done))
    await job.add_sample(sample("new", elapsed=2, done=8))
    await job.add_sample(sample("frozen", done=100, at=time.time() - 600))
    await job.add_sample(sample("gone", done=100, is_last=True))
    status = json.loads(await shown(job, capsys, as_json=True))
    assert {w["name"]: (w["state"], w["sessions"], w["rate"]) for w in status["workers"]} == {
        "slowed": ("working", 3, 2),
        "new": ("working", 3, 4),
        "frozen": ("silent", 0, 10),
        "gone": ("left", 0, 10),
    }
    assert "6.0 a second, 1 min 40 s left" in await shown(job, capsys)


async def test_past_workers_do_not_crowd_out_the_present_ones(job, capsys):
    for n in range(20):
        await job.add_sample(sample(f"past-{n}", is_last=True, at=time.time() - 100 - n))
        await job.add_sample(sample(f"here-{n}\x1b[2J\n"))
    text = await shown(job, capsys)
    assert (text.count("here-"), text.count("past-"), text.count("\n")) == (20, 5, 29)
    assert "past-0 " in text
    assert "and 15 earlier workers" in text
