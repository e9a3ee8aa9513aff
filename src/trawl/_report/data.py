"""The figures of a report: a job's outcomes, rates, latency, failures and costs."""

import collections
import itertools
from collections.abc import Mapping, Sequence

import attrs

from trawl import capacity
from trawl._api import plans
from trawl._api.status import sessions_of, status_of
from trawl._model.errors import Reason
from trawl._model.result import Change, Outcome
from trawl._model.statistics import BILLED, LATENCY_BOUNDS, JobStatistics, Sample
from trawl._report import charts
from trawl._report.formatting import compact
from trawl._store import summaries
from trawl._store.job import Job
from trawl.capacity._inputs import LARGEST
from trawl.capacity._planning import DAY, DAYS_A_MONTH, api_bill

MAX_BINS = 120
MIN_BIN_WIDTH = 2.0  # seconds: samples are a second or more apart
DEFAULT_VOLUME = 1_000_000  # pages a day
_CHART_POINTS = 60
_PAGES_SHOWN = {Change.CHANGED: 100, Change.GONE: 50, Change.NEW: 50}


@attrs.frozen(kw_only=True)
class ReportData:
    """What a report shows of a job. Its size does not depend on the number of URLs."""

    state: str
    statistics: JobStatistics
    retryable: int
    runs: Sequence[Sample]
    timeline: "Timeline"
    failures: Sequence[summaries.FailureGroup]
    changed_pages: Mapping[Change, Sequence[summaries.ChangedPage]]
    measurement: plans.Measurement | None

    @property
    def latency(self) -> "LatencyHistogram":
        counts = [sum(run.latency[n] for run in self.runs) for n in range(len(LATENCY_BOUNDS))]
        return LatencyHistogram(counts, sum(run.fetch_seconds for run in self.runs))

    @property
    def good_by_backend(self) -> Mapping[str, int]:
        counts: collections.Counter[str] = collections.Counter()
        for ending in (ending for run in self.runs for ending in run.endings):
            if ending.outcome is Outcome.OK:
                counts[ending.backend or "other"] += ending.count
        return dict((+counts).most_common())


async def read_report_data(job: Job) -> ReportData:
    status, runs = await status_of(job), await job.runs()
    timeline, changes = Timeline(runs), status.statistics.changes
    for run in runs:
        # A running job may have stored newer samples since `runs` was read.
        earlier = [each for each in await job.samples(run.worker) if each.elapsed < run.elapsed]
        timeline.add([*earlier, run])
    return ReportData(
        state=status.state,
        statistics=status.statistics,
        retryable=status.retryable,
        runs=runs,
        timeline=timeline,
        failures=await _failures(job, status.statistics),
        changed_pages={
            change: await summaries.pages_with(job, change, min(most, changes[change]))
            for change, most in _PAGES_SHOWN.items()
        },
        measurement=await plans.measure_job(job),
    )


async def _failures(job: Job, statistics: JobStatistics) -> list[summaries.FailureGroup]:
    by_reason: dict[Reason, dict[Outcome, int]] = collections.defaultdict(dict)
    for (outcome, reason), count in statistics.endings.items():
        if reason and count and reason is not Reason.NOT_FOUND_AGAIN:  # which is a change
            by_reason[reason][outcome] = count
    found = [
        each for item in by_reason.items() for each in await summaries.failure_groups(job, *item)
    ]
    return sorted(found, key=lambda each: (each.outcome is Outcome.SKIPPED, -each.count))


@attrs.frozen
class LatencyHistogram:
    """The durations of all attempts, counted in the buckets of LATENCY_BOUNDS."""

    counts: Sequence[int]
    seconds: float

    @property
    def attempts(self) -> int:
        return sum(self.counts)

    def percentile(self, share: float) -> float | None:
        """The lowest finite bucket bound that covers this share of the attempts, if any."""
        within = zip(LATENCY_BOUNDS[:-1], itertools.accumulate(self.counts), strict=False)
        return next((bound for bound, count in within if count >= share * self.attempts), None)

    @property
    def bars(self) -> list[tuple[str, int]]:
        """Labels and counts of the used range of buckets, with one more on each side."""
        labels = [f"{bound:g}" for bound in LATENCY_BOUNDS[:-1]] + ["more"]
        used = [n for n, count in enumerate(self.counts) if count]
        return list(zip(labels, self.counts, strict=True))[max(0, used[0] - 1) : used[-1] + 2]


