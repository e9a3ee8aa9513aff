"""Opening a backend by its name."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from trawl._engine.verdicts import Verdict, judge_error, judge_page
from trawl._model.errors import RenderError, SetupError
from trawl._model.option import options_of, pick, refuse_unknown
from trawl._model.renderer import Capability, Renderer
from trawl._model.request import Request, normalized
from trawl._model.settings import RendererSettings


def open_renderer(backend: str = "local", **options: Any) -> AbstractAsyncContextManager[Renderer]:
    """Open the "local" or the "managed" backend. Options are named like their flags."""
    refuse_unknown(options, options_of(RendererSettings), "open_renderer")
    return open_backend(RendererSettings(backend=backend, **options))


def open_backend(settings: RendererSettings) -> AbstractAsyncContextManager[Renderer]:
    if settings.backend == "local":
        from trawl._backends.local import open_local

        return open_local(settings, lazy=False)
    if settings.backend == "managed":
        from trawl._backends.managed import open_managed

        return open_managed(settings)
    raise SetupError(f"--backend must be local or managed, not {settings.backend!r}.")


@asynccontextmanager
async def open_files(renderer: Renderer) -> AsyncIterator[Renderer]:
    """What fetches robots.txt: the renderer if it can, since it knows its own network."""
    if Capability.PLAIN in renderer.capabilities:
        yield renderer
    else:
        from trawl._backends.http import open_http

        async with open_http(RendererSettings()) as files:
            yield files


async def render_once(url: str, options: Mapping[str, object]) -> Verdict:
    try:
        request = normalized(Request(url))
    except RenderError as error:
        raise SetupError(f"{error} Give one such as https://example.com.") from None
    async with open_backend(pick(RendererSettings, options)) as renderer:
        try:
            return judge_page(await renderer.render(request))
        except RenderError as error:
            return judge_error(error)
