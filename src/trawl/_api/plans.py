"""Plans from what a job measured, what the user gave, and what is left to assume."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Literal

import attrs

from trawl import capacity
from trawl._model.errors import SetupError
from trawl._model.option import convert, options_of
from trawl._model.textfiles import read_text
from trawl._store.job import Job
from trawl.capacity._measuring import Estimate, Measurement, measure

__all__ = ["Estimate", "Measurement", "Proposal", "measure_job", "propose", "read_prices"]

EXAMPLE_PRICES = Path(str(resources.files("trawl.capacity") / "example-prices.toml"))
MOST_RUNS = 32  # of a large fleet, the longest ones tell enough

Source = Literal["measured", "given", "assumed"]


@attrs.frozen
class Proposal:
    inputs: capacity.Inputs
    sources: Mapping[str, Source]  # of each input that has a value
    measurement: Measurement | None
    plan: capacity.Plan

    def costs_at(self, pages_per_day: int, prices: capacity.Prices) -> capacity.Comparison:
        """For the same pages and nodes, at another volume."""
        inputs = attrs.evolve(self.inputs, pages_per_day=pages_per_day, sessions=None)
        return capacity.compare(inputs, prices)


async def measure_job(job: Job) -> Measurement | None:
    """None if the job has fetched no good page."""
    if "replay" in (await job.get("settings") or {}):
        return None
    longest = sorted(await job.runs(), key=lambda run: -run.attempts)[:MOST_RUNS]
    return measure([await job.samples(run.worker) for run in longest])


def propose(measurement: Measurement | None, given: Mapping[str, object]) -> Proposal:
    """`given` holds fields of `capacity.Inputs`, and beats what was measured."""
    measured: dict[str, object] = {}
    if measurement is not None:
        measured |= {name: each.value for name, each in measurement.estimates.items()}
        if measurement.cpu_seconds_per_page is not None:
            measured["node_cores"] = measurement.cores
    inputs = capacity.Inputs(**{**measured, **given})  # type: ignore[arg-type]
    sources: dict[str, Source] = {
        name: "given" if name in given else "measured" if name in measured else "assumed"
        for name in options_of(capacity.Inputs)
        if getattr(inputs, name) is not None
    }
    return Proposal(inputs, sources, measurement, capacity.plan(inputs))


def read_prices(path: Path = EXAMPLE_PRICES) -> capacity.Prices:
    text = convert(lambda name: read_text(Path(name)), str(path), "--prices")
    try:
        return capacity.Prices.from_toml(text)
    except SetupError as error:
        raise SetupError(f"The prices in {path} cannot be used. {error}") from None
