import click


@click.command()
@click.option(
    "--backend",
    type=click.Choice(["local", "managed"]),
    default="local",
    help="managed runs on a stand-in for the Crawlbase API, and needs no token.",
)
@click.option("--browser", metavar="PATH", envvar="TRAWL_BROWSER", help="The browser to launch.")
@click.option("--serve", is_flag=True, help="Keep the shop open afterwards, to try things on it.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="The shop's port. Default: any."
)
def demo(backend: str, browser: str | None, serve: bool, port: int) -> int:
    """Crawl a small practice shop, served on loopback."""
    import trio

    from trawl._cli._terminal import say
    from trawl.testing._shop import run_demo

    return trio.run(run_demo, backend, browser, serve, port, say)
