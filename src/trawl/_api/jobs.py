"""Opening jobs, and the settings that a job stores so that later runs agree with it."""

import math
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

import attrs
import msgspec

from trawl._browser.process.scratch import open_scratch
from trawl._config.option import changed, flag_of, options_of
from trawl._config.settings import (
    PER_WORKER,
    CommandSettings,
    Config,
    ContentSettings,
    CrawlSettings,
    OutputSettings,
    RendererSettings,
)
from trawl._model.errors import ConfigError, StorageError
from trawl._model.location import JobLocation, SharedJobLocation, job_location
from trawl._model.parsing import convert
from trawl._store import caps, passes
from trawl._store.job import Job, open_job

_PATHS = ("output", "items", "files")
_INSTALLED_NAME = re.compile(r"[\w.-]+(?<!\.py)")
_WITHHELD = ("header", "storage_state", "proxy")  # not stored, but every later run needs them
_CAPS = ("max_pages", "max_pages_per_host", "depth")


@asynccontextmanager
async def open_for_crawl(location: JobLocation | None) -> AsyncIterator[Job]:
    if location is not None:
        async with open_job(location, write=True) as job:
            yield job
        return
    with open_scratch("job") as folder:
        async with open_job(folder / "job.trawl", write=True) as job:
            job.is_temporary = True
            yield job


def open_kept(where: str | JobLocation, *, write: bool = False) -> AbstractAsyncContextManager[Job]:
    location = convert(job_location, where, "JOB")
    if isinstance(location, Path) and not os.path.exists(location):  # noqa: PTH110  (it can raise)
        raise ConfigError(
            f"There is no job at {location}. A crawl keeps its job if it is given --job, or if "
            "it has something left to resume or retry."
        )
    return open_job(location, write=write, create=False)


def _storable(*settings: attrs.AttrsInstance) -> dict[str, object]:
    """The values that differ from their defaults, without the secrets."""
    return {
        name: msgspec.to_builtins(value, enc_hook=str)
        for group in settings
        for name, value in changed(group).items()
        if not options_of(type(group))[name].secret
    }


async def stored_options(job: Job) -> dict[str, object]:
    """The options with which a job last ran, except those that hold for one run only."""
    stored = await job.get("settings") or {}
    known = options_of(RendererSettings, CrawlSettings, CommandSettings).keys() - {"max_time"}
    if unknown := stored.keys() - known - {"max_time", "withheld"}:
        raise StorageError(
            f"The job {job.name} has the setting {min(unknown)}, which this trawl does not know. "
            "Upgrade trawl."
        )
    options = {name: value for name, value in stored.items() if name in known and value is not None}
    return (_shareable(options) if isinstance(job.location, SharedJobLocation) else options) | {
        "job": job.location
    }


async def retry_config(where: str, own: Config) -> Config:
    """A kept job's settings and outputs, overridden by the command's own."""
    async with open_kept(where) as job:
        stored = await stored_options(job)
        if own.output.output is None:
            stored |= await _stored_outputs(job)
    if isinstance(job.location, SharedJobLocation):
        return Config.parse(_merge_plugins(stored, own.given))
    return Config.parse({**stored, **own.given})


async def worker_config(where: str | JobLocation, own: Config) -> Config:
    """A job's settings, together with the worker's own."""
    async with open_kept(where) as job:
        stored = await job.get("settings")
        if stored is None:
            raise ConfigError(
                f"Nothing has been submitted to the job {job.name} yet; do that first."
            )
        if "replay" in stored:
            raise ConfigError(f"The job {job.name} is a replay; resume it with `trawl crawl`.")
        if missing := [name for name in stored["withheld"] if name not in own.changed]:
            raise ConfigError(
                f"The job {job.name} was started with {flag_of(missing[0])}, which a job does not "
                "store. Give it to this worker too."
            )
        return Config.parse(_merge_plugins(await stored_options(job), own.given))


def _shareable(options: Mapping[str, Any]) -> dict[str, Any]:
    """What a shared job may hold. Applied on reading too, so that a database names no code."""
    kept = {name: value for name, value in options.items() if name not in PER_WORKER}
    installed = [name for name in kept.pop("plugin", ()) if _INSTALLED_NAME.fullmatch(name)]
    return kept | ({"plugin": installed} if installed else {})


def _merge_plugins(stored: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, object]:
    """`own` overrides `stored`, but its plugin files add to the job's installed plugins."""
    plugins = dict.fromkeys([*stored.get("plugin", ()), *own.get("plugin", ())])
    return {**stored, **own} | ({"plugin": list(plugins)} if plugins else {})


