"""What `trawl doctor` checks. Nothing here reaches past loopback."""

import enum
import os
import re
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import attrs
import trio

from trawl._backends.local import open_local
from trawl._backends.managed.crawlbase import account_in
from trawl._browser.process.install import find_browser
from trawl._browser.process.launch import ENOUGH_SHARED_MEMORY, SandboxError
from trawl._config.settings import RendererSettings
from trawl._model import parsing
from trawl._model.errors import BrowserError, RenderError, SetupError, TrawlError
from trawl._model.nurseries import open_background
from trawl._model.parsing import convert
from trawl._model.request import Request

_SHARED_MEMORY = Path("/dev/shm")
_AMPLE_FILES = 4096
_PROBE = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/html\r\nconnection: close\r\n\r\n"
    b"<script>document.title = 6 * 7</script>"
)


class CheckStatus(enum.StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"
    FAILED = "failed"  # trawl cannot crawl


@attrs.frozen
class CheckResult:
    subject: str
    status: CheckStatus
    detail: str  # with the remedy, if one is needed


async def run_checks(browser: str | None) -> list[CheckResult]:
    path = None if browser is None else convert(parsing.path, browser, "--browser")
    return [*await _browser(path), _shared_memory(), _open_files(), _tokens()]


async def _browser(explicit: Path | None) -> list[CheckResult]:
    try:
        path = find_browser(explicit)
        warning = await _render_probe(path)
    except SandboxError as error:
        return [
            CheckResult(
                "browser", CheckStatus.SKIPPED, f"{await _describe(path)} waits on its sandbox."
            ),
            CheckResult("sandbox", CheckStatus.FAILED, str(error)),
        ]
    except TrawlError as error:
        return [
            CheckResult("browser", CheckStatus.FAILED, str(error)),
            CheckResult("sandbox", CheckStatus.SKIPPED, "This check needs a working browser."),
        ]
    working = f"{await _describe(path)} starts and renders a page."
    sandbox = CheckResult("sandbox", CheckStatus.OK, "On.")
    if warning is not None:
        sandbox = CheckResult("sandbox", CheckStatus.WARNING, f"Off. {warning}")
    return [CheckResult("browser", CheckStatus.OK, working), sandbox]


async def _describe(browser: Path) -> str:
    # On Windows --version opens a window instead.
    if sys.platform != "win32":
        with trio.move_on_after(10), suppress(OSError, subprocess.CalledProcessError):
            said = await trio.run_process(
                [browser, "--version"], capture_stdout=True, stderr=subprocess.DEVNULL
            )
            if version := re.search(r".*?\d+(\.\d+){3}", said.stdout.decode(errors="replace")):
                return f"{version[0]} at {browser}"
    return str(browser)


async def _render_probe(browser: Path) -> str | None:
    """Returns the warning about its sandbox, if there is one."""
    settings = RendererSettings(browser=browser, concurrency=1)
    async with _serve_probe() as url, open_local(settings) as renderer:
        try:
            page = await renderer.render(Request(url))
        except RenderError as error:
            cause = str(error)
        else:
            if page.title == "42":
                return renderer.launcher.warning if renderer.launcher else None
            cause = "The page's script did not run."
    raise BrowserError(
        f"{browser} starts, but fails on a loopback page. {cause} "
        "Reinstall it, or name another with --browser PATH."
    )


@asynccontextmanager
async def _serve_probe() -> AsyncIterator[str]:
    async def answer(stream: trio.SocketStream) -> None:
        with suppress(trio.BrokenResourceError):
            await stream.receive_some()
            await stream.send_all(_PROBE)

    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    async with listener, open_background() as nursery:
        nursery.start_soon(trio.serve_listeners, answer, [listener])
        yield f"http://127.0.0.1:{listener.socket.getsockname()[1]}/"


def _shared_memory() -> CheckResult:
    subject = "shared memory"
    if sys.platform != "linux":
        return CheckResult(subject, CheckStatus.OK, "This system sets no separate limit.")
    usable = os.access(_SHARED_MEMORY, os.W_OK)
    free = shutil.disk_usage(_SHARED_MEMORY).free if usable else 0
    found = f"{_SHARED_MEMORY} has {free // 2**20:,} MB free"
    if free >= ENOUGH_SHARED_MEMORY:
        return CheckResult(subject, CheckStatus.OK, f"{found}.")
    return CheckResult(
        subject,
        CheckStatus.WARNING,
        f"{found}, so Chromium uses temporary files instead, which can be slower. "
        "Give it 2 GB; in Docker, with --shm-size=2g.",
    )


def _open_files() -> CheckResult:
    limit = _hard_file_limit()
    if limit is None or limit >= _AMPLE_FILES:
        return CheckResult(
            "open files", CheckStatus.OK, f"Up to {limit:,}." if limit else "No limit."
        )
    return CheckResult(
        "open files",
        CheckStatus.WARNING,
        f"Only {limit:,}, which many sessions will exhaust. Raise the hard limit to "
        f"{_AMPLE_FILES:,} or more: nofile in /etc/security/limits.conf, "
        "LimitNOFILE= in systemd, or --ulimit nofile= in Docker.",
    )


def _hard_file_limit() -> int | None:
    """The command raises its own soft limit, so only the hard limit matters."""
    if sys.platform == "win32":
        return None
    import resource

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    return None if hard == resource.RLIM_INFINITY else hard


def _tokens() -> CheckResult:
    try:
        account = account_in(os.environ)
    except SetupError as error:
        meant = any(name.startswith("CRAWLBASE_") for name in os.environ)
        return CheckResult(
            "tokens", CheckStatus.WARNING if meant else CheckStatus.SKIPPED, str(error)
        )
    found = " and ".join(sorted({account.for_pages.variable, account.for_files.variable}))
    return CheckResult("tokens", CheckStatus.OK, f"Found {found}; not tried against the service.")
