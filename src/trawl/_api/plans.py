"""Plans from what a job measured, what the user gave, and what is left to assume."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from importlib import resources
from pathlib import Path
from typing import Any, Literal

import attrs
import trio

from trawl import capacity
from trawl._api import jobs
from trawl._api.crawl import Crawl
from trawl._api.feeds import feed_iterable
from trawl._api.outputs import Outputs
from trawl._api.runner import CrawlRunner
from trawl._browser.page.tab import MAX_PAGES
from trawl._browser.process.scratch import open_scratch
from trawl._config.files import read_text
from trawl._config.option import options_of
from trawl._config.settings import Config
from trawl._inputs import read_sources
from trawl._model.errors import ConfigError, SetupError
from trawl._model.parsing import convert
from trawl._store.job import Job
from trawl.capacity._measuring import Estimate, Measurement, measure

__all__ = ["Estimate", "Measurement"]  # re-exported, for the report and the command

EXAMPLE_PRICES = Path(str(resources.files("trawl.capacity") / "example-prices.toml"))
EXAMPLE_NODE = {"node_cores": 8, "node_ram_gb": 32}  # what the example price is for
MOST_RUNS = 32  # to measure; of a large fleet's runs, the longest are enough
LARGEST_SAMPLE = 100_000  # its URLs are held in memory
SAMPLE = {"max_pages": 200, "concurrency": 4, "max_time": 180}  # few sessions, each with enough CPU
AUTO_SAMPLE = SAMPLE | {"max_pages": 2000, "max_time": 60}  # it renders less once it knows a site

Source = Literal["measured", "given", "assumed"]


@attrs.frozen
class Forecast:
    """One worker that runs all the sessions, at full speed and peak memory."""

    pages_per_second: float
    peak_ram_mb: float


@attrs.frozen
class Proposal:
    """A plan, with the inputs that it was made from and where each of them came from."""

    inputs: capacity.Inputs
    sources: Mapping[str, Source]  # of each input that has a value
    measurement: Measurement | None
    plan: capacity.Plan
    notes: tuple[str, ...]

    @property
    def forecast(self) -> Forecast | None:
        """None unless CPU and memory were measured, and one node can hold the sessions."""
        inputs, sessions, found = self.inputs, self.plan.sessions, self.measurement
        if not (found and found.fixed_ram_mb and inputs.node_cores and inputs.cpu_seconds_per_page):
            return None
        if sessions > min(inputs.sessions_per_node, self.plan.ram_bound_sessions_per_node):
            return None
        by_sessions = inputs.seconds_per_page / sessions
        by_cpu = inputs.cpu_seconds_per_page / inputs.node_cores
        attempts = _full_speed(found, by_sessions, by_cpu) * _efficiency(found)
        polite = (self.plan.polite_pages_per_day or math.inf) / 86_400
        pages = min(attempts * (1 - inputs.failure_rate), polite)
        return Forecast(pages, found.fixed_ram_mb + sessions * inputs.session_ram_mb)

    def costs_at(self, pages_per_day: int, prices: capacity.Prices) -> capacity.Comparison:
        """For the same pages and nodes, at another volume."""
        inputs = attrs.evolve(self.inputs, pages_per_day=pages_per_day, sessions=None)
        return capacity.compare(inputs, prices)


def _full_speed(found: Measurement, by_sessions: float, by_cpu: float) -> float:
    """Attempts a second, from the seconds between two that each limit allows."""
    return 1 / max(by_sessions, by_cpu, found.own_cpu_seconds_per_page)


def _efficiency(found: Measurement) -> float:
    """The share of its own full speed that the sample reached, with its waits between pages."""
    if not (found.full_sessions and found.attempts_per_second and found.cpu_seconds_per_page):
        return 1.0
    by_sessions = found.seconds_per_page.value / found.full_sessions
    by_cpu = found.cpu_seconds_per_page.value / found.cores
    return min(1.0, found.attempts_per_second / _full_speed(found, by_sessions, by_cpu))


async def measure_job(job: Job) -> Measurement | None:
    """None if the job has fetched no good page."""
    if "replay" in (await job.get("settings") or {}):
        return None
    longest = sorted(await job.runs(), key=lambda run: -run.attempts)[:MOST_RUNS]
    return measure([await job.samples(run.worker) for run in longest], tab_life=MAX_PAGES)


async def measure_kept(name: str) -> Measurement:
    async with jobs.open_kept(name) as job:
        if (found := await measure_job(job)) is None:
            raise ConfigError(
                f"The job {job.name} has fetched no good page, so there is nothing to measure. "
                "`trawl status` shows how its URLs ended."
            )
    return found


async def measure_list(source: str, config: Config, say: Callable[[str], None]) -> Measurement:
    """Crawl the first URLs of a list, and keep nothing."""
    is_auto = config.renderer.backend == "auto"
    config = Config.parse({**(AUTO_SAMPLE if is_auto else SAMPLE), **config.given})
    pages = min(config.crawl.max_pages or 0, LARGEST_SAMPLE)
    # Nothing is written, but what would be decides how auto gets a page.
    outputs = Outputs(config.output, {*config.changed} - {"screenshot", "pdf"}) if is_auto else None
    with closing(read_sources([source], config.input)) as entries:
        urls: list[Any] = await trio.to_thread.run_sync(
            list, itertools.islice(entries, pages), abandon_on_cancel=True
        )
    trouble = "It had no URL to fetch."
    with open_scratch("job") as folder:
        path = folder / "job.trawl"
        config = Config.parse({**config.given, "max_pages": pages, "job": path})
        runner = CrawlRunner(config, outputs=outputs)
        async with runner.stream(functools.partial(feed_iterable, urls)) as opened:
            say(f"Crawling up to {pages:,} pages, for {config.crawl.max_time:g} s at most.")
            async for result in Crawl(*opened):
                trouble = f"The last URL ended {result.outcome}: {result.error}"
        async with jobs.open_kept(path) as job:
            found = await measure_job(job)
    if found is None:
        raise ConfigError(
            f"--measure got no good page, so there is nothing to plan from. {trouble}"
        )
    sessions, crawl = config.renderer.concurrency or 0, config.crawl
    is_unpaced = not crawl.delay and crawl.per_host >= sessions
    return attrs.evolve(found, full_sessions=sessions) if is_auto and is_unpaced else found


def propose(
    measurement: Measurement | None,
    given: Mapping[str, object],
    prices: capacity.Prices | None = None,
) -> Proposal:
    """`given` holds fields of `capacity.Inputs`, and overrides what was measured."""
    measured: dict[str, object] = {}
    if measurement is not None:
        measured |= {name: each.value for name, each in measurement.estimates.items()}
        if measurement.cpu_seconds_per_page is not None:
            measured["node_cores"] = measurement.cores
    assumed = {}
    if prices and prices.example and "cpu_seconds_per_page" in {*measured, *given}:
        # Otherwise a laptop's two cores would be charged at the price of eight.
        assumed = EXAMPLE_NODE
        measured.pop("node_cores", None)
    inputs = capacity.Inputs(**{**assumed, **measured, **given})  # type: ignore[arg-type]
    sources: dict[str, Source] = {
        name: "given" if name in given else "measured" if name in measured else "assumed"
        for name in options_of(capacity.Inputs)
        if getattr(inputs, name) is not None
    }
    notes = (
        *(measurement.notes if measurement else ()),
        *_node_size_notes(inputs, sources, prices),
    )
    return Proposal(inputs, sources, measurement, capacity.plan(inputs), notes)


def _node_size_notes(
    inputs: capacity.Inputs, sources: Mapping[str, Source], prices: capacity.Prices | None
) -> Iterator[str]:
    """A price is for a node of some size, and a prices file does not say which."""
    if prices and prices.example:
        node = "{node_cores} cores and {node_ram_gb} GB".format_map(EXAMPLE_NODE)
        if any(getattr(inputs, name) not in (None, size) for name, size in EXAMPLE_NODE.items()):
            yield f"The example price is for a node of {node}, not this one; give your --prices."
        elif sources.get("node_cores") == "assumed":
            yield f"A node is taken to have {node}, which the example price is for."
    elif prices and sources.get("node_cores") == "measured":
        yield (
            f"A node is taken to have the cores that the crawl could use: {inputs.node_cores:g}. "
            "If your price is for another size, give --node-cores."
        )


def read_prices(path: Path = EXAMPLE_PRICES) -> capacity.Prices:
    text = convert(lambda name: read_text(Path(name)), str(path), "--prices")
    try:
        return capacity.Prices.from_toml(text)
    except SetupError as error:
        raise ConfigError(f"The prices in {path} cannot be used. {error}") from None
