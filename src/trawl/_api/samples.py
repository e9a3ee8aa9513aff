"""Sampling a running engine into its job."""

import math
import os
import secrets
import socket
import time

import trio

from trawl._browser.process.resources import measure_usage
from trawl._engine.engine import Engine
from trawl._model.statistics import Sample
from trawl._store.job import Job

SHORTEST_INTERVAL = 1.0
LONGEST_INTERVAL = 10.0


class Sampler:
    def __init__(self, engine: Engine, job: Job) -> None:
        self._engine = engine
        self._job = job
        self._worker = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"

    async def take(self, *, is_last: bool = False) -> Sample:
        usage = await trio.to_thread.run_sync(measure_usage)
        crawl, counters = self._engine.statistics(), self._engine.counters
        return Sample(
            worker=self._worker,
            at=time.time(),
            elapsed=crawl.elapsed,
            is_last=is_last,
            endings=counters.endings,
            latency=tuple(counters.latency),
            fetch_seconds=counters.fetch_seconds,
            retries=counters.retries,
            crashes=counters.crashes,
            pending=crawl.pending,
            in_flight=crawl.in_flight,
            concurrency=self._engine.concurrency,
            pool=crawl.renderer.pool,
            billed_calls=crawl.renderer.billed_calls,
            free_calls=crawl.renderer.free_calls,
            usage=usage,
        )

    async def keep_sampling(self) -> None:
        while self._engine.ended_at is None:
            seen = self._engine.committed
            await self._job.add_sample(sample := await self.take())
            await trio.sleep(min(max(SHORTEST_INTERVAL, sample.elapsed / 100), LONGEST_INTERVAL))
            # In a shared job, samples are a worker's signs of life.
            if (
                self._engine.coordinator.poll_interval == math.inf
                and self._engine.committed == seen
            ):
                await self._engine.changed.wait()  # an idle crawl writes nothing

    async def sign_off(self) -> None:
        await self._job.add_sample(await self.take(is_last=True))
