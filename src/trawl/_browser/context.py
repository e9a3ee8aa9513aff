"""A browser context: cookies and storage of its own, on a seat in some browser."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import attrs
import trio

from trawl._browser.browser import Browser
from trawl._browser.browsers import Browsers
from trawl._cdp.connection import Attachment
from trawl._cdp.errors import Gone, ProtocolError
from trawl._model.settings import RendererSettings
from trawl._net.relay import Relay

CHORE_TIMEOUT = 30.0
DISPOSE_GRACE = 3.0


@attrs.define(eq=False)
class Context:
    browser: Browser
    id: str
    settings: RendererSettings
    relay: Relay | None  # None in a browser elsewhere
    origins: set[str] = attrs.Factory(set)  # whose local storage is part of the login

    async def open_target(self) -> tuple[str, Attachment]:
        connection = self.browser.connection
        created = await connection.browser.call(
            "Target.createTarget", url="about:blank", browserContextId=self.id
        )
        attachment = await connection.attach(created["targetId"])
        attachment.post("Inspector.enable")  # which reports a renderer that has died already
        return created["targetId"], attachment

    def close_target(self, target_id: str) -> None:
        self.browser.connection.browser.post("Target.closeTarget", targetId=target_id)


@asynccontextmanager
async def open_context(
    browsers: Browsers, settings: RendererSettings, relay: Relay | None
) -> AsyncIterator[Context]:
    async with browsers.seat() as browser:
        root = browser.connection.browser
        # Without that bypass list, Chromium goes to loopback and link-local addresses directly.
        way_out = {"proxyServer": relay.rules, "proxyBypassList": "<-loopback>"} if relay else {}
        # With disposeOnDetach, a browser elsewhere is left clean even if trawl is killed.
        reply = await root.call("Target.createBrowserContext", disposeOnDetach=True, **way_out)
        context_id = reply["browserContextId"]
        try:
            root.post("Browser.setDownloadBehavior", behavior="deny", browserContextId=context_id)
            yield Context(browser, context_id, settings, relay)
        finally:
            with trio.move_on_after(DISPOSE_GRACE, shield=True), suppress(Gone, ProtocolError):
                await root.call("Target.disposeBrowserContext", browserContextId=context_id)
