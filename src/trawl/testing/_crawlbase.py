"""A fake of Crawlbase's Crawling API, on loopback.

It shares no wire code with the managed backend, so that each is a check on the other.
"""

import collections
import gzip
import ipaddress
import json
import re
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import attrs
import trio
from cachetools import FIFOCache

from trawl._config.settings import Device, RendererSettings
from trawl._content import urls
from trawl._model import parsing
from trawl._model.errors import Reason, RenderError, SetupError
from trawl._model.headers import Headers
from trawl._model.nurseries import open_background
from trawl._model.page import Page
from trawl._model.page_options import Action, Click, Evaluate, Scroll, Wait, WaitUntil
from trawl._model.renderer import OPEN_GATE, Bill, Renderer
from trawl._model.request import Request
from trawl._net.fetcher import open_fetcher
from trawl.testing._server import Incoming, Reply, serve

_BOOLEAN, _TEXT = "true|false", r"[ -~]*[!-~][ -~]*"
_FOR_ANY_TOKEN = {
    "format": "html",
    "get_headers": _BOOLEAN,
    "country": "[A-Za-z]{2}",
    "user_agent": _TEXT,
    "request_headers": ".+",
    "cookies": ".+",
    "device": "desktop|tablet|mobile",
    "post_content_type": _TEXT,
}
_FOR_JS_TOKEN = {
    "ajax_wait": _BOOLEAN,
    "page_wait": "[0-9]{1,5}",
    "css_click_selector": "(?s).+",
    "scroll": _BOOLEAN,
    "scroll_interval": "[1-9]|[1-5][0-9]|60",
    "screenshot": _BOOLEAN,
}
_Scripted = Callable[[str, bool], Reply | None]

_SCREENSHOTS_KEPT = 200
_BILLED = (200, 201, 301, 302, 303, 307, 308, 404, 410)
_VERDICT_WITHOUT_ANSWER = {
    Reason.DNS: 515,
    Reason.TIMEOUT: 0,
    Reason.CONNECT: 520,
    Reason.ACTION_FAILED: 595,
}

TIMEOUT = 90.0
SCROLLS_A_SECOND = 6
USER_AGENT = "Mozilla/5.0 (Crawlbase double)"


@attrs.frozen
class LedgerEntry:
    """One call that the API accepted."""

    url: str
    javascript: bool
    verdict: int
    original: int

    @property
    def billed(self) -> bool:
        return self.verdict in (200, 207) and self.original in _BILLED


