"""What this process and its descendants use. It blocks."""

import collections
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from trawl._browser import machine
from trawl._model.sample import Usage


class _Waits:
    """Adds up how long main threads have run and stood in line, and keeps it when they end."""

    def __init__(self) -> None:
        self.ran = self.waited = 0.0
        self._seen: dict[psutil.Process, tuple[float, float]] = {}

    def update(self, processes: list[psutil.Process]) -> None:
        before, self._seen = self._seen, {}
        for process in processes:
            with suppress(OSError, ValueError):  # only Linux keeps these
                ran, waited, _ = Path(f"/proc/{process.pid}/schedstat").read_bytes().split()
                self._seen[process] = now = (int(ran) / 1e9, int(waited) / 1e9)
                self.ran += now[0] - before.get(process, (0, 0))[0]
                self.waited += now[1] - before.get(process, (0, 0))[1]


_waits, _lock = _Waits(), threading.Lock()


def measure_usage() -> Usage:
    with _lock:
        own = psutil.Process()
        processes = [own, *own.children(recursive=True)]
        cpu, memory = 0.0, 0
        shared: collections.Counter[bool] = collections.Counter()
        for process in processes:
            with suppress(psutil.Error):
                # With that of the children that it has reaped.
                cpu += sum(process.cpu_times()[:4])
                info = process.memory_info()
                mapped = getattr(info, "shared", 0)
                memory += info.rss - mapped
                shared[process is own] = max(shared[process is own], mapped)
        _waits.update(processes)
        return Usage(
            cores=machine.cores(),
            cpu_seconds=cpu,
            memory=memory,
            shared_memory=shared.total(),
            processes=len(processes),
            starved_seconds=_waits.waited,
            ran_seconds=_waits.ran,
        )
