"""Starting Chromium under its keeper: its flags, environment and pipes."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import psutil
import trio

from trawl._browser.process import privileges
from trawl._browser.process.privileges import Isolation
from trawl._browser.process.resources import descendants
from trawl._browser.process.scratch import open_scratch
from trawl._cdp import Gone, PipeTransport, Transport, open_websocket
from trawl._content.text import printable, shorten
from trawl._model.errors import BrowserError
from trawl._model.nurseries import open_background
from trawl._net.relay import BROWSER_UID

_ALWAYS = (
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-gpu",
    "--hide-scrollbars",
    "--mute-audio",
    "--window-size=1280,720",
    "--password-store=basic",
    "--use-mock-keychain",
    # No traffic but the pages' own.
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-component-extensions-with-background-pages",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-field-trial-config",
    "--disable-quic",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    # WebRTC's UDP would go past the relay. The shell reads one of these, full Chromium the other.
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    # Every tab runs as if it were in front.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-hang-monitor",
    # A popup would outlive its page, and could navigate the tab through `opener`.
    "--block-new-web-contents",
    # The optimising compilers start anew on every page, which is mostly gone before that pays.
    # Code that is ten times hotter than usual, or a long loop, still reaches Turbofan.
    "--js-flags=--no-maglev --invocation-count-for-turbofan=30000",
)
_FEATURES_OFF = (
    # A kept tab keeps its frame and its renderer, and nothing of the previous page.
    "RenderDocument",
    "BackForwardCache",
    # A script that is compiled while it loads is compiled again, even if V8 still has its code.
    "ScriptStreaming",
    # Full Chromium opens these for every context.
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    # The URL that was asked for is the one that is fetched.
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "AutofillServerCommunication",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "Translate",
)
ENOUGH_SHARED_MEMORY = 2**30

EXIT_GRACE = 5.0
HAS_PIPES = os.name == "posix"

_KEEPER = Path(__file__).with_name("keeper.py")
_LISTENING = re.compile(rb"DevTools listening on (ws://\S+)\s")
_NO_SANDBOX = re.compile(
    rb"usable sandbox|SUID sandbox|new namespace|sandbox/linux|zygote_host_impl"
)
_KEPT_OUTPUT = 8192
# Environment variables. A browser that runs as our own user may need any of its session's.
_NEEDED = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|TZDIR|LD_\w+|FONTCONFIG_\w+|XDG_DATA_DIRS|SSL_CERT_\w+"
    r"|DISPLAY|CHROME_DEVEL_SANDBOX|CHROMIUM_(USER_)?FLAGS"
)
_SECRET = re.compile(r"^(CRAWLBASE_|TRAWL_|PG|AWS_|RAY_)|TOKEN|SECRET|PASSW|_KEY|_PROXY$", re.I)


class StartError(BrowserError):
    """A browser could not be run, or exited before it answered."""

    def __init__(self, message: str, last_output: str = "") -> None:
        super().__init__(message)
        self.last_output = last_output


class SandboxError(StartError):
    """Chromium's sandbox cannot start here."""


class BrowserProcess:
    """A Chromium that trawl started, as a child of keeper.py. The end of its output is kept."""

    def __init__(self, executable: Path, keeper: trio.Process, pipe: PipeTransport | None) -> None:
        self._executable = executable
        self._keeper = keeper
        self._pipe = pipe
        self._output = b""
        self._listening_or_exited = trio.Event()
        self.exited = trio.Event()

    @asynccontextmanager
    async def open_transport(self, timeout: float) -> AsyncIterator[Transport]:
        if self._pipe is not None:
            yield self._pipe
            return
        with trio.fail_after(timeout):
            await self._listening_or_exited.wait()
        address = _LISTENING.search(self._output)
        if address is None:
            raise Gone("the browser exited")
        async with open_websocket(address[1].decode()) as transport:
            yield transport

    def processes(self) -> list[psutil.Process]:
        """Every process of this browser, parents first."""
        return descendants(self._keeper.pid) if self._keeper.returncode is None else []

    @property
    def last_output(self) -> str:
        lines = [
            line for line in self._output.decode(errors="replace").splitlines() if line.strip()
        ]
        # A stack trace follows a fatal line, and says less.
        last = [line for line in lines if "FATAL" in line][:1] or lines[-3:]
        return shorten(printable(" / ".join(last)), 600)

    def failure_to_start(self, why: str) -> BrowserError:
        words = self.last_output
        said = f' It said: "{words}"' if words else ""
        if _NO_SANDBOX.search(self._output):
            return SandboxError(
                "Chromium's sandbox cannot start for this user. Install it (Debian: the package "
                "chromium-sandbox), allow unprivileged user namespaces, or start a browser "
                f"yourself and pass --cdp.{said}",
                words,
            )
        message = (
            f"{self._executable} did not start: {why}. Run `trawl doctor`, or name another "
            f"browser with --browser.{said}"
        )
        return StartError(message, words) if self.exited.is_set() else BrowserError(message)

    async def _read_output(self) -> None:
        assert self._keeper.stdout is not None
        async for data in self._keeper.stdout:
            self._output = (self._output + data)[-_KEPT_OUTPUT:]
            if self._pipe is None and _LISTENING.search(self._output):
                self._listening_or_exited.set()
        self._listening_or_exited.set()
        self.exited.set()

    async def _end(self) -> None:
        assert self._keeper.stdin is not None and self._keeper.stdout is not None
        with trio.move_on_after(2 * EXIT_GRACE, shield=True):
            await self._keeper.stdin.aclose()
            with trio.move_on_after(EXIT_GRACE):
                await self._keeper.wait()
            for survivor in self.processes():
                with suppress(psutil.Error):
                    survivor.kill()
            self._keeper.kill()
            await self._keeper.wait()
            await self._keeper.stdout.aclose()


