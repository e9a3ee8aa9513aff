"""`trawl report` and `trawl status` on a job of a million records, made up without a crawl."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trio

from tests.report.making import record, sample
from trawl import Outcome, Reason
from trawl._store.job import open_job

REASONS = (Reason.TIMEOUT, Reason.CONNECT, Reason.HTTP_STATUS, Reason.DNS)
WORKERS, HOSTS, BATCH = 100, 1000, 5000


async def make_job(path, pages, failing):
    def ending():
        if random.random() >= failing:
            return {"outcome": Outcome.OK}
        return {"outcome": Outcome.FAILED, "reason": random.choice(REASONS), "error": "It failed."}

    async with open_job(path, write=True) as job:
        for first in range(0, pages, BATCH):
            urls = (f"http://h{n % HOSTS}.test/{n}" for n in range(first, first + BATCH))
            await record(job, {url: ending() for url in urls})
        for worker in range(WORKERS):
            for second in range(1, 501, 2):
                done = pages // WORKERS * second // 499
                await job.add_sample(sample(str(worker), elapsed=float(second), done=done))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=1_000_000)
    parser.add_argument("--failing", type=float, default=0.2)
    given = parser.parse_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "large.trawl")
        trio.run(make_job, job, given.pages, given.failing)
        for command in (["status", job], ["report", job, "-o", "-"]):
            began = time.monotonic()
            shown = subprocess.check_output([sys.executable, "-m", "trawl", *command])
            print(f"{command[0]}: {time.monotonic() - began:.1f} s, {len(shown) / 1000:.0f} kB")


if __name__ == "__main__":
    main()
