"""What this process and its descendants use. It blocks."""

from contextlib import suppress

import psutil

from trawl._browser import health, machine
from trawl._model.sample import Usage


def measure_usage() -> Usage:
    cpu, memory, own = 0.0, 0, psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.Error):
            # With that of the children that it has reaped.
            cpu += sum(process.cpu_times()[:4])
            memory += health.private_memory(process)
    return Usage(cores=machine.cores(), cpu_seconds=cpu, memory=memory)
