"""The HTTP server for /metrics and /healthz, and the Prometheus metrics that it serves.

It runs on the crawl's event loop, so a stuck loop fails the health check. No label names a URL
or a host, so the number of series stays small.
"""

import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from http import HTTPStatus

import attrs
import h11
import trio
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.utils import floatToGoString

from trawl._config.settings import Address
from trawl._model.nurseries import open_background
from trawl._model.statistics import LATENCY_BOUNDS, PoolStatistics, Sample
from trawl._model.version import VERSION
from trawl._net.listening import listen

CLIENT_TIMEOUT = 10.0
MAX_CLIENTS = 64
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# These series start at 0, or Prometheus's `increase()` would miss the first event of each.
_RECYCLED = dict.fromkeys(("age", "uses", "unhealthy", "surplus"), 0)

TakeSample = Callable[[], Awaitable[Sample | None]]


@asynccontextmanager
async def serve_metrics(address: Address, take_sample: TakeSample) -> AsyncIterator[Address]:
    """Serve until the block ends. Yields the bound address, which tells the port if 0 was given."""
    listeners = await listen(
        address, failure="Metrics cannot be served at", remedy="Give --metrics another address."
    )
    async with AsyncExitStack() as stack:
        for listener in listeners:
            await stack.enter_async_context(listener)
        nursery = await stack.enter_async_context(open_background())
        await nursery.start(trio.serve_listeners, _MetricsServer(take_sample).handle, listeners)
        yield Address(*listeners[0].socket.getsockname()[:2])


class _MetricsServer:
    """Answers one request on each connection. Past MAX_CLIENTS, it drops the oldest."""

    def __init__(self, take_sample: TakeSample) -> None:
        self._take_sample = take_sample
        self._sampling = trio.Lock()  # sampling is expensive: it reads every browser process
        self._clients: dict[trio.CancelScope, None] = {}

    async def handle(self, stream: trio.abc.Stream) -> None:
        if len(self._clients) >= MAX_CLIENTS:
            # Idle clients must not use up file descriptors, or block a health check.
            self._clients.pop(oldest := next(iter(self._clients)))
            oldest.cancel()
        connection = h11.Connection(h11.SERVER)
        with (
            trio.move_on_after(CLIENT_TIMEOUT) as scope,
            suppress(trio.BrokenResourceError, h11.RemoteProtocolError),
        ):
            self._clients[scope] = None
            try:
                while (request := connection.next_event()) is h11.NEED_DATA:
                    connection.receive_data(bytes(await stream.receive_some()))
                if isinstance(request, h11.Request):
                    events = _response(request, *await self._answer(request))
                    await stream.send_all(b"".join(connection.send(e) or b"" for e in events))
            finally:
                self._clients.pop(scope, None)

    async def _answer(self, request: h11.Request) -> tuple[HTTPStatus, bytes]:
        if request.method not in (b"GET", b"HEAD"):
            return HTTPStatus.METHOD_NOT_ALLOWED, b"Use GET.\n"
        match request.target.partition(b"?")[0]:
            case b"/healthz":
                return HTTPStatus.OK, b"ok\n"
            case b"/metrics":
                async with self._sampling:
                    return HTTPStatus.OK, exposition(await self._take_sample())
        return HTTPStatus.NOT_FOUND, b"Ask for /metrics or /healthz.\n"


def _response(request: h11.Request, status: HTTPStatus, body: bytes) -> list[h11.Event]:
    fields = {
        "content-type": CONTENT_TYPE,
        "content-length": str(len(body)),
        "allow": "GET, HEAD",
        "connection": "close",
    }
    head = h11.Response(status_code=status, reason=status.phrase, headers=list(fields.items()))
    return [head, *([] if request.method == b"HEAD" else [h11.Data(body)]), h11.EndOfMessage()]


def exposition(sample: Sample | None, others: Sequence[Metric] = ()) -> bytes:
    """The metrics in Prometheus's text format. `sample` is None while the run starts."""
    return generate_latest(_Collector(sample, others))


@attrs.frozen
class _Collector:
    """Presents one sample to prometheus_client."""

    sample: Sample | None
    others: Sequence[Metric]

    def collect(self) -> Iterator[Metric]:
        info = Gauge("trawl_info", "The version of trawl.", labels=["version"])
        info.add_metric([VERSION], 1)
        yield info
        yield from self.others
        if self.sample is not None:
            yield from _run_metrics(self.sample)
            if self.sample.pool is not None:
                yield from _pool_metrics(self.sample.pool)


def _run_metrics(run: Sample) -> Iterator[Metric]:
    urls = Counter("trawl_urls", "URLs that are done.", labels=["backend", "outcome", "reason"])
    for ending in run.endings:
        urls.add_metric([ending.backend or "", ending.outcome, ending.reason or ""], ending.count)
    yield urls
    bounds, counts = map(floatToGoString, LATENCY_BOUNDS), itertools.accumulate(run.latency)
    yield Histogram(
        "trawl_fetch_seconds",
        "Duration of an attempt, excluding waits for a session or a host's rate limit.",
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
    yield Gauge("trawl_in_flight_urls", "URLs that this worker is working on.", run.in_flight)
    yield Gauge("trawl_concurrency", "URLs that this worker can fetch at once.", run.concurrency)
    yield Counter("trawl_cpu_seconds", "CPU time of trawl and browsers.", run.usage.cpu_seconds)
    yield Gauge("trawl_cpu_cores", "Cores that this worker may use.", run.usage.cores)
    memory = run.usage.memory + run.usage.shared_memory
    yield Gauge("trawl_memory_bytes", "Memory of trawl and browsers.", memory)


def _pool_metrics(pool: PoolStatistics) -> Iterator[Metric]:
    yield Gauge("trawl_sessions_ceiling", "The most sessions that may be open.", pool.ceiling)
    yield Gauge("trawl_sessions_open", "Sessions that are open.", pool.live)
    yield Gauge("trawl_sessions_in_use", "Sessions that are leased.", pool.in_use)
    yield Gauge("trawl_session_waiters", "Pages that wait for a session.", pool.waiting)
    yield Counter("trawl_session_wait_seconds", "Time waited for sessions.", pool.wait_seconds)
    yield Counter("trawl_sessions_created", "Sessions that were opened.", pool.created)
    recycled = Counter("trawl_sessions_recycled", "Sessions that were retired.", labels=["reason"])
    for reason, count in {**_RECYCLED, **pool.recycled}.items():
        recycled.add_metric([reason], count)
    yield recycled
