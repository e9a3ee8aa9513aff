"""A folder of Markdown files, one for each good HTML page or PDF, and their llms.txt."""

import collections
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from trawl._content.markdown.inline import escaped, link
from trawl._content.text import shorten
from trawl._content.urls import host_of
from trawl._model.errors import Reason, RenderError
from trawl._model.result import Result, variant_of
from trawl._outputs import disk
from trawl._outputs.files import is_good, name_for
from trawl._outputs.jsonl import encode_line
from trawl._outputs.record import Columns, Layout, Record, Write, without_controls

FIELDS = ("url", "final_url", "title", "fetched_at", "warnings", "markdown")

# Except for these characters, one line of JSON is also a YAML value.
_NOT_YAML = re.compile("[\x7f\ufeff\ufffe\uffff]")

_INDEX_SUMMARY = "> The pages that trawl saved in this folder, as Markdown."
_LONGEST_SUMMARY = 300
_Index = dict[str, list[tuple[str, str]]]  # by host, each file's name and its line in llms.txt

logger = logging.getLogger("trawl")


def shape(layout: Layout, result: Result) -> Record | None:
    page = result.page
    if not is_good(result) or page is None or result.duplicate_of:
        return None
    if page.html is None and page.markdown is None:
        return None
    summary = page.title or result.url, page.meta["description"] or ""
    return {**layout.record(result), "variant": variant_of(result), "summary": summary}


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
    index: _Index = collections.defaultdict(list)

    def write(record: Record) -> None:
        name = name_for(record["url"], ".md", record["variant"])
        path = folder / name
        opening = f"---\n{_entry('url', record['url'])}"
        if not force and _is_foreign_file(path, opening):
            why = f"{path} was not written by trawl. Move it away, or add --force."
            raise RenderError(Reason.OUTPUT_ERROR, why)
        shown = (key for key in front if key != "warnings" or record[key])
        matter = "".join(_entry(key, record[key]) for key in shown)
        body = without_controls(record["markdown"] or "").strip("\n")
        put(path, f"{opening}{matter}---\n\n{body}\n".encode())
        index[host_of(record["url"])].append((str(name), _index_line(name, *record["summary"])))

    folder.mkdir(exist_ok=True)
    with disk.open_folder(folder) as put:
        yield write
        path = folder / "llms.txt"
        if not force and _is_foreign_index(path):
            logger.warning(
                "%s was not written by trawl, and stays. To replace it, add --force.", path
            )
        elif index:
            put(path, _index_text(folder.resolve().name, index).encode())


def _index_line(name: PurePosixPath, title: str, description: str) -> str:
    entry = link(shorten(title, _LONGEST_SUMMARY), quote(str(name), safe="/+"))
    notes = escaped(shorten(description, _LONGEST_SUMMARY))
    return f"- {entry}: {notes}\n" if notes else f"- {entry}\n"


def _index_text(title: str, index: _Index) -> str:
    """In the form that llmstxt.org proposes, and in an order that the crawl's does not change."""
    parts = [f"# {escaped(title)}\n\n{_INDEX_SUMMARY}\n"]
    for host, pages in sorted(index.items()):
        parts += f"\n## {escaped(host)}\n\n", *(line for _, line in sorted(pages))
    return "".join(parts)


def _is_foreign_index(path: Path) -> bool:
    if not path.is_file():
        return path.exists()
    with path.open(encoding="utf-8", errors="replace") as file:
        start = file.read(1000).strip("\0")
    return bool(start) and _INDEX_SUMMARY not in start
