"""The `trawl` command: it runs a subcommand, and turns errors into an exit status."""

import io
import os
import signal
import sys
from typing import Any

import click

from trawl._cli import commands
from trawl._cli.mcp import mcp
from trawl._cli.plan import plan
from trawl._cli.serve import serve
from trawl._cli.terminal import CANNOT_GO_ON, INTERRUPTED, first_error
from trawl._content.text import printable
from trawl._model.errors import SetupError
from trawl._model.version import VERSION

_COMMANDS = (
    *(commands.crawl, commands.render, commands.status, commands.export, commands.retry),
    *(commands.report, plan, commands.worker, commands.fleet, serve, mcp, commands.demo),
    *(commands.install_browser, commands.doctor),
)


class _OrderedGroup(click.Group):
    """Lists its commands in the order given, and not by name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    "trawl",
    cls=_OrderedGroup,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(VERSION, message="trawl %(version)s")
def _trawl() -> None:
    """Crawl pages that need a browser, on your own Chromium or the Crawlbase API.

    \b
      trawl demo
      trawl crawl urls.txt -o pages.jsonl
      trawl render https://example.com
    """


def run() -> int:
    _guard_standard_streams()
    status = 0
    try:
        status = _trawl.main(prog_name="trawl", standalone_mode=False) or 0
        sys.stdout.flush()
    except* (click.ClickException, SetupError) as group:
        status = _report(first_error(group))
    except* (KeyboardInterrupt, click.Abort):
        status = INTERRUPTED
    # Nothing is left to clean up, and Python's own exit would print a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return status


def _report(error: BaseException) -> int:
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        error.show()
        return CANNOT_GO_ON
    message = error.format_message() if isinstance(error, click.ClickException) else str(error)
    if isinstance(error, click.UsageError) and error.ctx is not None:
        message += f" See `{error.ctx.command_path} --help`."
    click.echo(f"trawl: {printable(message)}", err=True)
    return CANNOT_GO_ON


class _Descriptor(io.FileIO):
    """A standard stream that raises once at most: its buffer would fail again as Python exits."""

    raises = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            if not self.raises:
                return len(data)
            from trawl._outputs.disk import explained

            self.raises = False
            with explained(None):
                raise


def _guard_standard_streams() -> None:
    """Make a closed pipe or a full disk end the command without a traceback, whoever writes."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed, as by `2>&-`
            setattr(sys, name, open(os.devnull, "w"))  # noqa: PTH123, SIM115
        elif not stream.isatty():
            descriptor = _Descriptor(stream.fileno(), "w", closefd=False)
            descriptor.raises = name == "stdout"
            guarded = io.TextIOWrapper(
                io.BufferedWriter(descriptor),
                stream.encoding,
                errors="backslashreplace",
                line_buffering=stream.line_buffering or stream.write_through,
            )
            setattr(sys, name, guarded)
