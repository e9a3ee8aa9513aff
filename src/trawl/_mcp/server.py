"""The MCP server: the protocol over standard input and output, and how it ends."""

import inspect
import signal
from collections.abc import Mapping
from typing import Any

import anyio
import trio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from trawl._api.scraper import Scraper, open_scraper
from trawl._mcp import arguments
from trawl._mcp.tools import ToolFailure, Tools, text_content
from trawl._model.errors import TrawlError
from trawl._model.nurseries import open_background
from trawl._model.renderer import DEFAULT_TIMEOUT
from trawl._model.version import VERSION

LONGEST_WAIT = 90.0  # of a call, besides its page's timeout: a host may have asked for a pause

_ARGUMENTS: dict[str, type[arguments.UrlArguments]] = {
    "fetch": arguments.FetchArguments,
    "map": arguments.MapArguments,
    "extract": arguments.ExtractArguments,
    "screenshot": arguments.ScreenshotArguments,
}


async def serve_stdio(options: Mapping[str, object], allow_private: bool) -> None:
    """Until the client closes standard input or output, or SIGTERM comes."""

    async def stop_on_sigterm() -> None:
        with trio.open_signal_receiver(signal.SIGTERM) as signals:  # a second one kills
            await anext(signals)
        nursery.cancel_scope.cancel()

    async with open_background() as nursery:
        nursery.start_soon(stop_on_sigterm)
        async with open_scraper(options, allow_private=allow_private) as scraper:
            server = new_server(scraper)
            try:
                async with stdio_server(_StandardInput()) as (read, write):
                    await server.run(read, write, server.create_initialization_options())
            except* BrokenPipeError:
                pass


def new_server(scraper: Scraper) -> Server[Any]:
    tools = Tools(scraper)
    timeout = LONGEST_WAIT + (scraper.config.renderer.timeout or DEFAULT_TIMEOUT)

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(name) for name in _ARGUMENTS])

    async def call_tool(context: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            asked = _parse(call)
            with trio.move_on_after(timeout):
                result: types.CallToolResult = await getattr(tools, call.name)(asked)
                return result
            message = f"There was no answer in {timeout:g} s. The site may have asked for a pause."
        except (ToolFailure, TrawlError) as error:
            message = str(error)
        return types.CallToolResult(content=[text_content(message)], is_error=True)

    return Server("trawl", version=VERSION, on_list_tools=list_tools, on_call_tool=call_tool)


def _describe(name: str) -> types.Tool:
    schema = _ARGUMENTS[name].model_json_schema()
    for described in (schema, *schema["properties"].values()):
        del described["title"]
    return types.Tool(
        name=name,
        description=inspect.cleandoc(schema.pop("description")),
        input_schema=schema,
        annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=True),
    )


def _parse(call: types.CallToolRequestParams) -> arguments.UrlArguments:
    if (model := _ARGUMENTS.get(call.name)) is None:
        raise ToolFailure(f"There is no tool {call.name}; use one of {', '.join(_ARGUMENTS)}.")
    try:
        return model.model_validate(call.arguments or {})
    except ValidationError as error:
        # Without the values, since a URL may hold a password.
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
        takes = f"{call.name} takes {', '.join(model.model_fields)}."
        raise ToolFailure(" ".join([*faults, takes])) from None


class _StandardInput(anyio.AsyncFile[str]):
    """The SDK's own reader cannot be cancelled, so a signal would wait for the next line."""

    def __init__(self) -> None:
        super().__init__(open(0, encoding="utf-8", errors="replace", closefd=False))  # noqa: SIM115

    async def readline(self) -> str:
        return await trio.to_thread.run_sync(self.wrapped.readline, abandon_on_cancel=True)