@asynccontextmanager
async def open_process(
    executable: Path, *, images: bool, isolation: Isolation, headed: bool = False
) -> AsyncIterator[BrowserProcess]:
    async with AsyncExitStack() as stack:
        parent = privileges.public_temp_folder() if isolation.has_own_user else None
        scratch = stack.enter_context(open_scratch("profile", parent))
        profile, program, uid = scratch, executable, ""
        if isolation.has_own_user:
            profile, uid = scratch / "home", str(BROWSER_UID)
            profile.mkdir()
            if headed:
                _share_screen(profile)
            program = await trio.to_thread.run_sync(
                privileges.hand_over, scratch, profile, executable
            )
        pipe, their_ends = None, []
        if HAS_PIPES:
            (their_read, our_write), (our_read, their_write) = os.pipe(), os.pipe()
            their_ends = [their_read, their_write]
            pipe = PipeTransport(
                await stack.enter_async_context(trio.lowlevel.FdStream(our_write)),
                await stack.enter_async_context(trio.lowlevel.FdStream(our_read)),
            )
        switches = flags(
            profile, images=images, pipe=HAS_PIPES, sandbox=isolation.has_sandbox, headed=headed
        )
        descriptors = [str(end) for end in their_ends] or ["", ""]
        python = [sys.executable, "-I", "-S"]
        try:
            keeper = await trio.lowlevel.open_process(
                [*python, _KEEPER, scratch, uid, *descriptors, program, *switches],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=_environment(profile, isolation),
                pass_fds=their_ends,
                start_new_session=True,  # Ctrl-C must reach trawl alone
            )
        finally:
            for end in their_ends:
                os.close(end)
        process = BrowserProcess(executable, keeper, pipe)
        stack.push_async_callback(process._end)
        nursery = await stack.enter_async_context(open_background())
        nursery.start_soon(process._read_output)
        yield process


def flags(
    profile: Path, *, images: bool, pipe: bool, sandbox: bool, headed: bool = False
) -> list[str]:
    small_shm = (
        Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free < ENOUGH_SHARED_MEMORY
    )
    optional = {
        "--headless": not headed,
        "--disable-dev-shm-usage": small_shm,
        "--no-sandbox": not sandbox,
    }
    return [
        *_ALWAYS,
        *(flag for flag, wanted in optional.items() if wanted),
        # Left alone, Chromium reads undeclared UTF-8 as windows-1252.
        f"--blink-settings=defaultTextEncodingName=UTF-8,imagesEnabled={str(images).lower()}",
        f"--disable-features={','.join(_FEATURES_OFF)}",
        f"--user-data-dir={profile}",
        "--remote-debugging-pipe" if pipe else "--remote-debugging-port=0",
    ]


def _share_screen(home: Path) -> None:
    """X lets another user open a window only with root's cookie."""
    with suppress(OSError):
        cookie = os.environ.get("XAUTHORITY") or Path.home() / ".Xauthority"
        shutil.copyfile(cookie, home / ".Xauthority")


def _environment(profile: Path, isolation: Isolation) -> dict[str, str]:
    if isolation.has_own_user:
        environment = {name: value for name, value in os.environ.items() if _NEEDED.fullmatch(name)}
        environment["HOME"] = str(profile)
    else:
        environment = {
            name: value for name, value in os.environ.items() if not _SECRET.search(name)
        }
    # Stray files then go with the profile. A socket is among them, and its path must be short.
    return environment | ({"TMPDIR": str(profile)} if len(str(profile)) < 50 else {})
