"""What this machine, or this container, has to give."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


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
