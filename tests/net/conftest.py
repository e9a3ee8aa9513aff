import socket

import pytest

from tests.net.world import PUBLIC
from trawl._net import guard
from trawl.testing._server import open_site


@pytest.fixture(params=["http", "local"])
def backend(request):
    return request.param


@pytest.fixture
async def public(monkeypatch):
    """A site at the one loopback address that counts as public."""
    monkeypatch.setattr(guard, "is_private", lambda address: str(address) != PUBLIC)
    async with open_site(host=PUBLIC) as site:
        yield site


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
