"""Runs the command line in forks of a process that has already imported it.

Imports are most of what a short command costs. A fork is still a process of its own, with its own
folder, environment, standard streams and exit status.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

import trio

import trawl._cli
import trawl._public


async def run_forked(arguments, stdin):
    """The command's output, error output and exit status. Cancelling this kills the command."""
    received = {}

    async def read(name, stream):
        received[name] = b"".join([data async for data in stream])

    with ExitStack() as ours:
        with ExitStack() as theirs:
            link, their_link = socket.socketpair()
            ours.enter_context(link)
            ends, streams = [theirs.enter_context(their_link).fileno()], []
            for their_end, our_end in (os.pipe(), os.pipe()[::-1], os.pipe()[::-1]):
                theirs.callback(os.close, their_end)
                ends.append(their_end)
                streams.append(trio.lowlevel.FdStream(our_end))
                ours.callback(streams[-1].close)
            request = json.dumps([arguments, os.getcwd(), dict(os.environ)])  # noqa: PTH109
            socket.send_fds(connect(), [request.encode()], ends)
        status = trio.socket.from_stdlib_socket(link)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(read, "stdout", streams[1])
            nursery.start_soon(read, "stderr", streams[2])
            nursery.start_soon(read, "status", trio.SocketStream(status))
            if stdin:
                await streams[0].send_all(stdin)
            streams[0].close()
    assert received["status"], "the fork server died: try `python -c 'import trawl._public'`"
    return received["stdout"], received["stderr"], int(received["status"])


def connect():
    """The socket that takes requests. The server ends when it closes."""
    if _start_server()[0].poll() is not None:  # killed with what a failed test left
        _start_server.cache_clear()
    return _start_server()[1]


@functools.cache
def _start_server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        # Python sets up its standard streams by what they are, and the commands get pipes.
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
    atexit.register(server.communicate)
    atexit.register(ours.close)
    return server, ours


def _serve(requests):
    """Returns only in a fork, which is then set up as the command."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    while True:
        request, ends, _, _ = socket.recv_fds(requests, 2**20, 4)
        if not request:
            sys.exit()
        if os.fork() == 0:
            break
        for end in ends:
            os.close(end)
    requests.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    link, *streams = ends
    os.setsid()  # or Ctrl-C would end the supervisor and leave the command
    if command := os.fork():
        for end in streams:
            os.close(end)
        _supervise(command, socket.socket(fileno=link))
    os.setsid()
    for number, end in enumerate(streams):
        os.dup2(end, number)
    for end in ends:
        os.close(end)
    sys.argv[1:], folder, environ = json.loads(request)
    os.chdir(folder)
    sys.path.insert(0, folder)  # as `python -m` does
    os.environ.clear()
    os.environ.update(environ)


def _supervise(command, link):
    """Report the command's exit status, or kill it once nobody waits for that."""

    def kill_when_abandoned():
        link.recv(1)
        with suppress(ProcessLookupError):
            os.kill(command, signal.SIGKILL)
            os.killpg(command, signal.SIGKILL)

    threading.Thread(target=kill_when_abandoned, daemon=True).start()
    with suppress(BrokenPipeError):
        link.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
    os._exit(0)


if __name__ == "__main__":
    for module in pkgutil.iter_modules(trawl._cli.__path__, "trawl._cli."):
        importlib.import_module(module.name)
    gc.freeze()  # or each fork would copy all that it inherited, as it collects
    _serve(socket.socket(fileno=int(sys.argv[1])))
    trawl._cli.main()
