"""A place for Ray: network and PID namespaces with only loopback in them.

Left to itself Ray asks cloud metadata services where it is, so it is started nowhere else.
"""

import ctypes
import functools
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import attrs
import psutil
import trio

from tests.cli.running import start
from trawl._model.nurseries import open_background

_CLONE_NEWNET = 0x40000000
_UNSHARE = ("unshare", "--net", "--pid", "--fork", "--mount-proc")
# It reaps orphans, and ends with its standard input. All else in the sandbox ends with it.
_INIT = ("env", "--ignore-signal=CHLD", "cat")


def can_make_a_sandbox():
    with suppress(OSError):
        return subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0
    return False


@attrs.define
class Sandbox:
    home: Path
    _init: int

    def enter(self, **environ):
        """What to put before a command. It inherits no variables but these."""
        environ = {
            "HOME": self.home,
            "TMPDIR": self.home,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # nodes take a loopback address
        } | environ
        variables = [f"{name}={value}" for name, value in environ.items()]
        namespaces = ("--net", "--pid", "--mount", f"--wd={Path.cwd()}")
        return ["nsenter", f"--target={self._init}", *namespaces, "env", "-i", *variables]

    def start(self, *arguments, **environ):
        """The trawl command."""
        return start(*arguments, shell=f"exec {shlex.join(self.enter(**environ))} {{}}")

    def processes(self, words):
        """Those within whose command line has these words."""
        found = []
        for process in psutil.process_iter(["cmdline"]):
            with suppress(OSError):
                is_here = Path(f"/proc/{process.pid}/ns/pid").samefile(f"/proc/{self._init}/ns/pid")
                if is_here and words in " ".join(process.info["cmdline"] or ()):
                    found.append(process)
        return found

    def _listen(self, host, port):
        def from_within():
            with Path(f"/proc/{self._init}/ns/net").open() as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET) == 0
            return socket.create_server((host, port))

        with ThreadPoolExecutor(1) as throwaway:  # the thread stays in that network
            listening = throwaway.submit(from_within).result()
        return trio.SocketListener(trio.socket.from_stdlib_socket(listening))


@asynccontextmanager
async def open_sandbox(*ports):
    """`ports` on its loopback lead to the test's own servers, and nothing else leads anywhere."""
    with tempfile.TemporaryDirectory(prefix="r") as home:  # Ray's sockets need a short path
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # with it, Ray asks no cloud
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = await trio.lowlevel.open_process([*_UNSHARE, *_INIT], **pipes)
        try:
            async with holder.stdin, holder.stdout, open_background() as nursery:
                await holder.stdin.send_all(b"?")
                assert await holder.stdout.receive_some() == b"?"
                [init] = psutil.Process(holder.pid).children()
                sandbox = Sandbox(Path(home), init.pid)
                await trio.run_process([*sandbox.enter(), "ip", "link", "set", "lo", "up"])
                for port in ports:
                    listeners = [sandbox._listen("127.0.0.1", port)]
                    nursery.start_soon(
                        trio.serve_listeners, functools.partial(_relay, port), listeners
                    )
                yield sandbox
        finally:
            with trio.CancelScope(shield=True):
                await holder.wait()


async def _relay(port, inside):
    async def pour(source, sink):
        with suppress(trio.BrokenResourceError):
            async for data in source:
                await sink.send_all(data)
        nursery.cancel_scope.cancel()

    with suppress(OSError):
        outside = await trio.open_tcp_stream("127.0.0.1", port)
        async with outside, trio.open_nursery() as nursery:
            nursery.start_soon(pour, inside, outside)
            nursery.start_soon(pour, outside, inside)
