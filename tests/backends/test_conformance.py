from contextlib import AsyncExitStack

import pytest

import trawl
from tests.backends.replaying import Replaying
from tests.browsers import full_chromium
from trawl._browser.process.install import find_browser
from trawl.testing import RendererConformance, open_crawlbase_double


@pytest.fixture(
    params=[
        pytest.param("pipe", marks=[pytest.mark.slow, pytest.mark.own_browser]),
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("websocket", "full-chromium", "managed", "auto", "replay")
        ),
        "http",
    ]
)
async def renderer(request, tmp_path, monkeypatch, shared_browser, shared_browsers):
    async with AsyncExitStack() as stack:
        options = {"concurrency": 2}
        if request.param == "websocket":
            options["cdp"] = await shared_browsers.address(find_browser(None), images=True)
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


@pytest.mark.slow
async def test_full_chromium_is_launched_as_the_shell_is(site):
    url = site.add("/", "<script>document.title = 'Built'</script>")
    async with trawl.open_renderer(browser=full_chromium()) as renderer:
        assert (await renderer.render(trawl.Request(url))).title == "Built"
