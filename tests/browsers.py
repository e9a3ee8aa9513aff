"""Real browsers for tests."""

import os
import shutil
import signal
import subprocess
from contextlib import asynccontextmanager, suppress

import psutil
import trio

from trawl._browser.process.install import find_browser
from trawl._browser.process.launch import flags
from trawl._browser.process.privileges import is_root


def full_chromium():
    path = shutil.which("chromium")
    assert path, "full Chromium is missing: run tests/setup.sh"
    return path


def _browsers_and_keepers():
    """With their descendants. Any other process under this one is one of the tests' servers."""
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child not in found and "--no-startup-window" in child.cmdline():
                found += [child, *child.children(recursive=True)]
    return found


def descendants(kind=None):
    """The live processes that trawl has started: all, or those of a --type, or "browser"."""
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
        port_file = folder / "DevToolsActivePort"
        await eventually(lambda: port_file.exists() and "\n" in port_file.read_text())
        yield f"http://127.0.0.1:{port_file.read_text().split()[0]}"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        with trio.CancelScope(shield=True):
            await process.wait()
