from pathlib import Path

import click

from trawl._cli._options import command
from trawl._model.settings import OutputSettings


@command(OutputSettings)
@click.argument("job", type=Path)
def export(job: Path, options: dict[str, object]) -> None:
    """Write a job's records, also while it runs.

    \b
      trawl export shop.trawl -o pages.jsonl --fields url,status,title
    """
    import trio

    from trawl._api import views
    from trawl._cli._summary import count
    from trawl._cli._terminal import say, show_short_lines, wants_short_lines

    show = show_short_lines if wants_short_lines(options) else None
    say(f"Wrote {count(trio.run(views.export, job, options, show), 'record')}.")
