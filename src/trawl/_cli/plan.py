"""`trawl plan`: its flags, and a plan as text or JSON."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import click
from click.core import ParameterSource

from trawl import capacity
from trawl._cli.options import Flag, SectionedCommand, command, flag_for
from trawl._cli.terminal import say, show_log
from trawl._config.option import flag_of, options_of
from trawl._config.settings import (
    Config,
    CrawlSettings,
    InputSettings,
    OutputSettings,
    RendererSettings,
)
from trawl._content.text import printable
from trawl._model.errors import ConfigError
from trawl._model.parsing import convert
from trawl._report.formatting import count

if TYPE_CHECKING:
    from trawl._api.plans import Measurement, Proposal


_INPUTS = options_of(capacity.Inputs)
_POLITENESS = ("delay", "per_host", "hosts")
_BOUNDS = {"cap": "the cap", "ram": "RAM", "cpu": "CPU"}


@click.command(
    cls=SectionedCommand, params=[flag_for(name, option) for name, option in _INPUTS.items()]
)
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
    help="Measure a page's cost on this list's first URLs. Flags of `trawl crawl`, such as -c, "
    "--wait-for or --config, apply to that crawl.",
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

    given = {
        name: convert(option.parse, flags[name], flag_of(name))
        for name, option in _INPUTS.items()
        if flags[name] is not None
    }
    if measure is None:
        _refuse_sample_flags()
    elif job is not None:
        raise ConfigError("--from and --measure both say what a page costs; give one of them.")
    elif "hosts" not in given:  # --delay and --per-host are then meant for the sample alone
        given = {name: value for name, value in given.items() if name not in _CRAWL_FLAGS}
    # Plan once without a measurement, to find wrong flags before a sample is crawled.
    file = plans.EXAMPLE_PRICES if prices == "example" else prices
    price_list = None if file is None else plans.read_prices(Path(file))
    proposal = plans.propose(None, given, price_list)
    if job is not None:
        proposal = plans.propose(trio.run(plans.measure_kept, job), given, price_list)
    elif measure is not None:
        proposal = plans.propose(_crawl_sample(measure, flags), given, price_list)
    click.echo((_as_json if as_json else _as_text)(proposal, price_list))


@command(
    RendererSettings,
    CrawlSettings,
    InputSettings,
    OutputSettings,
    without=("job", "replay", "files", "force"),
)
def _crawl_options(options: dict[str, object]) -> dict[str, object]:
    """Declares the flags of --measure's crawl, and merges them with the variables and --config."""
    return options


_CRAWL_FLAGS = {flag.name: flag for flag in _crawl_options.params if flag.name}
_SAMPLE_FLAGS = [flag for name, flag in _CRAWL_FLAGS.items() if name not in _INPUTS]
for _flag in _SAMPLE_FLAGS:
    assert isinstance(_flag, click.Option)
    _flag.hidden = True
    plan.params.append(_flag)


def _refuse_sample_flags() -> None:
    context = click.get_current_context()
    for flag in _SAMPLE_FLAGS:
        if context.get_parameter_source(flag.name or "") is ParameterSource.COMMANDLINE:
            raise ConfigError(
                f"{flag.opts[-1]} applies only to the crawl of a sample; add --measure."
            )


def _crawl_sample(source: str, flags: Mapping[str, Any]) -> "Measurement":
    import trio

    from trawl._api import plans

    options = click.get_current_context().invoke(
        _crawl_options, **{name: flags[name] for name in _CRAWL_FLAGS}
    )
    with show_log():
        return trio.run(plans.measure_list, source, Config.parse(options), say)


def _as_json(proposal: "Proposal", prices: capacity.Prices | None) -> str:
    inputs, measurement = proposal.inputs, proposal.measurement
    estimates = measurement.estimates if measurement else {}
    figures = attrs.asdict(proposal.plan) | {
        "inputs": {
            name: {"value": getattr(inputs, name), "source": source}
            | (attrs.asdict(estimates[name]) if source == "measured" and name in estimates else {})
            for name, source in proposal.sources.items()
        },
        "forecast": proposal.forecast and attrs.asdict(proposal.forecast),
        "notes": proposal.notes,
        "costs": prices
        and {
            **attrs.asdict(capacity.compare(inputs, prices)),
            "break_even_pages_per_day": capacity.break_even(inputs, prices),
            "currency": prices.currency,
            "as_of": prices.as_of,
            "example": prices.example,
        },
    }
    return json.dumps(figures, indent=2)


def _as_text(proposal: "Proposal", prices: capacity.Prices | None) -> str:
    measurement = proposal.measurement
    basis = f", measured on {count(measurement.attempts, 'attempt')}" if measurement else ""
    parts = [
        _table(f"Inputs{basis}", list(_input_rows(proposal)), "<><<"),
        _table("Plan", list(_plan_rows(proposal)), "<><"),
        _prose([*_remarks(proposal), *proposal.notes]),
    ]
    if prices is not None:
        costs = capacity.compare(proposal.inputs, prices)
        parts += [
            _table(_cost_title(prices), _cost_rows(costs), "<>>>"),
            _prose(list(_conclusion(costs, capacity.break_even(proposal.inputs, prices)))),
        ]
    return "\n\n".join(filter(None, parts))


def _table(title: str, rows: Sequence[Sequence[str]], alignments: str) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{side}{width}" for side, width in zip(alignments, widths, strict=True)]
    lines = ("  " + "  ".join(map(format, row, specs)).rstrip() for row in rows)
    return "\n".join([click.style(title, bold=True), *lines])


