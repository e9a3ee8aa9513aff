"""Estimates a plan's inputs from the samples that a crawl stored."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence

import attrs

from trawl._model.result import Outcome
from trawl._model.statistics import Sample

WINDOWS = 5  # a run is split into this many parts, whose figures give an estimate's range
WARM_AFTER = 2  # pages per session that are left out, since they include its start-up
AUTO_WARM_AFTER = 200  # pages, of which `auto` renders more as it learns the site
FEW_ATTEMPTS = 100
_MB = 2**20

RunSamples = Sequence[Sample]


@attrs.frozen
class Estimate:
    value: float
    low: float
    high: float


@attrs.frozen(kw_only=True)
class Measurement:
    """What a crawl's pages cost. A figure is None if it was not measurable; `notes` says why."""

    attempts: int
    cores: float  # that a worker could use
    seconds_per_page: Estimate
    failure_rate: Estimate
    cpu_seconds_per_page: Estimate | None = None
    session_ram_mb: Estimate | None = None
    fixed_ram_mb: float | None = None  # of a worker with no session
    own_cpu_seconds_per_page: float = 0.0  # of the worker's Python, which has about one core
    attempts_per_second: float | None = None  # of one run, once it was warm
    full_sessions: int | None = None  # if only their number limited that rate
    notes: tuple[str, ...] = ()

    @property
    def estimates(self) -> dict[str, Estimate]:
        """The estimates, by the name of the plan input that each replaces."""
        values = attrs.asdict(self, recurse=False)
        return {name: value for name, value in values.items() if isinstance(value, Estimate)}


@attrs.frozen
class _Window:
    """The seconds that the attempts between two samples spent fetching, on and waiting for CPU."""

    attempts: int
    fetching: float
    cpu: float = 0.0
    cpu_wait: float = 0.0
    max_cpu_wait: float = 0.0
    own_cpu: float = 0.0
    elapsed: float = 0.0

    @classmethod
    def between(cls, first: Sample, last: Sample) -> "_Window":
        cpu = max(0.0, last.usage.cpu_seconds - first.usage.cpu_seconds)
        cpu_wait = last.usage.starved_seconds - first.usage.starved_seconds
        if last.pool is None:
            # Pages also queue for the one event loop, where the kernel does not see them.
            busy = min(0.95, cpu / max(last.elapsed - first.elapsed, 1e-9))
            cpu_wait += cpu * busy / (1 - busy)
        # Only main threads are sampled. At worst, the other threads wait in the same proportion.
        ran = last.usage.ran_seconds - first.usage.ran_seconds
        max_cpu_wait = cpu_wait * max(1.0, cpu / ran) if ran > 0 else cpu_wait
        # A held page has had its CPU, but its seconds are counted only when it ends.
        fetched, ended = _fetched(last) - _fetched(first), last.attempts - first.attempts
        fetching = (last.fetch_seconds - first.fetch_seconds) * (fetched / ended if ended else 1)
        own_cpu = last.usage.own_cpu_seconds - first.usage.own_cpu_seconds
        elapsed = last.elapsed - first.elapsed
        return cls(max(1, fetched), fetching, cpu, cpu_wait, max_cpu_wait, own_cpu, elapsed)

    def fetch_time_without(self, cpu_wait: float) -> float:
        # Threads can wait at the same time, so their total can exceed the pages' real delay.
        return max(self.fetching - cpu_wait, min(self.fetching, self.cpu))


def measure(runs: Sequence[RunSamples], *, tab_life: int) -> Measurement | None:
    """Returns None if no page was `ok`. A tab is replaced after `tab_life` pages."""
    runs = [run for run in runs if run[-1].attempts]
    own = [run for run in runs if _count(run[-1], backend="managed") < run[-1].done / 2]
    runs = own or runs
    if not any(_count(run[-1], outcome=Outcome.OK) for run in runs):
        return None
    # A run that ended within a second has only its last sample.
    timed = [run for run in runs if run[0].attempts < run[-1].attempts]
    windows = [window for run in timed for window in _windows(run)]
    windows = windows or [_Window(run[-1].attempts, run[-1].fetch_seconds) for run in runs]
    longest = max(runs, key=lambda run: run[-1].attempts)
    cores = longest[-1].usage.cores
    found = Measurement(
        attempts=sum(run[-1].attempts for run in runs),
        cores=cores if longest[-1].pool else min(1.0, cores),
        seconds_per_page=_seconds_per_page(windows),
        failure_rate=_failure_rate([run[-1] for run in runs]),
    )
    notes = tuple(_caveats(found, windows))
    if why := _why_usage_is_unknown(longest, is_own=bool(own), is_timed=bool(timed)):
        return attrs.evolve(found, notes=(f"CPU and memory were not measured: {why}.", *notes))
    longest = max(timed, key=lambda run: run[-1].attempts)
    return attrs.evolve(
        found,
        cpu_seconds_per_page=_estimate(*_per_attempt(windows, lambda window: window.cpu)),
        session_ram_mb=_session_ram(longest, tab_life),
        fixed_ram_mb=round(_fixed_memory_mb(longest)),
        own_cpu_seconds_per_page=_per_attempt(windows, lambda window: window.own_cpu)[0],
        attempts_per_second=1 / max(_per_attempt(windows, lambda window: window.elapsed)[0], 1e-6),
        notes=(*_backend_notes(longest[-1]), *notes),
    )


