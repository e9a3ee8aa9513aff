"""Renders a job's report as one HTML file, with no scripts and no external resources."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from trawl import capacity
from trawl._api import jobs
from trawl._content.text import printable, shorten
from trawl._model.errors import ConfigError
from trawl._model.version import VERSION
from trawl._outputs import disk
from trawl._outputs.jsonl import write_all
from trawl._report import charts, formatting
from trawl._report.data import ReportData, price_job, project_costs, read_report_data
from trawl._report.diffs import shown_lines

_SIGNATURE = b'<meta name="generator" content="trawl '


async def write_report(
    where: str, output: str | None, prices: capacity.Prices, given: Mapping[str, object]
) -> Path | None:
    """Returns the file, or None for standard output. `given` holds the user's plan inputs."""
    async with jobs.open_kept(where) as job:
        # Reports get shared, so the name leaves out the folder and the database.
        name = job.location.name.removesuffix(".trawl")
        path = None if output == "-" else Path(output or f"{name}.report.html")
        if path is not None:
            _check_replaceable(path)
        html = render(name, await read_report_data(job), prices, given).encode()
    with disk.explained(path):
        if path is None or (path.exists() and not path.is_file()):  # a device or a pipe
            with await disk.open_stream(path) as stream:
                write_all(stream.fileno(), html)
        else:
            with disk.replacing(path) as draft:
                draft.write_bytes(html)
    return path


def render(
    name: str, data: ReportData, prices: capacity.Prices, given: Mapping[str, object]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trawl._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for each in ("count", "duration", "figure", "compact", "percent"):
        environment.filters[each] = getattr(formatting, each)
    environment.filters |= {
        "number": "{:,}".format,
        "money": lambda amount: f"{formatting.money(amount)}\xa0{printable(prices.currency)}",
        "printable": printable,
        "shown_lines": shown_lines,
        "untrusted": _untrusted,
        "timestamp": lambda at: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC",
    }
    measurement = data.measurement
    return environment.get_template("report.html").render(
        name=name,
        job=data,
        prices=prices,
        spending=price_job(data, prices),
        projection=measurement and project_costs(measurement, given, prices),
        over_time=charts.over_time,
        version=VERSION,
        now=datetime.now(UTC).timestamp(),
    )


def _untrusted(text: str, length: int = 200) -> str:
    """Make a site's or a user's text printable and short. The template escapes it."""
    return shorten(printable(text), length)


def _check_replaceable(path: Path) -> None:
    disk.check_writable(path, folder=False)
    with disk.explained(path):
        if not path.is_file():
            return
        with path.open("rb") as file:
            head = file.read(1024)
    if head and _SIGNATURE not in head:
        raise ConfigError(f"{path} exists and is not a report. Remove it, or choose another -o.")
