"""What this run has done. No I/O."""

import bisect
import collections
from collections.abc import Iterable

from trawl._model.errors import Reason
from trawl._model.result import Outcome, Result
from trawl._model.sample import LATENCY_BOUNDS, Ending


class Ledger:
    def __init__(self) -> None:
        self.latency = [0] * len(LATENCY_BOUNDS)
        self.fetch_seconds = 0.0
        self.retries = self.crashes = 0
        self._endings: collections.Counter[tuple[str | None, Outcome, Reason | None]]
        self._endings = collections.Counter()

    @property
    def endings(self) -> tuple[Ending, ...]:
        return tuple(Ending(*kind, count) for kind, count in self._endings.items())

    def note_attempt(self, seconds: float, reason: Reason | None) -> None:
        self.latency[bisect.bisect_left(LATENCY_BOUNDS, seconds)] += 1
        self.fetch_seconds += seconds
        self.crashes += reason is Reason.CRASHED

    def note_results(self, results: Iterable[Result]) -> None:
        self._endings.update((result.backend, result.outcome, result.reason) for result in results)
