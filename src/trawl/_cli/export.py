import click

from trawl._cli import TOO_MANY_FAILED
from trawl._cli._options import command
from trawl._config.settings import OutputSettings
from trawl._model.location import job_location
from trawl._model.parsing import convert


@command(OutputSettings)
@click.argument("job")
def export(job: str, options: dict[str, object]) -> int:
    """Write a job's records, also while it runs.

    \b
      trawl export shop.trawl -o pages.jsonl --fields url,status,title
      trawl export shop.trawl --items prices.csv
      trawl export docs.trawl -o docs/ --select main
    """
    import trio

    from trawl._api import status
    from trawl._cli._summary import count
    from trawl._cli._terminal import say, show_short_lines, showing_the_log, wants_short_lines
    from trawl._cli._written import output_lines

    place = convert(job_location, job, "JOB")
    only_items = "items" in options and "output" not in options
    show = show_short_lines if wants_short_lines(options) and not only_items else None
    with showing_the_log():
        written = trio.run(status.export, place, options, show)
    if not only_items:
        say(f"Wrote {count(written.records, 'record')}.")
    for line in output_lines(written):
        say(line)
    return TOO_MANY_FAILED if written.has_failures else 0
