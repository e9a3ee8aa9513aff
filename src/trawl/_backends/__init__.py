"""The backends, and the checks that those without a local browser share."""

from trawl._config.option import flag_of
from trawl._config.settings import RendererSettings
from trawl._model.errors import ConfigError, Reason, RenderError
from trawl._model.page import Page, document_of, exceeded_limit, is_a_challenge
from trawl._model.page_options import Capability
from trawl._model.renderer import refuse_unsupported
from trawl._model.request import Request


def refuse_defaults(settings: RendererSettings, has: frozenset[Capability]) -> Request:
    """Refuse page options that need more than `has`. Returns a request with those options."""
    refuse_unsupported(settings.needs, has, "An option")
    return settings.page_options.merge(Request("", headers=settings.header))


def refuse_flags(settings: RendererSettings, backend: str, *names: str) -> None:
    for name in names:
        if getattr(settings, name):
            raise ConfigError(
                f"The {backend} backend cannot honour {flag_of(name)}. "
                "Leave that out, or use --backend local."
            )


def require_selector(page: Page, request: Request, hint: str) -> None:
    """Fail as a browser would, if nothing matches `wait_for`. `hint` ends the message."""
    if lacks_its_selector(page, request):
        error = RenderError(Reason.TIMEOUT, f"Nothing matches {request.wait_for!r} {hint}")
        error.page = page
        raise error


def lacks_its_selector(page: Page, request: Request) -> bool:
    if request.wait_for is None or not 200 <= page.status < 300 or page.html is None:
        return False
    if exceeded_limit(page) or document_of(page).select(request.wait_for) or is_a_challenge(page):
        return False
    return request.is_dead_end is None or not request.is_dead_end(page)
