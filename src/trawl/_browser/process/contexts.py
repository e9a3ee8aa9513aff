"""Browser contexts, spread over as many browsers as they need."""

import collections
import itertools
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import attrs
import psutil
import trio

from trawl._browser.process.browser import Browser
from trawl._browser.process.launch import SandboxError
from trawl._cdp import Attachment, CdpError, Gone
from trawl._config.settings import RendererSettings
from trawl._model.errors import BrowserError, Reason, RenderError
from trawl._model.nurseries import open_background
from trawl._model.request import Request
from trawl._net.relay import Relay

SESSIONS_PER_BROWSER = 16  # and so the most sessions that one crash can take
START_ATTEMPTS = 4
# Browsers in a row that die without serving a page. One bad page alone can kill five.
MOST_EARLY_DEATHS = 6


COMMAND_TIMEOUT = 30.0
DISPOSE_GRACE = 3.0

# Crashes with no page served in between, before an empty page is tried.
_CRASHES_OF_ONE_URL = 3  # fewer than a URL is allowed
_CRASHES_IN_ALL = 50
_TRIALS = 3
_LONGEST_TRIAL = 5.0

logger = logging.getLogger("trawl")


@attrs.define(eq=False)
class _BrowserSlot:
    """One browser, starting or running, and the number of sessions that use it."""

    sessions: int = 0
    browser: Browser | None = None
    error: BrowserError | None = None
    opened: trio.Event = attrs.Factory(trio.Event)
    # Shielded, so that sessions can be disposed of before their browser goes.
    scope: trio.CancelScope = attrs.Factory(lambda: trio.CancelScope(shield=True))

    @property
    def usable(self) -> bool:
        return self.browser is None or self.browser.usable


class BrowserGroup:
    """Starts browsers as sessions need them, and replaces those that die.

    Once too many die in a row without serving a page, every reservation raises BrowserError.
    """

    def __init__(
        self, nursery: trio.Nursery, start: Callable[[], AbstractAsyncContextManager[Browser]]
    ) -> None:
        self._nursery = nursery
        self._start = start
        self._slots: list[_BrowserSlot] = []
        self._ever_started = False
        self._early_deaths = 0
        self._failure: BrowserError | None = None
        self.last_lifetime = 0.0  # of the latest browser that died

    @asynccontextmanager
    async def reserve(self) -> AsyncIterator[Browser]:
        """A place for one session in a healthy browser, which is started if none has room."""
        if self._failure is not None:
            raise self._failure
        slot = next(
            (slot for slot in self._slots if slot.usable and slot.sessions < SESSIONS_PER_BROWSER),
            None,
        )
        if slot is None:
            slot = _BrowserSlot()
            self._slots.append(slot)
            self._nursery.start_soon(self._keep_open, slot)
        slot.sessions += 1
        try:
            await slot.opened.wait()
            if slot.browser is None:
                raise slot.error or trio.ClosedResourceError("This renderer is closed.")
            yield slot.browser
        finally:
            slot.sessions -= 1
            # One that has died is left to `_run`, which reads its output.
            has_died = slot.browser and slot.browser.connection.dropped.is_set()
            if not slot.sessions and not slot.usable and not has_died:
                slot.scope.cancel()

    def processes(self) -> list[psutil.Process]:
        monitors = [slot.browser.monitor for slot in self._slots if slot.browser]
        return [process for monitor in monitors if monitor for process in monitor.processes]

    async def _keep_open(self, slot: _BrowserSlot) -> None:
        try:
            with slot.scope:
                await self._run(slot)
        except BrowserError as error:
            slot.error = error
        finally:
            self._slots.remove(slot)
            slot.opened.set()

    async def _run(self, slot: _BrowserSlot) -> None:
        for attempt in itertools.count(1):
            began = trio.current_time()
            try:
                async with self._start() as slot.browser:
                    self._ever_started = True
                    slot.opened.set()
                    await slot.browser.connection.dropped.wait()
                    self.last_lifetime = trio.current_time() - began
                    await self._note_death(slot.browser)
                    return
            except BrowserError as error:
                # A start can be unlucky, as when the kernel is short of memory just then.
                slow = trio.current_time() - began > 10
                hopeless = isinstance(error, SandboxError) or (slow and not self._ever_started)
                if hopeless or attempt == START_ATTEMPTS:
                    raise
            await trio.sleep(attempt if self._ever_started else 0)

    async def _note_death(self, browser: Browser) -> None:
        why = browser.connection.browser.gone
        serving = any(slot.browser and slot.browser.has_served for slot in self._slots)
        self._early_deaths = 0 if serving else self._early_deaths + 1
        if self._early_deaths < MOST_EARLY_DEATHS:
            logger.warning("Replacing a browser: %s.", why)
        else:
            self._failure = keeps_dying(f"{why}.{await browser.last_output()}")


