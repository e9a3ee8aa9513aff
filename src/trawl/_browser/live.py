"""The tab that `lease()` gives."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import attrs
import trio

from trawl._browser.hands import failed
from trawl._browser.session import Session
from trawl._browser.trip import Trip
from trawl._model.actions import Action, Click, Evaluate, Fill, Press, Wait
from trawl._model.errors import UnsupportedRequest, attributed_to
from trawl._model.login import StorageState
from trawl._model.page import Page
from trawl._model.renderer import DEFAULT_TIMEOUT, OPEN_GATE, Gate, deadline
from trawl._model.request import Request, normalized, with_defaults
from trawl._model.settings import RendererSettings


class LiveTab:
    def __init__(self, session: Session, settings: RendererSettings) -> None:
        self._session = session
        self._settings = settings
        self._lock = trio.Lock()
        self._has_identity = False
        self._closed = False

    async def goto(self, url: str | Request, gate: Gate = OPEN_GATE) -> Page:
        async with self._turn():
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
        async with self._on_the_page() as trip:
            return await trip.snapshot()

    async def storage_state(self) -> StorageState:
        async with self._turn():
            state = await self._session.storage_state()
            self._has_identity = True
            return state

    async def _act(self, action: Action) -> Any:
        async with self._on_the_page() as trip:
            return await trip.act(action)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        async with self._lock:
            if self._closed:
                raise trio.ClosedResourceError(
                    "This tab is closed: use it inside its `async with`."
                )
            with attributed_to("local"):
                yield

    @asynccontextmanager
    async def _on_the_page(self) -> AsyncIterator[Trip]:
        async with self._turn():
            tab = self._session.tab
            if tab is None or tab.trip is None:
                raise failed("The tab shows no page; call goto() first.")
            with self._session.noting_crashes():
                async with tab.explaining_failures(tab.trip):
                    with deadline(self._settings.timeout or DEFAULT_TIMEOUT):
                        yield tab.trip


@asynccontextmanager
async def open_live_tab(session: Session, settings: RendererSettings) -> AsyncIterator[LiveTab]:
    await session.make_room_for_a_live_tab()
    tab = LiveTab(session, settings)
    try:
        yield tab
    finally:
        tab._closed = True
        session.close_tab()
