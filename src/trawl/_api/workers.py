"""Working on a kept job with its own settings, and writing no output."""

from collections.abc import Mapping

import trio

from trawl._api import jobs
from trawl._api.outputs import Show
from trawl._api.runs import Run
from trawl._api.wiring import Wiring
from trawl._config.option import flag_of, options_of
from trawl._config.settings import CrawlSettings, RendererSettings
from trawl._model.errors import SetupError
from trawl._model.location import JobLocation, job_location
from trawl._model.parsing import convert
from trawl._model.renderer import Renderer
from trawl._store import bodies
from trawl._store.job import Job


class Worker(Run):
    """One of a job's workers: `await Worker(url).perform()` returns when the job is done.

    `options` are the worker's own, such as `concurrency`. A `renderer` takes the place of the
    job's backend. After `stop`, `perform` returns early, and `is_complete` is false.
    """

    def __init__(
        self,
        job: str | JobLocation,
        options: Mapping[str, object] | None = None,
        *,
        renderer: Renderer | None = None,
    ) -> None:
        self._place = convert(job_location, job, "JOB")
        self._own = dict(options or {})
        self._renderer = renderer
        # Like a retry, it lists nothing. Its real settings are known once the job is open.
        super().__init__((), {"job": self._place}, retry=())
        self.resumed = True

    def has_too_many_failures(self) -> bool:
        """Failures are the job's. A worker that left with 1 for them would be started again."""
        return False

    async def perform(self, show: Show | None = None) -> None:
        async with jobs.open_kept(self._place, write=True) as job:
            self._wiring = wiring = Wiring(await self._options_for(job), renderer=self._renderer)
            self.settings = wiring.settings
            await jobs.check_plugin_names(job, wiring.plugin_names)
            if wiring.settings.bodies is not None:
                await trio.to_thread.run_sync(
                    bodies.check, wiring.settings.bodies, abandon_on_cancel=True
                )
            async with (
                wiring.open_parts(job, joining=True) as parts,
                wiring.open_engine(parts, None) as engine,
            ):
                self._engine = engine
                await engine.changed.until(lambda: engine.ended_at is not None)
            self.is_complete = engine.is_complete
            self.retryable = await job.count_retryable() if self.is_complete else 0

    async def _options_for(self, job: Job) -> dict[str, object]:
        stored = await job.get("settings")
        if stored is None:
            raise SetupError(
                f"Nothing has been submitted to the job {job.name} yet; do that first."
            )
        if "replay" in stored:
            raise SetupError(f"The job {job.name} is a replay; resume it with `trawl crawl`.")
        for name in stored["withheld"]:
            if not self._own.get(name):
                raise SetupError(
                    f"The job {job.name} was started with {flag_of(name)}, which a job does not "
                    "store. Give it to this worker too."
                )
        options = jobs.with_own(await jobs.stored_options(job), self._own)
        if self._renderer is not None:
            of_the_backend = options_of(RendererSettings).keys() - options_of(CrawlSettings).keys()
            return {name: value for name, value in options.items() if name not in of_the_backend}
        return options
