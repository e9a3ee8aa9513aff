import pytest

from trawl.testing import open_crawlbase_double


@pytest.fixture
async def double(monkeypatch):
    async with open_crawlbase_double() as double:
        monkeypatch.setenv("TRAWL_CRAWLBASE_URL", double.url)
        monkeypatch.setenv("CRAWLBASE_TOKEN", double.token)
        yield double
