"""trawl for asyncio programs. The work runs on trio, in a thread, and plugins run on your loop.

If it is imported on a running loop, it leaves the rest of trawl for a thread to load.
"""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Unpack

from trawl.aio._waiting import wait_through_cancels

if TYPE_CHECKING:
    from trawl._api.crawl import Urls
    from trawl._api.runner import Plugins
    from trawl._config.keywords import CrawlOptions, RendererOptions
    from trawl.aio._crawl import AsyncioCrawl as Crawl
    from trawl.aio._renderer import AsyncioRenderer as Renderer

__all__ = ["Crawl", "Renderer", "open_crawl", "open_renderer"]

_is_loaded = False


@asynccontextmanager
async def open_renderer(
    backend: str = "local", **options: Unpack[RendererOptions]
) -> AsyncIterator[Renderer]:
    """`trawl.open_renderer` for asyncio. Any number of tasks and crawls may share the renderer."""
    await _load("open_renderer")
    from trawl.aio._renderer import open_asyncio_renderer

    async with open_asyncio_renderer(backend, options) as renderer:
        yield renderer


@asynccontextmanager
async def open_crawl(
    urls: Urls = (),
    *,
    renderer: Renderer | None = None,
    plugins: Plugins = (),
    **options: Unpack[CrawlOptions],
) -> AsyncIterator[Crawl]:
    """`trawl.open_crawl` for asyncio. Plugins, and `urls` if it is async, run on this loop."""
    await _load("open_crawl")
    from trawl.aio._crawl import open_asyncio_crawl

    async with open_asyncio_crawl(urls, renderer, plugins, options) as crawl:
        yield crawl


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'trawl.aio' has no attribute {name!r}")
    return getattr(importlib.import_module(f"trawl.aio._{name.lower()}"), f"Asyncio{name}")


async def _load(name: str) -> None:
    if not _is_on_a_loop():
        from trawl._model.errors import ConfigError

        raise ConfigError(f"trawl.aio runs on asyncio. On trio, use trawl.{name}.")
    if not _is_loaded:
        with ThreadPoolExecutor(1) as thread:
            loading = thread.submit(_import_all)
            await wait_through_cancels(loading)
        loading.result()


def _is_on_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _import_all() -> None:
    global _is_loaded
    # The public names too, or the caller's first `trawl.Request` would load them on the loop.
    for module in ("trawl._public", "trawl.aio._crawl"):
        importlib.import_module(module)
    _is_loaded = True


if not _is_on_a_loop():
    _import_all()
