"""A sample as Prometheus metrics. No label names a URL or a host, so the series stay few."""

import itertools
from collections.abc import Iterator

import attrs
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.utils import floatToGoString

from trawl._model.statistics import LATENCY_BOUNDS, PoolStatistics, Sample
from trawl._model.version import VERSION

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# Known from the start, or `increase()` would miss the first of each.
_RECYCLED = dict.fromkeys(("age", "uses", "unhealthy", "surplus"), 0)


def exposition(sample: Sample | None) -> bytes:
    """`sample` is None while the run starts."""
    return generate_latest(_Collector(sample))


@attrs.frozen
class _Collector:
    sample: Sample | None

    def collect(self) -> Iterator[Metric]:
        info = Gauge("trawl_info", "The version of trawl.", labels=["version"])
        info.add_metric([VERSION], 1)
        yield info
        if self.sample is not None:
            yield from _of_the_run(self.sample)
            if self.sample.pool is not None:
                yield from _of_the_pool(self.sample.pool)


def _of_the_run(run: Sample) -> Iterator[Metric]:
    urls = Counter("trawl_urls", "URLs that are done.", labels=["backend", "outcome", "reason"])
    for ending in run.endings:
        urls.add_metric([ending.backend or "", ending.outcome, ending.reason or ""], ending.count)
    yield urls
    bounds, counts = map(floatToGoString, LATENCY_BOUNDS), itertools.accumulate(run.latency)
    yield Histogram(
        "trawl_fetch_seconds",
        "Time an attempt, without its wait for a session or a turn.",
        buckets=list(zip(bounds, counts, strict=True)),
        sum_value=run.fetch_seconds,
    )
    yield Counter("trawl_retries", "Attempts after which a URL was queued again.", run.retries)
    yield Counter("trawl_crashes", "Attempts lost to a crash of the browser.", run.crashes)
    calls = Counter("trawl_api_calls", "Calls of the managed API.", labels=["billed"])
    calls.add_metric(["true"], run.billed_calls)
    calls.add_metric(["false"], run.free_calls)
    yield calls
    yield Gauge("trawl_pending_urls", "URLs that are not done, in the whole job.", run.pending)
    yield Gauge("trawl_in_flight_urls", "URLs that this worker has in hand.", run.in_flight)
    yield Gauge("trawl_concurrency", "URLs that this worker can fetch at once.", run.concurrency)
    yield Counter("trawl_cpu_seconds", "CPU time, with the browsers'.", run.usage.cpu_seconds)
    yield Gauge("trawl_cpu_cores", "Cores that this worker may use.", run.usage.cores)
    yield Gauge(
        "trawl_memory_bytes",
        "Memory in use, with the browsers'.",
        run.usage.memory + run.usage.shared_memory,
    )


def _of_the_pool(pool: PoolStatistics) -> Iterator[Metric]:
    yield Gauge("trawl_sessions_ceiling", "The most sessions that may be open.", pool.ceiling)
    yield Gauge("trawl_sessions_open", "Sessions that are open.", pool.live)
    yield Gauge("trawl_sessions_in_use", "Sessions that are leased.", pool.in_use)
    yield Gauge("trawl_session_waiters", "Pages that wait for a session.", pool.waiting)
    yield Counter("trawl_session_wait_seconds", "Time spent in that line.", pool.wait_seconds)
    yield Counter("trawl_sessions_created", "Sessions that were opened.", pool.created)
    recycled = Counter("trawl_sessions_recycled", "Sessions that were retired.", labels=["reason"])
    for reason, count in {**_RECYCLED, **pool.recycled}.items():
        recycled.add_metric([reason], count)
    yield recycled
