"""What a crawl's samples say of its pages."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence

import attrs

from trawl._model.result import Outcome
from trawl._model.statistics import Sample

WINDOWS = 5  # the parts of a run whose figures give the range
WARM_AFTER = 2  # pages for each session; the first ones pay for starting it
FEW_ATTEMPTS = 100
_MB = 2**20

Run = Sequence[Sample]


@attrs.frozen
class Estimate:
    value: float
    low: float
    high: float


@attrs.frozen(kw_only=True)
class Measurement:
    """A figure is None where the crawl cannot tell, and `notes` says why."""

    attempts: int
    cores: float  # that a worker could use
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
    """What the attempts between two samples took, in seconds."""

    attempts: int
    fetching: float
    cpu: float = 0.0
    starved: float = 0.0
    perhaps_starved: float = 0.0

    @classmethod
    def between(cls, first: Sample, last: Sample) -> "_Window":
        cpu = max(0.0, last.usage.cpu_seconds - first.usage.cpu_seconds)
        starved = last.usage.starved_seconds - first.usage.starved_seconds
        if last.pool is None:
            # Pages also queue for the one event loop, where the kernel does not see them.
            busy = min(0.95, cpu / max(last.elapsed - first.elapsed, 1e-9))
            starved += cpu * busy / (1 - busy)
        # Only main threads are watched. At worst, a page also waits in step for all the others.
        ran = last.usage.ran_seconds - first.usage.ran_seconds
        perhaps_starved = starved * max(1.0, cpu / ran) if ran > 0 else starved
        fetching = last.fetch_seconds - first.fetch_seconds
        return cls(last.attempts - first.attempts, fetching, cpu, starved, perhaps_starved)

    def without(self, starved: float) -> float:
        # Threads also wait side by side, so their sum can exceed what the pages lost.
        return max(self.fetching - starved, min(self.fetching, self.cpu))


def measure(runs: Sequence[Run], *, tab_life: int) -> Measurement | None:
    """None unless some page was fetched well. A tab is replaced after `tab_life` pages."""
    runs = [run for run in runs if run[-1].attempts]
    own = [run for run in runs if _count(run[-1], backend="managed") < run[-1].done / 2]
    runs = own or runs
    if not any(_count(run[-1], outcome=Outcome.OK) for run in runs):
        return None
    # Of a run that ended within a second, only the last sample is left.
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
    notes = tuple(_doubts(found, windows))
    if why := _why_usage_says_nothing(longest, is_own=bool(own), is_timed=bool(timed)):
        return attrs.evolve(found, notes=(f"CPU and memory were not measured: {why}.", *notes))
    longest = max(timed, key=lambda run: run[-1].attempts)
    return attrs.evolve(
        found,
        cpu_seconds_per_page=_estimate(*_per_attempt(windows, lambda window: window.cpu)),
        session_ram_mb=_session_ram(longest, tab_life),
        fixed_ram_mb=round(_fixed_size(longest)),
        notes=(*_remarks_on_backend(longest[-1]), *notes),
    )


def _why_usage_says_nothing(run: Run, *, is_own: bool, is_timed: bool) -> str | None:
    if not is_own:
        return "the managed API fetched the pages, so seconds and failures are its own too"
    if not is_timed:
        return "the crawl was over too soon"
    if _count(run[-1], backend="local") and all(each.usage.processes == 1 for each in run):
        return "the browser was not one that trawl started"
    return None


def _remarks_on_backend(end: Sample) -> Iterator[str]:
    rendered = _count(end, backend="local")
    if end.pool is None:
        yield "The crawl used no browser. A session is then a request, and a worker uses one core."
    elif _count(end, backend="http") > rendered / 10:
        yield f"A browser rendered {rendered / end.done:.0%} of the pages; this is for such a mix."


def _doubts(found: Measurement, windows: Sequence[_Window]) -> Iterator[str]:
    if found.attempts < FEW_ATTEMPTS:
        yield "So few pages give rough figures, which may include the cost of starting up."
    observed, *_ = _per_attempt(windows, lambda window: window.fetching)
    if observed > 1.5 * found.seconds_per_page.value:
        yield (
            f"The crawl was short of CPU: with the wait for it, a page took {observed:.3g} s. "
            "A lower -c gives a surer figure."
        )


def _count(sample: Sample, **like: object) -> int:
    return sum(
        ending.count
        for ending in sample.endings
        if all(getattr(ending, name) == value for name, value in like.items())
    )


def _windows(run: Run) -> Iterator[_Window]:
    """Of the steady part, if there is one: once the sessions are warm, and before they drain."""
    sessions, total = max(1, *(each.in_flight for each in run)), run[-1].attempts
    steady = [each for each in run if WARM_AFTER * sessions <= each.attempts <= total - sessions]
    if steady and steady[-1].attempts - steady[0].attempts >= max(sessions, total / 4):
        run = steady
    # A window shorter than a page for each session would split pages from their CPU time.
    step = max((run[-1].attempts - run[0].attempts) / WINDOWS, sessions)
    edges = [run[0]]
    for sample in run:
        if edges[-1].attempts + step <= sample.attempts <= run[-1].attempts - step / 2:
            edges.append(sample)
    return itertools.starmap(_Window.between, itertools.pairwise([*edges, run[-1]]))


def _seconds_per_page(windows: Sequence[_Window]) -> Estimate:
    lower = _per_attempt(windows, lambda window: window.without(window.perhaps_starved))
    return _estimate(*_per_attempt(windows, lambda window: window.without(window.starved)), *lower)


def _size(sample: Sample) -> float:
    return (sample.usage.memory + sample.usage.shared_memory) / _MB


def _fixed_size(run: Run) -> float:
    # The first pages bring in more of the browser's code, but only once for all the sessions.
    return (run[0].usage.memory + max(run, key=_size).usage.shared_memory) / _MB


def _session_ram(run: Run, tab_life: int) -> Estimate:
    """At its fullest. A tab grows with each page, and a short crawl ends before it is grown."""
    sessions = max(1, *(each.pool.live if each.pool else each.in_flight for each in run))
    peak = max(run, key=_size)
    seen = grown = max(1.0, (_size(peak) - _fixed_size(run)) / sessions)

    def age(sample: Sample) -> float:
        return _count(sample, backend="local") / sessions

    growing = [each for each in run if age(each) >= WARM_AFTER and not each.is_last]
    if growing and age(growing[0]) + 1 <= age(growing[-1]) and age(run[-1]) < tab_life:
        sizes = [_size(each) / sessions for each in growing]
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
    """With Wilson's 95% interval."""
    good = sum(_count(end, outcome=Outcome.OK) for end in ends)
    bad = sum(
        end.retries + _count(end, outcome=Outcome.FAILED) + _count(end, outcome=Outcome.BLOCKED)
        for end in ends
    )
    total, z = good + bad, 1.96
    middle, spread = bad + z**2 / 2, z * math.sqrt(good * bad / total + z**2 / 4)
    figures = (bad / total, *((middle + side * spread) / (total + z**2) for side in (-1, 1)))
    return Estimate(*(min(abs(round(figure, 4)), 0.9999) for figure in figures))
