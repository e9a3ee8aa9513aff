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
def demo(backend: str, browser: str | None, serve: bool) -> int:
    """Crawl a small practice shop, served on loopback."""
    import trio

    from trawl._cli._terminal import say
    from trawl.testing._demo import run_demo

    return trio.run(run_demo, backend, browser, serve, say)
