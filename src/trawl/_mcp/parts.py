"""Cutting long text into parts that an agent can take. No I/O."""

from collections.abc import Iterable

from trawl._content.chunks import chunks_of


def markdown_parts(markdown: str, size: int) -> list[str]:
    """Cut at headings, then between blocks. A code block or table that is cut stays valid."""
    if len(markdown) <= size:
        return [markdown]
    return _joined((chunk.text for chunk in chunks_of(markdown, "", size)), "\n\n", size)


def text_parts(text: str, size: int) -> list[str]:
    """Cut after lines, where they are short enough. Joined, the parts are the text."""
    lines = text.splitlines(keepends=True)
    pieces = (line[at : at + size] for line in lines for at in range(0, len(line), size))
    return _joined(pieces, "", size)


def _joined(pieces: Iterable[str], gap: str, size: int) -> list[str]:
    parts: list[list[str]] = [[]]
    length = 0
    for piece in pieces:
        if parts[-1] and length + len(piece) > size:
            parts.append([])
            length = 0
        parts[-1].append(piece)
        length += len(piece) + len(gap)
    return [gap.join(part) for part in parts]
