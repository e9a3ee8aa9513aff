"""What the machine or container has, and what trawl and its browsers use. All of it blocks."""

import collections
import functools
import math
import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from trawl._model.statistics import Usage

_known: dict[int, tuple[psutil.Process, int]] = {}  # each process, with its parent's id
_lock = threading.Lock()

_HAS_SCHEDSTAT = Path("/proc/self/schedstat").exists()


def descendants(pid: int) -> list[psutil.Process]:
    """A process's descendants, parents first.

    psutil asks every process on the machine for its parent, which is too expensive to do each
    second. This asks only new processes and orphans.
    """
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
    """CPU seconds used so far on the available `cores`, by any process."""
    visible = _visible_cores()
    if cores(root) < len(visible):
        # The first line is usage_usec, and our own group has the least.
        used = (int(words[1]) for words in _cgroup_values("cpu.stat", root) if words)
        return min(used, default=0) / 1e6
    kinds = ("user", "nice", "system", "irq", "softirq", "steal")
    each = (times for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in visible)
    return float(sum(getattr(times, kind, 0) for times in each for kind in kinds))


def private_memory(process: psutil.Process) -> int:
    info = process.memory_info()
    return int(info.rss - getattr(info, "shared", 0))


def memory_used(children: Iterable[psutil.Process]) -> tuple[int, int]:
    """The private and the shared bytes of this process and these others."""
    own = psutil.Process()
    private, shared = 0, {}
    for process in (own, *children):
        with suppress(psutil.Error):
            info = process.memory_info()
            shared[process] = getattr(info, "shared", 0)
            private += max(0, info.rss - shared[process] - _inherited(process))
    # A browser's processes all map the same files.
    return private, shared.pop(own, 0) + max(shared.values(), default=0)


class _UsageMeter:
    """Measures this process and its descendants. The times of those that ended still count."""

    def __init__(self) -> None:
        self._last: dict[psutil.Process, tuple[float, float]] = {}
        self._ran = self._waited = 0.0

    def read(self) -> Usage:
        children = descendants(os.getpid())
        before, self._last, cpu = self._last, {}, 0.0
        for process in (psutil.Process(), *children):
            with suppress(psutil.Error, OSError):
                ran_before, waited_before = before.get(process, (0.0, 0.0))
                self._last[process] = ran, waited = _ran_and_waited(process)
                self._ran += ran - ran_before
                self._waited += waited - waited_before
                cpu += sum(process.cpu_times()[:4])  # includes the children that it has reaped
        private, shared = memory_used(children)
        return Usage(
            cores=cores(),
            cpu_seconds=cpu,
            memory=private,
            shared_memory=shared,
            processes=len(self._last),
            ran_seconds=self._ran,
            starved_seconds=self._waited,
            own_cpu_seconds=time.process_time(),
        )


def _ran_and_waited(process: psutil.Process) -> tuple[float, float]:
    if not _HAS_SCHEDSTAT:
        return 0.0, 0.0
    ran, waited, _ = Path(f"/proc/{process.pid}/schedstat").read_bytes().split()
    return int(ran) / 1e9, int(waited) / 1e9


@functools.lru_cache(maxsize=4096)
def _inherited(process: psutil.Process) -> int:
    """What looks private but is shared with the process that it was forked from.

    This is a quarter of a light renderer. It hardly changes, and is expensive to read.
    """
    with suppress(OSError, KeyError):  # only Linux tells
        rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        kilobytes = dict(re.findall(r"(\w+): +(\d+) kB", rollup))
        return 1024 * (int(kilobytes["Anonymous"]) - int(kilobytes["Pss_Anon"]))
    return 0


_meter, _meter_lock = _UsageMeter(), threading.Lock()


def measure_usage() -> Usage:
    with _meter_lock:
        return _meter.read()
