"""The managed backend: pages from Crawlbase's Crawling API, within the limits of a plan."""

import logging
import math
import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, suppress

import attrs
import trio

from trawl._backends import require_selector
from trawl._backends.managed import crawlbase
from trawl._backends.managed.crawlbase import Account, ApiResponse, Token
from trawl._config.settings import RendererSettings, with_defaults
from trawl._content import urls
from trawl._model.errors import AccountError, ConfigError, Reason, RenderError, attributed_to
from trawl._model.headers import retry_after
from trawl._model.page import Page, is_a_challenge
from trawl._model.renderer import OPEN_GATE, Bill, Budget, Gate, Tab, no_tab, refuse_unsupported
from trawl._model.request import Request, content_type, normalized, note_credentials
from trawl._model.statistics import RendererStatistics
from trawl._model.version import AGENT
from trawl._net.connection import Connection
from trawl._net.fetcher import Fetcher, open_fetcher
from trawl._pool import Pool, open_pool

DEFAULT_CONCURRENCY = 20
DEFAULT_TIMEOUT = 120.0  # the API itself gives up after 90 s
LONGEST_PAUSE = 60.0
THROTTLE_TIMEOUT = 300.0  # how long one page waits out the API's 429s

_IMAGE_SIGNATURES = (b"\xff\xd8", b"\x89PNG")
_API_FAILURES = (Reason.CONNECT, Reason.DNS, Reason.TIMEOUT, Reason.CHALLENGE, Reason.INVALID_URL)

logger = logging.getLogger("trawl")


