"""Looking at a kept job, also while it runs."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from trawl._api import jobs
from trawl._api.writing import Outputs, Show, Written
from trawl._model.statistics import JobStatistics


@attrs.frozen
class Status:
    statistics: JobStatistics
    retryable: int
    running: bool


async def status(path: Path) -> Status:
    async with jobs.open_kept(path) as job:
        return Status(await job.statistics(), await job.count_retryable(), await job.is_running())


async def export(path: Path, options: Mapping[str, object], show: Show | None = None) -> Written:
    """Write the records that the job has now."""
    async with jobs.open_kept(path) as job:
        crawled_with = await job.get("settings") or {}
        if not options.get("files"):
            crawled_with |= {"screenshot": False, "pdf": False}
        outputs = Outputs({**crawled_with, **options})
        outputs.refuse_clashes((), path)
        await outputs.refuse_to_overwrite()
        await outputs.export(job, show)
    return outputs.written
