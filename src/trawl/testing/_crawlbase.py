"""A loopback double of Crawlbase's Crawling API.

It shares no wire code with the managed backend, so that each is a check on the other.
"""

import collections
import gzip
import json
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path

import attrs
import trio

from trawl._content import urls
from trawl._model.errors import Reason, RenderError, SetupError
from trawl._model.headers import Headers
from trawl._model.page import Page
from trawl.testing._crawlbase_visits import Visitor, actions_in, headers_in, open_visitor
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
_SCREENSHOTS_KEPT = 200
_BILLED = (200, 201, 301, 302, 303, 307, 308, 404, 410)
_VERDICT_WITHOUT_ANSWER = {
    Reason.DNS: 515,
    Reason.TIMEOUT: 0,
    Reason.CONNECT: 520,
    Reason.ACTION_FAILED: 595,
}


@attrs.frozen
class Entry:
    """A line of the ledger: one call that was let in."""

    url: str
    javascript: bool
    verdict: int
    original: int

    @property
    def billed(self) -> bool:
        return self.verdict in (200, 207) and self.original in _BILLED


@attrs.frozen
class _Scripted:
    outer: int | None
    verdict: int | None
    original: int
    body: str
    headers: Mapping[str, str]


def _new_token() -> str:
    return secrets.token_hex(11)


@attrs.define(kw_only=True)
class CrawlbaseDouble:
    """Made by `open_crawlbase_double`. The limits and switches can be set at any time."""

    url: str = ""
    token: str = attrs.field(factory=_new_token, repr=False)
    js_token: str = attrs.field(factory=_new_token, repr=False)

    ledger: list[Entry] = attrs.field(factory=list, repr=False)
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

    _visitor: Visitor = attrs.field(repr=False)
    _script: collections.deque[_Scripted] = attrs.field(factory=collections.deque, repr=False)
    _in_flight: collections.Counter[str] = attrs.field(factory=collections.Counter, repr=False)
    _screenshots: dict[str, bytes] = attrs.field(factory=dict, repr=False)  # by path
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
        """Answer the next calls thus, without going to their targets.

        With no `verdict` the API speaks for itself. With no `outer` status it hangs up.
        """
        self._script += [_Scripted(outer, verdict, original, body, headers or {})] * times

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
            headers_in(options)
            actions_in(options)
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
            return self._play(self._script.popleft(), url, javascript)
        try:
            page = await self._visitor.visit(url, options, body, scripts=javascript)
        except RenderError as error:
            verdict = _VERDICT_WITHOUT_ANSWER.get(error.reason, 999)
            if error.unreachable:
                verdict = {520: 521, 0: 522}.get(verdict, verdict)
            entry = Entry(url, javascript, verdict, 515 if verdict == 515 else 0)
            return Reply(b"", self.failure_status, None, self._record(entry, url))
        # The verdict is on the final page, but the status is that of the URL that was asked for.
        original = page.redirects[0].status if page.redirects else page.status
        entry = Entry(url, javascript, self._verdict_on(page.status), original)
        headers = self._record(entry, page.final_url)
        if options.get("get_headers") == "true":
            headers |= {self.header_prefix + name: value for name, value in page.headers.items()}
        if entry.verdict not in (200, 404, 410):
            return Reply(b"", self.failure_status, None, headers)
        if page.screenshot is not None:
            headers["screenshot_url"] = self._shelve(page.screenshot)
        return Reply(page.body, 200, _content_type(page), headers)

    def _shelve(self, picture: bytes) -> str:
        name = f"screenshots/{secrets.token_hex(8)}"
        self._screenshots[f"/{name}"] = picture
        if len(self._screenshots) > _SCREENSHOTS_KEPT:
            del self._screenshots[next(iter(self._screenshots))]
        return self.url + name

    def _play(self, scripted: _Scripted, url: str, javascript: bool) -> Reply | None:
        if scripted.outer is None:
            return None
        headers = {}
        if scripted.verdict is not None:
            headers = self._record(Entry(url, javascript, scripted.verdict, scripted.original), url)
        return Reply(scripted.body, scripted.outer, headers={**headers, **scripted.headers})

    def _verdict_on(self, status: int) -> int:
        if status in (404, 410):
            return status if self.not_found_as_verdict else 200
        if status < 400:
            return 200
        return 704 if status >= 500 else {403: 705, 429: 702}.get(status, 706)

    def _record(self, entry: Entry, final_url: str) -> dict[str, str]:
        """Enter a call in the ledger. Returns the headers that report it."""
        self.ledger.append(entry)
        return dict.fromkeys(self.verdict_headers, str(entry.verdict)) | {
            "original_status": str(entry.original),
            "url": final_url,
            "x-domain-complexity": "standard",
        }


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


@asynccontextmanager
async def open_crawlbase_double(
    *, browser: Path | str | None = None
) -> AsyncIterator[CrawlbaseDouble]:
    """Serve the double. Chromium, or `browser`, starts at the first call with the JS token."""
    async with open_visitor(browser) as visitor:
        double = CrawlbaseDouble(visitor=visitor)
        async with serve(double._answer) as base:
            double.url = f"{base}/"
            yield double
