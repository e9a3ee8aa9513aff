"""Refusing options that cannot work together, before a job is touched."""

from trawl._api.renderers import check_backend_name
from trawl._config.option import changed, flag_of, options_of
from trawl._config.settings import EVERY_GROUP, Config
from trawl._model.errors import ConfigError
from trawl._model.location import JobLocation, SharedJobLocation


def check_recrawl(config: Config, location: JobLocation | None) -> None:
    if location is None:
        raise ConfigError("--recrawl needs a job to remember the pages in; name one with --job.")
    if config.crawl.changed_since is not None:
        raise ConfigError("--recrawl and --changed-since each name what to compare with; drop one.")
    if config.renderer.replay is not None:
        raise ConfigError("--replay fetches nothing; drop --recrawl, or use --changed-since.")


def check_submittable(config: Config) -> None:
    for name, option in options_of(*EVERY_GROUP).items():
        if option.secret and name in config.changed:
            raise ConfigError(
                f"{flag_of(name)} may hold a secret, which a job does not store. Drop it, and give "
                f"it to each worker, as a flag or as TRAWL_{name.upper()}."
            )
    is_compared = config.crawl.recrawl or config.crawl.changed_since
    for_workers = ("select", "main_content") if is_compared else ()
    if flags := [flag_of(name) for name in changed(config.output) if name not in for_workers]:
        raise ConfigError(
            f"--submit writes no output. Drop {flags[0]}, and give it to `trawl export`."
        )
    check_backend_name(config.renderer.backend)
    if config.renderer.replay is not None:
        raise ConfigError("--replay fetches nothing, and needs no workers; drop --submit.")
    if not isinstance(config.crawl.job, SharedJobLocation):
        raise ConfigError("--submit needs a shared job; add --job postgresql://host/database#name.")
