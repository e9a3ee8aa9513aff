"""What this process and its descendants use. It blocks."""

import re
import threading
from contextlib import suppress
from pathlib import Path

import attrs
import psutil

from trawl._browser import machine
from trawl._browser.family import descendants
from trawl._model.sample import Usage

_HAS_SCHEDSTAT = Path("/proc/self/schedstat").exists()


@attrs.frozen
class _Reading:
    inherited: int
    ran: float = 0.0
    waited: float = 0.0


class _Meter:
    """Remembers each process, so that its waits still count once it has ended."""

    def __init__(self) -> None:
        self._last: dict[psutil.Process, _Reading] = {}
        self._ran = self._waited = 0.0

    def read(self) -> Usage:
        own = psutil.Process()
        before, self._last = self._last, {}
        cpu, private, shared = 0.0, 0, {}
        for process in (own, *descendants(own.pid)):
            with suppress(psutil.Error, OSError):
                last = before.get(process) or _Reading(_inherited(process))
                self._last[process] = now = _Reading(last.inherited, *_ran_and_waited(process))
                self._ran += now.ran - last.ran
                self._waited += now.waited - last.waited
                # With that of the children that it has reaped.
                cpu += sum(process.cpu_times()[:4])
                memory = process.memory_info()
                shared[process] = getattr(memory, "shared", 0)
                private += max(0, memory.rss - shared[process] - now.inherited)
        return Usage(
            cores=machine.cores(),
            cpu_seconds=cpu,
            memory=private,
            # A browser's processes all map the same files.
            shared_memory=shared.pop(own, 0) + max(shared.values(), default=0),
            processes=len(self._last),
            ran_seconds=self._ran,
            starved_seconds=self._waited,
        )


def _ran_and_waited(process: psutil.Process) -> tuple[float, float]:
    if not _HAS_SCHEDSTAT:
        return 0.0, 0.0
    ran, waited, _ = Path(f"/proc/{process.pid}/schedstat").read_bytes().split()
    return int(ran) / 1e9, int(waited) / 1e9


def _inherited(process: psutil.Process) -> int:
    """What looks private but is shared with the process that it was forked from.

    This is a quarter of a light renderer. It hardly changes, and is too dear to read each second.
    """
    with suppress(OSError, KeyError):  # only Linux tells
        rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        kilobytes = dict(re.findall(r"(\w+): +(\d+) kB", rollup))
        return 1024 * (int(kilobytes["Anonymous"]) - int(kilobytes["Pss_Anon"]))
    return 0


_meter, _lock = _Meter(), threading.Lock()


def measure_usage() -> Usage:
    with _lock:
        return _meter.read()
