"""Looking at a kept job, also while it runs."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from trawl._api import jobs
from trawl._api.runs import Show, write
from trawl._model.errors import SetupError
from trawl._model.option import pick
from trawl._model.settings import OutputSettings
from trawl._model.statistics import JobStatistics
from trawl._outputs.target import Target
from trawl._store import sqlite


@attrs.frozen
class Status:
    statistics: JobStatistics
    retryable: int
    running: bool


async def status(path: Path) -> Status:
    async with jobs.open_kept(path) as job:
        return Status(await job.statistics(), await job.count_retryable(), sqlite.has_writer(path))


async def export(path: Path, options: Mapping[str, object], show: Show | None = None) -> int:
    """Write the records that the job has now. Returns how many there were."""
    target = Target.of(pick(OutputSettings, options))
    async with jobs.open_kept(path) as job:
        if target.file is not None and target.file.resolve() == path.resolve():
            raise SetupError(f"{path} is the job itself; name another output.")
        target.refuse_to_overwrite()
        after, left = 0, (total := (await job.statistics()).done)
        with target.explained(), target.open() as sink:
            while left and (taken := (await job.results(after))[:left]):
                await write(target, show or sink.write, [result for _, result in taken])
                after, left = taken[-1][0], left - len(taken)
    return total - left