class ManagedRenderer:
    """Fetches pages through the API, within the plan's rate and --max-managed."""

    def __init__(
        self, settings: RendererSettings, account: Account, pool: Pool[Connection], fetcher: Fetcher
    ) -> None:
        self.concurrency = pool.statistics().ceiling
        self.capabilities = account.capabilities(send_cookies=settings.send_cookies)
        self._settings = settings
        self._account = account
        self._pool = pool
        self._fetcher = fetcher
        # A little under the plan's rate, since calls do not arrive quite as they were sent.
        gap = 1.02 / settings.managed_rate
        # Calls queue ahead of the gate, where no deadline runs. But the gate can let several go
        # at one instant, so they are spaced again behind it.
        self._before_gate, self._behind_gate = RateLimiter(gap), RateLimiter(gap)
        self._budget = Budget(settings.max_managed)
        self._billed = self._free = 0
        self._ever_answered = self._warned_of_scripts = False

    async def render(self, request: Request, gate: Gate = OPEN_GATE) -> Page:
        request = with_defaults(normalized(request), self._settings)
        if request.plain:
            return await self._fetch_file(request, gate)
        refuse_unsupported(request.needs, self.capabilities, "This request")
        with attributed_to("managed"):
            page = await self._fetch_from_api(request, gate)
            require_selector(page, request, "in the page that Crawlbase rendered.")
        return note_credentials(page, request)

    def can_do(self, request: Request) -> bool:
        try:
            crawlbase.refuse_options(request, self._account.token_for(request))
        except ConfigError:
            return False
        return request.needs <= self.capabilities

    def lease(self) -> AbstractAsyncContextManager[Tab]:
        raise no_tab()

    def statistics(self) -> RendererStatistics:
        return RendererStatistics(
            pool=self._pool.statistics(),
            billed_calls=self._billed,
            free_calls=self._free,
            max_billed_calls=self._budget.cap,
        )

    async def _fetch_file(self, request: Request, gate: Gate) -> Page:
        """Directly, which is free. The API is asked only if the site refuses that."""
        if request.method == "POST":  # which must not be sent twice
            return await self._fetcher.fetch(request, gate)
        direct: Page | RenderError
        try:
            direct = await self._fetcher.fetch(request, gate)
            if direct.status not in (401, 403, 429) and not is_a_challenge(direct):
                return direct
        except RenderError as error:
            if error.reason != Reason.CONNECT:
                raise
            direct = error
        try:
            return await self._fetch_from_api(request, gate)
        except RenderError as error:
            if error.reason not in _API_FAILURES:
                raise
        # The API failed too. The direct attempt's result says more about why.
        if isinstance(direct, RenderError):
            raise direct
        return direct

    async def _fetch_from_api(self, request: Request, gate: Gate) -> Page:
        token = self._account.token_for(request)
        crawlbase.refuse_options(request, token)
        async with self._pool.lease() as connection:
            reply, body = await self._call_until_admitted(connection, request, gate, token)
        page = crawlbase.page_of(reply, body, request, token)
        if reply.needs_scripts and not token.renders and not self._warned_of_scripts:
            self._warned_of_scripts = True
            logger.warning(
                "Crawlbase says that %s needs JavaScript, so it and other pages may lack content. "
                "CRAWLBASE_JS_TOKEN renders all pages but those of a POST.",
                page.url,
            )
        if page.final_url != page.url:
            # Not within the lease: the gate may need one to fetch the other site's robots.txt.
            await gate.check(page.final_url)
        if request.screenshot and page.html is not None:
            return attrs.evolve(page, screenshot=await self._screenshot(reply))
        return page

    async def _screenshot(self, reply: ApiResponse) -> bytes:
        # Its URL may hold the token, so the error of this fetch is not passed on.
        with suppress(RenderError):
            where = normalized(Request(reply.headers.get("screenshot_url", ""), plain=True))
            file = await self._fetcher.fetch(where)
            if file.status == 200 and file.body.startswith(_IMAGE_SIGNATURES):
                return file.body
        raise RenderError(Reason.CONNECT, "Crawlbase sent the page, but no screenshot of it.")

    async def _call_until_admitted(
        self, connection: Connection, request: Request, gate: Gate, token: Token
    ) -> tuple[ApiResponse, bytes]:
        timeout = self._settings.timeout or DEFAULT_TIMEOUT
        waited = 0.0
        while waited < THROTTLE_TIMEOUT:
            async with self._admission(request.url, gate, timeout) as bill:
                reply, body = await self._call(connection, request, token, bill)
            if not reply.throttled:
                return reply, body
            pause = min(retry_after(reply.headers) or 1.0, LONGEST_PAUSE)
            self._before_gate.pause(pause)
            waited += pause
        raise RenderError(
            Reason.TIMEOUT,
            f"Crawlbase turned this call away for {waited:.0f} s, as over the plan's limits; "
            "lower --concurrency or --managed-rate.",
            unsent=True,
        )

    @asynccontextmanager
    async def _admission(self, url: str, gate: Gate, timeout: float) -> AsyncIterator[Bill]:
        """Reserve a call in our budget and the crawl's. The bill is free until the call is made."""
        async with self._budget.reserve() as bill:
            bill.free = True
            await self._before_gate.wait_turn()
            async with gate.fetch(url, billed=True, timeout=timeout) as gates_bill:
                try:
                    await self._behind_gate.wait_turn()
                    yield bill
                finally:
                    if gates_bill is not None:
                        gates_bill.free = bill.free

    async def _call(
        self, connection: Connection, request: Request, token: Token, bill: Bill
    ) -> tuple[ApiResponse, bytes]:
        url = crawlbase.call_url(self._account.endpoint, token, request, self._settings)
        headers, body, billed = {"user-agent": AGENT}, None, False
        if request.method == "POST":
            headers["content-type"], body = content_type(request), request.body or b""
        bill.free = False  # a call that we give up may be billed all the same
        try:
            async with connection.send(url, headers, body) as response:
                self._ever_answered = True
                reply = ApiResponse(response.status, response.headers)
                billed, bill.free = reply.billed, not reply.billed
                return reply, await response.read(self._settings.max_body_size, request.truncate)
        except RenderError as error:
            if error.reason not in (Reason.CONNECT, Reason.DNS, Reason.TLS):
                raise
            never_sent = error.unsent
            bill.free |= never_sent
            if never_sent and not self._ever_answered:
                remedy = "Check the network, and TRAWL_CRAWLBASE_URL if it is set."
                raise AccountError(f"Crawlbase cannot be reached. {error} {remedy}") from None
            # Whatever the cause, it is not the site's name or certificate.
            message = f"The call to Crawlbase failed. {error}"
            raise RenderError(Reason.CONNECT, message, unsent=never_sent) from None
        finally:
            self._billed += billed
            self._free += not billed


@attrs.define
class RateLimiter:
    """Lets callers go one by one, `gap` seconds apart."""

    gap: float
    _free_at: float = -math.inf
    _paused_until: float = -math.inf

    async def wait_turn(self) -> None:
        while True:
            turn = max(trio.current_time(), self._free_at, self._paused_until)
            self._free_at = turn + self.gap
            await trio.sleep_until(turn)
            if turn >= self._paused_until:
                return

    def pause(self, seconds: float) -> None:
        """Delay every caller, including those that are already waiting."""
        self._paused_until = max(self._paused_until, trio.current_time() + seconds)


@asynccontextmanager
async def open_managed(settings: RendererSettings) -> AsyncIterator[ManagedRenderer]:
    account = crawlbase.account_in(os.environ)
    crawlbase.refuse_settings(settings, account)
    origin = urls.origin_of(account.endpoint)
    size = settings.concurrency or DEFAULT_CONCURRENCY
    async with (
        open_fetcher(settings) as fetcher,
        open_pool(lambda: aclosing(Connection(origin)), size=size) as pool,
    ):
        yield ManagedRenderer(settings, account, pool, fetcher)
