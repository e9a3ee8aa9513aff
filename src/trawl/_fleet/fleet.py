"""Keeping as many workers on a job as it can use."""

import importlib.util
import logging
import math
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import attrs
import trio

from trawl._api import jobs, plans
from trawl._config.option import pick
from trawl._fleet.scaling import Scaler
from trawl._fleet.settings import PAGE_FIGURES, FleetSettings
from trawl._fleet.sizing import Size, size_of
from trawl._model.errors import SetupError
from trawl._model.location import SharedJobLocation, job_location
from trawl._store.job import Job

if TYPE_CHECKING:
    from trawl._fleet.crew import Crew

INTERVAL = 2.0
# A worker that could not run leaves its place empty for this long, since its node may be at fault.
REST = 60.0
STOPPED = 130  # the exit status of a worker that someone else has drained

logger = logging.getLogger("trawl")


@attrs.frozen
class Roll:
    usable_sessions: int = attrs.field(eq=False)  # it changes all the time
    working: int
    waiting: int  # for a node


class Fleet:
    def __init__(self, job: Job, crew: "Crew", scaler: Scaler, size: Size) -> None:
        self.job = job
        self.size = size
        self.is_complete = False
        self._crew = crew
        self._scaler = scaler
        self._failed_at: list[float] = []
        self._adjusted_at = -math.inf
        self._scaling = trio.CancelScope()

    def stop(self) -> None:
        self._scaling.cancel()

    async def run(self, show: Callable[[Roll], None]) -> None:
        """Until the job is done or `stop` is called, and the workers have drained."""
        self.job.transactions.reconnect_timeout = math.inf  # for a database that is away
        shown = None
        with self._scaling:
            while usable := await self.job.usable_sessions():
                if (roll := self._adjust(usable)) != shown:
                    show(shown := roll)
                await trio.sleep(INTERVAL)
            self.is_complete = True
        self._crew.resize(0)
        while len(self._crew):
            await trio.sleep(0.1)
            self._crew.call_roll()

    def _adjust(self, usable: int) -> Roll:
        now, crew = trio.current_time(), self._crew
        exits = crew.call_roll()
        if any(ended.status == STOPPED for ended in exits):
            logger.warning("A worker has left before the job is done, and is replaced.")
        failures = [ended.last_words for ended in exits if ended.status not in (0, STOPPED)]
        if self.job.transactions.missed_at > self._adjusted_at:
            failures = []  # they will have given up on the database, which is back
        self._adjusted_at = now
        if failures and not len(crew):
            raise SetupError(f"No worker can run. The last one said: {failures[-1]}")
        for words in dict.fromkeys(failures):
            logger.warning("A worker could not run, and is replaced in a minute: %s", words)
        self._failed_at = [at for at in self._failed_at if now - at < REST] + [now] * len(failures)
        wanted = max(1, self._scaler.decide(usable, now) - len(self._failed_at))
        crew.resize(wanted)
        return Roll(usable, wanted - crew.waiting, crew.waiting)


@asynccontextmanager
async def open_fleet(
    name: str, trial: str | None, options: Mapping[str, object]
) -> AsyncIterator[Fleet]:
    """`trial` is a job whose pages tell how large a worker must be."""
    settings = pick(FleetSettings, options)
    _check_places(name, trial)
    if settings.workers is None:
        raise SetupError("Say how many workers the fleet may have, such as --workers 1:20.")
    if importlib.util.find_spec("ray") is None:
        raise SetupError("A fleet needs ray; install it with `pip install 'trawl[ray,postgres]'`.")
    given = {figure: options[figure] for figure in PAGE_FIGURES if figure in options}
    measured = None if trial is None else await _measure(trial)
    sessions = settings.concurrency
    size = size_of(sessions, plans.propose(measured, given | {"sessions": sessions}).inputs)
    async with jobs.open_kept(name) as job:
        from trawl._fleet.crew import Crew, in_cluster

        with in_cluster(settings.address):
            crew = Crew([name, "--concurrency", str(sessions)], size)
            yield Fleet(job, crew, Scaler(settings.workers, sessions), size)


def _check_places(name: str, trial: str | None) -> None:
    if not isinstance(job_location(name), SharedJobLocation):
        raise SetupError(
            "A fleet works on a job in PostgreSQL, and not on a file. Make one with "
            "`trawl crawl … --job postgresql://user@host/database#name --submit`."
        )
    for text in filter(None, (name, trial)):
        if isinstance(place := job_location(text), SharedJobLocation) and str(place) != text:
            raise SetupError(
                "Ray keeps the command line of whoever joins it, so take the password out of the "
                "job's URL. Put it in PGPASSWORD or ~/.pgpass, here and on every node."
            )


async def _measure(trial: str) -> plans.Measurement:
    async with jobs.open_kept(trial) as job:
        if (measured := await plans.measure_job(job)) is None:
            raise SetupError(f"{job.name} has no good page to measure; give --from another job.")
        return measured
