"""Trying one handler on one page."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from trawl._api.renderers import open_renderer
from trawl._content.urls import normalize_typed
from trawl._model.page import Page
from trawl._model.request import Request
from trawl._plugin.plugin import PageHandler, Visit, handler_of


async def visit(
    handler: PageHandler,
    url: str = "https://example.com/",
    *,
    html: str | None = None,
    data: Mapping[str, Any] | None = None,
    state: Any = None,
) -> Visit:
    """Run a handler, and return its Visit, with `items` and `followed`.

    With `html`, nothing is fetched. Without, `url` is rendered with the handler's own options.
    """
    declared, tab = handler_of(handler), None
    request = declared.options.merge(Request(normalize_typed(url), headers=declared.headers))
    async with AsyncExitStack() as stack:
        if html is not None:
            headers = {"content-type": "text/html"}
            page = Page(url=request.url, headers=headers, body=html.encode(), encoding="utf-8")
        else:
            renderer = await stack.enter_async_context(open_renderer("local"))
            tab = await stack.enter_async_context(renderer.lease()) if declared.live else None
            page = await (tab.goto(request) if tab else renderer.render(request))
        made = Visit(page, data=data or {}, state=state, tab=tab)
        await handler(made)
        return made
