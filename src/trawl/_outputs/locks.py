"""One writer at a time for each output. A lock dies with its holder."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from trawl._model.errors import SetupError


def lock(descriptor: int, output: Path) -> None:
    """Until the descriptor is closed. Some file systems have no locks."""
    if sys.platform == "win32":
        return
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SetupError(
            f"Another trawl is writing {output}. Wait for it, or name another output."
        ) from None
    except OSError:
        pass


@contextmanager
def locked(output: Path) -> Iterator[None]:
    """The lock is a file beside the output, which may itself be missing, or be replaced."""
    real = Path(os.path.realpath(output))
    path = real.parent / f".trawl-lock-{zlib.crc32(os.fsencode(real.name)):08x}"
    with ExitStack() as stack:
        # Only the output itself need be writable. A folder is then its own lock.
        with suppress(OSError):
            if real.is_dir():
                stack.callback(os.close, folder := os.open(real, os.O_RDONLY))
                lock(folder, output)
        with suppress(OSError):
            real.parent.mkdir(parents=True, exist_ok=True)
            while True:
                file = stack.enter_context(path.open("ab"))
                lock(file.fileno(), output)
                if os.fstat(file.fileno()).st_nlink:  # or its last holder has just removed it
                    break
            stack.callback(_remove, path)
        yield


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
