"""Making plugins ready for a crawl."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from trawl._model.capability import Capability
from trawl._model.errors import SetupError
from trawl._model.renderer import Renderer, refuse_unsupported
from trawl._model.settings import CrawlSettings
from trawl._plugin.blame import describe
from trawl._plugin.plugin import Plugin

logger = logging.getLogger("trawl")


def check_plugins(plugins: Sequence[Plugin], renderer: Renderer, settings: CrawlSettings) -> None:
    has = renderer.capabilities
    refuse_unsupported(settings.needs, has, "This crawl")
    if sum(plugin._login is not None for plugin in plugins) > 1:
        raise SetupError(
            "A crawl has one login, but several plugins bring one; leave out the rest."
        )
    for plugin in plugins:
        if plugin._login is not None and Capability.STORED not in has:
            refuse_unsupported(
                {Capability.LIVE, Capability.LOGIN}, has, f"The login of {plugin.name}"
            )
        for handler in plugin._handlers:
            refuse_unsupported(handler.needs, has, f"The handler {handler.name}")


@asynccontextmanager
async def open_lifespans(plugins: Sequence[Plugin]) -> AsyncIterator[dict[Plugin, Any]]:
    states: dict[Plugin, Any] = dict.fromkeys(plugins)
    from_the_block: BaseException | None = None
    try:
        async with AsyncExitStack() as stack:
            for plugin in plugins:
                if plugin._lifespan is not None:
                    states[plugin] = await stack.enter_async_context(plugin._lifespan())
            try:
                yield states
            except Exception as error:
                # Kept from the lifespans: their clean-up runs, and they cannot swallow or wrap it.
                from_the_block = error
    except SetupError:
        raise
    except Exception as error:
        if from_the_block is None:
            raise SetupError(f"A plugin's lifespan failed. {describe(error, None)}") from error
        logger.warning("A plugin's lifespan failed: %s", describe(error, None))
    if from_the_block is not None:
        raise from_the_block
