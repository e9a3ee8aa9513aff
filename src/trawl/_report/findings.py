"""What a report says of a job. Its size does not depend on the job's."""

import collections
import itertools
from collections.abc import Mapping, Sequence

import attrs

from trawl._api import plans
from trawl._api.status import status_of
from trawl._model.errors import Reason
from trawl._model.result import Outcome
from trawl._model.statistics import LATENCY_BOUNDS, JobStatistics, Sample
from trawl._report.timeline import Timeline
from trawl._store import summaries
from trawl._store.job import Job


@attrs.frozen
class Latency:
    counts: Sequence[int]  # by LATENCY_BOUNDS
    seconds: float

    @property
    def attempts(self) -> int:
        return sum(self.counts)

    def bound_of(self, share: float) -> float | None:
        """The least of the bounds that this share of the attempts kept within, if any."""
        within = zip(LATENCY_BOUNDS[:-1], itertools.accumulate(self.counts), strict=False)
        return next((bound for bound, count in within if count >= share * self.attempts), None)

    @property
    def bars(self) -> list[tuple[str, int]]:
        """Upper bounds and counts, from the quickest attempt's to the slowest's and one more."""
        labels = [f"{bound:g}" for bound in LATENCY_BOUNDS[:-1]] + ["more"]
        used = [n for n, count in enumerate(self.counts) if count]
        return list(zip(labels, self.counts, strict=True))[max(0, used[0] - 1) : used[-1] + 2]


@attrs.frozen(kw_only=True)
class Findings:
    state: str
    statistics: JobStatistics
    retryable: int
    runs: Sequence[Sample]
    timeline: Timeline
    troubles: Sequence[summaries.Trouble]
    measurement: plans.Measurement | None

    @property
    def latency(self) -> Latency:
        counts = [sum(run.latency[n] for run in self.runs) for n in range(len(LATENCY_BOUNDS))]
        return Latency(counts, sum(run.fetch_seconds for run in self.runs))

    @property
    def good_by_backend(self) -> Mapping[str, int]:
        counts: collections.Counter[str] = collections.Counter()
        for ending in (ending for run in self.runs for ending in run.endings):
            if ending.outcome is Outcome.OK:
                counts[ending.backend or "other"] += ending.count
        return dict((+counts).most_common())


async def examine(job: Job) -> Findings:
    status, runs = await status_of(job), await job.runs()
    timeline = Timeline(runs)
    for run in runs:
        # A running job may have added samples since.
        earlier = [each for each in await job.samples(run.worker) if each.elapsed < run.elapsed]
        timeline.add([*earlier, run])
    return Findings(
        state=status.state,
        statistics=status.statistics,
        retryable=status.retryable,
        runs=runs,
        timeline=timeline,
        troubles=await _troubles(job, status.statistics),
        measurement=await plans.measure_job(job),
    )


async def _troubles(job: Job, statistics: JobStatistics) -> list[summaries.Trouble]:
    by_reason: dict[Reason, dict[Outcome, int]] = collections.defaultdict(dict)
    for (outcome, reason), count in statistics.endings.items():
        if reason and count:
            by_reason[reason][outcome] = count
    found = [each for item in by_reason.items() for each in await summaries.troubles(job, *item)]
    return sorted(found, key=lambda each: (each.outcome is Outcome.SKIPPED, -each.count))
