"""Throwaway folders, for browser profiles and for jobs that are not kept."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_IN_USE = "in-use"


@contextmanager
def open_scratch(kind: str, parent: Path | None = None) -> Iterator[Path]:
    """Also removes those of this kind whose owners were killed."""
    parent = parent or Path(tempfile.gettempdir())
    _sweep(parent, f"trawl-{kind}-*")
    folder = Path(tempfile.mkdtemp(prefix=f"trawl-{kind}-", dir=parent))
    try:
        # A lock, not a process id: it dies with its holder, and is seen across containers.
        with (folder / "new").open("w") as lock:
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(lock, fcntl.LOCK_EX)
                (folder / "new").rename(folder / _IN_USE)
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _sweep(parent: Path, pattern: str) -> None:
    if sys.platform == "win32":
        return
    import fcntl

    for folder in parent.glob(pattern):
        with suppress(OSError):
            status = folder.lstat()
            if status.st_uid != os.getuid():
                continue
            if (folder / _IN_USE).exists():
                with (folder / _IN_USE).open() as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
            elif time.time() - status.st_mtime > 60:
                shutil.rmtree(folder)
