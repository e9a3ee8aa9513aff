"""Each command is a file, loaded when it is asked for."""

import importlib
import signal
import sys

import click

from trawl._cli import CANNOT_GO_ON, INTERRUPTED
from trawl._cli._streams import guard_standard_streams
from trawl._content.text import printable
from trawl._model.errors import SetupError
from trawl._model.version import VERSION

_COMMANDS = (
    *("crawl", "render", "status", "export", "retry", "report", "plan", "worker", "fleet"),
    *("demo", "install-browser", "doctor"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(importlib.import_module(f"trawl._cli.{name}"), name)
        return command


@click.group("trawl", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="trawl %(version)s")
def _trawl() -> None:
    """Crawl pages that need a browser, on your own Chromium or the Crawlbase API.

    \b
      trawl demo
      trawl crawl urls.txt -o pages.jsonl
      trawl render https://example.com
    """


def run() -> int:
    guard_standard_streams()
    status = 0
    try:
        status = _trawl.main(prog_name="trawl", standalone_mode=False) or 0
        sys.stdout.flush()
    except* (click.ClickException, SetupError) as group:
        status = _complain(group)
    except* (KeyboardInterrupt, click.Abort):
        status = INTERRUPTED
    # Nothing is left to clean up, and Python's own exit would print a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return status


def _complain(error: BaseException) -> int:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        error.show()
        return CANNOT_GO_ON
    message = error.format_message() if isinstance(error, click.ClickException) else str(error)
    if isinstance(error, click.UsageError) and error.ctx is not None:
        message += f" See `{error.ctx.command_path} --help`."
    click.echo(f"trawl: {printable(message)}", err=True)
    return CANNOT_GO_ON