@attrs.define(kw_only=True)
class CrawlbaseDouble:
    """The fake API, made by `open_crawlbase_double`. Its limits can be changed at any time."""

    url: str = ""
    token: str = attrs.field(factory=lambda: secrets.token_hex(11), repr=False)
    js_token: str = attrs.field(factory=lambda: secrets.token_hex(11), repr=False)

    ledger: list[LedgerEntry] = attrs.field(factory=list, repr=False)
    queries: list[dict[str, str]] = attrs.field(factory=list, repr=False)

    # The plan. Calls in flight and calls a second are counted for each token.
    concurrency: int = 20
    rate: int | None = None
    credit: int | None = None

    # Where Crawlbase's sources disagree. The defaults follow recorded traffic, where there is any.
    verdict_headers: tuple[str, ...] = ("cb_status", "pc_status")
    header_prefix: str = "original_header_"  # or "original_"
    failure_status: int = 520  # or 200
    bad_url_status: int = 422  # or 400
    not_found_as_verdict: bool = False

    _targets: "TargetFetcher" = attrs.field(repr=False)
    _script: collections.deque[_Scripted] = attrs.field(factory=collections.deque, repr=False)
    _in_flight: collections.Counter[str] = attrs.field(factory=collections.Counter, repr=False)
    _screenshots: FIFOCache[str, bytes] = attrs.field(
        factory=lambda: FIFOCache(_SCREENSHOTS_KEPT), repr=False
    )
    _recent: list[tuple[float, str]] = attrs.field(factory=list, repr=False)

    @property
    def environ(self) -> dict[str, str]:
        """The variables that point the managed backend here."""
        return {
            "TRAWL_CRAWLBASE_URL": self.url,
            "CRAWLBASE_TOKEN": self.token,
            "CRAWLBASE_JS_TOKEN": self.js_token,
        }

    def script(
        self,
        outer: int | None,
        verdict: int | None = None,
        original: int = 200,
        *,
        body: str = "",
        headers: Mapping[str, str] | None = None,
        times: int = 1,
    ) -> None:
        """Give this answer to the next calls, without fetching their targets.

        With no `verdict`, the answer is the API's own error. With no `outer` status it hangs up.
        """

        def reply(url: str, javascript: bool) -> Reply | None:
            if outer is None:
                return None
            report = {}
            if verdict is not None:
                report = self._record(LedgerEntry(url, javascript, verdict, original), url)
            return Reply(body, outer, headers={**report, **(headers or {})})

        self._script += [reply] * times

    async def _answer(self, incoming: Incoming) -> Reply | None:
        if picture := self._screenshots.get(incoming.path):
            return Reply(picture, content_type="image/png")
        options = incoming.query
        self.queries.append(dict(options))
        token, target = options.pop("token", ""), options.pop("url", "")
        if incoming.path != "/" or incoming.method not in ("GET", "POST"):
            return _error(400, "The double serves only GET / and POST /.")
        body = incoming.body if incoming.method == "POST" else None
        if body is not None and token == self.js_token:
            return _error(403, "POST needs the normal token.")
        if refusal := self._refusal(token, target, options) or self._throttle(token):
            return refusal
        self._in_flight[token] += 1
        try:
            reply = await self._crawl(urls.normalize(target), options, body, token == self.js_token)
        finally:
            self._in_flight[token] -= 1
        return reply and _compressed(reply, incoming.headers)

    def _refusal(self, token: str, target: str, options: Mapping[str, str]) -> Reply | None:
        if token not in (self.token, self.js_token):
            return _error(401, "The token is missing or invalid.")
        if self.credit is not None and sum(entry.billed for entry in self.ledger) >= self.credit:
            return _error(402, "The account has no credit left.")
        try:
            urls.normalize(target)
        except urls.InvalidURL:
            return _error(self.bad_url_status, "The url is missing or not encoded.")
        for name, value in options.items():
            pattern = (_FOR_ANY_TOKEN | _FOR_JS_TOKEN).get(name)
            if pattern is None or not re.fullmatch(pattern, value):
                return _error(400, f"The double does not take this {name}.")
            if name in _FOR_JS_TOKEN and token != self.js_token:
                return _error(403, f"{name} needs the JavaScript token.")
        try:
            _headers_in(options)
            _actions_in(options)
        except (ValueError, SetupError):
            return _error(400, "request_headers, cookies or css_click_selector is malformed.")
        return None

    def _throttle(self, token: str) -> Reply | None:
        now = trio.current_time()
        self._recent = [call for call in self._recent if now - call[0] < 1]
        if self._in_flight[token] >= self.concurrency:
            limit = self.concurrency
        elif self.rate is not None and sum(by == token for _, by in self._recent) >= self.rate:
            limit = self.rate
        else:
            self._recent.append((now, token))
            return None
        body = json.dumps({"error": "Too many requests.", "limit": limit})
        headers = {"retry-after": "1", "x-crawlbase-concurrency": str(self.concurrency)}
        return Reply(body, 429, "application/json", headers)

    async def _crawl(
        self, url: str, options: Mapping[str, str], body: bytes | None, javascript: bool
    ) -> Reply | None:
        if self._script:
            return self._script.popleft()(url, javascript)
        try:
            page = await self._targets.fetch(url, options, body, scripts=javascript)
        except RenderError as error:
            verdict = _VERDICT_WITHOUT_ANSWER.get(error.reason, 999)
            if error.unreachable:
                verdict = {520: 521, 0: 522}.get(verdict, verdict)
            entry = LedgerEntry(url, javascript, verdict, 515 if verdict == 515 else 0)
            return Reply(b"", self.failure_status, None, self._record(entry, url))
        # The verdict is on the final page, but the status is that of the URL that was asked for.
        original = page.redirects[0].status if page.redirects else page.status
        entry = LedgerEntry(url, javascript, self._verdict_on(page.status), original)
        headers = self._record(entry, page.final_url)
        if options.get("get_headers") == "true":
            headers |= {self.header_prefix + name: value for name, value in page.headers.items()}
        if entry.verdict not in (200, 404, 410):
            return Reply(b"", self.failure_status, None, headers)
        if page.screenshot is not None:
            headers["screenshot_url"] = self._store_screenshot(page.screenshot)
        return Reply(page.body, 200, _content_type(page), headers)

    def _store_screenshot(self, picture: bytes) -> str:
        name = f"screenshots/{secrets.token_hex(8)}"
        self._screenshots[f"/{name}"] = picture
        return self.url + name

    def _verdict_on(self, status: int) -> int:
        if status in (404, 410):
            return status if self.not_found_as_verdict else 200
        if status < 400:
            return 200
        return 704 if status >= 500 else {403: 705, 429: 702}.get(status, 706)

    def _record(self, entry: LedgerEntry, final_url: str) -> dict[str, str]:
        """Enter a call in the ledger. Returns the headers that report it."""
        self.ledger.append(entry)
        return dict.fromkeys(self.verdict_headers, str(entry.verdict)) | {
            "original_status": str(entry.original),
            "url": final_url,
            "x-domain-complexity": "standard",
        }


