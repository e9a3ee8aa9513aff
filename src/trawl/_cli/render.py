import sys

import click

from trawl._cli._options import command
from trawl._model.settings import OutputSettings, RendererSettings


@command(RendererSettings, without={"concurrency", "max_session_age", "max_session_uses"})
@click.argument("url")
def render(url: str, options: dict[str, object]) -> int:
    """Print one page's HTML, after its scripts have run.

    \b
      trawl render https://example.com --wait-for h1

    Like a browser, it does not consult robots.txt. It exits with 1 if the page failed or was
    blocked.
    """
    import trio

    from trawl._api.renderers import render_once
    from trawl._cli._terminal import say, showing_the_log
    from trawl._content.text import printable
    from trawl._outputs.jsonl import write_all
    from trawl._outputs.target import Target

    with showing_the_log():
        verdict = trio.run(render_once, url, options)
    if page := verdict.page:
        text = page.html or page.text
        if sys.stdout.isatty():
            shown = f"({page.content_type}, {len(page.body):,} bytes)" if text is None else text
            click.echo("\n".join(map(printable, shown.splitlines())))
        else:
            with Target.of(OutputSettings()).explained():
                write_all(sys.stdout.fileno(), page.body if text is None else text.encode())
    if verdict.error:
        say(f"trawl: {verdict.reason}: {printable(verdict.error)}")
    elif page and page.status >= 400:
        say(f"trawl: The site answered with status {page.status}.")
    return 1 if verdict.error else 0
