"""Running the real command, in the current folder."""

import json
import os
import pty
import shlex
import subprocess
import sys
import termios
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import attrs
import trio

from tests.cli.forkserver import run_forked
from trawl._model.nurseries import open_background

TRAWL = (sys.executable, "-m", "trawl")


@attrs.define
class Command:
    """A command in a process group of its own, and what it has written so far."""

    process: trio.Process | None = attrs.field(repr=False)
    stdout: bytes = b""
    stderr: str = ""
    status: int | None = None
    _ended: trio.Event = attrs.field(factory=trio.Event, repr=False)

    @property
    def records(self):
        return parse(self.stdout)

    def signal(self, number):
        """To the whole group, as a terminal does."""
        os.killpg(self.process.pid, number)

    async def wait(self):
        await self._ended.wait()
        assert "Traceback" not in self.stderr, self.stderr
        return self

    async def _watch(self):
        async def read_stdout():
            async for data in self.process.stdout:
                self.stdout += data

        async with trio.open_nursery() as nursery:
            nursery.start_soon(read_stdout)
            async for data in self.process.stderr:
                self.stderr += data.decode(errors="replace")
        self.status = await self.process.wait()
        self._ended.set()


@asynccontextmanager
async def start(*arguments, env=None, shell=None):
    """Standard input is an open pipe. `shell` is a bash line in which {} stands for the command."""
    command = [*TRAWL, *map(str, arguments)]
    if shell:
        command = ["bash", "-o", "pipefail", "-c", shell.replace("{}", shlex.join(command))]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await trio.lowlevel.open_process(
        command, env=os.environ | (env or {}), start_new_session=True, **pipes
    )
    running = Command(process)
    try:
        async with process.stdin, process.stdout, process.stderr, open_background() as nursery:
            nursery.start_soon(running._watch)
            yield running
    finally:
        if process.poll() is None:
            running.signal(9)
        with trio.CancelScope(shield=True):
            await process.wait()


async def trawl(*arguments, stdin="", **options):
    """Run a command to its end. Only one with options for `start` gets a new interpreter."""
    if not options:
        stdout, stderr, status = await run_forked([*map(str, arguments)], stdin.encode())
        ended = Command(None, stdout, stderr.decode(errors="replace"), status)
        ended._ended.set()
        return await ended.wait()
    async with start(*arguments, **options) as running:
        if stdin:
            await running.process.stdin.send_all(stdin.encode())
        await running.process.stdin.aclose()
        return await running.wait()


async def on_a_terminal(*arguments, shell="{}"):
    """All that the command writes to a terminal of 80 by 24."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    shown = b""

    async def read():
        nonlocal shown
        with suppress(trio.BrokenResourceError):  # how Linux ends a terminal's stream
            async for data in screen:
                shown += data

    async with trio.lowlevel.FdStream(ours) as screen, trio.open_nursery() as nursery:
        nursery.start_soon(read)
        line = f"unset COLUMNS NO_COLOR; exec &>{os.ttyname(theirs)}; {shell}"
        try:
            await trawl(*arguments, shell=line, env={"TERM": "xterm"})
        finally:
            os.close(theirs)
    return shown.decode()


async def until(condition, timeout=60):
    with trio.fail_after(timeout):
        while not condition():
            await trio.sleep(0.02)


def parse(lines):
    assert not lines or lines.endswith(b"\n"), "the last line is torn"
    return [json.loads(line) for line in lines.splitlines()]


def records_in(path="pages.jsonl"):
    return parse(Path(path).read_bytes())


def lines_in(path="pages.jsonl"):
    """Unlike `records_in`, for a file that is being written or is not there yet."""
    return Path(path).read_bytes().count(b"\n") if Path(path).exists() else 0


def urls_of(records):
    return sorted(record["url"] for record in records)


def write_list(urls, path="urls.txt"):
    Path(path).write_text("".join(f"{url}\n" for url in urls))
    return sorted(urls)


def files_here():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}
