"""The process's file descriptors, of which each connection takes one."""

import errno
import os
import socket
import sys

from trawl._model.errors import SetupError

RESERVED = 16  # for the job, the outputs and late imports
FEWEST_SPARE = 4
_AMPLE = 2**20


def spare_descriptors() -> int:
    """How many are left for connections. Raises SetupError if that is too few to work with."""
    if sys.platform == "win32":
        return _AMPLE
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return _AMPLE
    refuse_if_exhausted()
    spare = limit - len(os.listdir("/dev/fd")) - RESERVED  # noqa: PTH208
    if spare < FEWEST_SPARE:
        raise _too_few(f"This process may open only {limit} files, which is too few.")
    return spare


def refuse_if_exhausted(error: BaseException | None = None) -> None:
    """With no `error` to judge, try to take one. A resolver that has none says "no such name"."""
    if error is None:
        try:
            socket.socket().close()
        except OSError as failure:
            error = failure
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        raise _too_few("This process has run out of file descriptors.") from None


def _too_few(cause: str) -> SetupError:
    return SetupError(f"{cause} Raise the limit, for example with `ulimit -n 4096`.")
