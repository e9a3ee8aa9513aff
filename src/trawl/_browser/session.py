"""A session: one browser context, and the tab that it keeps."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from trawl._browser.browser import Browser
from trawl._browser.browsers import Browsers
from trawl._browser.tab import Tab, open_tab
from trawl._cdp.errors import Gone, ProtocolError
from trawl._model.errors import Reason, RenderError
from trawl._model.page import Page
from trawl._model.renderer import Gate
from trawl._model.request import Request
from trawl._model.scopes import open_background
from trawl._model.settings import RendererSettings

CHORE_TIMEOUT = 30.0
DISPOSE_GRACE = 3.0
PARK_AFTER = 2.0


class Session:
    def __init__(self, browser: Browser, context_id: str, settings: RendererSettings) -> None:
        self._browser = browser
        self._context_id = context_id
        self._settings = settings
        self._tab: Tab | None = None
        self._lock = trio.Lock()
        self._idle_since = trio.current_time()
        self._broken = False

    def healthy(self) -> bool:
        return self._browser.usable and not self._broken

    async def load(self, request: Request, gate: Gate) -> Page:
        async with self._lock:
            try:
                tab = await self._tab_for(request)
                return await tab.load(request, gate)
            except (Gone, ProtocolError) as error:
                self._broken = True
                self._close_tab()
                raise crashed(error) from None
            except BaseException:
                # After any failure the tab may be spinning, or about to show an error page.
                self._close_tab()
                raise
            finally:
                self._idle_since = trio.current_time()

    async def _tab_for(self, request: Request) -> Tab:
        if self._tab is not None and not await self._tab.prepare(request):
            self._close_tab()
        if self._tab is None:
            with trio.move_on_after(CHORE_TIMEOUT):
                self._tab = await open_tab(self._browser, self._context_id, self._settings)
                await self._tab.prepare(request)
                return self._tab
            raise Gone("no tab would open")
        return self._tab

    def _close_tab(self) -> None:
        if self._tab is not None:
            self._tab.close()
            self._tab = None

    async def _park_when_idle(self) -> None:
        """A page that is left open goes on animating and polling its site."""
        while True:
            await trio.sleep(PARK_AFTER)
            async with self._lock:
                idle = trio.current_time() - self._idle_since >= PARK_AFTER
                if idle and self._tab is not None and not await self._tab.park():
                    self._close_tab()


def crashed(why: Exception) -> RenderError:
    return RenderError(Reason.CRASHED, f"The browser failed on this page: {why}.")


@asynccontextmanager
async def open_session(browsers: Browsers, settings: RendererSettings) -> AsyncIterator[Session]:
    async with browsers.seat() as browser:
        root = browser.connection.browser
        try:
            # With disposeOnDetach, a browser elsewhere is left clean even if trawl is killed.
            reply = await root.call("Target.createBrowserContext", disposeOnDetach=True)
        except (Gone, ProtocolError) as error:
            raise crashed(error) from None
        context_id = reply["browserContextId"]
        try:
            root.post("Browser.setDownloadBehavior", behavior="deny", browserContextId=context_id)
            session = Session(browser, context_id, settings)
            async with open_background() as nursery:
                nursery.start_soon(session._park_when_idle)
                yield session
        finally:
            with trio.move_on_after(DISPOSE_GRACE, shield=True), suppress(Gone, ProtocolError):
                await root.call("Target.disposeBrowserContext", browserContextId=context_id)
