"""A folder of Markdown files, one for each good HTML page or PDF."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trawl._model.errors import Reason, RenderError
from trawl._model.result import Result, variant_of
from trawl._outputs import disk
from trawl._outputs.files import is_good, name_for
from trawl._outputs.jsonl import encode_line
from trawl._outputs.record import Columns, Layout, Record, Write, without_controls

FIELDS = ("url", "final_url", "title", "fetched_at", "warnings", "markdown")

# Except for these characters, one line of JSON is also a YAML value.
_NOT_YAML = re.compile("[\x7f\ufeff\ufffe\uffff]")


def shape(layout: Layout, result: Result) -> Record | None:
    page = result.page
    if not is_good(result) or page is None or result.duplicate_of:
        return None
    if page.html is None and page.markdown is None:
        return None
    return {**layout.record(result), "variant": variant_of(result)}


def is_occupied(folder: Path) -> bool:
    return any(folder.glob("*/**/*.md"))


def _entry(name: str, value: object) -> str:
    line = _NOT_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", encode_line(value).decode())
    return f"{name}: {line}"


def _is_foreign_file(path: Path, opening: str) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113  (it can raise)
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        # A power cut can leave one of ours empty, or full of zeros.
        return file.read(len(opening)).strip("\0") not in (opening, "")


@contextmanager
def open_markdown(folder: Path, columns: Columns, *, force: bool = False) -> Iterator[Write]:
    front = [name for name in columns if name not in ("url", "markdown")]

    def write(record: Record) -> None:
        path = folder / name_for(record["url"], ".md", record["variant"])
        opening = f"---\n{_entry('url', record['url'])}"
        if not force and _is_foreign_file(path, opening):
            why = f"{path} was not written by trawl. Move it away, or add --force."
            raise RenderError(Reason.OUTPUT_ERROR, why)
        shown = (name for name in front if name != "warnings" or record[name])
        matter = "".join(_entry(name, record[name]) for name in shown)
        body = without_controls(record["markdown"] or "").strip("\n")
        put(path, f"{opening}{matter}---\n\n{body}\n".encode())

    folder.mkdir(exist_ok=True)
    with disk.open_folder(folder) as put:
        yield write
