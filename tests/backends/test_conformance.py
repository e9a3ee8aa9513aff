from contextlib import AsyncExitStack

import pytest

import trawl
from tests.backends.replaying import Replaying
from tests.browsers import browser_elsewhere, full_chromium
from trawl.testing import RendererConformance, open_crawlbase_double


@pytest.fixture(params=["pipe", "websocket", "full-chromium", "managed", "http", "auto", "replay"])
async def renderer(request, tmp_path, monkeypatch):
    async with AsyncExitStack() as stack:
        options = {"concurrency": 2}
        if request.param == "websocket":
            options["cdp"] = await stack.enter_async_context(browser_elsewhere(tmp_path))
        elif request.param == "full-chromium":
            options["browser"] = full_chromium()
        elif request.param == "managed":
            double = await stack.enter_async_context(open_crawlbase_double())
            for name, value in double.environ.items():
                monkeypatch.setenv(name, value)
            options["backend"] = "managed"
        elif request.param in ("http", "auto"):
            options["backend"] = request.param
        opened = await stack.enter_async_context(trawl.open_renderer(**options))
        if request.param == "replay":
            opened = Replaying(opened, tmp_path)
        yield opened


class TestConformance(RendererConformance):
    pass
