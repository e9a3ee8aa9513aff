"""The folder that keeps downloads, screenshots and PDFs."""

from collections.abc import Callable
from pathlib import Path

import attrs

from trawl._model.result import Outcome, Result, variant_of
from trawl._outputs import disk
from trawl._outputs.names import download_name_for, name_for

_SUBFOLDERS = {"file": "downloads", "screenshot": "screenshots", "pdf": "pdfs"}
FILE_KEYS = frozenset(_SUBFOLDERS)


@attrs.frozen
class Files:
    folder: Path
    with_downloads: bool = True

    def of(self, result: Result) -> dict[str, tuple[Path, bytes]]:
        """A result's files, by the record's key for each."""
        page, variant, found = result.page, variant_of(result), {}
        if page is None:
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


def is_good(result: Result) -> bool:
    return result.outcome is Outcome.OK and result.page is not None and result.page.status < 300
