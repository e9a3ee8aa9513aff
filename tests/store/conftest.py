import pytest

from trawl._store.job import open_job


@pytest.fixture
async def job(tmp_path):
    """An empty job. A test that asks for no more than this holds for any database."""
    async with open_job(tmp_path / "job.trawl", write=True) as job:
        yield job
