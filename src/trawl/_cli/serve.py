"""`trawl serve`: its flags, its signals, and what it says."""

import importlib.util
import signal
from collections.abc import Mapping

from trawl._api.scraper_options import NOT_SCRAPER_OPTIONS, SCRAPER_HELPS, SCRAPER_OPTIONS
from trawl._cli.options import command
from trawl._cli.terminal import INTERRUPTED, say, show_log
from trawl._config.option import pick
from trawl._config.settings import CrawlSettings, RendererSettings, WatchSettings
from trawl._content.text import printable
from trawl._model.errors import ConfigError
from trawl._report.formatting import count
from trawl._service.settings import ServiceSettings

_PACKAGES = {"starlette": "starlette", "hypercorn": "hypercorn", "re2": "google-re2"}
_NOT_FOR_A_SERVICE = {*NOT_SCRAPER_OPTIONS, "metrics"}


@command(
    ServiceSettings,
    RendererSettings,
    CrawlSettings,
    WatchSettings,
    without=_NOT_FOR_A_SERVICE,
    helps=SCRAPER_HELPS,
)
def serve(options: dict[str, object]) -> int:
    """Serve Firecrawl's v2 API: scrape, batch scrape, crawl and map.

    \b
      trawl serve --port 3002
      TRAWL_API_KEY=... trawl serve --host 0.0.0.0

    Unfinished crawls go on when it starts again. SIGTERM lets open requests finish.
    """
    for module, package in _PACKAGES.items():
        if importlib.util.find_spec(module) is None:
            raise ConfigError(
                f"The service needs {package}; install it with `pip install 'trawl[serve]'`."
            )
    import trio

    with show_log(verbose=pick(WatchSettings, options).verbose):
        return trio.run(_serve, options)


async def _serve(options: Mapping[str, object]) -> int:
    import trio

    from trawl._cli.running import raise_file_limit
    from trawl._model.nurseries import open_background
    from trawl._service.service import open_service

    raise_file_limit()
    settings, service = pick(ServiceSettings, options), None
    for_scraper = {name: value for name, value in options.items() if name in SCRAPER_OPTIONS}

    async def handle_signals() -> None:
        await anext(signals)
        if service is not None:
            say("Stopping once the open requests are done. Interrupt again to stop at once.")
            service.stop()
            await anext(signals)
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with open_background() as nursery:
            nursery.start_soon(handle_signals)
            async with open_service(settings, for_scraper) as service:
                say(f"Serving at http://{service.address}")
                resumed = f" Resumed {count(service.resumed, 'job')}." if service.resumed else ""
                say(printable(f"Crawls are kept in {settings.jobs}.{resumed}"))
                await service.run()
            return 0
    return INTERRUPTED
