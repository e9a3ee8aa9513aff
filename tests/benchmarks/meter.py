"""What a command costs: time, CPU and peak memory, of every process that it gives rise to.

The measuring is done by a process of its own, which adopts the command's orphans. So the tree
is exactly that process's descendants, and the kernel adds up the CPU of those that have ended.
"""

import compileall
import ctypes
import importlib.util
import json
import os
import resource
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import attrs
import psutil

PR_SET_CHILD_SUBREAPER = 36
SAMPLE_EVERY = 0.5
SAMPLING_SHARE = (
    0.05  # of a core: reading PSS walks page tables, on the cores that the crawler needs
)
GRACE = 5.0  # for processes that outlive the command


@attrs.frozen
class Cost:
    status: int
    seconds: float
    cpu_seconds: float
    peak_pss: int
    pss: list  # of Unix time and bytes


def measure(command, *, cwd, log):
    """Run `command`, with all that it prints going to the file `log`."""
    # Installing compiles a package, as it has the peers. An editable install may never be.
    compileall.compile_dir(Path(importlib.util.find_spec("trawl").origin).parent, quiet=1)
    meter = [sys.executable, __file__, *map(str, command)]
    ran = subprocess.run(meter, cwd=cwd, stdout=subprocess.PIPE, stderr=log, check=True)
    return Cost(**json.loads(ran.stdout))


@attrs.define
class _Samples:
    pss: list = attrs.Factory(list)
    cpu: dict = attrs.Factory(dict)

    def take_until(self, finished):
        spent = 0
        while not finished.wait(max(SAMPLE_EVERY, spent / SAMPLING_SHARE)):
            pss, began = 0, time.thread_time()
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    self.cpu[process] = sum(process.cpu_times()[:2])
                    pss += process.memory_full_info().pss
            self.pss.append((time.time(), pss))
            spent = time.thread_time() - began


def _reap_orphans():
    deadline = time.monotonic() + GRACE
    with suppress(ChildProcessError):  # none is left
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            if time.monotonic() > deadline:
                for orphan in psutil.Process().children():
                    orphan.kill()
            time.sleep(0.02)


def _run(command):
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError("This kernel lets no process adopt orphans.")
    samples, finished = _Samples(), threading.Event()
    sampler = threading.Thread(target=samples.take_until, args=[finished])
    sampler.start()
    try:
        began = time.monotonic()
        status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        seconds = time.monotonic() - began
    finally:
        _reap_orphans()
        finished.set()
        sampler.join()
    reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
    # The kernel's sum lacks children that nobody waited for, as when a sandbox is torn down.
    cpu = max(reaped.ru_utime + reaped.ru_stime, sum(samples.cpu.values()))
    peak = max((pss for _, pss in samples.pss), default=0)
    return Cost(status, seconds, cpu, peak, samples.pss)


if __name__ == "__main__":
    print(json.dumps(attrs.asdict(_run(sys.argv[1:]))))
