"""Queueing work in a shared job, for workers to do."""

from collections.abc import Collection, Mapping, Sequence

import attrs
import trio

from trawl._api import jobs
from trawl._api.feeds import feed_iterable, feed_shared_list
from trawl._api.renderers import check_backend_name
from trawl._api.wiring import Wiring
from trawl._config import settings
from trawl._config.option import flag_of, options_of, pick
from trawl._engine.coordination import coordinator_for
from trawl._engine.tasks import TaskFactory
from trawl._inputs import check_sources, read_sources
from trawl._model.errors import Reason, SetupError
from trawl._model.location import SharedJobLocation
from trawl._model.task import Batch, Caps, ClaimRequest, Task
from trawl._store import locks
from trawl._store.job import Job


@attrs.frozen
class Submitted:
    job: str  # as it may be shown
    queued: int
    duplicates: int
    pending: int
    left_to_workers: list[str]  # flags that were given, and are each worker's own


class _Queuer:
    def __init__(self, job: Job, crawl: settings.CrawlSettings, task_factory: TaskFactory) -> None:
        self.task_factory = task_factory
        self.listed = self.queued = 0
        self._job = job
        self._caps = Caps(crawl.max_pages, crawl.max_pages_per_host)
        self._lock = trio.StrictFIFOLock()

    async def feed(self, tasks: Sequence[Task], *, lazily: bool) -> None:
        async with self._lock:
            if tasks:
                batch = Batch(added=list(tasks), caps=self._caps)
                supply = await self._job.commit_and_claim(batch, ClaimRequest(0, 0, 0))
                self.listed += len(tasks)
                self.queued += supply.receipt.added

    async def until_queued(self) -> None:
        await trio.lowlevel.checkpoint()


async def submit(
    sources: Sequence[str],
    options: Mapping[str, object],
    *,
    retry: Collection[Reason] | None = None,
) -> Submitted:
    """Store the settings, and queue the URLs or, with `retry`, those that may go better."""
    _refuse_what_cannot_be_submitted(options)
    wiring = Wiring(options)
    place = wiring.settings.job
    if not isinstance(place, SharedJobLocation):
        raise SetupError("--submit needs a shared job; add --job postgresql://host/database#name.")
    if not sources and retry is None and not wiring.brings_urls:
        raise SetupError("There is nothing to submit; name a file of URLs, a URL, or - for stdin.")
    reading = pick(settings.InputSettings, options)
    check_sources(sources, reading)
    if wiring.settings.changed_since is not None:
        async with jobs.open_kept(wiring.settings.changed_since):
            pass  # or it is every worker that finds it missing
    async with jobs.open_for_crawl(place) as job, coordinator_for(job).announce(locks.FEED):
        await wiring.remember(job, pick(settings.CommandSettings, options), submitting=True)
        queuer = _Queuer(job, wiring.settings, wiring.task_factory)
        again = 0 if retry is None else await wiring.retry(job, retry, ())
        await feed_iterable(wiring.start_urls, queuer)
        queuer.task_factory.refuses_secrets = True
        if sources:
            await feed_shared_list(job, read_sources(sources, reading), queuer)
        return Submitted(
            job.name,
            queuer.queued + again,
            queuer.listed - queuer.queued if retry is None else 0,
            (await job.statistics()).pending,
            [flag_of(name) for name in settings.OF_EACH_WORKER if name in options],
        )


def _refuse_what_cannot_be_submitted(options: Mapping[str, object]) -> None:
    for name, option in options_of(*settings.EVERY_GROUP).items():
        if not options.get(name):
            continue
        flag = flag_of(name)
        if option.secret:
            raise SetupError(
                f"{flag} may hold a secret, which a job does not store. Drop it, and give it to "
                f"each worker, as a flag or as TRAWL_{name.upper()}."
            )
        if name in options_of(settings.OutputSettings):
            raise SetupError(
                f"--submit writes no output. Drop {flag}, and give it to `trawl export`."
            )
        if name == "backend":
            check_backend_name(options[name])
        if name == "replay":
            raise SetupError("--replay fetches nothing, and needs no workers; drop --submit.")
