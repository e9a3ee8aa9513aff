from contextlib import AsyncExitStack

import pytest

import trawl
from tests.browsers import browser_elsewhere, full_chromium
from trawl._backends.http import open_http
from trawl._model.settings import RendererSettings
from trawl.testing import RendererConformance, open_crawlbase_double
from trawl.testing._conformance_capabilities import CapabilityConformance


@pytest.fixture(params=["pipe", "websocket", "full-chromium", "managed"])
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
        yield await stack.enter_async_context(trawl.open_renderer(**options))


class TestConformance(RendererConformance):
    pass


class TestPlainHttp(CapabilityConformance):
    @pytest.fixture
    async def renderer(self):
        async with open_http(RendererSettings()) as renderer:
            yield renderer
