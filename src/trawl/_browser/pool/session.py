"""A session: one browser context at a time, its kept tab, and the tab that `lease()` gives."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from typing import Any

import attrs
import trio

from trawl._browser.page import storage
from trawl._browser.page.controls import failed
from trawl._browser.page.in_app import Doubt
from trawl._browser.page.load import PageLoad, needs_images
from trawl._browser.page.tab import BrowserTab, SiteMemory, open_tab
from trawl._browser.process.contexts import COMMAND_TIMEOUT, BrowserContext
from trawl._cdp import CdpError, EventListener, Gone
from trawl._config.settings import Device, RendererSettings, with_defaults
from trawl._model.credentials import Identity, StorageState
from trawl._model.errors import Reason, RenderError, UnsupportedRequest, attributed_to
from trawl._model.nurseries import open_background
from trawl._model.page import LoadReport, Page
from trawl._model.page_options import Action, Click, Evaluate, Fill, Press, Wait
from trawl._model.parsing import Viewport
from trawl._model.renderer import DEFAULT_TIMEOUT, OPEN_GATE, Gate, deadline
from trawl._model.request import Request, identity_of, normalized
from trawl._model.shortcuts import Shortcut
from trawl._model.visitor import Screen, Visitor
from trawl._net.dialer import Network
from trawl._net.fetcher import should_retire_session
from trawl._net.relay import Relay, open_relay

PARK_AFTER = 2.0
WIPE_TIMEOUT = 5.0

# The first argument says whether pages need their images, whatever the renderer's setting.
ContextOpener = Callable[[bool, Relay | None], AbstractAsyncContextManager[BrowserContext]]


class BrowserSession:
    """What the pool leases: one browser context at a time, and the tab that it reuses.

    It loads one page at a time. A request with another identity gets a new context, and so does
    another visitor, unless the context has been wiped.
    """

    def __init__(
        self,
        nursery: trio.Nursery,
        opener: ContextOpener,
        network: Network | None,
        memory: SiteMemory,
        images: bool,
    ) -> None:
        self._network = network  # None for a remote browser
        self._nursery = nursery
        self._opener = opener
        self._memory = memory
        self._always_images = images
        self._stack = AsyncExitStack()
        self._context: BrowserContext | None = None
        self._cookies: storage.CookieIsolation | None = None
        self._lock = trio.Lock()
        self._idle_since = self._context_since = trio.current_time()
        self._broken = False
        self._closed = False
        self.tab: BrowserTab | None = None
        self.identity = Identity()
        self._is_live = False
        self._visitor: Visitor | None = None  # whose cookies, storage and cache the context holds
        self._screen = Screen()
        self._tracing = ExitStack()
        self._trace: EventListener | None = None  # of the context's only page, if it has had one

    def healthy(self) -> bool:
        if self._broken or self._context is None:
            return not self._broken
        relay = self._context.relay
        return self._context.browser.usable and not (relay and relay.dialer.failure)

    async def load(self, request: Request, gate: Gate, *, live: bool = False) -> Page:
        async with self._lock:
            try:
                await self._wipe_after_visitor()  # unless that is done already
                trusted = await self._admit(request, gate)
                with self.translating_crashes():
                    try:
                        page = await self._load(request, gate, live, trusted)
                    except Doubt as doubt:
                        in_full = attrs.evolve(request, _shortcuts=Shortcut.KEEP_APP)
                        page = await self._load(in_full, gate, live, trusted)
                        report = LoadReport(doubt=str(doubt), doubted=doubt.page)
                        page = attrs.evolve(page, _load=report)
            except BaseException:
                # After any failure the tab may be spinning, or about to show an error page.
                self.close_tab()
                raise
            finally:
                self._idle_since = trio.current_time()
                if self._visitor is not None and not self._visitor.returns and not self._closed:
                    self._nursery.start_soon(self._wipe_when_free)
            if not live and should_retire_session(request, page):
                self._retire()
            elif self.tab is not None and self.tab.spent:
                self.close_tab()
            return page

    async def storage_state(self) -> StorageState:
        """The state as it is now, which is this session's identity from here on."""
        with self.translating_crashes():
            context = self._context or await self._replace_context(None, self._always_images, False)
            login = await storage.export(context)
        self.identity = attrs.evolve(self.identity, login=login)
        return login

    async def prepare_live_tab(self) -> None:
        async with self._lock:
            self.close_tab()
        self._is_live = False
        if self._context is not None:
            login = self.identity.login
            self._context.origins = set(login.local_storage if login else ())

    def close_tab(self) -> None:
        if self.tab is not None:
            self.tab.close()
            self.tab = None

    @contextmanager
    def translating_crashes(self) -> Iterator[None]:
        """Turn a failure of the browser into a RenderError, and mark the session as broken."""
        try:
            yield
        except (Gone, CdpError) as why:
            self._broken = True
            raise RenderError(Reason.CRASHED, f"The browser failed on this page: {why}.") from None

    def _retire(self) -> None:
        self.close_tab()
        self._broken = True
        if self._context is not None and self._context.relay is not None:
            self._context.relay.dialer.retire()

    async def _admit(self, request: Request, gate: Gate) -> bool:
        """Whether the page may reach private addresses."""
        try:
            with deadline(DEFAULT_TIMEOUT):
                return self._network is not None and await self._network.guard.admit(request)
        except RenderError as error:
            if not error.unreachable:
                raise
            async with gate.fetch(request.url):  # so that it counts against the host
                raise

    async def _load(self, request: Request, gate: Gate, live: bool, trusted: bool) -> Page:
        tab = await self._tab_for(request, live, trusted)
        assert self._cookies is not None
        if request._visitor is not None and not request._visitor.returns:
            self._trace = self._trace or self._tracing.enter_context(tab.trace())
        await self._cookies.prepare(request)
        return await tab.load(request, gate, self._nursery)

    async def _wipe_when_free(self) -> None:
        async with self._lock:
            await self._wipe_after_visitor()

    async def _wipe_after_visitor(self) -> None:
        """If the last visitor will not return, wipe the context, or else drop it."""
        if self._visitor is None or self._visitor.returns:
            return
        trace, self._trace = self._trace, None
        with self._tracing, trio.move_on_after(WIPE_TIMEOUT), suppress(Gone, CdpError):
            if self.tab is not None and trace is not None and await self.tab.wipe(trace):
                self._visitor = None
                return
        await self._drop_context()

    async def _tab_for(self, request: Request, live: bool, trusted: bool) -> BrowserTab:
        context = await self._context_for(request, live, trusted)
        if self.tab is not None and not await self.tab.prepare(request):
            self.close_tab()
        if self.tab is None:
            with trio.move_on_after(COMMAND_TIMEOUT):
                self.tab = await open_tab(context, self._memory, request, live=live)
                await self.tab.prepare(request)
                return self.tab
            raise Gone("no tab would open")
        return self.tab

    async def _context_for(self, request: Request, live: bool, trusted: bool) -> BrowserContext:
        context, images = self._context, self._always_images or needs_images(request)
        identity = identity_of(request)
        # A live tab stays logged in from page to page, unless it is told to be someone else.
        if live and self._is_live and self.identity.admits(identity):
            secrets = identity.secrets | self.identity.secrets
            self.identity = identity = Identity(identity.login, secrets)
        screen = request._visitor.screen if request._visitor else Screen()
        is_a_stranger = self._visitor not in (None, request._visitor) or screen != self._screen
        self._screen, is_stale = screen, self._context_since < request._not_before
        if context is None or is_a_stranger or identity != self.identity or not self.healthy():
            context = await self._replace_context(request.login, images, trusted)
        elif context.relay is not None and context.relay.trusted != trusted:
            # A public page's workers live on in their context, so that can never become trusted.
            state = await storage.export(context) if live else request.login
            context = await self._replace_context(state, images, trusted)
        elif is_stale or (images != context.settings.images and (images or not live)):
            # The session moves, with its cookies: images are on or off for a whole browser, and
            # a context's cache and service workers would answer for the site.
            assert self._cookies is not None
            await self._cookies.prepare(None)
            context = await self._replace_context(await storage.export(context), images, trusted)
        self.identity, self._is_live, self._visitor = identity, live, request._visitor
        return context

    async def _replace_context(
        self, state: StorageState | None, images: bool, trusted: bool
    ) -> BrowserContext:
        await self._drop_context()
        async with AsyncExitStack() as stack:
            relay = None
            if self._network is not None:
                opening = open_relay(self._nursery, self._network, trusted=trusted)
                relay = await stack.enter_async_context(opening)
            context = await stack.enter_async_context(self._opener(images, relay))
            context.settings = _shown_on(self._screen, context.settings)
            if state is not None:
                await storage.seed(context, state)
            if self._closed:
                raise trio.ClosedResourceError("This renderer is closed.")
            self._stack, self._context, self._broken = stack.pop_all(), context, False
            self._cookies, self._context_since = (
                storage.CookieIsolation(context),
                trio.current_time(),
            )
        return context

    async def _drop_context(self) -> None:
        self.close_tab()
        self._context = self._visitor = None
        await self._stack.aclose()

    async def _park_when_idle(self) -> None:
        """A page that is left open goes on animating and polling its site."""
        while True:
            await trio.sleep(PARK_AFTER)
            async with self._lock:
                idle = trio.current_time() - self._idle_since >= PARK_AFTER
                if idle and self.tab and not self.tab.live and not await self.tab.park():
                    self.close_tab()


