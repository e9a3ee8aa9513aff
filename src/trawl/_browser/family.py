"""Finding a process's descendants. It blocks.

psutil asks every process on the machine for its parent each time, which is too dear to do every
second. This asks only the new ones and the orphans.
"""

import collections
import threading
from contextlib import suppress

import psutil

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
