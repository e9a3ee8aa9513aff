"""What a crawl's samples say of its pages."""

import itertools
import math
from collections.abc import Callable, Sequence

import attrs

from trawl._model.result import Outcome
from trawl._model.sample import Sample

WINDOWS = 5  # the parts of a run whose figures give the range
WARM_AFTER = 2  # pages for each session; the first ones pay for starting it
_MB = 2**20


@attrs.frozen
class Estimate:
    value: float
    low: float
    high: float


@attrs.frozen(kw_only=True)
class Measurement:
    """A figure is None where the crawl cannot tell, and `notes` says why."""

    attempts: int
    cores: float
    seconds_per_page: Estimate
    failure_rate: Estimate
    cpu_seconds_per_page: Estimate | None = None
    session_ram_mb: Estimate | None = None
    fixed_ram_mb: float | None = None  # of a worker with no session
    notes: tuple[str, ...] = ()

    @property
    def estimates(self) -> dict[str, Estimate]:
        """By the input that each stands in for."""
        values = attrs.asdict(self, recurse=False)
        return {name: value for name, value in values.items() if isinstance(value, Estimate)}


@attrs.frozen
class _Window:
    attempts: int
    seconds: float
    cpu_seconds: float
    starved_seconds: float


def measure(runs: Sequence[Sequence[Sample]]) -> Measurement | None:
    """From the samples of each run. None unless some page was fetched well."""
    runs = [run for run in runs if run and run[-1].attempts]
    failure_rate = _failure_rate([run[-1] for run in runs])
    if failure_rate is None:
        return None
    windows = [window for run in runs for window in _windows(run)]
    cores = max(runs, key=lambda run: run[-1].attempts)[-1].usage.cores
    memory = [_memory(run) for run in runs]
    sizes = [each for _, each in memory]
    return Measurement(
        attempts=sum(run[-1].attempts for run in runs),
        cores=cores,
        seconds_per_page=_per_attempt(
            windows, lambda w: max(w.seconds - w.starved_seconds, min(w.seconds, w.cpu_seconds))
        ),
        failure_rate=failure_rate,
        cpu_seconds_per_page=_per_attempt(windows, lambda w: w.cpu_seconds),
        session_ram_mb=_estimate(max(sizes), sizes),
        fixed_ram_mb=round(max(fixed for fixed, _ in memory)),
    )


def _windows(run: Sequence[Sample]) -> list[_Window]:
    warm = [each for each in run if each.attempts >= WARM_AFTER * each.concurrency]
    if not warm or warm[0].attempts > run[-1].attempts / 2:
        warm = list(run)
    step = (warm[-1].attempts - warm[0].attempts) / WINDOWS
    edges = [warm[0]]
    for sample in warm:
        if min(sample.attempts - edges[-1].attempts, warm[-1].attempts - sample.attempts) >= step:
            edges.append(sample)
    return [
        _Window(
            last.attempts - first.attempts,
            last.fetch_seconds - first.fetch_seconds,
            last.usage.cpu_seconds - first.usage.cpu_seconds,
            last.usage.starved_seconds - first.usage.starved_seconds,
        )
        for first, last in itertools.pairwise([*edges, warm[-1]])
        if last.attempts > first.attempts
    ]


def _memory(run: Sequence[Sample]) -> tuple[float, float]:
    sizes = [(each.usage.memory + each.usage.shared_memory) / _MB for each in run]
    sessions = run[-1].pool.peak_in_use if run[-1].pool else run[-1].concurrency
    return sizes[0], (max(sizes) - sizes[0]) / max(1, sessions)


def _per_attempt(windows: Sequence[_Window], amount: Callable[[_Window], float]) -> Estimate:
    mean = sum(map(amount, windows)) / max(1, sum(window.attempts for window in windows))
    return _estimate(mean, [amount(window) / window.attempts for window in windows])


def _estimate(value: float, seen: Sequence[float]) -> Estimate:
    figures = (value, min([value, *seen]), max([value, *seen]))
    return Estimate(*(float(f"{max(figure, 1e-6):.3g}") for figure in figures))


def _failure_rate(ends: Sequence[Sample]) -> Estimate | None:
    """With Wilson's 95% interval."""
    endings = [ending for end in ends for ending in end.endings]
    good = sum(each.count for each in endings if each.outcome is Outcome.OK)
    bad = sum(each.count for each in endings if each.outcome in (Outcome.FAILED, Outcome.BLOCKED))
    bad += sum(end.retries for end in ends)
    if not good:
        return None
    total, z = good + bad, 1.96
    middle, spread = bad + z**2 / 2, z * math.sqrt(good * bad / total + z**2 / 4)
    low, high = ((middle + side * spread) / (total + z**2) for side in (-1, 1))
    return Estimate(min(round(bad / total, 4), 0.9999), abs(round(low, 4)), round(high, 4))
