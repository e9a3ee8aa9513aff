"""The command line. It imports nothing before `main`, so that Ctrl-C never gives a traceback."""

import gc
import sys


def main() -> None:
    # At the usual 700, the objects of imports and of pages in flight are searched again and again.
    gc.set_threshold(10_000)
    try:
        from trawl._cli.app import run

        status = run()
    except (KeyboardInterrupt, Exception) as error:
        if not _is_interrupt(error):
            raise
        status = 130  # as `terminal.INTERRUPTED`, whose import may be what was interrupted
    sys.exit(status)


def _is_interrupt(error: BaseException | None) -> bool:
    """During an import, Ctrl-C can come out as the cause of another error."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None
