"""Telling a page that crashes the browser from a browser that crashes on any page."""

import collections
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from trawl._browser.browsers import Browsers
from trawl._browser.context import CHORE_TIMEOUT, open_context
from trawl._browser.errors import keeps_dying
from trawl._cdp.errors import Gone, ProtocolError
from trawl._model.errors import Reason, RenderError
from trawl._model.request import Request
from trawl._model.settings import RendererSettings

# Crashes with no page served in between. The first is fewer than a URL is allowed.
_OF_ONE_URL, _OF_ALL = 3, 50
_TRIALS = 3
_LONGEST_TRIAL = 5.0


class CrashCheck:
    """When pages do nothing but crash, it tries an empty one. If that crashes too, the run ends."""

    def __init__(self, browsers: Browsers, settings: RendererSettings) -> None:
        self._browsers = browsers
        self._settings = settings
        self._crashes = collections.Counter[str]()

    @asynccontextmanager
    async def watching(self, request: Request) -> AsyncIterator[None]:
        try:
            yield
        except RenderError as error:
            if error.reason is Reason.CRASHED:
                self._crashes[request.url] += 1
                if self._crashes[request.url] == _OF_ONE_URL or self._crashes.total() >= _OF_ALL:
                    await self._check()
            raise
        self._crashes.clear()

    async def _check(self) -> None:
        for _ in range(_TRIALS):
            failure = await self._try_an_empty_page()
            if failure is None or not self._crashes:  # or a page was served meanwhile
                self._crashes.clear()
                return
        raise keeps_dying(failure or "")

    async def _try_an_empty_page(self) -> str | None:
        """How it failed, if it did."""
        browser, why = None, "the browser froze"
        try:
            with trio.move_on_after(CHORE_TIMEOUT):
                async with open_context(self._browsers, self._settings, None) as context:
                    browser = context.browser
                    _, tab = await context.open_target()
                    await tab.call("Page.navigate", url="data:text/html,<p>")
                    # Browsers may be dying of age, whatever they show.
                    await trio.sleep(min(self._browsers.last_lifetime, _LONGEST_TRIAL))
                    await tab.call("Runtime.evaluate", expression="1")
                    return None
        except (Gone, ProtocolError) as error:
            why = str(error)
        return f"{why}.{await browser.last_words() if browser else ''}"