@asynccontextmanager
async def open_browsers(
    start: Callable[[], AbstractAsyncContextManager[Browser]],
) -> AsyncIterator[BrowserGroup]:
    async with open_background() as nursery:
        browsers = BrowserGroup(nursery, start)
        try:
            yield browsers
        finally:
            for slot in browsers._slots:
                slot.scope.cancel()


@attrs.define(eq=False)
class BrowserContext:
    """A browser context, which has cookies and storage of its own."""

    browser: Browser
    id: str
    settings: RendererSettings
    relay: Relay | None  # None in a remote browser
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
    browsers: BrowserGroup, settings: RendererSettings, relay: Relay | None
) -> AsyncIterator[BrowserContext]:
    async with browsers.reserve() as browser:
        root = browser.connection.browser
        # Without that bypass list, Chromium goes to loopback and link-local addresses directly.
        proxy = {"proxyServer": relay.rules, "proxyBypassList": "<-loopback>"} if relay else {}
        # With disposeOnDetach, a remote browser is left clean even if trawl is killed.
        reply = await root.call("Target.createBrowserContext", disposeOnDetach=True, **proxy)
        context_id = reply["browserContextId"]
        try:
            root.post("Browser.setDownloadBehavior", behavior="deny", browserContextId=context_id)
            yield BrowserContext(browser, context_id, settings, relay)
        finally:
            with trio.move_on_after(DISPOSE_GRACE, shield=True), suppress(Gone, CdpError):
                await root.call("Target.disposeBrowserContext", browserContextId=context_id)


class CrashCheck:
    """Tells a page that crashes the browser from a browser that crashes on any page.

    After several crashes in a row it loads an empty page. If that crashes too, the run ends.
    """

    def __init__(self, browsers: BrowserGroup, settings: RendererSettings) -> None:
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
                if (
                    self._crashes[request.url] == _CRASHES_OF_ONE_URL
                    or self._crashes.total() >= _CRASHES_IN_ALL
                ):
                    await self._check()
            raise
        self._crashes.clear()

    async def _check(self) -> None:
        for _ in range(_TRIALS):
            failure = await self._try_empty_page()
            if failure is None or not self._crashes:  # or a page was served meanwhile
                self._crashes.clear()
                return
        raise keeps_dying(failure or "")

    async def _try_empty_page(self) -> str | None:
        """Returns how it failed, or None if it loaded."""
        browser, why = None, "the browser froze"
        try:
            with trio.move_on_after(COMMAND_TIMEOUT):
                async with open_context(self._browsers, self._settings, None) as context:
                    browser = context.browser
                    _, tab = await context.open_target()
                    await tab.call("Page.navigate", url="data:text/html,<p>")
                    # Browsers may be dying after a fixed time, whatever they show.
                    await trio.sleep(min(self._browsers.last_lifetime, _LONGEST_TRIAL))
                    await tab.call("Runtime.evaluate", expression="1")
                    return None
        except (Gone, CdpError) as error:
            why = str(error)
        return f"{why}.{await browser.last_output() if browser else ''}"


def keeps_dying(how: str) -> BrowserError:
    return BrowserError(
        f"The browser keeps dying before it has served a page: {how} "
        "Check the limits on memory and processes, or run `trawl doctor`."
    )
