"""Which pages `auto` may send to the managed API."""

from collections.abc import Callable

import attrs

from trawl._model.errors import RenderError
from trawl._model.renderer import Renderer
from trawl._model.request import Request, identity_of
from trawl._model.settings import RendererSettings
from trawl._net import addresses
from trawl._net.guard import Guard, endpoint_of


@attrs.frozen
class Paid:
    renderer: Renderer
    can_do: Callable[[Request], bool]
    is_remote: bool  # unlike the double, which shares our network
    sends_credentials: bool = False
    # It resolves names itself, also behind a proxy: a stranger must not learn an intranet's URLs.
    _guard: Guard = attrs.field(init=False, factory=lambda: Guard(RendererSettings()))

    async def takes(self, request: Request) -> bool:
        is_secret = bool(identity_of(request).secrets) and not self.sends_credentials
        if is_secret or not self.can_do(request):
            return False
        try:
            if self.is_remote:
                await self._guard.admit_hop(request.url, trusted=False)
        except RenderError:
            return False
        return True


def is_private(url: str) -> bool:
    """As far as that shows without a look-up."""
    return any(map(addresses.is_private, addresses.known_without_asking(endpoint_of(url)[0])))
