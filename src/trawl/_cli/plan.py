from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from trawl._cli._options import Flag, Sectioned, command, flag_for
from trawl._config.option import flag_of, options_of
from trawl._config.settings import CrawlSettings, InputSettings, RendererSettings
from trawl._model.errors import SetupError
from trawl._model.parsing import convert
from trawl.capacity import Inputs

if TYPE_CHECKING:
    from trawl._api.plans import Measurement

_INPUTS = options_of(Inputs)


@click.command(cls=Sectioned, params=[flag_for(name, option) for name, option in _INPUTS.items()])
@click.option(
    "--from",
    "job",
    cls=Flag,
    section="Pages",
    metavar="JOB",
    help="Take what a page costs from this kept job.",
)
@click.option(
    "--measure",
    cls=Flag,
    section="Pages",
    metavar="SOURCE",
    help="Take it from a crawl of this list's first 200 URLs. Flags of `trawl crawl`, such as -c, "
    "--wait-for or --config, shape that crawl.",
)
@click.option(
    "--prices",
    cls=Flag,
    section="Prices",
    metavar="FILE",
    help="Compare build and buy at these prices. Try --prices example.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def plan(
    job: str | None, measure: str | None, prices: str | None, as_json: bool, **flags: Any
) -> None:
    """Size a fleet, and price building it against buying.

    \b
      trawl plan --sessions 10000
      trawl plan --pages-per-day 1M --peak-ratio 3 --prices example
      trawl plan --pages-per-day 1M --from shop.trawl
      trawl plan --pages-per-day 1M --measure urls.txt
    """
    import trio

    from trawl._api import plans
    from trawl._cli import _plan_views

    given = {
        name: convert(option.parse, flags[name], flag_of(name))
        for name, option in _INPUTS.items()
        if flags[name] is not None
    }
    if measure is None:
        _refuse_flags_of_a_crawl()
    elif job is not None:
        raise SetupError("--from and --measure both say what a page costs; give one of them.")
    elif "hosts" not in given:  # --delay and --per-host are then meant for the sample alone
        given = {name: value for name, value in given.items() if name not in _OF_A_CRAWL}
    # Whatever is wrong is found before a sample is crawled.
    file = plans.EXAMPLE_PRICES if prices == "example" else prices
    price_list = None if file is None else plans.read_prices(Path(file))
    proposal = plans.propose(None, given, price_list)
    if job is not None:
        proposal = plans.propose(trio.run(plans.measure_kept, job), given, price_list)
    elif measure is not None:
        proposal = plans.propose(_crawl_sample(measure, flags), given, price_list)
    click.echo((_plan_views.as_json if as_json else _plan_views.as_text)(proposal, price_list))


@command(RendererSettings, CrawlSettings, InputSettings, without=("job", "replay"))
def _settings_of_a_crawl(options: dict[str, object]) -> dict[str, object]:
    """Lends `plan` its flags, and reads them together with the variables and --config."""
    return options


_OF_A_CRAWL = {flag.name: flag for flag in _settings_of_a_crawl.params if flag.name}
_FOR_THE_SAMPLE = [flag for name, flag in _OF_A_CRAWL.items() if name not in _INPUTS]
for _flag in _FOR_THE_SAMPLE:
    assert isinstance(_flag, click.Option)
    _flag.hidden = True
    plan.params.append(_flag)


def _refuse_flags_of_a_crawl() -> None:
    context = click.get_current_context()
    for flag in _FOR_THE_SAMPLE:
        if context.get_parameter_source(flag.name or "") is ParameterSource.COMMANDLINE:
            raise SetupError(f"{flag.opts[-1]} shapes the crawl of a sample; add --measure.")


def _crawl_sample(source: str, flags: Mapping[str, Any]) -> "Measurement":
    import trio

    from trawl._api import plans
    from trawl._cli._terminal import say, showing_the_log

    options = click.get_current_context().invoke(
        _settings_of_a_crawl, **{name: flags[name] for name in _OF_A_CRAWL}
    )
    with showing_the_log():
        return trio.run(plans.measure_list, source, options, say)