def _shown_on(screen: Screen, settings: RendererSettings) -> RendererSettings:
    if screen.is_mobile:
        settings = attrs.evolve(settings, device=Device.MOBILE, viewport=None)
    if screen.size is not None:
        settings = attrs.evolve(settings, viewport=Viewport("{}x{}".format(*screen.size)))
    return settings


@asynccontextmanager
async def open_session(
    opener: ContextOpener, network: Network | None, *, memory: SiteMemory, images: bool
) -> AsyncIterator[BrowserSession]:
    async with open_background() as nursery:
        session = BrowserSession(nursery, opener, network, memory, images)
        nursery.start_soon(session._park_when_idle)
        try:
            yield session
        finally:
            session._closed = True
            await session._drop_context()  # noqa: ASYNC102  (shielded inside)


class LiveTab:
    """The tab that `lease()` gives. Its calls run one at a time, and fail once it is closed."""

    def __init__(self, session: BrowserSession, settings: RendererSettings) -> None:
        self._session = session
        self._settings = settings
        self._lock = trio.Lock()
        self._has_identity = False
        self._closed = False

    async def goto(self, url: str | Request, gate: Gate = OPEN_GATE) -> Page:
        async with self._exclusive():
            asked = normalized(url if isinstance(url, Request) else Request(url))
            if asked.plain:
                raise UnsupportedRequest(
                    "A tab cannot load a plain request; give that to render()."
                )
            request = with_defaults(asked, self._settings)
            # Going on to another page does not log the tab out.
            if self._has_identity and asked.login is None:
                request = attrs.evolve(request, login=self._session.identity.login)
            try:
                return await self._session.load(request, gate, live=True)
            finally:
                self._has_identity = self._session.identity.login is request.login

    async def click(self, selector: str) -> None:
        await self._act(Click(selector))

    async def fill(self, selector: str, text: str) -> None:
        await self._act(Fill(selector, text))

    async def press(self, key: str) -> None:
        await self._act(Press(key))

    async def wait_for(self, selector: str) -> None:
        await self._act(Wait(selector))

    async def evaluate(self, script: str) -> Any:
        return await self._act(Evaluate(script))

    async def snapshot(self) -> Page:
        async with self._current_load() as page_load:
            return await page_load.snapshot()

    async def storage_state(self) -> StorageState:
        async with self._exclusive():
            state = await self._session.storage_state()
            self._has_identity = True
            return state

    async def _act(self, action: Action) -> Any:
        async with self._current_load() as page_load:
            return await page_load.act(action)

    @asynccontextmanager
    async def _exclusive(self) -> AsyncIterator[None]:
        async with self._lock:
            if self._closed:
                raise trio.ClosedResourceError(
                    "This tab is closed: use it inside its `async with`."
                )
            with attributed_to("local"):
                yield

    @asynccontextmanager
    async def _current_load(self) -> AsyncIterator[PageLoad]:
        async with self._exclusive():
            tab = self._session.tab
            if tab is None or tab.live_load is None:
                raise failed("The tab shows no page; call goto() first.")
            with self._session.translating_crashes():
                async with tab.explaining_failures(tab.live_load):
                    with deadline(self._settings.timeout or DEFAULT_TIMEOUT):
                        yield tab.live_load


@asynccontextmanager
async def open_live_tab(
    session: BrowserSession, settings: RendererSettings
) -> AsyncIterator[LiveTab]:
    await session.prepare_live_tab()
    tab = LiveTab(session, settings)
    try:
        yield tab
    finally:
        tab._closed = True
        session.close_tab()
