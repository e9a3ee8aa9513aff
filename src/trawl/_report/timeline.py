"""The samples of any number of runs, as one series of a fixed length. No I/O."""

import itertools
from collections.abc import Sequence

import attrs

from trawl._api.status import sessions_of
from trawl._model.result import Outcome
from trawl._model.statistics import Sample

MOST_BINS = 120
SHORTEST_BIN = 2.0  # seconds: samples are a second or more apart


class Timeline:
    """Means over equal bins of the time in which any worker ran. Gaps between runs are cut out."""

    def __init__(self, runs: Sequence[Sample]) -> None:
        self._starts: dict[str, float] = {}
        self.seconds, busy_until = 0.0, 0.0
        for run in sorted(runs, key=lambda run: run.at - run.elapsed):
            began = run.at - run.elapsed
            self._starts[run.worker] = start = self.seconds - max(0.0, busy_until - began)
            self.seconds = max(self.seconds, start + run.elapsed)
            busy_until = max(busy_until, run.at)
        self._bins = max(1, min(MOST_BINS, int(self.seconds / SHORTEST_BIN)))
        self.good, self.done, self.sessions, self.ceiling = ([0.0] * self._bins for _ in range(4))
        self.peak_memory = 0  # of one worker

    def add(self, samples: Sequence[Sample]) -> None:
        """Add one run."""
        origin = attrs.evolve(samples[0], elapsed=0.0, endings=())
        start = self._starts[origin.worker]
        for earlier, later in itertools.pairwise([origin, *samples]):
            span = (start + earlier.elapsed, start + later.elapsed)
            self._spread(self.good, _good(later) - _good(earlier), *span)
            self._spread(self.done, later.done - earlier.done, *span)
            # By its last sample, a run has handed back its sessions.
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
