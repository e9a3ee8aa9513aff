"""Real browsers for tests."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
import trio

from trawl._browser.process import browser, keeper
from trawl._browser.process.install import find_browser
from trawl._browser.process.launch import flags
from trawl._browser.process.privileges import is_root

_SHARED_PREFIX = "shared-browser-"


class SharedBrowsers:
    """Browsers that outlive a test: one for each executable, with images and without.

    Each runs under trawl's keeper, so it ends when pytest does, however that happens.
    """

    def __init__(self):
        self._running = {}

    async def address(self, executable, *, images):
        key = executable, images
        if key not in self._running or self._running[key][0].poll() is not None:
            folder = Path(tempfile.mkdtemp(prefix=_SHARED_PREFIX))
            arguments = flags(folder, images=images, pipe=False, sandbox=not is_root())
            process = subprocess.Popen(
                [sys.executable, "-I", keeper.__file__, folder, "", "", "", executable, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"TMPDIR": str(folder)},
                start_new_session=True,
            )
            self._running[key] = process, folder
        port, path = await _debugging_port(self._running[key][1])
        return f"ws://127.0.0.1:{port}{path}"

    def close(self):
        for process, _ in self._running.values():
            process.communicate()


async def _debugging_port(profile):
    """The port, and the path of the WebSocket."""
    file = profile / "DevToolsActivePort"
    await eventually(lambda: file.exists() and "\n/" in file.read_text())
    return file.read_text().split()


def full_chromium():
    path = shutil.which("chromium")
    assert path, "full Chromium is missing: run tests/setup.sh"
    return path


def _browsers_and_keepers():
    """With their descendants. Any other process under this one is one of the tests' servers."""
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            line = " ".join(child.cmdline())
            if child not in found and "--no-startup-window" in line and _SHARED_PREFIX not in line:
                found += [child, *child.children(recursive=True)]
    return found


def descendants(kind=None):
    """The live processes that trawl has started: all, or those of a --type, or "browser"."""
    is_sharing = browser.launch.__module__ != browser.__name__
    assert not is_sharing, "A shared browser's processes are not counted. Mark this own_browser."
    found = []
    for process in _browsers_and_keepers():
        try:
            line = " ".join(process.cmdline())
            is_browser = "chrom" in process.exe() and "--type=" not in line
            if kind is None or f"--type={kind}" in line or (kind == "browser" and is_browser):
                found.append(process)
        except psutil.Error:
            pass
    return found


async def eventually(condition, seconds=20):
    with trio.fail_after(seconds):
        while not (value := condition()):
            await trio.sleep(0.02)
    return value


@asynccontextmanager
async def browser_elsewhere(folder):
    """A browser with a debugging port, as someone else would run it. Yields its http address."""
    arguments = flags(folder, images=True, pipe=False, sandbox=not is_root())
    command = [find_browser(None), *arguments]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = await trio.lowlevel.open_process(command, start_new_session=True, **quiet)
    try:
        port, _ = await _debugging_port(folder)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        with trio.CancelScope(shield=True):
            await process.wait()
