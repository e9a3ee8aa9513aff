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
    """Their proportional set size, or a cheaper overestimate while that shows no pressure."""
    sizes = {}
    for process in processes:
        with suppress(psutil.Error):
            sizes[process] = process.memory_info().rss
    if sum(sizes.values()) >= budget * LOW_WATER:
        for process in sizes:
            with suppress(psutil.Error):
                info = process.memory_full_info()
                sizes[process] = getattr(info, "pss", info.uss)
    return sum(sizes.values())
