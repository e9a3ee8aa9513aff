import click

from trawl._cli._options import Flag, command
from trawl._config import settings
from trawl._config.settings import WatchSettings
from trawl._model import parsing
from trawl._model.errors import Reason
from trawl._model.location import SharedJobLocation
from trawl._model.parsing import convert


@command(
    settings.RendererSettings,
    settings.CrawlSettings,
    settings.InputSettings,
    settings.OutputSettings,
    settings.CommandSettings,
    settings.SubmitSettings,
    WatchSettings,
    without={"job"},
)
@click.argument("job")
@click.argument("lists", nargs=-1, metavar="[LIST]...")
@click.option(
    "--reason",
    cls=Flag,
    section="Input",
    multiple=True,
    metavar="NAME",
    help="Only this reason. Repeatable.",
)
def retry(
    job: str, lists: tuple[str, ...], reason: tuple[str, ...], options: dict[str, object]
) -> int:
    """Fetch a job's failed and blocked URLs again.

    \b
      trawl retry pages.jsonl.trawl
      trawl retry pages.jsonl.trawl --reason timeout --timeout 90

    The job's own settings and output apply, unless a flag says otherwise. A job stores no
    passwords, so name the lists that had them; nothing else is taken from those.
    """
    import trio

    from trawl._api.jobs import with_own
    from trawl._api.runs import Run, options_of_job
    from trawl._cli._running import see_through
    from trawl._cli._submitting import submit_and_tell

    names = [name for given in reason for name in convert(parsing.names, given, "--reason")]
    reasons = [convert(parsing.one_of(Reason), name, "--reason") for name in names]
    stored = trio.run(options_of_job, job, "output" not in options)
    stored = {name: value for name, value in stored.items() if value is not None}
    is_shared = isinstance(stored["job"], SharedJobLocation)
    options = with_own(stored, options) if is_shared else stored | options
    if options.get("submit"):
        submit_and_tell((), options, retry=reasons)
        return 0
    return trio.run(see_through, Run(lists, options, retry=reasons), options)
