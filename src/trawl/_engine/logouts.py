"""Noticing that a crawl's login has expired, so that it stops before it fails every URL."""

from collections.abc import Callable

from trawl._content.login import is_login_or_logout, offers_to_sign_out
from trawl._engine.verdicts import Verdict, judge_content, judge_render
from trawl._model.errors import AccountError, Reason
from trawl._model.page import as_fetched, had_credentials
from trawl._model.renderer import Gate, Renderer
from trawl._model.request import Request, note_credentials, on_behalf_of

LOGOUTS_IN_A_ROW = 10
LOGOUTS_AFTER_A_PUBLIC_PAGE = 100


class LogoutDetector:
    """Counts the login pages in a row. After every ten, the last good page is fetched again.

    If that is still good, the login may only not cover those URLs, and the crawl goes on. But
    unless it offers to sign out, it may be a public page, which proves little.
    """

    def __init__(self, renderer: Renderer, new_gate: Callable[[], Gate], earlier: int) -> None:
        self._renderer = renderer
        self._new_gate = new_gate
        # Those of earlier runs are not counted, so a list that starts with closed pages gets done.
        self._uncounted = earlier
        self._in_a_row = 0
        self._last_good: Request | None = None
        self.error: AccountError | None = None  # set once the crawl should stop

    async def note(self, request: Request, verdict: Verdict) -> None:
        page = verdict.page
        if verdict.reason is Reason.LOGGED_OUT:
            self._in_a_row = count = self._in_a_row + 1
            counted = count - self._uncounted
            if counted > 0 and counted % LOGOUTS_IN_A_ROW == 0 and await self._has_expired(counted):
                self.error = self.error or AccountError(
                    f"The crawl stopped, since {count:,} URLs in a row failed as logged_out, such "
                    f"as {request.url}. {verdict.error} Renew it, and run the crawl again."
                )
        elif page and verdict.reason is None and page.status < 300:
            self._in_a_row = 0
            is_member_page = had_credentials(page) and not is_login_or_logout(request.url)
            if is_member_page and request.method == "GET":
                self._last_good = request

    async def _has_expired(self, in_a_row: int) -> bool:
        if self._last_good is None:
            return True
        probe = on_behalf_of(self._last_good, self._last_good.url)
        verdict = await judge_render(self._renderer.render(probe, self._new_gate()), probe.url)
        if (page := verdict.page) is not None:
            if judge_content(note_credentials(page, probe)).reason is Reason.LOGGED_OUT:
                return True
            if offers_to_sign_out(as_fetched(page)):
                return False
        return in_a_row >= LOGOUTS_AFTER_A_PUBLIC_PAGE
