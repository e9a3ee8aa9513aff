"""A running browser: launching it or connecting to it, and watching its health."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import attrs
import psutil
import trio

from trawl._browser.process.launch import BrowserProcess, SandboxError, StartError, open_process
from trawl._browser.process.privileges import Isolation, best_isolation
from trawl._browser.process.resources import private_memory
from trawl._cdp import CdpConnection, CdpError, Gone, open_connection, open_websocket
from trawl._model.errors import BrowserError
from trawl._model.nurseries import open_background

_LARGEST_PROCESS = 2 * 2**30

START_TIMEOUT = 30.0
PING_TIMEOUT = 15.0
MONITOR_INTERVAL = 1.0


_WITHOUT_SANDBOX = (
    "Chromium runs as an unprivileged user but without its sandbox, which this system forbids. "
    "Allow user namespaces; in Docker, with --security-opt seccomp=unconfined."
)
_AS_ROOT = (
    "Chromium runs as root and without its sandbox, because {}. "
    "Run trawl as another user to crawl sites that you do not trust."
)

logger = logging.getLogger("trawl")


@attrs.define(eq=False)
class Browser:
    """A running browser, local or remote. It is pinged, and disconnected if it stops answering."""

    connection: CdpConnection
    user_agent: str
    monitor: "_ProcessMonitor | None"  # None for a remote browser
    has_served: bool = False  # whether it has finished any page

    @property
    def usable(self) -> bool:
        return not self.connection.dropped.is_set() and not (
            self.monitor and self.monitor.is_too_large
        )

    async def last_output(self) -> str:
        """A sentence that quotes the end of its output, if there is any."""
        if self.monitor is None:
            return ""
        with trio.move_on_after(1):
            await self.monitor.process.exited.wait()
        words = self.monitor.process.last_output
        return f' It said: "{words}"' if words else ""

    async def ping(self) -> None:
        """Drop the connection to a browser that has stopped answering."""
        with trio.move_on_after(PING_TIMEOUT), suppress(Gone, CdpError):
            await self.connection.browser.call("Browser.getVersion")
            return
        self.connection.drop("the browser froze")

    async def _keep_pinging(self) -> None:
        while True:
            await trio.sleep(MONITOR_INTERVAL)
            await self.ping()


class Launcher:
    """Starts one renderer's browsers, all with the best isolation that worked for the first.

    Only root ever gets less than the sandbox, and is then warned.
    """

    def __init__(self, executable: Path, memory: int, *, headed: bool) -> None:
        self._headed = headed
        self._executable = executable
        self._memory = memory
        self._isolation = best_isolation()
        self._has_launched = False
        self._lock = trio.Lock()
        self.warning: str | None = None
        if self._isolation is Isolation.NONE:
            self.warning = _AS_ROOT.format("this root may not run programs as another user")

    @asynccontextmanager
    async def launch(self, *, images: bool) -> AsyncIterator[Browser]:
        async with AsyncExitStack() as stack:
            browser = None
            async with self._lock:
                if not self._has_launched:
                    browser = await self._launch_first(stack, images)
            yield browser or await self._launch(stack, images, self._isolation)

    async def _launch(self, stack: AsyncExitStack, images: bool, isolation: Isolation) -> Browser:
        return await stack.enter_async_context(
            launch(
                self._executable,
                images=images,
                memory=self._memory,
                isolation=isolation,
                headed=self._headed,
            )
        )

    async def _launch_first(self, stack: AsyncExitStack, images: bool) -> Browser:
        isolation, warning, failed_before = self._isolation, self.warning, False
        while True:
            try:
                browser = await self._launch(stack, images, isolation)
            except StartError as error:
                if not isolation.has_own_user:
                    raise
                if isinstance(error, SandboxError) and isolation.has_sandbox:
                    isolation, warning = Isolation.OWN_USER, _WITHOUT_SANDBOX
                elif not failed_before:  # one unlucky start is no reason to weaken the isolation
                    failed_before = True
                elif isolation.has_sandbox:
                    isolation, warning = Isolation.OWN_USER, _WITHOUT_SANDBOX
                else:
                    why = f'it does not start as another user ("{error.last_output}")'
                    isolation, warning = Isolation.NONE, _AS_ROOT.format(why)
            else:
                self._isolation, self.warning, self._has_launched = isolation, warning, True
                if warning is not None:
                    logger.warning("%s", warning)
                return browser


def process_limit(budget: int) -> int:
    """The private memory past which one process is too large."""
    return min(_LARGEST_PROCESS, budget // 2)


def is_renderer(process: psutil.Process) -> bool:
    return "--type=renderer" in " ".join(process.cmdline())


@attrs.define
class _ProcessMonitor:
    """Kills frozen processes and oversized renderers. Their pages then fail as crashed."""

    process: BrowserProcess
    memory_limit: int
    processes: list[psutil.Process] = attrs.Factory(list)
    is_too_large: bool = False  # a process other than a renderer is past the limit
    _stopped: set[psutil.Process] = attrs.Factory(set)

    async def run(self) -> None:
        while True:
            await trio.sleep(MONITOR_INTERVAL)
            await trio.to_thread.run_sync(self._inspect)

    def _inspect(self) -> None:
        self.processes = self.process.processes()
        was_stopped, self._stopped = self._stopped, set()
        for member in self.processes:
            with suppress(psutil.Error):
                if member.status() == psutil.STATUS_STOPPED:
                    self._stopped.add(member)
                    if member in was_stopped:
                        logger.warning("Killing browser process %d, which froze.", member.pid)
                        member.kill()
                elif private_memory(member) > self.memory_limit:
                    if is_renderer(member):
                        logger.warning("Killing renderer %d: it uses too much memory.", member.pid)
                        member.kill()
                    else:
                        self.is_too_large = True


@asynccontextmanager
async def _open_browser(
    connection: CdpConnection, monitor: _ProcessMonitor | None
) -> AsyncIterator[Browser]:
    with trio.fail_after(START_TIMEOUT):
        version = await connection.browser.call("Browser.getVersion")
    browser = Browser(connection, version["userAgent"], monitor)
    async with open_background() as nursery:
        nursery.start_soon(browser._keep_pinging)
        yield browser


@asynccontextmanager
async def launch(
    executable: Path, *, images: bool, memory: int, isolation: Isolation, headed: bool
) -> AsyncIterator[Browser]:
    async with AsyncExitStack() as stack:
        try:
            opening = open_process(executable, images=images, isolation=isolation, headed=headed)
            process = await stack.enter_async_context(opening)
        except OSError as error:
            message = f"No browser can be started: {error}. Run `trawl doctor`."
            raise StartError(message, str(error)) from None
        monitor = _ProcessMonitor(process, process_limit(memory))
        (await stack.enter_async_context(open_background())).start_soon(monitor.run)
        try:
            transport = await stack.enter_async_context(process.open_transport(START_TIMEOUT))
            connection = await stack.enter_async_context(open_connection(transport))
            browser = await stack.enter_async_context(_open_browser(connection, monitor))
        except trio.TooSlowError:
            raise process.failure_to_start(f"it was silent for {START_TIMEOUT:g} s") from None
        except (Gone, CdpError):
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
        except (Gone, CdpError, trio.TooSlowError, ValueError) as error:
            why = error if isinstance(error, Gone) else "it does not answer as a browser does"
            _, _, authority, rest = re.split("[/?#]", f"{address}/", maxsplit=3)
            # A later @ may end a password that was not percent-encoded.
            host = "that address" if "@" in rest else authority.rpartition("@")[2]
            raise BrowserError(
                f"No browser can be reached at {host}: {why}. Check --cdp, and that the browser "
                "runs with --remote-debugging-port."
            ) from None
        yield browser
