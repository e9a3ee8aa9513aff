"""Small files that a setting names. A ValueError finishes "--flag must be ..."."""

import codecs
from pathlib import Path

_LARGEST = 64 * 2**20


def read_text(path: Path, errors: str = "strict") -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise ValueError(f"a file that can be read ({error.strerror})") from None
    if len(data) > _LARGEST:
        raise ValueError(f"a file of at most {_LARGEST >> 20} MB")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig", errors)
    except UnicodeDecodeError:
        raise ValueError("a text file in UTF-8 or UTF-16") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
