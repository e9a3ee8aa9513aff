"""Opening jobs, and holding a run to the settings that its job began with."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

import attrs
import msgspec

from trawl._browser.scratch import open_scratch
from trawl._model.errors import SetupError
from trawl._model.option import changed, flag_of, options_of
from trawl._model.settings import CrawlSettings, RendererSettings
from trawl._store.job import Job, open_job

_OPTIONS = options_of(RendererSettings, CrawlSettings)
_WITHHELD = ("header", "storage_state", "proxy")  # secrets that a job must not go on without


@asynccontextmanager
async def open_for_crawl(path: Path | None) -> AsyncIterator[Job]:
    if path is not None:
        async with open_job(path, write=True) as job:
            yield job
        return
    with open_scratch("job") as folder:
        async with open_job(folder / "job.trawl", write=True) as job:
            yield job


def open_kept(path: str | Path, *, write: bool = False) -> AbstractAsyncContextManager[Job]:
    if not os.path.exists(path):  # noqa: PTH110  (Path.exists can raise)
        raise SetupError(
            f"There is no job at {path}. A crawl keeps its job if it is given --job, or if "
            "it has something left to resume or retry."
        )
    return open_job(Path(path), write=write)


def storable(*settings: attrs.AttrsInstance) -> dict[str, object]:
    """The values that differ from their defaults, without the secrets."""
    return {
        name: msgspec.to_builtins(value, enc_hook=str)
        for group in settings
        for name, value in changed(group).items()
        if not options_of(type(group))[name].secret
    }


async def remember_settings(
    job: Job,
    plugins: list[str],
    crawl: CrawlSettings,
    renderer: RendererSettings | None,
    *others: attrs.AttrsInstance,
) -> None:
    """Store a run's settings, unless they would change what the job's records mean."""
    now = storable(crawl, *filter(None, [renderer]), *others)
    given = changed(crawl) | (changed(renderer) if renderer else {})
    now["withheld"] = withheld = [name for name in _WITHHELD if name in given]
    now.pop("job", None)
    before = await job.get("settings")
    counts = await job.statistics()
    # Until a job has a record, any setting may be corrected. But a secret must not be forgotten.
    forgets = before is not None and counts.pending and {*before["withheld"]} - {*withheld}
    if before is not None and (counts.done or forgets):
        # Of a renderer that the caller opened, we know nothing.
        known = _OPTIONS if renderer else options_of(CrawlSettings)
        if differences := _differences(before, now, [n for n in known if known[n].shapes_records]):
            raise SetupError(
                f"The job {job.path} was started with other settings: {'; '.join(differences)}. "
                "Give the same ones, or remove the job to start again."
            )
        if (ran := await job.get("plugins")) != plugins:
            raise SetupError(
                f"The job {job.path} was started with other plugins ({', '.join(ran) or 'none'}). "
                "Give the same ones, or run these over its pages with --replay."
            )
    await job.set("plugins", plugins)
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
