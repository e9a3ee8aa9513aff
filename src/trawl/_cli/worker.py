import click

from trawl._cli._options import command
from trawl._config.option import options_of
from trawl._config.settings import OF_EACH_WORKER, CrawlSettings, RendererSettings, WatchSettings


@command(
    RendererSettings,
    CrawlSettings,
    WatchSettings,
    without=options_of(RendererSettings, CrawlSettings).keys() - {*OF_EACH_WORKER, "plugin"},
)
@click.argument("job")
def worker(job: str, options: dict[str, object]) -> int:
    """Work on a shared job, beside any other workers, until it is done.

    \b
      trawl crawl urls.txt --job postgresql://db/crawls#shop --submit
      trawl worker postgresql://db/crawls#shop -c 50

    The job holds the crawl's settings. The flags here are this worker's own. SIGTERM lets the
    pages in flight end, and hands the rest back.
    """
    import trio

    from trawl._api.workers import Worker
    from trawl._cli._running import see_through

    return trio.run(see_through, Worker(job, options), options)
