"""Running the process that converts one PDF, and what its end means."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
from typing import Any, NamedTuple

MAX_PAGES = 2000
MAX_WORDS = 1_000_000
MAX_CPU_SECONDS = 60
MAX_MEMORY = 2 * 2**30

_EMPTY = "<body>"
_LAST_HEADER_END = 1029  # PDFium allows 1,024 bytes before it


class Conversion(NamedTuple):
    html: str | None = _EMPTY  # None if another try could give more
    problem: str | None = None  # why text is missing
    limit: str | None = None  # the one that cut it short


DAMAGED = Conversion(problem="The PDF is damaged, or is no PDF.")


def convert(pdf: bytes) -> Conversion:
    return _refusal(pdf) or _outcome(
        subprocess.run(_command(), input=pdf, capture_output=True, **_options())
    )


async def convert_async(pdf: bytes) -> Conversion:
    import trio

    return _refusal(pdf) or _outcome(
        await trio.run_process(
            _command(), stdin=pdf, capture_stdout=True, capture_stderr=True, **_options()
        )
    )


def _refusal(pdf: bytes) -> Conversion | None:
    """What can be told without a process."""
    if b"%PDF-" not in pdf[:_LAST_HEADER_END]:
        return DAMAGED
    if importlib.util.find_spec("pypdfium2") is None:
        remedy = "That needs pypdfium2; install it with `pip install 'trawl[pdf]'`."
        return Conversion(None, f"The PDF's text was not read. {remedy}")
    return None


def _command() -> list[str]:
    return [sys.executable, "-P", "-m", "trawl._content.pdf", str(MAX_CPU_SECONDS)]


def _options() -> dict[str, Any]:
    return {
        "check": False,
        "env": os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        "start_new_session": True,  # the first Ctrl-C lets the pages in flight end
    }


def _outcome(process: subprocess.CompletedProcess[bytes]) -> Conversion:
    if process.returncode == 0:
        return Conversion(*json.loads(process.stdout))
    if process.returncode == -signal.SIGXCPU:
        return Conversion(limit=f"The PDF was not read within {MAX_CPU_SECONDS} s of CPU time.")
    last_words = process.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
    return Conversion(
        problem=f"The PDF crashed its reader, or needs over {MAX_MEMORY // 2**30} GB of memory: "
        f"{last_words or f'exit status {process.returncode}'}"
    )