class Timeline:
    """Rates and pool use over time, averaged in equal bins. Time with no worker is left out."""

    def __init__(self, runs: Sequence[Sample]) -> None:
        self._starts: dict[str, float] = {}
        self.seconds, busy_until = 0.0, 0.0
        for run in sorted(runs, key=lambda run: run.at - run.elapsed):
            began = run.at - run.elapsed
            self._starts[run.worker] = start = self.seconds - max(0.0, busy_until - began)
            self.seconds = max(self.seconds, start + run.elapsed)
            busy_until = max(busy_until, run.at)
        self._bins = max(1, min(MAX_BINS, int(self.seconds / MIN_BIN_WIDTH)))
        self.good, self.done, self.sessions, self.ceiling = ([0.0] * self._bins for _ in range(4))
        self.peak_memory = 0  # of one worker

    def add(self, samples: Sequence[Sample]) -> None:
        """Add the samples of one run."""
        origin = attrs.evolve(samples[0], elapsed=0.0, endings=())
        start = self._starts[origin.worker]
        for earlier, later in itertools.pairwise([origin, *samples]):
            span = (start + earlier.elapsed, start + later.elapsed)
            self._spread(self.good, _good(later) - _good(earlier), *span)
            self._spread(self.done, later.done - earlier.done, *span)
            # By its last sample, a run has released its sessions.
            in_use, ceiling = sessions_of(earlier if later.is_last else later)
            self._spread(self.sessions, in_use * (later.elapsed - earlier.elapsed), *span)
            self._spread(self.ceiling, ceiling * (later.elapsed - earlier.elapsed), *span)
            self.peak_memory = max(self.peak_memory, later.usage.memory + later.usage.shared_memory)

    def _spread(self, series: list[float], amount: float, start: float, end: float) -> None:
        if not (amount and self.seconds):
            return
        width = self.seconds / self._bins
        first, last = (max(0, min(int(time / width), self._bins - 1)) for time in (start, end))
        if first >= last:
            series[last] += amount / width
            return
        for n in range(first, last + 1):
            overlap = min(end, (n + 1) * width) - max(start, n * width)
            series[n] += amount * overlap / (end - start) / width


def _good(sample: Sample) -> int:
    return sum(ending.count for ending in sample.endings if ending.outcome is Outcome.OK)


@attrs.frozen(kw_only=True)
class Spending:
    """What the job cost."""

    worker_seconds: float
    workers: float
    billed_calls: int
    free_calls: int
    api: float

    @property
    def total(self) -> float:
        return self.workers + self.api


def price_job(data: ReportData, prices: capacity.Prices) -> Spending:
    """Each worker is priced as a node, and API calls start at the first price tier."""
    seconds = sum(run.elapsed for run in data.runs)
    billed = data.statistics.tally.get(BILLED, 0)
    return Spending(
        worker_seconds=seconds,
        workers=prices.node_per_month * seconds / (DAYS_A_MONTH * DAY),
        billed_calls=billed,
        free_calls=sum(run.free_calls for run in data.runs),
        api=api_bill(prices, billed),
    )


@attrs.frozen(kw_only=True)
class CostProjection:
    """What pages like the job's would cost at a daily volume."""

    proposal: plans.Proposal
    costs: capacity.Comparison
    break_even: int | None
    chart: charts.Chart


def project_costs(
    measurement: plans.Measurement, given: Mapping[str, object], prices: capacity.Prices
) -> CostProjection:
    proposal = plans.propose(measurement, {"pages_per_day": DEFAULT_VOLUME, **given}, prices)
    volume, even = proposal.plan.pages_per_day, capacity.break_even(proposal.inputs, prices)
    least, most = sorted((volume, even or volume))
    x = charts.log_axis([max(1, least / 10), min(LARGEST, most * 10)])
    steps = (
        round(x.low * (x.high / x.low) ** (n / _CHART_POINTS)) for n in range(_CHART_POINTS + 1)
    )
    volumes = sorted({*steps, least, most})
    costs = [proposal.costs_at(each, prices) for each in volumes]
    series = [
        charts.Series(way.title(), way, volumes, [getattr(each, way).per_month for each in costs])
        for way in ("hybrid", "buy", "build")
    ]
    y = charts.log_axis([cost for each in series for cost in each.ys])
    chart = charts.Chart(x, y, series, {volume: f"{compact(volume)} a day"})
    return CostProjection(
        proposal=proposal, costs=proposal.costs_at(volume, prices), break_even=even, chart=chart
    )
