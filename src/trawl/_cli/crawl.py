import click

from trawl._cli._options import command
from trawl._config.settings import EVERY_GROUP


@command(*EVERY_GROUP)
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
def crawl(sources: tuple[str, ...], options: dict[str, object]) -> int:
    """Fetch every URL, and write one record for each.

    \b
      trawl crawl urls.txt -o pages.jsonl
      trawl crawl urls.txt --backend managed -o pages.jsonl
      trawl crawl shops.csv --wait-for .price --fields url,status,title

    A SOURCE is a file, a URL, or - for standard input. With -o or --job, the same command
    resumes. Each flag is also a variable: --per-host is TRAWL_PER_HOST.
    """
    import trio

    if options.get("submit"):
        from trawl._cli._submitting import submit_and_tell

        submit_and_tell(sources, options)
        return 0

    from trawl._api.runs import Run
    from trawl._cli._running import see_through

    return trio.run(see_through, Run(sources, options), options)
