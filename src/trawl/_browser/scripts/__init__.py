"""The JavaScript that runs in pages. Each file is one function expression."""

import functools
from pathlib import Path

WAIT_FOR_QUIET = 'window[Symbol.for("trawl.quiet")]?.()'


@functools.cache
def load(name: str) -> str:
    lines = Path(__file__).with_name(f"{name}.js").read_text(encoding="utf-8").splitlines()
    # These are sent and parsed for every page, so comments and indentation stay behind.
    code = (line.strip() for line in lines if not line.lstrip().startswith("//"))
    return "(" + "\n".join(code).rstrip(";\n") + ")"


def on_new_document(*, stand_in_for_images: bool) -> str:
    names = ["fresh", "quiet", *(["images"] if stand_in_for_images else [])]
    return "".join(f"try {{ {load(name)}() }} catch {{}}\n" for name in names)
