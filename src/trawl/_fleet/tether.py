"""The trawl command, for as long as its standard input is open.

An actor holds the other end, and that closes however the actor ends. So no worker outlives its
actor for longer than it takes to drain, and a browser never outlives its worker.
"""

import os
import runpy
import signal
import threading
import time

GRACE = 30.0


def _drain_when_let_go() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_drain_when_let_go, daemon=True).start()
    runpy.run_module("trawl", run_name="__main__")