def _why_usage_is_unknown(run: RunSamples, *, is_own: bool, is_timed: bool) -> str | None:
    if not is_own:
        return "the managed API fetched the pages, so seconds and failures are the API's"
    if not is_timed:
        return "the crawl was over too soon"
    if _count(run[-1], backend="local") and all(each.usage.processes == 1 for each in run):
        return "the browser was not one that trawl started"
    return None


def _backend_notes(end: Sample) -> Iterator[str]:
    rendered = _count(end, backend="local")
    if end.pool is None:
        yield "The crawl used no browser. A session is then a request, and a worker uses one core."
    elif _count(end, backend="http") > rendered / 10:
        yield f"A browser rendered {rendered / end.done:.0%} of the pages; this is for such a mix."


def _caveats(found: Measurement, windows: Sequence[_Window]) -> Iterator[str]:
    if found.attempts < FEW_ATTEMPTS:
        yield "So few pages give rough figures, which may include the cost of starting up."
    observed, *_ = _per_attempt(windows, lambda window: window.fetching)
    if observed > 1.5 * found.seconds_per_page.value:
        yield (
            f"The crawl was short of CPU: with the wait for it, a page took {observed:.3g} s. "
            "A lower -c gives a more reliable figure."
        )


def _fetched(sample: Sample) -> int:
    return sample.attempts + sample.held


def _count(sample: Sample, **match: object) -> int:
    return sum(
        ending.count
        for ending in sample.endings
        if all(getattr(ending, name) == value for name, value in match.items())
    )


def _windows(run: RunSamples) -> Iterator[_Window]:
    """Split a run into windows. If it is long enough, leave out its warm-up and its drain."""
    sessions, total = max(1, *(each.in_flight for each in run)), run[-1].attempts
    warm_after = WARM_AFTER * sessions
    if any(each.held for each in run):
        warm_after = max(warm_after, min(total // 3, AUTO_WARM_AFTER))
    steady = [each for each in run if warm_after <= _fetched(each) <= total - sessions]
    if steady and steady[-1].attempts - steady[0].attempts >= max(sessions, total / 4):
        run = steady
    # A window shorter than a page for each session would split pages from their CPU time.
    step = max((_fetched(run[-1]) - _fetched(run[0])) / WINDOWS, sessions)
    edges = [run[0]]
    for sample in run:
        if _fetched(edges[-1]) + step <= _fetched(sample) <= _fetched(run[-1]) - step / 2:
            edges.append(sample)
    return itertools.starmap(_Window.between, itertools.pairwise([*edges, run[-1]]))


def _seconds_per_page(windows: Sequence[_Window]) -> Estimate:
    lower = _per_attempt(windows, lambda window: window.fetch_time_without(window.max_cpu_wait))
    return _estimate(
        *_per_attempt(windows, lambda window: window.fetch_time_without(window.cpu_wait)), *lower
    )


def _memory_mb(sample: Sample) -> float:
    return (sample.usage.memory + sample.usage.shared_memory) / _MB


def _fixed_memory_mb(run: RunSamples) -> float:
    # The first pages load more of the browser's code, which all sessions share.
    return (run[0].usage.memory + max(run, key=_memory_mb).usage.shared_memory) / _MB


def _session_ram(run: RunSamples, tab_life: int) -> Estimate:
    """A session's peak memory. Tabs grow with each page, so a short crawl is extrapolated."""
    sessions = max(1, *(each.pool.live if each.pool else each.in_flight for each in run))
    peak = max(run, key=_memory_mb)
    seen = grown = max(1.0, (_memory_mb(peak) - _fixed_memory_mb(run)) / sessions)

    def age(sample: Sample) -> float:
        return _count(sample, backend="local") / sessions

    growing = [each for each in run if age(each) >= WARM_AFTER and not each.is_last]
    # A few samples among plain HTTP pages tell nothing of how a tab grows.
    is_rendered = _count(run[-1], backend="local") > run[-1].done / 2
    if (
        is_rendered
        and growing
        and age(growing[0]) + 1 <= age(growing[-1])
        and age(run[-1]) < tab_life
    ):
        sizes = [_memory_mb(each) / sessions for each in growing]
        growth = statistics.linear_regression(list(map(age, growing)), sizes).slope
        grown += max(0.0, growth) * (tab_life - age(peak))
    return _estimate(grown, seen)


def _per_attempt(windows: Sequence[_Window], amount: Callable[[_Window], float]) -> list[float]:
    """The mean over all the windows, then that of each."""
    mean = sum(map(amount, windows)) / sum(window.attempts for window in windows)
    return [mean, *(amount(window) / window.attempts for window in windows)]


def _estimate(value: float, *others: float) -> Estimate:
    figures = (value, min(value, *others), max(value, *others))
    return Estimate(*(float(f"{max(figure, 1e-6):.3g}") for figure in figures))


def _failure_rate(ends: Sequence[Sample]) -> Estimate:
    """The share of failed attempts, with Wilson's 95% interval."""
    good = sum(_count(end, outcome=Outcome.OK) for end in ends)
    bad = sum(
        end.retries + _count(end, outcome=Outcome.FAILED) + _count(end, outcome=Outcome.BLOCKED)
        for end in ends
    )
    total, z = good + bad, 1.96
    middle, spread = bad + z**2 / 2, z * math.sqrt(good * bad / total + z**2 / 4)
    figures = (bad / total, *((middle + side * spread) / (total + z**2) for side in (-1, 1)))
    return Estimate(*(min(abs(round(figure, 4)), 0.9999) for figure in figures))
