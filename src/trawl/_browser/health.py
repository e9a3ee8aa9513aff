"""Judging browsers' processes by what the operating system says of them."""

from collections.abc import Iterable
from contextlib import suppress

import psutil

from trawl._browser.ceiling import LOW_WATER

_LARGEST_PROCESS = 2 * 2**30


def process_limit(budget: int) -> int:
    """The private memory past which one process counts as bloated."""
    return min(_LARGEST_PROCESS, budget // 2)


def private_memory(process: psutil.Process) -> int:
    info = process.memory_info()
    return int(info.rss - getattr(info, "shared", 0))


def is_renderer(process: psutil.Process) -> bool:
    return "--type=renderer" in " ".join(process.cmdline())


def memory_used(processes: Iterable[psutil.Process], budget: int) -> int:
    """Their proportional set size, or a cheaper estimate while that is far from the budget."""
    sizes, shared = {}, 0
    for process in processes:
        with suppress(psutil.Error):
            info = process.memory_info()
            mapped = getattr(info, "shared", 0)
            sizes[process], shared = info.rss - mapped, max(shared, mapped)
    if (estimate := sum(sizes.values()) + shared) < budget * LOW_WATER * 0.75:
        return estimate
    estimated = False
    for process in sizes:
        try:
            exact = process.memory_full_info()
            sizes[process] = getattr(exact, "pss", exact.uss)
        except psutil.Error as error:
            # Without CAP_SYS_PTRACE, as in Docker, root may not ask this of another user.
            estimated |= isinstance(error, psutil.AccessDenied)
    return sum(sizes.values()) + (shared if estimated else 0)
