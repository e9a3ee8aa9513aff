import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.postgres import open_cluster
from trawl.testing._server import open_site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """A developer's own tokens and settings must not reach a test."""
    for name in list(os.environ):
        if name.startswith(("TRAWL_", "CRAWLBASE_", "AWS_", "PG")):
            monkeypatch.delenv(name)


@pytest.fixture
async def site():
    async with open_site() as site:
        yield site


@pytest.fixture
async def other_site():
    async with open_site(host="127.0.0.2") as site:
        yield site


@pytest.fixture(scope="session")
def postgres():
    """A test may restart it, and leaves it running. `postgres.job()` is a new job's URL."""
    with open_cluster(fsync="off") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def suites():
    folder = Path(__file__).parents[2] / "shared" / "suites"
    if not folder.is_dir():
        pytest.skip("the public test suites are not beside this checkout")
    return folder
