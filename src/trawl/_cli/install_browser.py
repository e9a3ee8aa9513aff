"""`trawl install-browser`."""

import click


@click.command("install-browser", short_help="Get Chromium, unless a browser is already there.")
@click.option(
    "--mirror",
    metavar="URL",
    envvar="TRAWL_MIRROR",
    show_envvar=True,
    help="Download from this copy of Chrome for Testing's files. It holds LATEST_RELEASE_STABLE "
    "and VERSION/PLATFORM/chrome-headless-shell-PLATFORM.zip.",
)
def install_browser(mirror: str | None) -> None:
    """Get Chromium, unless a browser is already there.

    It comes from the system's package manager, as root or through sudo. Failing that, Chrome
    for Testing's headless shell is downloaded into your cache folder.
    """
    from trawl._browser.process import install
    from trawl._content.text import printable

    install.install_browser(mirror=mirror, say=lambda step: click.echo(printable(step), err=True))
