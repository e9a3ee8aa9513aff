"""The text of an element, laid out in lines."""

import itertools

from selectolax.lexbor import LexborNode

from trawl._content.text import SPACES
from trawl._content.tree import Step, walk

BLOCKS = frozenset(
    {"address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "dialog"}
    | {"div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "hr", "legend", "li", "main", "menu", "nav", "ol"}
    | {"option", "p", "pre", "section", "summary", "table", "textarea", "tr", "ul"}
)
_VERBATIM = frozenset({"pre", "textarea", "script", "style"})


def text_of(root: LexborNode, *, max_steps: int | None = None) -> str:
    """A line for each block, and a tab between cells. Spaces collapse, except in `pre`."""
    parts: list[str] = []
    gap = ""  # what must come before any more text
    verbatim = 0
    for step, tag, node in itertools.islice(walk(root), max_steps):
        if step is Step.TEXT:
            text = words = node.text_content or ""
            if not verbatim:
                text = SPACES.sub(" ", text)
                words = text.strip(" ")
                gap = gap or " " * text.startswith(" ")
            if words:
                if parts and not parts[-1].endswith("\n"):
                    parts.append(gap)
                parts.append(words)
                gap = " " * (not verbatim and text.endswith(" "))
            continue
        if tag in _VERBATIM:
            verbatim += 1 if step is Step.OPEN else -1
        if tag in BLOCKS:
            gap = "\n"
        elif tag in ("td", "th") and gap != "\n":
            gap = "\t"
        elif tag == "br" and step is Step.OPEN:
            if verbatim:
                parts.append("\n")
            else:
                gap = "\n"
    return "".join(parts)
