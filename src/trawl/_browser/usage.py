"""What this process and its descendants use. It blocks."""

import threading
from contextlib import suppress
from pathlib import Path

import psutil

from trawl._browser import machine
from trawl._browser.family import descendants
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
        others = descendants(own.pid)
        cpu, private, shared = 0.0, 0, {}
        for process in (own, *others):
            with suppress(psutil.Error):
                # With that of the children that it has reaped.
                cpu += sum(process.cpu_times()[:4])
                memory = process.memory_info()
                shared[process] = getattr(memory, "shared", 0)
                private += memory.rss - shared[process]
        _waits.update([own, *others])
        return Usage(
            cores=machine.cores(),
            cpu_seconds=cpu,
            memory=private,
            # A browser's processes all map the same files. This is near their PSS, and far cheaper.
            shared_memory=shared.pop(own, 0) + max(shared.values(), default=0),
            processes=1 + len(others),
            ran_seconds=_waits.ran,
            starved_seconds=_waits.waited,
        )
