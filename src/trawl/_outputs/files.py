"""Downloads, screenshots and PDFs, and the file names that URLs get.

Names are readable, the same on every run, and safe on any disk. A plain URL is spelled out in full,
so no other URL has its name. Where the spelling loses anything, even case, the name ends in `~` and
a hash of the URL. A `variant` tells requests to one URL apart, and goes into that hash.
"""

import functools
import hashlib
import mimetypes
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import attrs

from trawl._model.result import Result, is_good, variant_of
from trawl._outputs import disk

_SUBFOLDERS = {"file": "downloads", "screenshot": "screenshots", "pdf": "pdfs"}
FILE_KEYS = frozenset(_SUBFOLDERS)

_PART_BYTES = 80
_FOLDER_BYTES = 120
_INDEX = "index"
_PLAIN = re.compile(r"[a-z0-9_.-]+")
_DEVICE = re.compile(r"(?=(?:con|prn|aux|nul|com\w|lpt\w)(?:\.|$))", re.IGNORECASE)  # on Windows
_EXTENSION = re.compile(r"\.(?=\d*[a-z])[a-z0-9]{2,8}$", re.IGNORECASE)
_VAGUE_TYPES = {"application/octet-stream": ".bin", "text/plain": ".txt"}


@attrs.frozen
class Files:
    """The folder that holds a crawl's downloads and pictures. A result's paths never change."""

    folder: Path
    with_downloads: bool = True

    def of(self, result: Result) -> dict[str, tuple[Path, bytes]]:
        """A result's files, by the record's key for each."""
        page, variant, found = result.page, variant_of(result), {}
        if page is None or result.duplicate_of:
            return {}
        if self.with_downloads and is_good(result) and page.body and page.html is None:
            found["file"] = download_name_for(result.url, page.content_type, variant), page.body
        if page.screenshot:
            extension = ".jpg" if page.screenshot.startswith(b"\xff\xd8") else ".png"
            found["screenshot"] = name_for(result.url, extension, variant), page.screenshot
        if page.pdf:
            found["pdf"] = name_for(result.url, ".pdf", variant), page.pdf
        return {
            key: (self.folder / _SUBFOLDERS[key] / name, content)
            for key, (name, content) in found.items()
        }

    def keep(self, result: Result, put: Callable[[Path, bytes], None] = disk.put) -> None:
        with disk.explained(self.folder):
            for path, content in self.of(result).values():
                put(path, content)

    def is_occupied(self) -> bool:
        return any(any(self.folder.glob(f"{name}/*/*")) for name in _SUBFOLDERS.values())


def name_for(url: str, extension: str, variant: str = "") -> PurePosixPath:
    """`https://example.com/a/b.html` and ".md" give `example.com/a/b.html.md`."""
    folder, last, query, is_exact = _split(url)
    return folder / (_stem(url, variant, last, query, is_exact) + extension)


def download_name_for(url: str, media_type: str | None, variant: str = "") -> PurePosixPath:
    """The URL's own name, if its extension suits the type."""
    folder, last, query, is_exact = _split(url)
    media_type = media_type or ""
    suitable = [] if media_type in _VAGUE_TYPES else _types().guess_all_extensions(media_type)
    suitable = [extension for extension in suitable if _EXTENSION.match(extension)]
    own = _EXTENSION.search(last)
    if own and own.start() and (not suitable or own[0].lower() in suitable):
        is_exact = is_exact and own[0].islower()
        return folder / (_stem(url, variant, last[: own.start()], query, is_exact) + own[0].lower())
    extension = suitable[0] if suitable else _VAGUE_TYPES.get(media_type, ".bin")
    return folder / (_stem(url, variant, last, query, False) + extension)


@functools.cache
def _types() -> mimetypes.MimeTypes:
    return mimetypes.MimeTypes()  # Python's own table, which does not vary with the machine


def _split(url: str) -> tuple[PurePosixPath, str, str, bool]:
    """The folder, the last segment, the query, and whether the folder loses nothing."""
    address, query = re.split("(?=[?#])|$", url, maxsplit=1)
    scheme, _, authority, *segments, last = address.split("/")
    host, _, port = re.sub(r":(\d+)$", r"/\1", authority).partition("/")
    folder = PurePosixPath(
        "+".join(filter(None, [_slug(host), port, "http" * (scheme == "http:")]))
    )
    is_exact = all(map(_is_plain, [host, *segments]))
    for segment in map(_slug, segments):
        if len(f"{folder}/{segment}".encode()) >= _FOLDER_BYTES:
            return folder, last, query, False
        # Every file has an extension, so no folder may.
        folder /= f"{segment}+" if _EXTENSION.search(segment) else segment
    return folder, last, query, is_exact


def _stem(url: str, variant: str, last: str, query: str, is_exact: bool) -> str:
    if is_exact and not (query or variant) and last != _INDEX and _is_plain(last or _INDEX):
        return last or _INDEX
    digest = hashlib.sha256((url + variant).encode()).hexdigest()
    return f"{_slug((last or _INDEX) + query)}~{digest[:16]}"


def _is_plain(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text)) and _slug(text) == text


def _slug(text: str) -> str:
    text = re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFC", unquote(text)))
    text = text.encode()[:_PART_BYTES].decode(errors="ignore").lstrip(".-").rstrip(".")
    return f"_{text}" if not text or _DEVICE.match(text) else text
