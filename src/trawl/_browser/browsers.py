"""Seats for sessions, spread over as many browsers as they need."""

import itertools
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import attrs
import psutil
import trio

from trawl._browser.browser import Browser
from trawl._browser.errors import SandboxError, keeps_dying
from trawl._model.errors import SetupError
from trawl._model.scopes import open_background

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
