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
from trawl._model.errors import BrowserError, Reason, RenderError, SetupError
from trawl._model.nurseries import open_background
from trawl._model.request import Request
from trawl._net.relay import Relay

# SECTION: Seats for sessions, spread over as many browsers as they need.

SEATS = 16  # the most sessions that one crash can take
START_ATTEMPTS = 4
# Browsers in a row that die without serving a page. One page can kill five before it is given up.
MOST_EARLY_DEATHS = 6

logger = logging.getLogger("trawl")


@attrs.define(eq=False)
class _Room:
    seated: int = 0
    browser: Browser | None = None
    error: SetupError | None = None
    opened: trio.Event = attrs.Factory(trio.Event)
    # Shielded, so that sessions can be disposed of before their browser goes.
    scope: trio.CancelScope = attrs.Factory(lambda: trio.CancelScope(shield=True))

    @property
    def usable(self) -> bool:
        return self.browser is None or self.browser.usable


class Browsers:
    def __init__(
        self, nursery: trio.Nursery, start: Callable[[], AbstractAsyncContextManager[Browser]]
    ) -> None:
        self._nursery = nursery
        self._start = start
        self._rooms: list[_Room] = []
        self._ever_started = False
        self._early_deaths = 0
        self._failure: SetupError | None = None
        self.last_lifetime = 0.0  # of the latest browser that died

    @asynccontextmanager
    async def seat(self) -> AsyncIterator[Browser]:
        """A place in a healthy browser, which is started if none has room."""
        if self._failure is not None:
            raise self._failure
        room = next((room for room in self._rooms if room.usable and room.seated < SEATS), None)
        if room is None:
            room = _Room()
            self._rooms.append(room)
            self._nursery.start_soon(self._hold, room)
        room.seated += 1
        try:
            await room.opened.wait()
            if room.browser is None:
                raise room.error or trio.ClosedResourceError("This renderer is closed.")
            yield room.browser
        finally:
            room.seated -= 1
            # One that has died is left to `_run`, which reads its last words.
            has_died = room.browser and room.browser.connection.dropped.is_set()
            if not room.seated and not room.usable and not has_died:
                room.scope.cancel()

    def processes(self) -> list[psutil.Process]:
        watches = [room.browser.watch for room in self._rooms if room.browser]
        return [process for watch in watches if watch for process in watch.family]

    async def _hold(self, room: _Room) -> None:
        try:
            with room.scope:
                await self._run(room)
        except SetupError as error:
            room.error = error
        finally:
            self._rooms.remove(room)
            room.opened.set()

    async def _run(self, room: _Room) -> None:
        for attempt in itertools.count(1):
            began = trio.current_time()
            try:
                async with self._start() as room.browser:
                    self._ever_started = True
                    room.opened.set()
                    await room.browser.connection.dropped.wait()
                    self.last_lifetime = trio.current_time() - began
                    await self._note_death(room.browser)
                    return
            except SetupError as error:
                # A start can be unlucky, as when the kernel is short of memory just then.
                slow = trio.current_time() - began > 10
                hopeless = isinstance(error, SandboxError) or (slow and not self._ever_started)
                if hopeless or attempt == START_ATTEMPTS:
                    raise
            await trio.sleep(attempt if self._ever_started else 0)

    async def _note_death(self, browser: Browser) -> None:
        why = browser.connection.browser.gone
        serving = any(room.browser and room.browser.has_served for room in self._rooms)
        self._early_deaths = 0 if serving else self._early_deaths + 1
        if self._early_deaths < MOST_EARLY_DEATHS:
            logger.warning("Replacing a browser: %s.", why)
        else:
            self._failure = keeps_dying(f"{why}.{await browser.last_words()}")


@asynccontextmanager
async def open_browsers(
    start: Callable[[], AbstractAsyncContextManager[Browser]],
) -> AsyncIterator[Browsers]:
    async with open_background() as nursery:
        browsers = Browsers(nursery, start)
        try:
            yield browsers
        finally:
            for room in browsers._rooms:
                room.scope.cancel()


# SECTION: A browser context: cookies and storage of its own, on a seat in some browser.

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
            with trio.move_on_after(DISPOSE_GRACE, shield=True), suppress(Gone, CdpError):
                await root.call("Target.disposeBrowserContext", browserContextId=context_id)


# SECTION: Telling a page that crashes the browser from a browser that crashes on any page.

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
        except (Gone, CdpError) as error:
            why = str(error)
        return f"{why}.{await browser.last_words() if browser else ''}"


def keeps_dying(how: str) -> BrowserError:
    return BrowserError(
        f"The browser keeps dying before it has served a page: {how} "
        "Check the limits on memory and processes, or run `trawl doctor`."
    )
