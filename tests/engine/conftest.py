import random

import pytest
import trio

from tests.engine.web import Web
from trawl._store.job import Job


@pytest.fixture
def web(monkeypatch):
    """A web in memory. A test names `autojump_clock` itself, or pytest-trio does not use it."""

    # The clock would jump while a thread works. Other tasks still run around each call.
    async def in_place(function, *args, **_):
        await trio.lowlevel.checkpoint()
        value = function(*args)
        for _ in range(3):
            await trio.lowlevel.cancel_shielded_checkpoint()
        return value

    monkeypatch.setattr(trio.to_thread, "run_sync", in_place)
    random.seed(0)
    return Web()


@pytest.fixture
def exchanges(monkeypatch):
    """When the engine went to its store."""
    times, exchange = [], Job.commit_and_claim

    async def counted(*args):
        times.append(trio.current_time())
        return await exchange(*args)

    monkeypatch.setattr(Job, "commit_and_claim", counted)
    return times


@pytest.fixture
def job(tmp_path):
    return tmp_path / "job.trawl"
