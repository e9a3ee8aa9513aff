"""A report in Chromium."""

from contextlib import asynccontextmanager

import trawl


@asynccontextmanager
async def open_viewer(site, **options):
    """Yields a function that shows some HTML in a colour scheme and at a width."""
    async with trawl.open_renderer("local", **options) as renderer, renderer.lease() as tab:

        async def view(html, scheme="light", width=1000):
            await tab.goto(site.add("/report.html", html))
            call = tab._session.tab._attachment.call
            features = [{"name": "prefers-color-scheme", "value": scheme}]
            await call("Emulation.setEmulatedMedia", features=features)
            size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
            await call("Emulation.setDeviceMetricsOverride", **size)
            return tab

        yield view
