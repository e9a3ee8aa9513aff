"""A browser tab: opening it, and reusing it."""

import math
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, suppress

import attrs
import trio

from trawl._browser.page import scripts, wiping
from trawl._browser.page.drawing import Drawing
from trawl._browser.page.emulation import emulate, size_window
from trawl._browser.page.events import TabEvents
from trawl._browser.page.in_app import Doubt, RunningApp
from trawl._browser.page.leftovers import AppSites
from trawl._browser.page.load import UNLOAD_STUCK, PageLoad, needs_images
from trawl._browser.page.readiness import Lessons
from trawl._browser.process.contexts import BrowserContext
from trawl._cdp import Attachment, EventListener, Gone, Json
from trawl._config.network import Blocklist
from trawl._content.urls import origin_of
from trawl._model.errors import Reason, RenderError, TrawlError
from trawl._model.page import Page
from trawl._model.renderer import DEFAULT_TIMEOUT, Gate
from trawl._model.request import Request, credentials_of
from trawl._model.shortcuts import Shortcut
from trawl._net.failures import sent_if

MAX_PAGES = 50  # a renderer's memory grows, and a new tab releases it
IN_APP_SHARE = 0.5  # of a page, for that limit
LEAVE_TIMEOUT = 3.0
COMMIT_TIMEOUT = 8.0
SOURCE_KEPT = 2**22


@attrs.frozen
class SiteMemory:
    """What a renderer's sessions have learned of sites."""

    lessons: Lessons = attrs.Factory(Lessons)
    apps: AppSites = attrs.Factory(AppSites)


