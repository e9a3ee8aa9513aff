"""Writing so that a reader finds the old file or the new one, and never a part."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trawl._model.errors import SetupError

_PARTIAL = ".trawl-partial-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path of the same name, whose file takes the place of `path` if the block ends well."""
    real = Path(os.path.realpath(path))
    with tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=real.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        if draft.is_file():
            # The job, which holds the only other copy, may be removed next.
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            if real.exists():
                shutil.copymode(real, draft)
        if draft.exists():
            draft.replace(real)


def put(path: Path, content: bytes) -> None:
    """Write one of a folder's many files."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{_PARTIAL}{os.getpid()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: Path, *, folder: bool) -> None:
    with explained(path):
        if path.is_dir() and not folder:
            raise SetupError(f"{path} is a folder; name a file in it.")
        if path.exists() and folder and not path.is_dir():
            raise SetupError(f"{path} is a file; name a folder.")
        if not path.parent.is_dir():
            raise SetupError(f"There is no folder {path.parent}; create it, or name another file.")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise _unwritable(path, "Permission denied")


@contextmanager
def explained(where: Path | None) -> Iterator[None]:
    """Turn a failure to write there, or to standard output, into a sentence."""
    try:
        yield
    except BrokenPipeError:
        raise SetupError("Stopped, because the output's reader has gone.") from None
    except OSError as error:
        raise _unwritable(where or "Standard output", error.strerror or str(error)) from None


def _unwritable(where: object, why: str) -> SetupError:
    return SetupError(f"{where} cannot be written: {why}. Mend that, or write elsewhere.")
