"""Keeping as many workers on a job as it can use."""

import importlib.util
import logging
import math
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import attrs
import trio

from trawl._api import jobs
from trawl._fleet.scaling import FleetSettings, Scaler, WorkerSize, size_of
from trawl._model.errors import ConfigError
from trawl._model.location import SharedJobLocation, job_location
from trawl._store.job import Job

if TYPE_CHECKING:
    from trawl._fleet.cluster import ActorPool

INTERVAL = 2.0
# A worker that could not run is not replaced for this long, since its node may be at fault.
REPLACE_DELAY = 60.0
STOPPED = 130  # the exit status of a worker that someone else has drained

logger = logging.getLogger("trawl")


@attrs.frozen
class FleetState:
    usable_sessions: int = attrs.field(eq=False)  # changes too often to report
    working: int
    waiting: int  # for a node


class Fleet:
    """Keeps as many workers on a job as its queue can use, and replaces those that end."""

    def __init__(self, job: Job, actors: "ActorPool", scaler: Scaler, size: WorkerSize) -> None:
        self.job = job
        self.size = size
        self.is_complete = False
        self._actors = actors
        self._scaler = scaler
        self._failed_at: list[float] = []
        self._adjusted_at = -math.inf
        self._scaling = trio.CancelScope()

    def stop(self) -> None:
        self._scaling.cancel()

    async def run(self, show: Callable[[FleetState], None]) -> None:
        """Until the job is done or `stop` is called, and the workers have drained."""
        self.job.transactions.reconnect_timeout = math.inf  # outlast any outage
        shown = None
        with self._scaling:
            while usable := await self.job.usable_sessions():
                if (state := self._adjust(usable)) != shown:
                    show(shown := state)
                await trio.sleep(INTERVAL)
            self.is_complete = True
        self._actors.resize(0)
        while len(self._actors):
            await trio.sleep(0.1)
            self._actors.poll()

    def _adjust(self, usable: int) -> FleetState:
        now, actors = trio.current_time(), self._actors
        exits = actors.poll()
        if any(ended.status == STOPPED for ended in exits):
            logger.warning("A worker has left before the job is done, and is replaced.")
        failures = [ended.last_line for ended in exits if ended.status not in (0, STOPPED)]
        if self.job.transactions.unavailable_at > self._adjusted_at:
            failures = []  # the database was down, which is why they failed
        self._adjusted_at = now
        if failures and not len(actors):
            raise ConfigError(f"No worker can run. The last one said: {failures[-1]}")
        for line in dict.fromkeys(failures):
            logger.warning("A worker could not run, and is replaced in a minute: %s", line)
        self._failed_at = [at for at in self._failed_at if now - at < REPLACE_DELAY]
        self._failed_at += [now] * len(failures)
        wanted = max(1, self._scaler.decide(usable, now) - len(self._failed_at))
        actors.resize(wanted)
        return FleetState(usable, wanted - actors.waiting, actors.waiting)


@asynccontextmanager
async def open_fleet(
    name: str, trial: str | None, settings: FleetSettings, figures: Mapping[str, object]
) -> AsyncIterator[Fleet]:
    """A worker is sized by the pages of the job `trial`, and by `figures`, which override it."""
    from trawl._api import plans  # it loads the browser's modules, which a crawl may not need

    _check_locations(name, trial)
    if settings.workers is None:
        raise ConfigError("Say how many workers the fleet may have, such as --workers 1:20.")
    if importlib.util.find_spec("ray") is None:
        raise ConfigError("A fleet needs ray; install it with `pip install 'trawl[ray,postgres]'`.")
    measured = None if trial is None else await plans.measure_kept(trial)
    sessions = settings.concurrency
    size = size_of(sessions, plans.propose(measured, {**figures, "sessions": sessions}).inputs)
    async with jobs.open_kept(name) as job:
        from trawl._fleet.cluster import ActorPool, join_cluster

        with join_cluster(settings.address):
            actors = ActorPool([name, "--concurrency", str(sessions)], size)
            yield Fleet(job, actors, Scaler(settings.workers, sessions), size)


def _check_locations(name: str, trial: str | None) -> None:
    if not isinstance(job_location(name), SharedJobLocation):
        raise ConfigError(
            "A fleet works on a job in PostgreSQL, and not on a file. Make one with "
            "`trawl crawl … --job postgresql://user@host/database#name --submit`."
        )
    for text in filter(None, (name, trial)):
        if isinstance(location := job_location(text), SharedJobLocation) and str(location) != text:
            raise ConfigError(
                "Ray keeps the command line of whoever joins it, so take the password out of the "
                "job's URL. Put it in PGPASSWORD or ~/.pgpass, here and on every node."
            )
