"""A tab that is navigated again and again, for as long as that cannot be told from a new one."""

import math
from contextlib import suppress

import trio

from trawl._browser import scripts
from trawl._browser.browser import Browser
from trawl._browser.trip import HELD_UP, Trip
from trawl._cdp.connection import Attachment, Json
from trawl._cdp.errors import Gone
from trawl._content.urls import origin_of
from trawl._model.errors import Reason, RenderError
from trawl._model.identity import AGENT
from trawl._model.page import Page
from trawl._model.renderer import DEFAULT_TIMEOUT, Gate
from trawl._model.request import Request
from trawl._model.settings import RendererSettings

MAX_PAGES = 50  # a renderer's memory creeps, and a new tab gives it back
LEAVE_TIMEOUT = 3.0
COMMIT_TIMEOUT = 8.0


class Tab:
    def __init__(
        self, browser: Browser, target_id: str, attachment: Attachment, settings: RendererSettings
    ) -> None:
        self._browser = browser
        self._target_id = target_id
        self._attachment = attachment
        self._settings = settings
        self._patterns: list[Json] = []
        self._pages = 0
        self._serves: str | None = None
        self._origins: set[str] = set()
        self._showing: str | None = None

    async def prepare(self, request: Request) -> bool:
        """Get ready for a request, or say that it needs a new tab."""
        origin = origin_of(request.url)
        # Session storage belongs to the tab, and only the top page's own origin can be wiped.
        if self._serves not in (None, origin) or len(self._origins) > 1:
            return False
        if self._pages >= MAX_PAGES or self._attachment.gone:
            return False
        self._serves = origin
        # Going to the URL that is shown, or to a fragment of it, would load no new document.
        if ("#" in request.url or request.url == self._showing) and not await self.park():
            return False
        if (patterns := self._patterns_for(request)) != self._patterns:
            self._patterns = patterns
            self._attachment.post("Fetch.enable", patterns=patterns)
        if self._pages:
            self._attachment.post("Page.resetNavigationHistory")
        return True

    async def load(self, request: Request, gate: Gate) -> Page:
        trip = Trip(self._attachment, self._target_id, request, gate, self._settings)
        try:
            async with gate.fetch(request.url, timeout=self._settings.timeout or DEFAULT_TIMEOUT):
                page = await trip.run(COMMIT_TIMEOUT if self._pages else math.inf)
        except RenderError as error:
            if error.reason is not Reason.TIMEOUT:
                raise
            # The page is not to blame if the browser has frozen, or the page before it spins.
            await self._browser.ping()
            if why := self._attachment.gone or (self._pages and trip.is_held_up and HELD_UP):
                raise Gone(why) from None
            if trip.awaits_selector:
                message = f"Nothing matched {request.wait_for!r} (--wait-for). {error}"
                raise RenderError(Reason.TIMEOUT, message) from None
            raise
        self._pages += 1
        self._origins |= trip.origins
        self._showing = trip.showing or self._showing
        return page

    async def park(self) -> bool:
        """Leave the page for a blank one. False if it will not go."""
        if self._showing is None:
            return True
        with (
            trio.move_on_after(LEAVE_TIMEOUT),
            suppress(Gone),
            self._attachment.listen({"Page.frameNavigated"}) as events,
        ):
            self._attachment.post("Page.navigate", url="about:blank")
            while not any(event["frame"]["id"] == self._target_id for _, event in events.drain()):
                await events.wait()
            self._showing = None
        return self._showing is None

    def close(self) -> None:
        # A spinning script would keep the renderer, and a core, for a while longer.
        self._attachment.post("Runtime.terminateExecution")
        self._browser.connection.browser.post("Target.closeTarget", targetId=self._target_id)

    def _patterns_for(self, request: Request) -> list[Json]:
        patterns = [
            {"resourceType": "Document", "requestStage": "Request"},
            {"resourceType": "Document", "requestStage": "Response"},
        ]
        if request.headers:
            patterns.append({"urlPattern": f"*://{origin_of(request.url).partition('//')[2]}/*"})
        # The switch that turns images off is only ours to set in a browser that we launch.
        if not self._settings.images and self._browser.watch is None:
            patterns.append({"resourceType": "Image"})
        return patterns


async def open_tab(browser: Browser, context_id: str, settings: RendererSettings) -> Tab:
    created = await browser.connection.browser.call(
        "Target.createTarget", url="about:blank", browserContextId=context_id
    )
    attachment = await browser.connection.attach(created["targetId"])
    user_agent = settings.user_agent or f"{browser.user_agent} {AGENT}"
    attachment.post("Emulation.setUserAgentOverride", userAgent=user_agent)
    if settings.insecure:
        attachment.post("Security.setIgnoreCertificateErrors", ignore=True)
    attachment.post("Page.enable")
    # Bodies are never read from the Network domain, so it need keep none.
    attachment.post(
        "Network.enable", maxTotalBufferSize=0, maxResourceBufferSize=0, maxPostDataSize=1
    )
    source = scripts.on_new_document(
        stand_in_for_images=not settings.images and bool(browser.watch)
    )
    await attachment.call("Page.addScriptToEvaluateOnNewDocument", source=source)
    return Tab(browser, created["targetId"], attachment, settings)
