"""A reader who does what a page of the manual says, in the current folder."""

import ast
import csv
import inspect
import json
import re
import subprocess
from pathlib import Path

import attrs
import trio

CHECKOUT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]}

_BLOCK = re.compile(
    r"(?:^<!-- (?P<marker>file|exit|skip): (?P<value>[^\n]+) -->\n)?"
    r"^```(?P<language>\w*)\n(?P<text>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
_ORIGIN = re.compile(r"\b\w+://[^\s/'\"`]+")
_RUNNABLE = ("sh", "console", "python")


@attrs.frozen
class Block:
    language: str
    text: str
    marker: str | None
    value: str | None


def blocks_of(page):
    """Those that a reader saves or runs."""
    text = PAGES[page].read_text()
    blocks = [Block(**found.groupdict()) for found in _BLOCK.finditer(text)]
    assert 2 * len(blocks) == text.count("```"), "a block is indented, or has an odd first line"
    assert {block.language for block in blocks} <= {*_RUNNABLE, "text", "toml", "json"}
    return [
        block
        for block in blocks
        if block.marker == "file" or (block.language in _RUNNABLE and block.marker != "skip")
    ]


@attrs.define
class Reader:
    sites: dict[str, str]  # where each example origin is served
    printed: str = ""
    _names: dict = attrs.Factory(dict)

    async def follow(self, blocks):
        for block in blocks:
            strangers = set(_ORIGIN.findall(block.text)) - self.sites.keys()
            assert not strangers, f"only the example sites may be fetched:\n{block.text}"
            text = _ORIGIN.sub(lambda origin: self.sites[origin[0]], block.text)
            if block.marker == "file":
                Path(block.value).parent.mkdir(exist_ok=True)
                Path(block.value).write_text(text)
            elif block.language == "python":
                await trio.to_thread.run_sync(self._run_python, text)
            else:
                if block.language == "console":
                    text = "\n".join(re.findall(r"^\$ ((?:.*\\\n)*.*)", text, re.MULTILINE))
                await self._run_shell(text, int(block.value or 0))

    async def _run_shell(self, text, status):
        command = ["bash", "-e", "-o", "pipefail", "-c", text]
        ran = await trio.run_process(
            command, capture_stdout=True, stderr=subprocess.STDOUT, check=False
        )
        self.printed += ran.stdout.decode(errors="replace")
        assert ran.returncode == status, f"{text}\n{ran.stdout.decode(errors='replace')}"

    def _run_python(self, text):
        self._names["print"] = self._print
        exec("import os, trawl, trawl.testing", self._names)
        code = compile(text, "<example>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if code.co_flags & inspect.CO_COROUTINE:
            trio.run(eval, code, self._names)
        else:
            exec(code, self._names)

    def _print(self, *values):
        self.printed += " ".join(map(str, values)) + "\n"


def rows_of(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file) if name.endswith(".csv") else map(json.loads, file))
