"""Opening jobs, and holding a run to the settings that its job began with."""

import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

import attrs
import msgspec

from trawl._browser.process.scratch import open_scratch
from trawl._config.option import changed, flag_of, options_of
from trawl._config.settings import OF_EACH_WORKER, CommandSettings, CrawlSettings, RendererSettings
from trawl._model.errors import SetupError
from trawl._model.location import JobLocation, job_location
from trawl._model.parsing import convert
from trawl._store.job import Job, open_job

_OPTIONS = options_of(RendererSettings, CrawlSettings)
_NO_FILE = re.compile(r"[\w.-]+(?<!\.py)")
_WITHHELD = ("header", "storage_state", "proxy")  # secrets that a job must not go on without
_CAPS = ("max_pages", "max_pages_per_host")
_FIXED_CAPS = (
    " A cap is fixed, since links beyond it are not kept. `trawl retry JOB`, with no cap, fetches "
    "the listed URLs that it skipped. To crawl in parts, use --max-time."
)


@asynccontextmanager
async def open_for_crawl(place: JobLocation | None) -> AsyncIterator[Job]:
    if place is not None:
        async with open_job(place, write=True) as job:
            yield job
        return
    with open_scratch("job") as folder:
        async with open_job(folder / "job.trawl", write=True) as job:
            yield job


def open_kept(where: str | JobLocation, *, write: bool = False) -> AbstractAsyncContextManager[Job]:
    place = convert(job_location, where, "JOB")
    if isinstance(place, Path) and not os.path.exists(place):  # noqa: PTH110  (it can raise)
        raise SetupError(
            f"There is no job at {place}. A crawl keeps its job if it is given --job, or if "
            "it has something left to resume or retry."
        )
    return open_job(place, write=write, create=False)


def storable(*settings: attrs.AttrsInstance) -> dict[str, object]:
    """The values that differ from their defaults, without the secrets."""
    return {
        name: msgspec.to_builtins(value, enc_hook=str)
        for group in settings
        for name, value in changed(group).items()
        if not options_of(type(group))[name].secret
    }


async def stored_options(job: Job) -> dict[str, object]:
    """The options with which a job last ran, and which hold for another run."""
    stored = await job.get("settings") or {}
    known = options_of(RendererSettings, CrawlSettings, CommandSettings).keys() - {"max_time"}
    if unknown := stored.keys() - known - {"max_time", "withheld"}:
        raise SetupError(
            f"The job {job.name} has the setting {min(unknown)}, which this trawl does not know. "
            "Upgrade trawl."
        )
    options = {name: value for name, value in stored.items() if name in known}
    return (_shareable(options) if job.path is None else options) | {"job": job.place}


def _shareable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Applied on reading too: whoever can write to the database must not choose what is run."""
    kept = {name: value for name, value in options.items() if name not in OF_EACH_WORKER}
    installed = [name for name in kept.pop("plugin", ()) if _NO_FILE.fullmatch(name)]
    return kept | ({"plugin": installed} if installed else {})


def with_own(stored: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, object]:
    """A worker's plugin files come on top of the installed plugins that its job names."""
    plugins = dict.fromkeys([*stored.get("plugin", ()), *own.get("plugin", ())])
    return {**stored, **own} | ({"plugin": list(plugins)} if plugins else {})


async def check_plugin_names(job: Job, names: list[str]) -> None:
    wanted = await job.get("plugins")
    if missing := sorted({*wanted} - {*names}):
        raise SetupError(
            f"The job {job.name} needs the plugin {missing[0]}. A job names no code to run, so "
            "give its file with -p."
        )
    if extra := sorted({*names} - {*wanted}):
        raise SetupError(f"The job {job.name} does not use the plugin {extra[0]}; drop its -p.")


async def remember_settings(
    job: Job,
    plugins: list[str],
    crawl: CrawlSettings,
    renderer: RendererSettings | None,
    *others: attrs.AttrsInstance,
    submitting: bool = False,
) -> None:
    """Store a run's settings, unless they would change what the job's records mean."""
    now = storable(crawl, *filter(None, [renderer]), *others)
    given = changed(crawl) | (changed(renderer) if renderer else {})
    now["withheld"] = withheld = [name for name in _WITHHELD if name in given]
    now.pop("job", None)
    now = _shareable(now) if job.path is None else now
    before = await job.get("settings")
    if submitting and before is not None:  # it fetches nothing, and so needs no secret
        now["withheld"] = withheld = before["withheld"]
    counts = await job.statistics()
    # Until a job has a record, any setting may be corrected. But a secret must not be forgotten.
    forgets = before is not None and counts.pending and {*before["withheld"]} - {*withheld}
    if before is not None and (counts.done or forgets):
        # Of a renderer that the caller opened, we know nothing.
        known = _OPTIONS if renderer else options_of(CrawlSettings)
        if differences := _differences(before, now, [n for n in known if known[n].shapes_records]):
            why = _FIXED_CAPS if any(before.get(n) != now.get(n) for n in _CAPS) else ""
            raise SetupError(
                f"The job {job.name} was started with other settings: {'; '.join(differences)}. "
                f"Give the same ones, or remove the job to start again.{why}"
            )
        if (ran := await job.get("plugins")) != plugins:
            raise SetupError(
                f"The job {job.name} was started with other plugins ({', '.join(ran) or 'none'}). "
                "Give the same ones, or run these over its pages with --replay."
            )
    await job.set("plugins", plugins)
    await job.set("per_host", crawl.per_host)  # these two are for the view `demand`
    await job.set("delay", crawl.delay)
    await job.set("settings", now)


def _differences(before: Mapping[str, Any], now: Mapping[str, Any], names: list[str]) -> list[str]:
    def shown(value: object) -> str:
        value = list(value) if isinstance(value, tuple) else value
        return "not set" if value is None else "set" if value is True else repr(value)

    found = [
        f"{flag_of(name)} was {shown(before.get(name))} and is now {shown(now.get(name))}"
        for name in names
        if msgspec.json.encode(before.get(name)) != msgspec.json.encode(now.get(name))
    ]
    lacking = (name for name in before["withheld"] if name not in now["withheld"])
    return found + [f"{flag_of(name)} was set, and a job does not store it" for name in lacking]
