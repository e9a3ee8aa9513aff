"""What Ray places on a node: the parent of one `trawl worker`.

A process of its own gives the worker a main thread, its node's TRAWL_ variables and tokens, and
the very behaviour that it has anywhere else. It also leaves the actor free to answer.
"""

import os
import subprocess
import sys
import time
from collections.abc import Sequence

import attrs

from trawl._fleet import tether

RESTART_PAUSE = 1.0


@attrs.frozen
class Exit:
    status: int
    last_words: str


class WorkerActor:
    def __init__(self) -> None:
        self._their_end, our_end = os.pipe()
        self._tether = os.fdopen(our_end, "wb")

    def work(self, arguments: Sequence[str]) -> Exit:
        """Run the worker, and again if it is killed, as for want of memory."""
        while (ended := self._run(arguments)).status < 0 and not self._tether.closed:
            time.sleep(RESTART_PAUSE)
        return ended

    def drain(self) -> None:
        self._tether.close()

    def answer(self) -> None:
        """Only an actor that has a node can."""

    def _run(self, arguments: Sequence[str]) -> Exit:
        with subprocess.Popen(
            [sys.executable, "-P", "-m", tether.__name__, "worker", *arguments],
            stdin=self._their_end,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,  # Ray kills a dead actor's group, which leaves no time to drain
        ) as worker:
            line = ""
            for line in worker.stderr or ():
                print(line, end="", file=sys.stderr, flush=True)  # into Ray's log
        return Exit(worker.returncode, line.strip().removeprefix("trawl: "))
