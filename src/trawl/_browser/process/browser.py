"""A running browser: launching it or connecting to it, and watching its health."""

import logging
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import attrs
import psutil
import trio

from trawl._browser.process.launch import Process, SandboxError, StartError, open_process
from trawl._browser.process.privileges import Isolation, best_isolation
from trawl._browser.process.resources import LOW_WATER
from trawl._cdp import CdpConnection, CdpError, Gone, open_connection, open_websocket
from trawl._model.errors import SetupError
from trawl._model.nurseries import open_background

# SECTION: Judging browsers' processes by what the operating system says of them.

_LARGEST_PROCESS = 2 * 2**30


def process_limit(budget: int) -> int:
    """The private memory past which one process counts as bloated."""
    return min(_LARGEST_PROCESS, budget // 2)


def private_memory(process: psutil.Process) -> int:
    info = process.memory_info()
    return int(info.rss - getattr(info, "shared", 0))


def is_renderer(process: psutil.Process) -> bool:
    return "--type=renderer" in " ".join(process.cmdline())


def memory_used(processes: Iterable[psutil.Process], budget: int) -> int:
    """Their proportional set size, or a cheaper estimate while that is far from the budget."""
    sizes, shared = {}, 0
    for process in processes:
        with suppress(psutil.Error):
            info = process.memory_info()
            mapped = getattr(info, "shared", 0)
            sizes[process], shared = info.rss - mapped, max(shared, mapped)
    if (estimate := sum(sizes.values()) + shared) < budget * LOW_WATER * 0.75:
        return estimate
    estimated = False
    for process in sizes:
        try:
            exact = process.memory_full_info()
            sizes[process] = getattr(exact, "pss", exact.uss)
        except psutil.Error as error:
            # Without CAP_SYS_PTRACE, as in Docker, root may not ask this of another user.
            estimated |= isinstance(error, psutil.AccessDenied)
    return sum(sizes.values()) + (shared if estimated else 0)


# SECTION: One browser, launched here or running elsewhere, and the watch that is kept on it.

START_TIMEOUT = 30.0
PING_TIMEOUT = 15.0
WATCH_INTERVAL = 1.0

logger = logging.getLogger("trawl")


@attrs.define(eq=False)
class Browser:
    connection: CdpConnection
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
        with trio.move_on_after(PING_TIMEOUT), suppress(Gone, CdpError):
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
                elif private_memory(member) > self.memory_limit:
                    if is_renderer(member):
                        logger.warning("Killing renderer %d, which bloated.", member.pid)
                        member.kill()
                    else:
                        self.bloated = True


@asynccontextmanager
async def _open_browser(connection: CdpConnection, watch: _Watch | None) -> AsyncIterator[Browser]:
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
        watch = _Watch(process, process_limit(memory))
        (await stack.enter_async_context(open_background())).start_soon(watch.run)
        try:
            transport = await stack.enter_async_context(process.open_transport(START_TIMEOUT))
            connection = await stack.enter_async_context(open_connection(transport))
            browser = await stack.enter_async_context(_open_browser(connection, watch))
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
            raise SetupError(
                f"No browser can be reached at {host}: {why}. Check --cdp, and that the browser "
                "runs with --remote-debugging-port."
            ) from None
        yield browser


# SECTION: Launching browsers with the best isolation that works on this system.

_WITHOUT_SANDBOX = (
    "Chromium runs as an unprivileged user but without its sandbox, which this system forbids. "
    "Allow user namespaces; in Docker, with --security-opt seccomp=unconfined."
)
_AS_ROOT = (
    "Chromium runs as root and without its sandbox, because {}. "
    "Run trawl as another user to crawl sites that you do not trust."
)


class Launcher:
    """Starts one renderer's browsers. The first that starts settles the isolation of all.

    Only root ever gets less than the sandbox, and is then warned.
    """

    def __init__(self, executable: Path, memory: int) -> None:
        self._executable = executable
        self._memory = memory
        self._isolation = best_isolation()
        self._settled = False
        self._lock = trio.Lock()
        self.warning: str | None = None
        if self._isolation is Isolation.NONE:
            self.warning = _AS_ROOT.format("this root may not run programs as another user")

    @asynccontextmanager
    async def launch(self, *, images: bool) -> AsyncIterator[Browser]:
        async with AsyncExitStack() as stack:
            browser = None
            async with self._lock:
                if not self._settled:
                    browser = await self._launch_first(stack, images)
            yield browser or await self._launch(stack, images, self._isolation)

    async def _launch(self, stack: AsyncExitStack, images: bool, isolation: Isolation) -> Browser:
        return await stack.enter_async_context(
            launch(self._executable, images=images, memory=self._memory, isolation=isolation)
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
                elif not failed_before:  # one unlucky start is no reason to give up anything
                    failed_before = True
                elif isolation.has_sandbox:
                    isolation, warning = Isolation.OWN_USER, _WITHOUT_SANDBOX
                else:
                    why = f'it does not start as another user ("{error.last_words}")'
                    isolation, warning = Isolation.NONE, _AS_ROOT.format(why)
            else:
                self._isolation, self.warning, self._settled = isolation, warning, True
                if warning is not None:
                    logger.warning("%s", warning)
                return browser
