"""Writing a kept job's records, with no crawl."""

from trawl._api import jobs
from trawl._api.outputs import Outputs, Written
from trawl._config.option import options_of
from trawl._config.settings import ContentSettings, OutputSettings
from trawl._model.location import JobLocation
from trawl._outputs.live import Show


async def export_job(
    location: JobLocation, settings: OutputSettings, show: Show | None = None
) -> Written:
    """Write the records that a kept job has now."""
    async with jobs.open_kept(location) as job:
        used = {name for name, value in (await jobs.stored_options(job)).items() if value}
        used -= options_of(ContentSettings).keys()  # an export narrows pages by its own flags
        jobs.check_is_compared(settings, is_compared=bool(used & {"recrawl", "changed_since"}))
        outputs = Outputs(settings, used if settings.files else used - {"screenshot", "pdf"})
        outputs.refuse_clashes((), location)
        async with outputs.reserve():
            await outputs.export(job, show)
    return outputs.written
