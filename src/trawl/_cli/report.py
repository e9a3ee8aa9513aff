import click

from trawl._config.option import flag_of, options_of
from trawl._model import parsing
from trawl._model.parsing import convert


@click.command()
@click.argument("job")
@click.option("-o", "--output", metavar="FILE", help="Write it here. Default: NAME.report.html.")
@click.option(
    "--prices",
    metavar="FILE",
    default="example",
    help="Your prices, as for `trawl plan`. Default: example ones.",
)
@click.option("--pages-per-day", metavar="N", help="The volume to plan for. Default: 1M.")
@click.option("--peak-ratio", metavar="X", help="Its peak, as a multiple of the mean. Default: 1.")
@click.option("--node-cores", metavar="N", help="The cores of the node that the prices are for.")
@click.option("--node-ram-gb", metavar="GB", help="That node's memory. Default: 32.")
@click.option("--node-reserve-gb", metavar="GB", help="What sessions do not get of it. Default: 4.")
def report(job: str, output: str | None, prices: str, **flags: str | None) -> None:
    """Write one HTML file on how a job went, and what it costs.

    \b
      trawl report shop.trawl
      trawl report shop.trawl --prices ours.toml --pages-per-day 250k

    The file needs no network, and can be sent on as it is.
    """
    import trio

    from trawl import capacity
    from trawl._api.plans import EXAMPLE_PRICES, read_prices
    from trawl._cli._terminal import say, showing_the_log
    from trawl._content.text import printable
    from trawl._report.page import write_report

    inputs = options_of(capacity.Inputs)
    given = {
        name: convert(inputs[name].parse, value, flag_of(name))
        for name, value in flags.items()
        if value is not None
    }
    if output is not None:
        output = str(convert(parsing.path, output, "--output"))
    file = EXAMPLE_PRICES if prices == "example" else convert(parsing.path, prices, "--prices")
    with showing_the_log():
        written = trio.run(write_report, job, output, read_prices(file), given)
    if written:
        say(f"Wrote {printable(str(written))}.")
