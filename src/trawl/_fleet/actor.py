"""What Ray places on a node: the parent of one `trawl worker`.

A process of its own gives the worker a main thread, its node's TRAWL_ variables and tokens, and
the behaviour that it has anywhere else. It also leaves the actor free to answer.

That process runs this module, which is the trawl command for as long as its standard input is open.
"""

import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

import attrs

RESTART_PAUSE = 1.0
DRAIN_TIMEOUT = 30.0


@attrs.frozen
class WorkerExit:
    status: int
    last_line: str


class WorkerActor:
    """Runs one worker process. The worker drains when the actor closes its pipe, or dies."""

    def __init__(self) -> None:
        self._read_end, write_end = os.pipe()
        self._pipe = os.fdopen(write_end, "wb")

    def work(self, arguments: Sequence[str]) -> WorkerExit:
        """Run the worker, and again if it is killed, as when memory runs out."""
        while (ended := self._run(arguments)).status < 0 and not self._pipe.closed:
            time.sleep(RESTART_PAUSE)
        return ended

    def drain(self) -> None:
        self._pipe.close()

    def ping(self) -> None:
        """Returns only if the actor has a node."""

    def _run(self, arguments: Sequence[str]) -> WorkerExit:
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, "worker", *arguments],
            stdin=self._read_end,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,  # Ray kills a dead actor's group, which leaves no time to drain
        ) as worker:
            line = ""
            for line in worker.stderr or ():
                print(line, end="", file=sys.stderr, flush=True)  # into Ray's log
        return WorkerExit(worker.returncode, line.strip().removeprefix("trawl: "))


def _drain_at_end_of_input() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(DRAIN_TIMEOUT)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_drain_at_end_of_input, daemon=True).start()
    runpy.run_module("trawl", run_name="__main__")
