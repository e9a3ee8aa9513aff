"""Opening a backend by its name."""

import functools
import inspect
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Unpack

import attrs

from trawl._api.jobs import open_kept
from trawl._api.portal import HeldBlock
from trawl._backends.replay import ReplayRenderer
from trawl._config.keywords import RendererOptions, errors_with_keywords
from trawl._config.option import changed, flag_of, options_of, pick, refuse_unknown
from trawl._config.settings import RendererSettings, with_defaults
from trawl._engine.verdicts import Verdict, is_logged_out, judge_content, judge_error
from trawl._model.errors import ConfigError, RenderError
from trawl._model.location import JobLocation
from trawl._model.nurseries import require_trio
from trawl._model.page import Page
from trawl._model.page_options import Capability
from trawl._model.renderer import Gate, Renderer, Tab
from trawl._model.request import Request, normalized
from trawl._model.statistics import RendererStatistics
from trawl._plugin.loading import entry_point_names, load_entry_point

BUILT_IN = ("local", "managed", "http", "auto")
TAB_IS_CLOSED = "This tab is closed: use it inside its `with` block."
_NETWORK_OPTIONS = ("user_agent", "insecure", "proxy", "public_only", "deny_net")


def open_renderer(
    backend: str = "local", **options: Unpack[RendererOptions]
) -> AbstractAsyncContextManager[Renderer]:
    """Open a backend: "local", "managed", "http", "auto", or one that a package has installed.

    Options are named like their flags.
    """
    with errors_with_keywords():
        refuse_unknown(options, options_of(RendererSettings), "open_renderer")
        opening = open_backend(pick(RendererSettings, {"backend": backend, **options}))
    return _open_for_library(opening)


@asynccontextmanager
async def _open_for_library(
    opening: AbstractAsyncContextManager[Renderer],
) -> AsyncIterator[Renderer]:
    require_trio("open_renderer")
    with errors_with_keywords():
        async with opening as renderer:
            yield renderer


class ThreadedRenderer:
    """A renderer that runs in a trio thread, for callers in other threads."""

    def __init__(self, backend: str, options: RendererOptions, timeout: float | None) -> None:
        self._timeout = timeout  # for statistics
        self._block: HeldBlock[Renderer, tuple[int, RendererStatistics]] = HeldBlock(
            functools.partial(open_renderer, backend, **options),
            "This renderer is closed: use it inside its `with` block.",
            lambda renderer: (renderer.concurrency, renderer.statistics()),
        )

    @property
    def concurrency(self) -> int:
        """How many pages it can work on at once. Further calls wait their turn."""
        return self._block.state(self._timeout)[0]

    @property
    def capabilities(self) -> frozenset[Capability]:
        return self._block.value.capabilities

    def statistics(self) -> RendererStatistics:
        return self._block.state(self._timeout)[1]

    async def _render(self, request: Request, gate: Gate) -> Page:
        if not isinstance(request, Request):
            raise TypeError("render takes a Request; write render(trawl.Request(url)).")
        with errors_with_keywords():
            return await self._block.value.render(request, gate)

    def _tab_block(self) -> HeldBlock[Tab, None]:
        return HeldBlock(self._block.value.lease, TAB_IS_CLOSED, lambda tab: None, self._block)


def open_backend(settings: RendererSettings) -> AbstractAsyncContextManager[Renderer]:
    if settings.replay is not None:
        return _open_replay(settings.replay)
    if settings.backend == "auto":
        from trawl._backends.auto.renderer import open_auto

        return open_auto(settings)
    if settings.backend in BUILT_IN and settings.overflow_after is not None:
        raise ConfigError("--overflow-after needs --backend auto.")
    if settings.backend == "http":
        from trawl._backends.http import open_http

        return open_http(settings)
    if settings.backend == "local":
        from trawl._backends.local import open_local

        return open_local(settings, lazy=False)
    if settings.backend == "managed":
        from trawl._backends.managed.renderer import open_managed

        return open_managed(settings)
    return _open_installed(settings)


@asynccontextmanager
async def _open_replay(location: JobLocation) -> AsyncIterator[Renderer]:
    async with open_kept(location) as job:
        yield ReplayRenderer(job)


def check_backend_name(name: object) -> None:
    if name not in (names := [*BUILT_IN, *entry_point_names("trawl.backends")]):
        raise ConfigError(f"--backend must be one of {', '.join(names)}, not {name!r}.")


def _open_installed(settings: RendererSettings) -> AbstractAsyncContextManager[Renderer]:
    """Pass its factory the options that were set, and refuse those that it does not take."""
    check_backend_name(settings.backend)
    factory = load_entry_point("trawl.backends", settings.backend)
    options = changed(settings)
    del options["backend"]
    for name in options:
        try:
            inspect.signature(factory).bind_partial(**{name: None})
        except TypeError:
            raise ConfigError(
                f"The backend {settings.backend} takes no {flag_of(name)}; drop it."
            ) from None
    opening: AbstractAsyncContextManager[Renderer] = factory(**options)
    return opening


@asynccontextmanager
async def open_files(
    renderer: Renderer, settings: RendererSettings | None
) -> AsyncIterator[Renderer]:
    """What fetches robots.txt: the renderer if it can, since it knows its own network."""
    if Capability.PLAIN in renderer.capabilities:
        yield renderer
    else:
        from trawl._backends.http import open_http

        given = changed(settings) if settings else {}
        network = {name: given[name] for name in _NETWORK_OPTIONS if name in given}
        async with open_http(RendererSettings(**network)) as files:
            yield files


async def render_once(url: str, settings: RendererSettings) -> Verdict:
    try:
        request = normalized(Request(url))
    except RenderError as error:
        raise ConfigError(f"{error} Give one such as https://example.com.") from None
    is_dead_end = functools.partial(is_logged_out, with_defaults(request, settings))
    request = attrs.evolve(request, is_dead_end=is_dead_end)
    async with open_backend(settings) as renderer:
        try:
            return judge_content(await renderer.render(request))
        except RenderError as error:
            return judge_error(error)