async def check_plugin_names(job: Job, names: list[str]) -> None:
    wanted = await job.get("plugins")
    if missing := sorted({*wanted} - {*names}):
        raise ConfigError(
            f"The job {job.name} needs the plugin {missing[0]}. A job stores no code to run, so "
            "give its file with -p."
        )
    if extra := sorted({*names} - {*wanted}):
        raise ConfigError(f"The job {job.name} does not use the plugin {extra[0]}; drop its -p.")


async def store_settings(
    job: Job,
    plugins: list[str],
    crawl: CrawlSettings,
    renderer: RendererSettings | None,
    command: CommandSettings,
    submitting: bool,
) -> None:
    """Store a run's settings, unless they would change what the job's records mean."""
    now = _storable(crawl, *filter(None, [renderer]), command)
    given = changed(crawl) | (changed(renderer) if renderer else {})
    now["withheld"] = withheld = [name for name in _WITHHELD if name in given]
    now.pop("job", None)
    now = _shareable(now) if isinstance(job.location, SharedJobLocation) else now
    before, counts = await job.get("settings"), await job.statistics()
    if counts.pass_number:  # the job goes on comparing, with or without the flag
        now["recrawl"] = True
    is_compared = bool(now.keys() & {"recrawl", "changed_since"})
    check_is_compared(crawl, is_compared=is_compared)
    for name in options_of(ContentSettings):  # `store_outputs` has them for the outputs
        if name == "changed_only" or not is_compared:
            now.pop(name, None)
    if submitting and before is not None:  # it fetches nothing, and so needs no secret
        now["withheld"] = withheld = before["withheld"]
    # Until a job has a record, any setting may be corrected. But a secret may not be dropped.
    drops_secret = before is not None and counts.pending and {*before["withheld"]} - {*withheld}
    if before is not None and (counts.done or drops_secret):
        # The settings of a renderer that the caller opened are unknown.
        known = (options_of(RendererSettings) if renderer else {}) | options_of(CrawlSettings)
        raised = [name for name in _CAPS if _cap(now, name) > _cap(before, name)]
        fixed = [name for name in known if known[name].shapes_records and name not in raised]
        if differences := _differences(before, now, fixed):
            is_lowered = any(_cap(now, name) < _cap(before, name) for name in _CAPS)
            why = " A cap can be raised, but not lowered." if is_lowered else ""
            raise ConfigError(
                f"The job {job.name} was started with other settings: {'; '.join(differences)}. "
                f"Give the same ones, or remove the job to start again.{why}"
            )
        if (ran := await job.get("plugins")) != plugins:
            raise ConfigError(
                f"The job {job.name} was started with other plugins ({', '.join(ran) or 'none'}). "
                "Give the same ones, or run these over its pages with --replay."
            )
        if raised and not (crawl.recrawl and await passes.is_finished(job)):
            await caps.check_can_be_raised(job)
    await job.set("plugins", plugins)
    await job.set("per_host", crawl.per_host)  # these two are for the view `demand`
    await job.set("delay", crawl.delay)
    await job.set("settings", now)


def check_is_compared(settings: ContentSettings, *, is_compared: bool) -> None:
    if settings.changed_only and not is_compared:
        raise ConfigError(
            "--changed-only needs pages that were compared; use --recrawl or --changed-since."
        )


def _cap(settings: Mapping[str, Any], name: str) -> float:
    return math.inf if settings.get(name) is None else int(settings[name])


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


async def store_outputs(job: Job, settings: OutputSettings) -> None:
    """Paths are stored relative to the job, so that the job and its files can move together."""
    if job.path is not None:  # a shared job is run from many machines, and names no files
        stored, folder = _storable(settings), job.path.parent
        stored.pop("force", None)
        await job.set("output", _map_paths(stored, lambda path: os.path.relpath(path, folder)))


async def _stored_outputs(job: Job) -> dict[str, object]:
    if job.path is None:
        return {}
    stored, folder = await job.get("output") or {}, job.path.parent
    return _map_paths(stored, lambda path: os.path.normpath(folder / path))


def _map_paths(options: dict[str, Any], change: Callable[[str], str]) -> dict[str, object]:
    return options | {
        name: change(path) + "/" * path.endswith("/")
        for name in _PATHS
        if (path := options.get(name)) and path != "-" and not path.startswith("/dev/")
    }
