"""Writing outputs safely. All but `open_stream` blocks.

A reader finds the old file or the new one, never a part. An output has one writer at a time, under
a lock that ends with its process.

A job keeps a mark for each of its files, to tell whether the file is still as it was written. The
mark of a growing file has the `size` and `crc` of the part that the job knows. Once the file is
complete, `whole` lists the checksums that it may have.
"""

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
from typing import Any, BinaryIO

import trio

from trawl._model.errors import ConfigError, Reason, RenderError, StorageError
from trawl._model.flushing import flush

logger = logging.getLogger("trawl")

_PARTIAL = ".trawl-partial-"
_FLUSH_EVERY = 1000  # files
# Errors about one file's name or size, and not about the disk.
_FILE_ERRORS = (
    *(errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.EFBIG),
    *(errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ELOOP),
)

_CHUNK = 2**20


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path of the same name, whose file takes the place of `path` if the block ends well."""
    real = Path(os.path.realpath(path))
    _remove_stale_drafts(real.parent)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=real.parent))
        with suppress(OSError):  # where there are no locks, no draft is removed either
            stack.enter_context(_locked_folder(Path(folder)))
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
def _locked_folder(folder: Path) -> Iterator[None]:
    """The lock ends with its process, so it tells a draft in use from one that a kill left."""
    if sys.platform == "win32":
        raise OSError("A folder cannot be locked.")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _remove_stale_drafts(parent: Path) -> None:
    """Remove the drafts that killed processes left."""
    for folder in parent.glob(f"{_PARTIAL}*"):
        with suppress(OSError):
            # A new and empty one may be just about to be locked.
            if any(folder.iterdir()) or time.time() - folder.stat().st_mtime > 60:
                with _locked_folder(folder):
                    shutil.rmtree(folder)


def put(path: Path, content: bytes) -> None:
    """Write one of a folder's many files, unless it is there. A bad name fails its page."""
    try:
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        # The same on every run, so that the next one overwrites what a kill left.
        draft = path.with_name(f"{_PARTIAL}{zlib.crc32(os.fsencode(path.name)):08x}")
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if error.errno not in _FILE_ERRORS:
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

    def put_and_track(path: Path, content: bytes) -> None:
        with explained(folder):
            put(path, content)
            files.append(path)
            if len(files) >= _FLUSH_EVERY:
                flush_files()

    yield put_and_track
    with explained(folder):
        flush_files()


async def open_stream(path: Path | None) -> BinaryIO:
    """Standard output, a device or a pipe. A named pipe's reader is waited for."""
    has_warned = False
    while (stream := _open_nowait(path)) is None:
        if not has_warned:
            logger.warning("Waiting for a reader of the pipe %s.", path)
            has_warned = True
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
            raise ConfigError(f"{path} is a folder; name a file in it.")
        if path.exists() and folder and not path.is_dir():
            raise ConfigError(f"{path} is a file; name a folder.")
        if not path.parent.is_dir():
            raise ConfigError(f"There is no folder {path.parent}; create it, or name another file.")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise _unwritable(path, "Permission denied")


@contextmanager
def explained(where: Path | None) -> Iterator[None]:
    """Turn an OSError from writing `where` (None is standard output) into a StorageError."""
    try:
        yield
    except BrokenPipeError:
        raise StorageError("Stopped, because the output's reader has gone.") from None
    except OSError as error:
        raise _unwritable(where or "Standard output", error.strerror or str(error)) from None


def _unwritable(where: object, why: str) -> StorageError:
    return StorageError(f"{where} cannot be written: {why}. Fix that, or write elsewhere.")


def lock(descriptor: int, output: Path) -> None:
    """Hold a lock until the descriptor is closed, if the file system has locks."""
    if sys.platform == "win32":
        return
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise StorageError(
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


def crc_of(file: BinaryIO, size: int) -> int | None:
    """The checksum of the first `size` bytes, or None if there are fewer."""
    file.seek(0)
    crc = 0
    while size and (chunk := file.read(min(size, _CHUNK))):
        crc, size = zlib.crc32(chunk, crc), size - len(chunk)
    return None if size else crc


def _checksum(path: Path) -> list[int | None]:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        return [size, crc_of(file, size)]


def mark_of_whole(*paths: Path) -> dict[str, object]:
    """A mark that each of these files matches."""
    return {"whole": [_checksum(path) for path in paths if path.is_file()]}


def matches_mark(path: Path, mark: Any) -> bool:
    """Whether a file is as the job wrote it. After a kill, it may go on past its mark."""
    if mark is None or "tail" in mark:  # of a folder, or from a job of format 1
        return True
    if not path.is_file():
        return False
    if "whole" in mark:
        return _checksum(path) in mark["whole"]
    with path.open("rb") as file:
        return mark["size"] > 0 and crc_of(file, mark["size"]) == int(mark["crc"])


def closed_mark(mark: Any) -> dict[str, object]:
    """The mark of a file that has stopped growing. Without one, nothing was written to it."""
    return {**(mark or {}), "whole": [[mark["size"], mark["crc"]] if mark else [0, 0]]}


def reopened_mark(mark: Any) -> Any:
    if mark is None or "size" not in mark:
        return mark
    return {key: value for key, value in mark.items() if key != "whole"}
