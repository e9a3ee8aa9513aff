"""What this machine, or this container, has to give."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_SESSIONS_PER_CORE = 4
_MEMORY_PER_SESSION = 250 * 2**20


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


def cores(root: Path = Path("/")) -> float:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        int(words[0]) / int(words[1])
        for words in _cgroup_values("cpu.max", root)
        if words and words[0].isdigit()
    ]
    return min([visible or 1, *quotas])


def sessions_that_fit(cores: float, memory: int) -> int:
    return max(1, min(math.ceil(cores * _SESSIONS_PER_CORE), memory // _MEMORY_PER_SESSION))
