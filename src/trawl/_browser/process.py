"""A Chromium that trawl starts, and ends."""

import os
import re
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import psutil
import trio

from trawl._browser.errors import SandboxError
from trawl._browser.family import descendants
from trawl._browser.flags import flags
from trawl._browser.scratch import open_scratch
from trawl._cdp.errors import Gone
from trawl._cdp.transports import PipeTransport, Transport, open_websocket
from trawl._content.text import printable, shorten
from trawl._model.errors import SetupError
from trawl._model.scopes import open_background

EXIT_GRACE = 5.0
HAS_PIPES = os.name == "posix"

_KEEPER = Path(__file__).with_name("keeper.py")
_LISTENING = re.compile(rb"DevTools listening on (ws://\S+)\s")
_NO_SANDBOX = re.compile(
    r"usable sandbox|SUID sandbox|new namespace|sandbox/linux|zygote_host_impl"
)
_KEPT_OUTPUT = 8192


class Process:
    def __init__(self, executable: Path, keeper: trio.Process, pipe: PipeTransport | None) -> None:
        self._executable = executable
        self._keeper = keeper
        self._pipe = pipe
        self._output = b""
        self._said_enough = trio.Event()
        self.exited = trio.Event()

    @asynccontextmanager
    async def open_transport(self, timeout: float) -> AsyncIterator[Transport]:
        if self._pipe is not None:
            yield self._pipe
            return
        with trio.fail_after(timeout):
            await self._said_enough.wait()
        address = _LISTENING.search(self._output)
        if address is None:
            raise Gone("the browser exited")
        async with open_websocket(address[1].decode()) as transport:
            yield transport

    def family(self) -> list[psutil.Process]:
        """Every process of this browser, parents first."""
        return descendants(self._keeper.pid) if self._keeper.returncode is None else []

    def failure_to_start(self, why: str) -> SetupError:
        output = self._output.decode(errors="replace")
        lines = [line for line in output.splitlines() if line.strip()]
        # A stack trace follows a fatal line, and says less.
        last = [line for line in lines if "FATAL" in line][:1] or lines[-3:]
        words = shorten(printable(" / ".join(last)), 600)
        said = f' It said: "{words}"' if words else ""
        if _NO_SANDBOX.search(output):
            return SandboxError(
                "Chromium's sandbox cannot start for this user. Install it (Debian: the package "
                "chromium-sandbox), allow unprivileged user namespaces, or start a browser "
                f"yourself and pass --cdp.{said}"
            )
        return SetupError(
            f"{self._executable} did not start: {why}. Run `trawl doctor`, or name another "
            f"browser with --browser.{said}"
        )

    async def _read_output(self) -> None:
        assert self._keeper.stdout is not None
        async for data in self._keeper.stdout:
            self._output = (self._output + data)[-_KEPT_OUTPUT:]
            if self._pipe is None and _LISTENING.search(self._output):
                self._said_enough.set()
        self._said_enough.set()
        self.exited.set()

    async def _end(self) -> None:
        assert self._keeper.stdin is not None and self._keeper.stdout is not None
        with trio.move_on_after(2 * EXIT_GRACE, shield=True):
            await self._keeper.stdin.aclose()
            with trio.move_on_after(EXIT_GRACE):
                await self._keeper.wait()
            for straggler in self.family():
                with suppress(psutil.Error):
                    straggler.kill()
            self._keeper.kill()
            await self._keeper.wait()
            await self._keeper.stdout.aclose()


def _environment(profile: Path) -> dict[str, str]:
    secret = ("CRAWLBASE_", "TRAWL_", "PG", "AWS_", "RAY_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(secret)}
    # Stray files then go with the profile. A socket is among them, and its path must be short.
    return environment | ({"TMPDIR": str(profile)} if len(str(profile)) < 50 else {})


@asynccontextmanager
async def open_process(executable: Path, *, images: bool) -> AsyncIterator[Process]:
    async with AsyncExitStack() as stack:
        profile = stack.enter_context(open_scratch("profile"))
        pipe, their_ends = None, []
        if HAS_PIPES:
            (their_read, our_write), (our_read, their_write) = os.pipe(), os.pipe()
            their_ends = [their_read, their_write]
            pipe = PipeTransport(
                await stack.enter_async_context(trio.lowlevel.FdStream(our_write)),
                await stack.enter_async_context(trio.lowlevel.FdStream(our_read)),
            )
        command = [str(executable), *flags(profile, images=images, pipe=HAS_PIPES)]
        descriptors = [str(end) for end in their_ends] or ["", ""]
        try:
            keeper = await trio.lowlevel.open_process(
                [sys.executable, "-I", "-S", _KEEPER, profile, *descriptors, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=_environment(profile),
                pass_fds=their_ends,
                start_new_session=True,  # Ctrl-C must reach trawl alone
            )
        finally:
            for end in their_ends:
                os.close(end)
        process = Process(executable, keeper, pipe)
        stack.push_async_callback(process._end)
        nursery = await stack.enter_async_context(open_background())
        nursery.start_soon(process._read_output)
        yield process