@asynccontextmanager
async def open_crawlbase_double(
    *, browser: Path | str | None = None
) -> AsyncIterator[CrawlbaseDouble]:
    """Serve the double. Chromium, or `browser`, starts at the first call with the JS token."""
    async with open_background() as nursery:
        double = CrawlbaseDouble(targets=TargetFetcher(nursery, browser))
        async with serve(double._answer) as base:
            double.url = f"{base}/"
            yield double


@attrs.define
class TargetFetcher:
    """Fetches the pages that calls ask for, over plain HTTP or in Chromium, on loopback only."""

    _nursery: trio.Nursery
    _browser: Path | str | None
    _renderers: dict[tuple[str, Device], Renderer] = attrs.Factory(dict)
    _launching: trio.Lock = attrs.Factory(trio.Lock)

    async def fetch(
        self, url: str, options: Mapping[str, str], body: bytes | None, *, scripts: bool
    ) -> Page:
        _require_loopback(url)
        device = Device(options.get("device", "desktop"))
        agent = options.get("user_agent") or device.user_agent(USER_AGENT)
        method = "GET" if body is None else "POST"
        request = Request(url, method=method, body=body, headers=_headers_in(options))
        if not scripts:
            async with open_fetcher(RendererSettings(user_agent=agent, timeout=TIMEOUT)) as fetcher:
                return await fetcher.fetch(request, _LoopbackGate())
        async with self._launching:
            if (agent, device) not in self._renderers:
                started = await self._nursery.start(self._hold_renderer, agent, device)
                self._renderers[agent, device] = started
        request = attrs.evolve(
            request,
            wait=WaitUntil.SETTLED if options.get("ajax_wait") == "true" else WaitUntil.LOAD,
            actions=_actions_in(options),
            screenshot=options.get("screenshot") == "true",
        )
        return await self._renderers[agent, device].render(request, _LoopbackGate())

    async def _hold_renderer(
        self, agent: str, device: Device, task_status: trio.TaskStatus[Renderer]
    ) -> None:
        from trawl._backends.local import open_local

        # One use a session, because the API keeps no cookies from call to call.
        settings = RendererSettings(
            browser=None if self._browser is None else Path(self._browser),
            user_agent=agent,
            device=device,
            timeout=TIMEOUT,
            max_session_uses=1,
        )
        async with open_local(settings) as renderer:
            task_status.started(renderer)
            await trio.sleep_forever()


class _LoopbackGate:
    """To the double, no name but localhost resolves, and no address but loopback exists."""

    def fetch(
        self, url: str, *, billed: bool = False, timeout: float = TIMEOUT
    ) -> AbstractAsyncContextManager[Bill | None]:
        _require_loopback(url)
        return OPEN_GATE.fetch(url, timeout=timeout)

    async def check(self, url: str) -> None:
        await trio.lowlevel.checkpoint()
        _require_loopback(url)


def _error(status: int, text: str) -> Reply:
    return Reply(text, status, "text/plain; charset=utf-8")


def _content_type(page: Page) -> str | None:
    if page.encoding is not None:
        return f"{page.content_type}; charset={page.encoding}"
    return page.headers.get("content-type")


def _compressed(reply: Reply, asked: Headers) -> Reply:
    body = reply.body
    if "gzip" not in asked.get("accept-encoding", "") or not body or not isinstance(body, bytes):
        return reply
    headers = {**reply.headers, "content-encoding": "gzip"}
    return attrs.evolve(reply, body=gzip.compress(body, 1), headers=headers)


def _require_loopback(url: str) -> None:
    host = urlsplit(url).hostname or ""
    try:
        loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        loopback = host == "localhost"
    if not loopback:
        raise RenderError(Reason.DNS)


def _headers_in(options: Mapping[str, str]) -> Mapping[str, str]:
    """The headers that a call asks to pass on. Raises ValueError if they are malformed."""
    lines = options["request_headers"].split("|") if "request_headers" in options else []
    if "cookies" in options:
        lines.append(f"cookie:{options['cookies']}")
    if "post_content_type" in options:
        lines.append(f"content-type:{options['post_content_type']}")
    return parsing.headers(lines)


def _actions_in(options: Mapping[str, str]) -> list[Action]:
    """What a call asks the browser to do. Raises SetupError for a bad selector."""
    actions: list[Action] = []
    for selector in filter(None, options.get("css_click_selector", "").split("|")):
        if not selector.endswith(",body"):
            # The API does not wait for a match: with none, this throws.
            actions.append(Evaluate(f"document.querySelector({json.dumps(selector)}).tagName"))
        actions.append(Click(selector.removesuffix(",body"), optional=True))
    if options.get("scroll") == "true":
        actions.append(Scroll(SCROLLS_A_SECOND * int(options.get("scroll_interval", 10))))
    if "page_wait" in options:
        actions.append(Wait(int(options["page_wait"]) / 1000))
    return actions
