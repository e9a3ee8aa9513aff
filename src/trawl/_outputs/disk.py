"""Writing so that a reader finds the old file or the new one, and never a part."""

import errno
import logging
import os
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import trio

from trawl._model.errors import Reason, RenderError, SetupError
from trawl._model.flushing import flush

logger = logging.getLogger("trawl")

_PARTIAL = ".trawl-partial-"
_FLUSH_EVERY = 1000  # files
# What is wrong with one file's name or size, and not with the disk.
_OF_ONE_FILE = (
    *(errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.EFBIG),
    *(errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ELOOP),
)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path of the same name, whose file takes the place of `path` if the block ends well."""
    real = Path(os.path.realpath(path))
    _sweep(real.parent)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=real.parent))
        with suppress(OSError):  # where there are no locks, nothing is swept either
            stack.enter_context(_locked(Path(folder)))
        draft = Path(folder, path.name)
        yield draft
        if draft.exists():
            # The job, which holds the only other copy, may be removed next.
            flush(draft, *draft.rglob("*"))
            if draft.is_file() and real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)
            flush(real.parent)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """A lock dies with its holder, so it tells a draft in use from one that a kill left."""
    if sys.platform == "win32":
        raise OSError("A folder cannot be locked.")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _sweep(parent: Path) -> None:
    for folder in parent.glob(f"{_PARTIAL}*"):
        with suppress(OSError):
            # A new and empty one may be just about to be locked.
            if any(folder.iterdir()) or time.time() - folder.stat().st_mtime > 60:
                with _locked(folder):
                    shutil.rmtree(folder)


def put(path: Path, content: bytes) -> None:
    """Write one of a folder's many files, unless it is there. A bad name fails its page."""
    try:
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        # The same on every run, so that the next one uses up what a kill left.
        draft = path.with_name(f"{_PARTIAL}{zlib.crc32(os.fsencode(path.name)):08x}")
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if error.errno not in _OF_ONE_FILE:
            raise
        why = f"{path} cannot be written: {error.strerror}."
        raise RenderError(Reason.OUTPUT_ERROR, why) from None


@contextmanager
def open_folder(folder: Path) -> Iterator[Callable[[Path, bytes], None]]:
    """Gives a `put` whose files, and the folders above them, are on disk when the block ends."""
    files: list[Path] = []

    def flush_files() -> None:
        above = {parent for file in files for parent in file.absolute().parents}
        if folder.exists():
            above |= {folder.resolve(), *folder.resolve().parents}
        flush(*files, *above)
        files.clear()

    def put_and_note(path: Path, content: bytes) -> None:
        with explained(folder):
            put(path, content)
            files.append(path)
            if len(files) >= _FLUSH_EVERY:
                flush_files()

    yield put_and_note
    with explained(folder):
        flush_files()


async def open_stream(path: Path | None) -> BinaryIO:
    """Standard output, a device or a pipe. A named pipe's reader is waited for."""
    is_told = False
    while (stream := _open_nowait(path)) is None:
        if not is_told:
            logger.warning("Waiting for a reader of the pipe %s.", path)
            is_told = True
        await trio.sleep(0.05)
    return stream


def _open_nowait(path: Path | None) -> BinaryIO | None:
    if path is None:
        return os.fdopen(sys.stdout.fileno(), "wb", buffering=0, closefd=False)
    if not path.is_fifo():
        return path.open("ab", buffering=0)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:
            return None
        raise
    os.set_blocking(descriptor, True)
    return os.fdopen(descriptor, "wb", buffering=0)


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
