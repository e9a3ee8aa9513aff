"""Checks that the backends without a local browser share."""

import re

from trawl._config.option import flag_of
from trawl._config.settings import RendererSettings
from trawl._content import urls
from trawl._model.errors import SetupError
from trawl._model.page import Page, document_of, exceeded_limit, is_a_challenge
from trawl._model.page_options import Capability
from trawl._model.renderer import refuse_unsupported
from trawl._model.request import Request

# SECTION: Refusing, at open, the settings that a backend cannot honour.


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


# SECTION: What a browser would make of a document that came without one. No I/O.

_HINT = re.compile(r"""http-equiv\s*=\s*["']?refresh""")  # IGNORECASE is many times slower


def refresh_target(page: Page) -> str | None:
    """Where a refresh of zero seconds leads, if that can be fetched."""
    if page.html is None or not ("refresh" in page.headers or _HINT.search(page.html.lower())):
        return None
    refresh = document_of(page).refresh
    if refresh is None or not refresh.is_immediate:
        return None
    try:
        return urls.normalize(refresh.target)
    except urls.InvalidURL:
        return None


def lacks_its_selector(page: Page, request: Request) -> bool:
    if request.wait_for is None or not 200 <= page.status < 300 or page.html is None:
        return False
    if exceeded_limit(page) or page.first(request.wait_for) is not None or is_a_challenge(page):
        return False
    return request.is_dead_end is None or not request.is_dead_end(page)
