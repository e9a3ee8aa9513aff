"""Standard output and error that fail without a traceback, whoever writes to them."""

import io
import os
import sys
from typing import Any


class _Descriptor(io.FileIO):
    """Reports one failure at most: what stays buffered would fail again as Python exits."""

    complains = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            if not self.complains:
                return len(data)
            from trawl._outputs.disk import explained

            self.complains = False
            with explained(None):
                raise


def guard_standard_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed, as by `2>&-`
            setattr(sys, name, open(os.devnull, "w"))  # noqa: PTH123, SIM115
        elif not stream.isatty():
            descriptor = _Descriptor(stream.fileno(), "w", closefd=False)
            descriptor.complains = name == "stdout"
            guarded = io.TextIOWrapper(
                io.BufferedWriter(descriptor),
                stream.encoding,
                errors="backslashreplace",
                line_buffering=stream.line_buffering or stream.write_through,
            )
            setattr(sys, name, guarded)
