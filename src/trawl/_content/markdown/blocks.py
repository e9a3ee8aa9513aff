"""Blocks of Markdown, and their places in lists and quotes."""

import re
from collections.abc import Sequence

import attrs

_MAX_DEPTH = 16  # of lists and quotes. What lies deeper is not indented further


@attrs.define(eq=False)
class List:
    number: int | None = None  # of the next item; None for bullets
    step: int = 1
    delimiter: str = ""  # after a number; chosen when the first item is written


@attrs.define(eq=False)
class _Container:
    list: List | None  # None for a quote
    number: int | None = None
    indent: str = ""  # of its later lines; empty until its first is written


class BlockWriter:
    """Joins blocks. A list item or a quote is written only once there is a block in it."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._open: list[_Container] = []
        self._last: list[_Container] = []  # those around the last block
        self._last_began_an_item = False

    def markdown(self) -> str:
        return "".join([*self._parts, "\n"]) if self._parts else ""

    def open_quote(self) -> None:
        self._open.append(_Container(None))

    def open_item(self, of: List) -> None:
        self._open.append(_Container(of, of.number))
        if of.number is not None:
            of.number = max(0, of.number + of.step)

    def close(self) -> None:
        self._open.pop()

    def add_rule(self) -> None:
        # At the top it would start front matter, and after a bullet it would replace the list.
        if self._parts and all(each.indent for each in self._open[:_MAX_DEPTH]):
            self.add("---")

    def add(self, block: str) -> None:
        around = self._open[:_MAX_DEPTH]
        old = [each for each in around if each.indent]
        new = around[len(old) :]
        start = "".join(each.indent for each in old)
        if self._parts:
            self._parts.append("\n" if self._is_tight(old, new) else f"\n{start.rstrip()}\n")
        start += "".join(self._begin(each, depth) for depth, each in enumerate(new, len(old)))
        if indent := "".join(each.indent for each in around):
            first, *rest = block.split("\n")
            block = "\n".join([first, *(indent + ln if ln else indent.rstrip() for ln in rest)])
        self._parts += start, block
        self._last = around
        self._last_began_an_item = bool(new) and new[-1].list is not None

    def _is_tight(self, old: list[_Container], new: list[_Container]) -> bool:
        """Whether an item can follow the last one with no blank line."""
        if not (self._last_began_an_item and new and new[0].list):
            return False
        if len(self._last) > len(old):
            return self._last[len(old)].list is new[0].list
        return new[0].number in (None, 1)  # no other number can interrupt a paragraph

    def _begin(self, container: _Container, depth: int) -> str:
        """The marker on a container's first line."""
        if container.list is None:
            container.indent = "> "
            return "> "
        marker = "- "
        if container.number is not None:
            # Two lists in a row would be numbered as one.
            before = self._last[depth].list if depth < len(self._last) else None
            other = ")" if before is not None and before.delimiter == "." else "."
            container.list.delimiter = container.list.delimiter or other
            marker = f"{container.number}{container.list.delimiter} "
        container.indent = " " * len(marker)
        return marker


def fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return "\n".join([fence + language, *re.split("\r\n?|\n", code), fence])


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header, since a table must have one."""
    header, *body = ([cell.replace("|", r"\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])
