"""One request on its way through the backends, and the page that one of them served."""

import attrs
import trio

from trawl._backends.auto.methods import Method, Why
from trawl._backends.auto.verifier import SiteStats
from trawl._model.headers import retry_after
from trawl._model.page import Page, is_a_challenge
from trawl._model.renderer import Gate, Renderer
from trawl._model.request import Request

LONGEST_PAUSE = 60.0  # a longer Retry-After is left to the caller
RETRY_AFTER_STATUSES = (403, 429, 503)


@attrs.frozen
class Served:
    page: Page
    why: Why
    is_blocked: bool


@attrs.frozen
class Route:
    """Each fetch waits out the site's Retry-After.

    A crawl cannot do that for us, since it sees only the last response of each request.
    """

    request: Request
    gate: Gate
    site: SiteStats

    @property
    def may_retry(self) -> bool:
        return self.request.method == "GET" and self._pause_left() <= LONGEST_PAUSE

    async def fetch(self, backend: Renderer | Method, why: Why) -> Served:
        await self.wait_out_pause()
        page = await backend.render(self.request, self.gate)
        if page.status in RETRY_AFTER_STATUSES and (pause := retry_after(page.headers)):
            self.site.paused_until = max(self.site.paused_until, trio.current_time() + pause)
        return Served(page, why, page.status in (403, 429) or is_a_challenge(page))

    async def wait_out_pause(self) -> None:
        while 0 < self._pause_left() <= LONGEST_PAUSE:  # noqa: ASYNC110
            await trio.sleep_until(self.site.paused_until)  # another page may extend it

    def _pause_left(self) -> float:
        return self.site.paused_until - trio.current_time()
