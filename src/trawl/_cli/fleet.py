import click

from trawl._cli._options import Flag, command
from trawl._config.option import options_of
from trawl._fleet.settings import PAGE_FIGURES, FleetSettings
from trawl.capacity import Inputs


@command(FleetSettings, Inputs, without=options_of(Inputs).keys() - PAGE_FIGURES)
@click.argument("job")
@click.option(
    "--from",
    "trial",
    cls=Flag,
    section="Pages",
    metavar="JOB",
    help="Size the workers by this crawl's pages.",
)
def fleet(job: str, trial: str | None, options: dict[str, object]) -> int:
    """Run a shared job's workers on Ray, as many as it can use.

    \b
      trawl fleet postgresql://db/crawls#shop --workers 1:20
      trawl fleet postgresql://db/crawls#shop --workers 2:100 -c 50

    Workers take the database's password, tokens and TRAWL_* variables from their node: from the
    environment in which `ray start` ran.
    """
    import trio

    from trawl._cli._fleet import see_through

    return trio.run(see_through, job, trial, options)
