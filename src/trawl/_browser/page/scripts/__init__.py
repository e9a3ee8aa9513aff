"""The JavaScript that runs in pages.

Each file is one function expression. In it, `include("name")` stands for another file.
"""

import functools
import json
import re
from pathlib import Path

WAIT_FOR_QUIET = 'window[Symbol.for("trawl.quiet")]?.()'
FORGET_CHANGES = 'window[Symbol.for("trawl.forget")]?.()'
NEXT_FRAME = 'window[Symbol.for("trawl.undrawn")]?.nextFrame()'
LEAVE_PAGE = 'window[Symbol.for("trawl.leave")]?.()'


@functools.cache
def load(name: str) -> str:
    lines = Path(__file__).with_name(f"{name}.js").read_text(encoding="utf-8").splitlines()
    # These are sent and parsed for every page, so comments and indentation stay behind.
    code = (line.strip() for line in lines if not line.lstrip().startswith("//"))
    source = "(" + "\n".join(code).rstrip(";\n") + ")"
    return re.sub(r'include\("(\w+)"\)', lambda found: load(found[1]), source)


def call(name: str, *arguments: object) -> str:
    return f"{load(name)}(...{json.dumps(arguments)})"


def on_new_document(*, live: bool, stand_in_for_images: bool, can_hide: bool) -> str:
    calls = [call("fresh", live), *([call("undrawn")] if can_hide else []), call("quiet")]
    calls += [call("images")] if stand_in_for_images else []
    return "".join(f"try {{ {script} }} catch {{}}\n" for script in calls)
