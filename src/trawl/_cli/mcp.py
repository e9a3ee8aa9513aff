"""`trawl mcp`."""

import click

from trawl._api.scraper_options import NOT_SCRAPER_OPTIONS, SCRAPER_HELPS
from trawl._cli.options import Flag, command
from trawl._cli.terminal import show_log
from trawl._config.settings import CrawlSettings, RendererSettings
from trawl._model.errors import ConfigError


@command(RendererSettings, CrawlSettings, without=NOT_SCRAPER_OPTIONS, helps=SCRAPER_HELPS)
@click.option(
    "--allow-private",
    cls=Flag,
    section="Network",
    is_flag=True,
    envvar="TRAWL_ALLOW_PRIVATE",
    help="Let the agent reach private addresses, such as localhost.",
)
def mcp(allow_private: bool, options: dict[str, object]) -> int:
    """Give an AI agent tools to read the web, over MCP.

    An MCP client starts this command, and speaks to it on standard input and output. The tools
    are fetch, map, extract and screenshot. The client's configuration needs:

    \b
      {"mcpServers": {"trawl": {"command": "trawl", "args": ["mcp"]}}}
    """
    _require_sdk()
    import trio

    from trawl._mcp.server import serve_stdio

    with show_log():
        trio.run(serve_stdio, options, allow_private)
    return 0


def _require_sdk() -> None:
    try:
        from mcp.server import MCPServer  # noqa: F401  (version 1 lacks it)
    except ImportError:
        raise ConfigError(
            "trawl mcp needs version 2 of the mcp SDK; install it with `pip install 'trawl[mcp]'`."
        ) from None
