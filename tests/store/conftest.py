from contextlib import contextmanager

import pytest

from trawl._model.location import job_location
from trawl._store.job import open_job


@pytest.fixture(params=["sqlite", "postgresql"])
def place(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "job.trawl"
    return job_location(request.getfixturevalue("postgres").job())


@pytest.fixture
async def job(place):
    """An empty job, on each database in turn. Its time is trio's, which a test can move on."""
    async with open_job(place, write=True) as job:
        transaction = job._db.transaction

        @contextmanager
        def without_the_servers_time(*, write):
            with transaction(write=write):
                yield None

        job._db.transaction = without_the_servers_time
        job.set_claim_timeout(10_000)
        yield job
