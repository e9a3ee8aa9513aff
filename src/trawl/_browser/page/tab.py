"""The tab that a session keeps, and the device that it emulates."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from trawl._browser.page import scripts
from trawl._browser.page.events import TabEvents
from trawl._browser.page.load import HELD_UP, PageLoad
from trawl._browser.page.read import density
from trawl._browser.process.contexts import Context
from trawl._cdp import Attachment, CdpError, Gone, Json
from trawl._config.network import Blocklist
from trawl._config.settings import Device, RendererSettings
from trawl._content.urls import origin_of
from trawl._model.errors import Reason, RenderError, SetupError, TrawlError
from trawl._model.page import Page
from trawl._model.renderer import DEFAULT_TIMEOUT, Gate
from trawl._model.request import Request, credentials_of
from trawl._model.version import AGENT
from trawl._net.failures import sent_if
from trawl._net.fetcher import languages

# SECTION: The device, language and time zone that a tab claims.


async def emulate(attachment: Attachment, browser_agent: str, settings: RendererSettings) -> None:
    device = settings.device or Device.DESKTOP
    identity = {"userAgent": settings.user_agent or f"{device.user_agent(browser_agent)} {AGENT}"}
    if settings.locale:
        identity["acceptLanguage"] = ",".join(languages(settings.locale))
        attachment.post("Emulation.setLocaleOverride", locale=settings.locale)
    attachment.post("Emulation.setUserAgentOverride", **identity)
    if settings.device or settings.viewport:
        width, height = settings.viewport.size if settings.viewport else device.viewport
        attachment.post(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            screenWidth=width,
            screenHeight=height,
            deviceScaleFactor=density(settings),
            mobile=device.is_handheld,
        )
    if device.is_handheld:
        attachment.post("Emulation.setTouchEmulationEnabled", enabled=True, maxTouchPoints=5)
    if settings.timezone:
        try:
            await attachment.call("Emulation.setTimezoneOverride", timezoneId=settings.timezone)
        except CdpError as error:
            if "Invalid timezone" not in str(error):
                raise
            message = f"Chromium does not know the time zone {settings.timezone}; choose another."
            raise SetupError(message) from None


# SECTION: A tab that is navigated again and again, for as long as that cannot be told from a new
# one.
#
# A live tab is one user's for all its life, so it keeps its state from page to page.

MAX_PAGES = 50  # a renderer's memory creeps, and a new tab gives it back
LEAVE_TIMEOUT = 3.0
COMMIT_TIMEOUT = 8.0
SOURCE_KEPT = 2**22


class BrowserTab:
    def __init__(
        self, context: Context, target_id: str, attachment: Attachment, live: bool
    ) -> None:
        self._context = context
        self._browser = context.browser
        self._settings = context.settings
        self._target_id = target_id
        self._attachment = attachment
        self._patterns: list[Json] = []
        self._caches = True
        self._pages = 0
        self._serves: str | None = None
        self._origins: set[str] = set()
        self._showing: str | None = None
        self.live = live
        self.spent = False  # good for no other URL
        self.trip: PageLoad | None = None  # which goes on, in a live tab

    async def prepare(self, request: Request) -> bool:
        """Get ready for a request, or say that it needs a new tab."""
        if self.spent or self._attachment.gone:
            return False
        if self.trip is not None:
            follower, self.trip = self.trip.follower, None
            failed = isinstance(follower.ending, Exception) or follower.shows_error_page
            await follower.stop()
            if failed:
                return False
        if not self.live:
            origin = origin_of(request.url)
            # Session storage belongs to the tab, and only the top page's own origin can be wiped.
            if self._serves not in (None, origin) or len(self._origins) > 1:
                return False
            self._serves = origin
        # Going to the URL that is shown, or to a fragment of it, would load no new document.
        stays = "#" in request.url or request.url == self._showing
        # A page that is still at work could steer the tab, or have its requests recorded.
        meddles = self.live or request.capture or request.archive
        if (stays or meddles) and not await self.park():
            return False
        if (patterns := self._patterns_for(request)) != self._patterns:
            self._patterns = patterns
            self._attachment.post("Fetch.enable", patterns=patterns)
        # What comes from the renderer's own cache is never paused, and so would not be archived.
        if self._caches == request.archive:
            self._caches = not request.archive
            self._attachment.post("Network.setCacheDisabled", cacheDisabled=request.archive)
        if self._pages:
            self._attachment.post("Page.resetNavigationHistory")
        return True

    async def load(self, request: Request, gate: Gate, nursery: trio.Nursery) -> Page:
        follower = TabEvents(
            self._attachment, self._target_id, request, gate, self._settings, self._context.relay
        )
        if self.live:
            follower.top_origins = self._context.origins
        trip = PageLoad(follower, live=self.live)
        timeout = self._settings.timeout or DEFAULT_TIMEOUT
        with sent_if(request, follower.navigation.was_answered):
            async with self.explaining_failures(trip), gate.fetch(request.url, timeout=timeout):
                await nursery.start(follower.run)
                try:
                    page = await trip.load(COMMIT_TIMEOUT if self._pages else math.inf)
                    self.trip = trip if self.live else None
                finally:
                    if self.trip is None or follower.ending is not None:
                        await follower.stop()  # noqa: ASYNC102  (shielded inside)
        self._pages += 1
        self._browser.has_served = True
        self._origins |= follower.origins
        self._showing = follower.showing or self._showing
        self.spent = not self.live and (trip.left_marks or self._pages >= MAX_PAGES)
        return page

    @asynccontextmanager
    async def explaining_failures(self, trip: PageLoad) -> AsyncIterator[None]:
        try:
            yield
        except RenderError as error:
            self._browser.has_served |= error.reason not in (Reason.CRASHED, Reason.TIMEOUT)
            if error.reason is Reason.CONNECT and (cause := self._failure_of_the_relay(trip)):
                raise cause from None
            if error.reason is not Reason.TIMEOUT:
                raise
            self.spent = True  # it may be spinning
            # The page is not to blame if the browser has frozen, or the page before it spins.
            await self._browser.ping()
            if why := self._attachment.gone or (self._pages and trip.is_held_up and HELD_UP):
                raise Gone(why) from None
            self._note_silence(error, trip)
            if trip.doing:
                raise RenderError(Reason.TIMEOUT, f"{trip.doing} {error}") from None
            raise

    def _note_silence(self, timeout: RenderError, trip: PageLoad) -> None:
        """Tell a host that does not answer from a page that is slow."""
        navigation, relay = trip.follower.navigation, self._context.relay
        fetch = navigation.fetch
        if fetch and not (fetch.response or navigation.document or trip.follower.questions):
            timeout.silent = not (relay and relay.dialer.failure)
            timeout.unreachable |= bool(relay and relay.is_dialling(fetch.url))

    def _failure_of_the_relay(self, trip: PageLoad) -> TrawlError | None:
        """Of a connection that could not be made, the browser knows only that."""
        relay, follower = self._context.relay, trip.follower
        if relay is None:
            return None
        if follower.navigation.document and not follower.navigation.fetch:
            return relay.dialer.failure  # the document came, so no failed dial was for it
        url = follower.navigation.fetch.url if follower.navigation.fetch else follower.request.url
        return relay.failure_at(url) or relay.dialer.failure

    async def park(self) -> bool:
        """Leave the page for a blank one. False if it will not go."""
        if self._showing is None:
            return True
        with (
            trio.move_on_after(LEAVE_TIMEOUT),
            suppress(Gone),
            self._attachment.listen(
                {"Page.frameNavigated", "Page.javascriptDialogOpening"}
            ) as news,
        ):
            self._attachment.post("Page.navigate", url="about:blank")
            while self._showing is not None:
                await news.wait()
                for _, event in news.drain():
                    if "frame" not in event:
                        self._attachment.post("Page.handleJavaScriptDialog", accept=True)
                    elif event["frame"]["id"] == self._target_id:
                        self._showing = None
        return self._showing is None

    def close(self) -> None:
        if self.trip is not None:
            self.trip.follower.end(Gone("the tab was closed"))
        # A spinning script would keep the renderer, and a core, for a while longer.
        self._attachment.post("Runtime.terminateExecution")
        self._context.close_target(self._target_id)

    def _patterns_for(self, request: Request) -> list[Json]:
        patterns = [
            {"resourceType": "Document", "requestStage": "Request"},
            {"resourceType": "Document", "requestStage": "Response"},
        ]
        origins = credentials_of(request).origins
        hosts = sorted({origin.partition("//")[2] for origin in origins})
        patterns += [{"urlPattern": f"*://{host}/*"} for host in hosts]
        # The switch that turns images off is only ours to set in a browser that we launch.
        if not self._settings.images and self._browser.watch is None:
            patterns.append({"resourceType": "Image"})
        if self._settings.block:
            blocklist = Blocklist.of(self._settings.block)
            by_type = [{"resourceType": kind} for kind in sorted(blocklist.types)]
            patterns += [{"urlPattern": "*"}] if blocklist.judges_urls else by_type
        if request.archive:
            patterns.append({"urlPattern": "http*", "requestStage": "Response"})
        elif request.capture:
            patterns.append({"resourceType": "XHR", "requestStage": "Response"})
        return patterns


async def open_tab(context: Context, *, live: bool) -> BrowserTab:
    browser, settings = context.browser, context.settings
    target_id, attachment = await context.open_target()
    try:
        await emulate(attachment, browser.user_agent, settings)
        if settings.insecure:
            attachment.post("Security.setIgnoreCertificateErrors", ignore=True)
        attachment.post("Page.enable")
        # The buffer is for the document's source, whose end shows that it is whole.
        buffer = {"maxTotalBufferSize": 2 * SOURCE_KEPT, "maxResourceBufferSize": SOURCE_KEPT}
        attachment.post("Network.enable", maxPostDataSize=1, **buffer)
        source = scripts.on_new_document(
            live=live, stand_in_for_images=not settings.images and bool(browser.watch)
        )
        await attachment.call("Page.addScriptToEvaluateOnNewDocument", source=source)
    except BaseException:
        context.close_target(target_id)
        raise
    return BrowserTab(context, target_id, attachment, live)
