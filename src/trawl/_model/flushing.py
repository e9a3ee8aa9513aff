"""Making files and folders survive a power cut. This blocks."""

import errno
import os
import sys
from pathlib import Path


def flush(*paths: Path) -> None:
    """A file's content, or a folder's entries."""
    for path in paths:
        if path.is_dir() and (sys.platform == "win32" or not os.access(path, os.R_OK)):
            continue  # it cannot be opened
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
        try:
            flush_descriptor(descriptor)
        finally:
            os.close(descriptor)


def flush_descriptor(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Pipes and terminals have nothing to flush, nor have folders on some file systems.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EBADF):
            raise
