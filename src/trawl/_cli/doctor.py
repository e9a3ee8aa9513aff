"""`trawl doctor`."""

import sys

import click

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command(short_help="Say what is wrong with the set-up, and how to mend it.")
@click.option(
    "--browser",
    metavar="PATH",
    envvar="TRAWL_BROWSER",
    show_envvar=True,
    help="The browser to check. Default: the one that a crawl would launch.",
)
def doctor(browser: str | None) -> None:
    """Check the browser, its sandbox, shared memory, file limits and tokens.

    Exits with 0 if trawl can crawl with a browser on this machine, and with 2 if it cannot.
    """
    import trio

    from trawl._api.doctor import CheckStatus, check_up
    from trawl._content.text import printable

    findings = trio.run(check_up, browser)
    for finding in findings:
        verdict = click.style(f"{finding.verdict:8}", fg=_COLOURS.get(finding.verdict))
        click.echo(f"{verdict} {finding.subject:14} {printable(finding.detail)}")
    if any(finding.verdict is CheckStatus.FAILED for finding in findings):
        sys.exit(2)
