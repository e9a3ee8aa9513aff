"""A folder of Markdown files, one for each good HTML page or PDF, and their llms.txt."""

import itertools
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from trawl._content.markdown.inline import escaped, link
from trawl._content.text import shorten
from trawl._content.urls import host_of
from trawl._model.errors import Reason, RenderError
from trawl._model.result import Change, Result, is_good, variant_of
from trawl._outputs import disk
from trawl._outputs.files import name_for
from trawl._outputs.jsonl import encode_line
from trawl._outputs.record import Columns, Layout, Record, Write, without_controls

FIELDS = ("url", "final_url", "title", "fetched_at", "warnings", "markdown")

# Except for these characters, one line of JSON is also a YAML value.
_NOT_YAML = re.compile("[\x7f\ufeff\ufffe\uffff]")
# Front matter that differs with each fetch, though the page does not.
_OF_THE_FETCH = re.compile(rb"\n(?:fetched_at|elapsed|attempts|backend|referrer|depth): .*")

_INDEX_SUMMARY = "> The pages that trawl saved in this folder, as Markdown."
_LONGEST_SUMMARY = 300
_Index = dict[str, tuple[str, str]]  # by a file's name, its heading and its line in llms.txt
_INDEX_LINK = re.compile(r"- \[(?:\\.|[^\\\]])*\]\(([^()\s]+)\)")

logger = logging.getLogger("trawl")


def shape(layout: Layout, result: Result) -> Record | None:
    page = result.page
    if not is_good(result) or page is None or result.duplicate_of:
        return None
    if page.html is None and page.markdown is None:
        return None
    summary = page.title or result.url, page.meta["description"] or ""
    return {**layout.record(result), "variant": variant_of(result), "summary": summary}


def shape_or_removal(layout: Layout, result: Result) -> Record | None:
    """A page that failed keeps its file. One that is gone, or needs none any more, does not."""
    if record := shape(layout, result):
        return record | {"is_same": result.change is Change.SAME}
    if result.change is Change.GONE or is_good(result):
        return {"url": result.url, "variant": variant_of(result), "is_removed": True}
    return None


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
def open_markdown(
    folder: Path, columns: Columns, *, force: bool = False, in_place: bool = False
) -> Iterator[Write]:
    """`in_place` keeps what earlier passes wrote, for as long as it is right."""
    front = [name for name in columns if name not in ("url", "markdown")]
    index_path = folder / "llms.txt"
    has_foreign_index = _is_foreign_index(index_path)
    index = _read_index(index_path) if in_place and not has_foreign_index else {}

    def write(record: Record) -> None:
        name = name_for(record["url"], ".md", record["variant"])
        path = folder / name
        opening = f"---\n{_entry('url', record['url'])}"
        is_foreign = _is_foreign_file(path, opening)
        if "is_removed" in record:
            index.pop(str(name), None)
            if not is_foreign:
                _remove(folder, name)
            return
        if is_foreign and not force:
            why = f"{path} was not written by trawl. Move it away, or add --force."
            raise RenderError(Reason.OUTPUT_ERROR, why)
        shown = (key for key in front if key != "warnings" or record[key])
        matter = "".join(_entry(key, record[key]) for key in shown)
        body = without_controls(record["markdown"] or "").strip("\n")
        content = f"{opening}{matter}---\n\n{body}\n".encode()
        if not (in_place and _says_the_same(path, content, is_same=record["is_same"])):
            put(path, content)
        index[str(name)] = escaped(host_of(record["url"])), _index_line(name, *record["summary"])

    folder.mkdir(exist_ok=True)
    with disk.open_folder(folder) as put:
        yield write
        if has_foreign_index and not force:
            logger.warning(
                "%s was not written by trawl, and stays. To replace it, add --force.", index_path
            )
        elif index or (in_place and index_path.exists()):
            put(index_path, _index_text(folder.resolve().name, index).encode())


def _says_the_same(path: Path, content: bytes, *, is_same: bool) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113  (it can raise)
        return False
    parts = (each.partition(b"\n---\n") for each in (path.read_bytes(), content))
    old, new = (_OF_THE_FETCH.sub(b"", matter) + body for matter, _, body in parts)
    # One page has other line breaks over plain HTTP than in a browser.
    return old.split() == new.split() if is_same else old == new


def _remove(folder: Path, name: PurePosixPath) -> None:
    """With the folders that this leaves empty."""
    if os.path.isfile(folder / name):  # noqa: PTH113
        (folder / name).unlink()
        with suppress(OSError):
            for parent in name.parents[:-1]:
                (folder / parent).rmdir()


def _read_index(path: Path) -> _Index:
    """The entries whose files are still there."""
    index, host = {}, ""
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    for line in text.split("\n"):
        if line.startswith("## "):
            host = line.removeprefix("## ")
        elif found := _INDEX_LINK.match(line):
            index[unquote(found[1])] = host, f"{line}\n"
    return {name: entry for name, entry in index.items() if os.path.isfile(path.parent / name)}  # noqa: PTH113


def _index_line(name: PurePosixPath, title: str, description: str) -> str:
    entry = link(shorten(title, _LONGEST_SUMMARY), quote(str(name), safe="/+"))
    notes = escaped(shorten(description, _LONGEST_SUMMARY))
    return f"- {entry}: {notes}\n" if notes else f"- {entry}\n"


def _index_text(title: str, index: _Index) -> str:
    """In the form that llmstxt.org proposes, and in an order that the crawl's does not change."""
    parts = [f"# {escaped(title)}\n\n{_INDEX_SUMMARY}\n"]
    entries = sorted((host, name, line) for name, (host, line) in index.items())
    for host, pages in itertools.groupby(entries, key=lambda entry: entry[0]):
        parts += f"\n## {host}\n\n", *(line for *_, line in pages)
    return "".join(parts)


def _is_foreign_index(path: Path) -> bool:
    if not path.is_file():
        return path.exists()
    with path.open(encoding="utf-8", errors="replace") as file:
        start = file.read(1000).strip("\0")
    return bool(start) and _INDEX_SUMMARY not in start