class BrowserTab:
    """A tab that is reused for page after page, while no page can tell it from a new one.

    A live tab has one user for all its life, so it keeps its state from page to page.
    """

    def __init__(
        self,
        context: BrowserContext,
        target_id: str,
        attachment: Attachment,
        memory: SiteMemory,
        drawing: Drawing,
        live: bool,
    ) -> None:
        self._drawing = drawing
        self._context = context
        self._browser = context.browser
        self._settings = context.settings
        self._target_id = target_id
        self._attachment = attachment
        self._memory = memory
        self._patterns: list[Json] = []
        self._caches = True
        self._is_drawn: bool | None = None
        self._pages = 0.0
        self._app: RunningApp | None = None
        self._origin_served: str | None = None
        self._origins: set[str] = set()
        self._shown_url: str | None = None
        self._script_id = ""
        self.live = live
        self.spent = False  # it must not load another URL
        self.live_load: PageLoad | None = None  # the page that a live tab still shows

    async def add_script(self) -> None:
        """Have trawl's script run in each new document, before the page's own."""
        source = scripts.on_new_document(
            live=self.live,
            stand_in_for_images=not self._settings.images and bool(self._browser.monitor),
            can_hide=self._drawing.can_hide,
        )
        added = await self._attachment.call("Page.addScriptToEvaluateOnNewDocument", source=source)
        self._script_id = added["identifier"]

    async def prepare(self, request: Request) -> bool:
        """Get ready for a request. Returns False if that needs a new tab."""
        if self.spent or self._attachment.gone:
            return False
        if _can_hide(self._context, request) and not self._drawing.can_hide:
            return False
        if self.live_load is not None:
            events, self.live_load = self.live_load.events, None
            failed = isinstance(events.outcome, Exception) or events.shows_error_page
            await events.stop()
            if failed:
                return False
        if not self.live:
            origin = origin_of(request.url)
            # Session storage belongs to the tab, and only the top page's own origin can be wiped.
            if self._origin_served not in (None, origin) or len(self._origins) > 1:
                return False
            self._origin_served = origin
        # Going to the URL that is shown, or to a fragment of it, would load no new document.
        is_shown = request.url == self._shown_url
        may_move = Shortcut.IN_APP in request._shortcuts and not is_shown
        if not (may_move and self._app and self._app.can_move_to(request.url)):
            self._app = None
        stays = is_shown or ("#" in request.url and self._app is None)
        # A page that is still running could navigate the tab, or have its requests recorded.
        interferes = self.live or request.capture or request.archive
        if (stays or interferes) and not await self.park():
            return False
        if (patterns := self._patterns_for(request)) != self._patterns:
            self._patterns = patterns
            self._attachment.post("Fetch.enable", patterns=patterns)
        # What comes from the renderer's own cache is never paused, and so would not be archived.
        if self._caches == request.archive:
            self._caches = not request.archive
            self._attachment.post("Network.setCacheDisabled", cacheDisabled=request.archive)
        # A click goes by what is drawn.
        is_drawn = self.live or bool(request.actions) or needs_images(request)
        if is_drawn is not self._is_drawn:
            self._is_drawn = is_drawn
            size_window(self._attachment, self._settings, is_drawn=is_drawn)
        if self._pages:
            self._attachment.post("Page.resetNavigationHistory")
        return True

    async def load(self, request: Request, gate: Gate, nursery: trio.Nursery) -> Page:
        events = TabEvents(
            self._context,
            self._attachment,
            self._target_id,
            request,
            gate,
            self._memory.lessons,
            self._drawing,
        )
        if self.live:
            events.top_origins = self._context.origins
        app, self._app = self._app, None
        page_load = PageLoad(events, self._memory.apps, app, live=self.live)
        timeout = self._settings.timeout or DEFAULT_TIMEOUT
        with sent_if(request, events.navigation.was_answered):
            async with (
                self.explaining_failures(page_load),
                gate.fetch(request.url, timeout=timeout),
            ):
                await nursery.start(events.run)
                try:
                    page = await page_load.load(COMMIT_TIMEOUT if self._pages else math.inf)
                    self.live_load = page_load if self.live else None
                except Doubt:
                    self._shown_url = request.url  # so that the tab is parked before its next load
                    raise
                finally:
                    if self.live_load is None or events.outcome is not None:
                        await events.stop()  # noqa: ASYNC102  (shielded inside)
        self._pages += IN_APP_SHARE if Shortcut.IN_APP in page._load.taken else 1
        self._app = page_load.app
        self._browser.has_served = True
        self._origins |= events.origins
        self._shown_url = events.shown_url or self._shown_url
        self.spent = not self.live and (page_load.taints_tab or self._pages >= MAX_PAGES)
        return page

    @asynccontextmanager
    async def explaining_failures(self, page_load: PageLoad) -> AsyncIterator[None]:
        try:
            yield
        except RenderError as error:
            self._browser.has_served |= error.reason not in (Reason.CRASHED, Reason.TIMEOUT)
            if error.reason is Reason.CONNECT and (cause := self._relay_failure(page_load)):
                raise cause from None
            if error.reason is Reason.ACTION_FAILED:
                error.page = await page_load.evidence()
            if error.reason is not Reason.TIMEOUT:
                raise
            self.spent = True  # it may be spinning
            # The page is not to blame if the browser has frozen, or the previous page spins.
            await self._browser.ping()
            if why := self._attachment.gone or (
                self._pages and page_load.is_unload_stuck and UNLOAD_STUCK
            ):
                raise Gone(why) from None
            self._note_silence(error, page_load)
            if page_load.timeout_hint:
                error.message = f"{page_load.timeout_hint} {error}"
            error.page = await page_load.evidence()
            raise

    def _note_silence(self, timeout: RenderError, page_load: PageLoad) -> None:
        """Tell a host that does not answer from a page that is slow."""
        navigation, relay = page_load.events.navigation, self._context.relay
        fetch = navigation.fetch
        if fetch and not (fetch.response or navigation.document or page_load.events.gate_checks):
            timeout.silent = not (relay and relay.dialer.failure)
            timeout.unreachable |= bool(relay and relay.is_dialling(fetch.url))

    def _relay_failure(self, page_load: PageLoad) -> TrawlError | None:
        """Why a connection could not be made. The relay knows, and the browser does not."""
        relay, events = self._context.relay, page_load.events
        if relay is None:
            return None
        if events.navigation.document and not events.navigation.fetch:
            return relay.dialer.failure  # the document came, so no failed dial was for it
        url = events.navigation.fetch.url if events.navigation.fetch else events.request.url
        return relay.failure_at(url) or relay.dialer.failure

    async def park(self) -> bool:
        """Navigate to a blank page. Returns False if the current one does not unload."""
        self._app = None
        if self._shown_url is None:
            return True
        with (
            trio.move_on_after(LEAVE_TIMEOUT),
            suppress(Gone),
            self._attachment.listen(
                {"Page.frameNavigated", "Page.javascriptDialogOpening"}
            ) as events,
        ):
            self._attachment.post("Page.navigate", url="about:blank")
            while self._shown_url is not None:
                await events.wait()
                for _, event in events.drain():
                    if "frame" not in event:
                        self._attachment.post("Page.handleJavaScriptDialog", accept=True)
                    elif event["frame"]["id"] == self._target_id:
                        self._shown_url = None
        return self._shown_url is None

    def trace(self) -> AbstractContextManager[EventListener]:
        """What `wipe` must know of a page, from before it loads."""
        return self._attachment.listen(wiping.TRACED_EVENTS)

    async def wipe(self, trace: EventListener) -> bool:
        """Leave nothing of the traced page in the context. False if that cannot be guaranteed."""
        if self.spent or self._origin_served is None or self._origins - {self._origin_served}:
            return False
        if await wiping.has_workers(self._context):
            return False
        # Or the page could store and send things as it unloads.
        self._attachment.post("Emulation.setScriptExecutionDisabled", value=True)
        # The blank page then needs no JavaScript context, which saves CPU.
        self._attachment.post(
            "Page.removeScriptToEvaluateOnNewDocument", identifier=self._script_id
        )
        if not (await self.park() and wiping.can_be_wiped(trace, self._origin_served)):
            return False
        self._attachment.post("Emulation.setScriptExecutionDisabled", value=False)
        await self.add_script()
        await wiping.wipe(self._context, self._attachment, self._origin_served)
        return True

    def close(self) -> None:
        if self.live_load is not None:
            self.live_load.events.end(Gone("the tab was closed"))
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
        if not self._settings.images and self._browser.monitor is None:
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


async def open_tab(
    context: BrowserContext, memory: SiteMemory, request: Request, *, live: bool
) -> BrowserTab:
    browser, settings = context.browser, context.settings
    target_id, attachment = await context.open_target()
    try:
        await emulate(attachment, browser.user_agent, settings)
        if settings.insecure:
            attachment.post("Security.setIgnoreCertificateErrors", ignore=True)
        attachment.post("Page.enable")
        drawing = Drawing(attachment, can_hide=_can_hide(context, request))
        # The buffer is for the document's source, whose end shows that it is whole.
        buffer = {"maxTotalBufferSize": 2 * SOURCE_KEPT, "maxResourceBufferSize": SOURCE_KEPT}
        attachment.post("Network.enable", maxPostDataSize=1, **buffer)
        tab = BrowserTab(context, target_id, attachment, memory, drawing, live)
        await tab.add_script()
    except BaseException:
        context.close_target(target_id)
        raise
    return tab


def _can_hide(context: BrowserContext, request: Request) -> bool:
    """A browser with other flags than ours slows a hidden tab's timers."""
    is_ours = context.browser.monitor is not None and not context.settings.headed
    return is_ours and bool(request._shortcuts)
