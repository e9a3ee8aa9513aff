import pytest
import trio

from tests.cli.running import write_list
from trawl.testing._crawlbase import open_crawlbase_double
from trawl.testing._server import Reply


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
async def api(clean_environment, monkeypatch):
    """Commands run on the double's normal token, which needs no browser."""
    async with open_crawlbase_double() as double:
        monkeypatch.setenv("TRAWL_CRAWLBASE_URL", double.url)
        monkeypatch.setenv("CRAWLBASE_TOKEN", double.token)
        monkeypatch.setenv("TRAWL_BACKEND", "managed")
        monkeypatch.setenv("TRAWL_MANAGED_RATE", "1000")
        yield double


class Stalling:
    """Twelve URLs in urls.txt. The first four answer at once, and the rest on `release`."""

    def __init__(self, site):
        self._released = trio.Event()
        self.release = self._released.set
        self.waiting = 0
        quick, slow = site.add("/quick", "<title>Quick</title>"), site.add("/slow", self._answer)
        self.urls = write_list([f"{quick if n < 4 else slow}?n={n}" for n in range(12)])

    async def _answer(self, incoming):
        self.waiting += 1
        await self._released.wait()
        return Reply("<title>Slow</title>")


@pytest.fixture
async def stalling(site):
    return Stalling(site)
