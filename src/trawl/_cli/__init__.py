"""The command line. It imports nothing before `main`, where Ctrl-C gives no traceback."""

import sys

TOO_MANY_FAILED = 1
CANNOT_GO_ON = 2
INTERRUPTED = 130


def main() -> None:
    try:
        from trawl._cli._commands import run

        status = run()
    except (KeyboardInterrupt, Exception) as error:
        if not _is_interrupt(error):
            raise
        status = INTERRUPTED
    sys.exit(status)


def _is_interrupt(error: BaseException | None) -> bool:
    """In the midst of an import, Ctrl-C can come out as the cause of another error."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error is not None
