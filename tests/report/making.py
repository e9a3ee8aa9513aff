"""Samples and jobs that no crawl has to make."""

import time
from datetime import UTC, datetime

import pytest

from trawl import Outcome, Result
from trawl._model.statistics import LATENCY_BOUNDS, Ending, Sample, Usage
from trawl._model.task import Batch, ClaimRequest, Finished, Task

on_both_databases = pytest.mark.parametrize("place", ["sqlite", "postgresql"], indirect=True)


def sample(worker="box:1:aa", *, elapsed=10.0, done=0, **fields):
    defaults = {
        "at": time.time(),
        "is_last": False,
        "endings": (Ending("local", Outcome.OK, None, done),),
        "latency": tuple(done * (bound == 1) for bound in LATENCY_BOUNDS),
        "fetch_seconds": 0.8 * done,
        "retries": 0,
        "crashes": 0,
        "pending": 0,
        "in_flight": 3,
        "concurrency": 8,
        "pool": None,
        "billed_calls": 0,
        "free_calls": 0,
        "usage": Usage(cores=2, cpu_seconds=0.1 * done, memory=2**29),
    }
    return Sample(worker=worker, elapsed=elapsed, **defaults | fields)


async def record(job, endings):
    """Give the job a record for each URL, with the fields that it maps to."""
    everything = ClaimRequest(len(endings), len(endings), 0, ())
    supply = await job.commit_and_claim(Batch(added=[Task(url) for url in endings]), everything)
    finished = [
        Finished(c, Result(url=c.task.url, fetched_at=datetime.now(UTC), **endings[c.task.url]))
        for c in supply.claims
    ]
    assert len(finished) == len(endings)
    await job.commit_and_claim(Batch(finished=finished), ClaimRequest(0, 1, 0, ()))
