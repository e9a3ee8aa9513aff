import pytest

import trawl


@pytest.fixture
async def local(shared_browser):
    async with trawl.open_renderer("local", concurrency=1) as renderer:
        yield renderer


@pytest.fixture
def show(local, site):
    """Serve some HTML at a new path, and render it in the one session."""

    async def show(html, **options):
        url = site.add(f"/page{len(site.pages)}", html)
        return await local.render(trawl.Request(url, **options))

    return show
