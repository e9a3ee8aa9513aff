"""What the machine has, and what trawl and its browsers use of it."""

import collections
import math
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import attrs
import psutil

from trawl._model.statistics import Usage

# SECTION: Finding a process's descendants. It blocks.
#
# psutil asks every process on the machine for its parent each time, which is too dear to do every
# second. This asks only the new ones and the orphans.

_known: dict[int, tuple[psutil.Process, int]] = {}  # each process, with its parent's id
_lock = threading.Lock()


def descendants(pid: int) -> list[psutil.Process]:
    """Parents come first."""
    children = collections.defaultdict(list)
    with _lock:
        _refresh()
        for process, parent in _known.values():
            children[parent].append(process)
    found = children.pop(pid, [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def _refresh() -> None:
    alive = set(psutil.pids())
    for pid, (_, parent) in list(_known.items()):
        if pid not in alive or (parent and parent not in alive):
            del _known[pid]
    for pid in alive - _known.keys():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            _known[pid] = (process, process.ppid())


# SECTION: What this machine, or this container, has to give.


def _cgroup_values(name: str, root: Path) -> Iterator[list[str]]:
    """The words in a cgroup file, for our own group and each one above it."""
    groups = {Path("/")}
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[2])
            groups |= {own, *own.parents}
    for group in groups:
        controller, _, file = name.rpartition("/")
        with suppress(OSError):
            folder = root / "sys/fs/cgroup" / controller / group.relative_to("/")
            yield (folder / file).read_text().split()


def memory_limit(root: Path = Path("/")) -> int:
    limits = [
        int(words[0])
        for name in ("memory.max", "memory/memory.limit_in_bytes")
        for words in _cgroup_values(name, root)
        if words and words[0].isdigit()
    ]
    return min([psutil.virtual_memory().total, *limits])


def file_limit() -> float:
    """How many files each process may have open."""
    if sys.platform == "win32":
        return math.inf
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return math.inf if soft == resource.RLIM_INFINITY else soft


def _visible_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def cores(root: Path = Path("/")) -> float:
    quotas = [
        int(words[0]) / int(words[1])
        for words in _cgroup_values("cpu.max", root)
        if words and words[0].isdigit()
    ]
    return min([len(_visible_cores()), *quotas])


def busy_seconds(root: Path = Path("/")) -> float:
    """A clock that runs at the rate at which `cores` are in use, by whomever."""
    visible = _visible_cores()
    if cores(root) < len(visible):
        # The first line is usage_usec, and our own group has the least.
        used = (int(words[1]) for words in _cgroup_values("cpu.stat", root) if words)
        return min(used, default=0) / 1e6
    kinds = ("user", "nice", "system", "irq", "softirq", "steal")
    each = (times for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in visible)
    return float(sum(getattr(times, kind, 0) for times in each for kind in kinds))


# SECTION: What this process and its descendants use. It blocks.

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
            cores=cores(),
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


_meter, _meter_lock = _Meter(), threading.Lock()


def measure_usage() -> Usage:
    with _meter_lock:
        return _meter.read()


HIGH_WATER = 0.85  # of the memory budget
LOW_WATER = 0.65
