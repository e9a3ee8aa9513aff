import pytest

from trawl._model.location import job_location
from trawl._store.job import open_job


@pytest.fixture
def place(request, tmp_path):
    if getattr(request, "param", "sqlite") == "sqlite":
        return tmp_path / "job.trawl"
    return job_location(request.getfixturevalue("postgres").job())


@pytest.fixture
async def job(place):
    async with open_job(place, write=True) as job:
        yield job
