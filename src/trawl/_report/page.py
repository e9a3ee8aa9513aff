"""A job as one HTML file, with no script and nothing to fetch."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from trawl import capacity
from trawl._api import jobs
from trawl._content.text import printable, shorten
from trawl._model.errors import SetupError
from trawl._model.version import VERSION
from trawl._outputs import disk
from trawl._outputs.jsonl import write_all
from trawl._report import charts, costs, words
from trawl._report.findings import Findings, examine

_SIGNATURE = b'<meta name="generator" content="trawl '


async def write_report(
    where: str, output: str | None, prices: capacity.Prices, given: Mapping[str, object]
) -> Path | None:
    """`given` holds inputs of the plan. Returns the file, or None for standard output."""
    async with jobs.open_kept(where) as job:
        # A report is forwarded, so it tells of neither the folder nor the database.
        name = job.place.name.removesuffix(".trawl")
        path = None if output == "-" else Path(output or f"{name}.report.html")
        if path is not None:
            _check(path)
        html = render(name, await examine(job), prices, given).encode()
    with disk.explained(path):
        if path is None or (path.exists() and not path.is_file()):  # a device or a pipe
            with await disk.open_stream(path) as stream:
                write_all(stream.fileno(), html)
        else:
            with disk.replacing(path) as draft:
                draft.write_bytes(html)
    return path


def render(
    name: str, findings: Findings, prices: capacity.Prices, given: Mapping[str, object]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("trawl._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for word in (words.count, words.duration, words.figure, words.compact, words.percent):
        environment.filters[word.__name__] = word
    environment.filters |= {
        "number": "{:,}".format,
        "money": lambda amount: f"{words.money(amount)}\xa0{printable(prices.currency)}",
        "foreign": _foreign,
        "moment": lambda at: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC",
    }
    measurement = findings.measurement
    return environment.get_template("report.html").render(
        name=name,
        job=findings,
        prices=prices,
        spending=costs.spending(findings, prices),
        outlook=measurement and costs.outlook(measurement, given, prices),
        over_time=charts.over_time,
        version=VERSION,
        now=datetime.now(UTC).timestamp(),
    )


def _foreign(text: str, length: int = 200) -> str:
    """For text that is not ours. Escaping it is the template's part."""
    return shorten(printable(text), length)


def _check(path: Path) -> None:
    disk.check_writable(path, folder=False)
    with disk.explained(path):
        if not path.is_file():
            return
        with path.open("rb") as file:
            head = file.read(1024)
    if head and _SIGNATURE not in head:
        raise SetupError(f"{path} exists, and is no report. Remove it, or name another with -o.")