def _prose(sentences: Sequence[str]) -> str:
    return "\n".join(textwrap.fill(each, 80, break_on_hyphens=False) for each in sentences)


def _number(value: float) -> str:
    return f"{value:,.6f}".rstrip("0").removesuffix(".")


def _roughly(value: float) -> str:
    return _number(round(value) if value >= 100 else float(f"{value:.3g}"))


def _percent(share: float) -> str:
    return f"{_roughly(100 * share)}%"


def _input_rows(proposal: "Proposal") -> Iterator[tuple[str, str, str, str]]:
    estimates = proposal.measurement.estimates if proposal.measurement else {}
    is_polite = proposal.plan.polite_pages_per_day is not None
    for name, source in proposal.sources.items():
        if name in _POLITENESS and not is_polite:
            continue
        show, spread = _percent if name == "failure_rate" else _number, ""
        if found := estimates.get(name):
            if source == "given":
                spread = f"measured: {show(found.value)}"
            elif found.low < found.high:
                spread = f"{show(found.low)} to {show(found.high)}"
        yield flag_of(name), show(getattr(proposal.inputs, name)), source, spread


def _plan_rows(proposal: "Proposal") -> Iterator[tuple[str, str, str]]:
    plan = proposal.plan
    allowed = {
        "cap": proposal.inputs.sessions_per_node,
        "RAM": plan.ram_bound_sessions_per_node,
        "CPU": plan.cpu_bound_sessions_per_node,
    }
    limits = ", ".join(f"{name} {most:,}" for name, most in allowed.items() if most)
    binding = f"bound by {_BOUNDS[plan.bound_by]} ({limits})"
    yield "pages a day", f"{plan.pages_per_day:,}", ""
    yield "concurrency", f"{plan.concurrency:,}", "sessions busy at the peak"
    yield "sessions a node", f"{plan.sessions_per_node:,}", binding
    yield "nodes", f"{plan.nodes:,}", f"for {count(plan.sessions, 'session')}"
    yield "fleet RAM, GB", _number(plan.fleet_ram_gb), ""
    yield "utilisation", _percent(plan.utilization), "of those sessions, over a day"


def _remarks(proposal: "Proposal") -> Iterator[str]:
    inputs, plan = proposal.inputs, proposal.plan
    if plan.pages_per_day == plan.polite_pages_per_day:
        yield (
            f"Politeness binds: {count(inputs.hosts, 'host')} can give "
            f"{count(plan.pages_per_day, 'page')} a day, on any fleet."
        )
    sessions = count(plan.sessions, "session")
    if plan.sessions > plan.concurrency:
        yield f"At {sessions}, the fleet is about {_roughly(plan.headroom)} times the load."
    elif plan.sessions < plan.concurrency:
        yield f"At {sessions}, the fleet falls short: the peak needs {plan.concurrency:,}."
    if plan.cpu_bound_sessions_per_node is None:
        missing = [n for n in ("node_cores", "cpu_seconds_per_page") if n not in proposal.sources]
        yield f"CPU often binds first. To check, give {' and '.join(map(flag_of, missing))}."
    if forecast := proposal.forecast:
        yield (
            f"A single node with {sessions} would make {_roughly(forecast.pages_per_second)} "
            f"pages a second, in {forecast.peak_ram_mb:,.0f} MB."
        )


def _cost_title(prices: capacity.Prices) -> str:
    kind = "EXAMPLE prices" if prices.example else "your prices"
    dated = f" of {prices.as_of}" if prices.as_of else ""
    return printable(f"Cost in {prices.currency}, at {kind}{dated}")


def _cost_rows(costs: capacity.Comparison) -> list[tuple[str, ...]]:
    columns = [
        {
            "": name,
            "nodes": f"{cost.nodes:,}",
            "pages on the API": _percent(cost.managed_share),
            "API concurrency": f"{cost.managed_concurrency:,}",
            "for nodes": f"{cost.node_cost:,.0f}",
            "for operations": f"{cost.ops_cost:,.0f}",
            "for proxies": f"{cost.proxy_cost:,.0f}",
            "for the API": f"{cost.api_cost:,.0f}",
            "a month": f"{cost.per_month:,.0f}",
            "1,000 good pages": f"{cost.per_1000_pages:,.4f}",
        }
        for name, cost in (("build", costs.build), ("buy", costs.buy), ("hybrid", costs.hybrid))
    ]
    return [(label, *(column[label] for column in columns)) for label in columns[0]]


def _conclusion(costs: capacity.Comparison, break_even: int | None) -> Iterator[str]:
    best = costs.hybrid
    fleet, calls = count(best.nodes, "node"), f"a concurrency of {best.managed_concurrency:,}"
    split = f"with {fleet} and {calls} on the managed plan"
    if not best.managed_concurrency:
        split = f"which here is just a smaller fleet, of {fleet}"
    yield {
        "build": f"Cheapest: build, with {fleet}.",
        "buy": f"Cheapest: buy, with {calls} on the managed plan.",
        "hybrid": f"Cheapest: hybrid, {split}.",
    }[costs.cheapest]
    if break_even is None:
        yield "Building it all costs more than buying, at any volume up to 10 billion a day."
    else:
        yield f"Building it all first breaks even at {count(break_even, 'page')} a day."
