import sys

import click

from trawl._cli._options import command
from trawl._config.settings import RendererSettings
from trawl._model.errors import SetupError


@command(RendererSettings, without={"concurrency", "max_session_age", "max_session_uses"})
@click.argument("url")
def render(url: str, options: dict[str, object]) -> int:
    """Print one page's HTML, after its scripts have run.

    \b
      trawl render https://example.com --wait-for h1
      trawl render https://example.com --screenshot > page.png

    Like a browser, it does not consult robots.txt. It exits with 1 if the page failed or was
    blocked.
    """
    import trio

    from trawl._api.renderers import render_once
    from trawl._cli._terminal import say, showing_the_log
    from trawl._content.text import printable
    from trawl._outputs.disk import explained
    from trawl._outputs.jsonl import write_all

    picture = _picture_wanted(options)
    with showing_the_log():
        verdict = trio.run(render_once, url, options)
    page = verdict.page
    if page and picture:
        if content := getattr(page, picture):
            with explained(None):
                write_all(sys.stdout.fileno(), content)
        elif not verdict.error:
            say(printable(f"trawl: This page ({page.content_type}) gave no {picture}."))
            return 1
    elif page:
        text = page.html or page.text
        if sys.stdout.isatty():
            shown = f"({page.content_type}, {len(page.body):,} bytes)" if text is None else text
            click.echo("\n".join(map(printable, shown.splitlines())))
        else:
            with explained(None):
                write_all(sys.stdout.fileno(), page.body if text is None else text.encode())
    if verdict.error:
        say(f"trawl: {verdict.reason}: {printable(verdict.error)}")
    elif page and page.status >= 400:
        say(f"trawl: The site answered with status {page.status}.")
    return 1 if verdict.error else 0


def _picture_wanted(options: dict[str, object]) -> str | None:
    wanted = [name for name in ("screenshot", "pdf") if options.get(name)]
    if len(wanted) > 1:
        raise SetupError("Standard output holds one file; give --screenshot or --pdf, not both.")
    if wanted and sys.stdout.isatty():
        raise SetupError(f"--{wanted[0]} is not for a terminal; send it to a file, with > FILE.")
    return wanted[0] if wanted else None
