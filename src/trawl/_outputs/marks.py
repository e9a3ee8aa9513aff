"""Telling whether a file is still as a job wrote it. Everything here blocks.

A job keeps a mark for each of its files. That of a file that grows has the `size` and `crc` of the
part that the job knows of. Once a file is complete, `whole` lists the checksums that it may have.
"""

import os
import zlib
from pathlib import Path
from typing import Any, BinaryIO

_CHUNK = 2**20


def crc_of(file: BinaryIO, size: int) -> int | None:
    """Of the first `size` bytes. None if there are fewer."""
    file.seek(0)
    crc = 0
    while size and (chunk := file.read(min(size, _CHUNK))):
        crc, size = zlib.crc32(chunk, crc), size - len(chunk)
    return None if size else crc


def _checksum(path: Path) -> list[int | None]:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        return [size, crc_of(file, size)]


def of_whole(*paths: Path) -> dict[str, object]:
    """A mark that each of these files fits."""
    return {"whole": [_checksum(path) for path in paths if path.is_file()]}


def fits(path: Path, mark: Any) -> bool:
    """A file that grows may go on past its mark, as after a kill."""
    if mark is None or "tail" in mark:  # of a folder, or from a job of format 1
        return True
    if not path.is_file():
        return False
    if "whole" in mark:
        return _checksum(path) in mark["whole"]
    with path.open("rb") as file:
        return mark["size"] > 0 and crc_of(file, mark["size"]) == int(mark["crc"])


def closed(mark: Any) -> dict[str, object]:
    """The mark of a file that has stopped growing. Without one, nothing was written to it."""
    return {**(mark or {}), "whole": [[mark["size"], mark["crc"]] if mark else [0, 0]]}


def reopened(mark: Any) -> Any:
    if mark is None or "size" not in mark:
        return mark
    return {key: value for key, value in mark.items() if key != "whole"}
