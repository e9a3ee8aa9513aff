"""One browser, launched here or running elsewhere, and the watch that is kept on it."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import attrs
import psutil
import trio

from trawl._browser import health
from trawl._browser.errors import StartError
from trawl._browser.privileges import Isolation
from trawl._browser.process import Process, open_process
from trawl._cdp.connection import Connection, open_connection
from trawl._cdp.errors import Gone, ProtocolError
from trawl._cdp.transports import open_websocket
from trawl._model.errors import SetupError
from trawl._model.scopes import open_background

START_TIMEOUT = 30.0
PING_TIMEOUT = 15.0
WATCH_INTERVAL = 1.0

logger = logging.getLogger("trawl")


@attrs.define(eq=False)
class Browser:
    connection: Connection
    user_agent: str
    watch: "_Watch | None"  # None for a browser elsewhere
    has_served: bool = False  # whether it has seen any page through

    @property
    def usable(self) -> bool:
        return not self.connection.dropped.is_set() and not (self.watch and self.watch.bloated)

    async def last_words(self) -> str:
        """A sentence that quotes the end of its output, if there is any."""
        if self.watch is None:
            return ""
        with trio.move_on_after(1):
            await self.watch.process.exited.wait()
        words = self.watch.process.last_words
        return f' It said: "{words}"' if words else ""

    async def ping(self) -> None:
        """Drop the link to a browser that has stopped answering."""
        with trio.move_on_after(PING_TIMEOUT), suppress(Gone, ProtocolError):
            await self.connection.browser.call("Browser.getVersion")
            return
        self.connection.drop("the browser froze")

    async def _keep_pinging(self) -> None:
        while True:
            await trio.sleep(WATCH_INTERVAL)
            await self.ping()


@attrs.define
class _Watch:
    """Kills frozen processes and bloated renderers. Their pages then fail as crashed."""

    process: Process
    memory_limit: int
    family: list[psutil.Process] = attrs.Factory(list)
    bloated: bool = False
    _stopped: set[psutil.Process] = attrs.Factory(set)

    async def run(self) -> None:
        while True:
            await trio.sleep(WATCH_INTERVAL)
            await trio.to_thread.run_sync(self._inspect)

    def _inspect(self) -> None:
        self.family = self.process.family()
        was_stopped, self._stopped = self._stopped, set()
        for member in self.family:
            with suppress(psutil.Error):
                if member.status() == psutil.STATUS_STOPPED:
                    self._stopped.add(member)
                    if member in was_stopped:
                        logger.warning("Killing browser process %d, which froze.", member.pid)
                        member.kill()
                elif health.private_memory(member) > self.memory_limit:
                    if health.is_renderer(member):
                        logger.warning("Killing renderer %d, which bloated.", member.pid)
                        member.kill()
                    else:
                        self.bloated = True


@asynccontextmanager
async def _open_browser(connection: Connection, watch: _Watch | None) -> AsyncIterator[Browser]:
    with trio.fail_after(START_TIMEOUT):
        version = await connection.browser.call("Browser.getVersion")
    browser = Browser(connection, version["userAgent"], watch)
    async with open_background() as nursery:
        nursery.start_soon(browser._keep_pinging)
        yield browser


@asynccontextmanager
async def launch(
    executable: Path, *, images: bool, memory: int, isolation: Isolation
) -> AsyncIterator[Browser]:
    async with AsyncExitStack() as stack:
        try:
            opening = open_process(executable, images=images, isolation=isolation)
            process = await stack.enter_async_context(opening)
        except OSError as error:
            message = f"No browser can be started: {error}. Run `trawl doctor`."
            raise StartError(message, str(error)) from None
        watch = _Watch(process, health.process_limit(memory))
        (await stack.enter_async_context(open_background())).start_soon(watch.run)
        try:
            transport = await stack.enter_async_context(process.open_transport(START_TIMEOUT))
            connection = await stack.enter_async_context(open_connection(transport))
            browser = await stack.enter_async_context(_open_browser(connection, watch))
        except trio.TooSlowError:
            raise process.failure_to_start(f"it was silent for {START_TIMEOUT:g} s") from None
        except (Gone, ProtocolError):
            with trio.move_on_after(2):
                await process.exited.wait()
            raise process.failure_to_start("it exited") from None
        yield browser


@asynccontextmanager
async def connect(address: str) -> AsyncIterator[Browser]:
    async with AsyncExitStack() as stack:
        try:
            transport = await stack.enter_async_context(open_websocket(address))
            connection = await stack.enter_async_context(open_connection(transport))
            browser = await stack.enter_async_context(_open_browser(connection, None))
        except (Gone, ProtocolError, trio.TooSlowError, ValueError) as error:
            why = error if isinstance(error, Gone) else "it does not answer as a browser does"
            _, _, authority, rest = re.split("[/?#]", f"{address}/", maxsplit=3)
            # A later @ may end a password that was not percent-encoded.
            host = "that address" if "@" in rest else authority.rpartition("@")[2]
            raise SetupError(
                f"No browser can be reached at {host}: {why}. Check --cdp, and that the browser "
                "runs with --remote-debugging-port."
            ) from None
        yield browser
