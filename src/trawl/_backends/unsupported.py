"""Refusing, at open, the settings that a backend cannot honour."""

from trawl._model.capability import Capability
from trawl._model.errors import SetupError
from trawl._model.option import flag_of
from trawl._model.renderer import refuse_unsupported
from trawl._model.request import Request
from trawl._model.settings import RendererSettings


def refuse_defaults(settings: RendererSettings, has: frozenset[Capability]) -> Request:
    """Returns a request that has nothing but the defaults."""
    refuse_unsupported(settings.needs, has, "An option")
    return settings.page_options.merge(Request("", headers=settings.header))


def refuse_flags(settings: RendererSettings, backend: str, *names: str) -> None:
    for name in names:
        if getattr(settings, name):
            raise SetupError(
                f"The {backend} backend cannot honour {flag_of(name)}. "
                "Leave that out, or use --backend local."
            )
