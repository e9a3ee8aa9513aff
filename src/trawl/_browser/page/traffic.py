"""The requests of one document that may bring content: which are open, and which failed. No I/O."""

import math
import re

import attrs

from trawl._content import urls
from trawl._content.text import printable, shorten

_TYPES = ("XHR", "Fetch", "EventSource", "Script", "Stylesheet", "Document")
_ALWAYS_COUNTED = 2  # for each URL without its query
_AT_ONCE = 0.06
_LONGEST_CHAIN = 50
_CACHE_BUSTER = re.compile(r"(?<=[?&=])[\d.]{10,}")  # a time or a random number
_IDLE_LIMIT = 5.0  # a page that has not grown for this long is only pinging
_SLOW = 1.0
_MOST_CALLS = 2000
_PING_PATH = re.compile(
    r"heartbeat|keepalive|beacon|analytics|telemetry|\b(ping|track|collect|log)\b", re.IGNORECASE
)
_POLL_PATH = re.compile(
    r"(poll|polling|subscribe)(?![a-z])|socket|sockjs|signalr|comet"
    r"|\b(sse|stream|events|updates|notifications?|listen|watch|wait)\b",
    re.IGNORECASE,
)
_URL = re.compile(r"://(?:[^\s/]*@)?([^\s?#]*)(?:[?#]\S*)?")
_RELATIVE_QUERY = re.compile(r"(?:\?|;(?=jsessionid))[\w%.\[\]-]{1,100}=\S*", re.IGNORECASE)
_PASSING_STATUSES = (408, 429)
_PERMANENT_STATUSES = (501, 505)
_PERMANENT_ERRORS = ("CERT_", "SSL_", "BLOCKED", "ERR_FAILED", "UNSAFE_PORT")


@attrs.frozen
class Failure:
    how: str  # it completes "The call to URL ..."
    may_pass: bool
    status: int | None = None


@attrs.define(eq=False)
class Call:
    """A request for a script, a style sheet, data, or a frame's document."""

    id: str
    method: str
    url: str
    type: str
    frame: str
    is_own: bool  # on the page's own site
    started: float
    ordinal: int  # how many calls to its endpoint came before
    previous_started: float
    counts: bool = False  # False for a ping, unless the page is seen to need it
    answered: float | None = None
    ended: float | None = None
    is_long_poll: bool = False
    failure: Failure | None = None

    @property
    def name(self) -> str:
        return name_of(self.url)

    @property
    def is_asset(self) -> bool:
        return self.type in ("Script", "Stylesheet")

    @property
    def is_repeat(self) -> bool:
        return self.ordinal >= _ALWAYS_COUNTED

    @property
    def is_stream(self) -> bool:
        """An answered `fetch` is still open as a stream, or because nothing reads its body."""
        return self.type == "Fetch" and self.answered is not None

    @property
    def is_lost(self) -> bool:
        """A 4xx for data is no loss: apps ask who is logged in, and look for optional files."""
        if self.failure is None or self.is_background:
            return False
        return self.type == "Script" or self.failure.may_pass or self.failure.status is None

    @property
    def is_background(self) -> bool:
        """Whether it looks like a long poll, a stream or a ping."""
        return self.type == "EventSource" or self.is_ping or self._asks_for(_POLL_PATH)

    @property
    def is_ping(self) -> bool:
        return self._asks_for(_PING_PATH)

    def _asks_for(self, words: re.Pattern[str]) -> bool:
        path = self.url.partition("?")[0].partition("//")[2].partition("/")[2]
        return self.type in ("XHR", "Fetch") and bool(words.search(path))


@attrs.define
class Traffic:
    """Pings must not delay a page, while chains and bursts of calls must."""

    url: str
    progressed: float  # when the page was committed, acted on, or last seen to grow
    changes: int = 0  # starts and ends of the calls that count
    calls: list[Call] = attrs.Factory(list)
    was_blocked: bool = False  # by --block
    _open: dict[str, Call] = attrs.Factory(dict)
    _latest: dict[str, Call] = attrs.Factory(dict)  # by endpoint

    @property
    def open(self) -> list[Call]:
        return list(self._open.values())

    @property
    def latest(self) -> list[Call]:
        """The last call to each endpoint."""
        return list(self._latest.values())

    @property
    def failed(self) -> list[Call]:
        """Without those that the page has asked for again, and got."""
        ended = {
            (call.method, _CACHE_BUSTER.sub("", call.url)): call
            for call in self.calls
            if call.ended is not None
        }
        return [call for call in ended.values() if call.failure and call.method != "HEAD"]

    def is_own(self, url: str) -> bool:
        if not (url.startswith("http") and self.url.startswith("http")):
            return False
        is_same_host = urls.host_of(url) == urls.host_of(self.url)
        return is_same_host or urls.is_in_scope(urls.Follow.SITE, self.url, url)

    def started(
        self, request_id: str, method: str, url: str, type: str, frame: str, now: float
    ) -> None:
        if type not in _TYPES or request_id in self._open or not url.startswith("http"):
            return
        endpoint = url.partition("?")[0]
        previous = self._latest.get(endpoint)
        ordinal, before = (previous.ordinal + 1, previous.started) if previous else (0, -math.inf)
        call = Call(request_id, method, url, type, frame, self.is_own(url), now, ordinal, before)
        call.counts = not call.is_repeat
        if previous is not None:
            is_at_once = now - (previous.ended or previous.started) <= _AT_ONCE
            is_new = _CACHE_BUSTER.sub("", url) != _CACHE_BUSTER.sub("", previous.url)
            if is_new or method != "GET":  # the next page of a list, or another GraphQL query
                is_burst = is_at_once and previous.ended is None
                call.counts |= (ordinal < _LONGEST_CHAIN or is_burst) and not call.is_background
            elif is_at_once and now - previous.started >= _SLOW and not previous.failure:
                # The same question again, as soon as a slow answer came.
                previous.is_long_poll = call.is_long_poll = True
                call.counts = False
        call.counts &= now - self.progressed < _IDLE_LIMIT
        self.changes += call.counts
        self._open[request_id] = self._latest[endpoint] = call
        if len(self.calls) < _MOST_CALLS:
            self.calls.append(call)

    def answered(self, request_id: str, status: int, media_type: str, now: float) -> None:
        if (call := self._open.get(request_id)) is None:
            return
        call.answered = now
        if status >= 400:
            may_pass = status in _PASSING_STATUSES or (
                status >= 500 and status not in _PERMANENT_STATUSES
            )
            call.failure = Failure(f"gave status {status}", may_pass, status)
        elif call.type == "Script" and media_type == "text/html":
            call.failure = Failure("gave an HTML page", may_pass=False)
        # A body that no script reads never finishes.
        if status >= 400 or status == 204 or call.method == "HEAD":
            self.ended(request_id, now)

    def ended(self, request_id: str, now: float, error: str = "") -> None:
        if (call := self._open.pop(request_id, None)) is None:
            return
        call.ended = now
        self.changes += call.counts
        # A slow first answer is progress, and so is a quick step of a chain. Other ends are polls'.
        is_slow = now - call.started >= _SLOW
        is_step = call.ordinal == 0 if is_slow else 0 < call.ordinal < _LONGEST_CHAIN
        if is_step and call.counts and call.is_own:
            self.progressed = now
        if call.type == "Stylesheet":
            call.failure = None  # a visitor would see the page without it too
        elif "BLOCKED_BY_CLIENT" in error:
            self.was_blocked = True
        elif error and error != "net::ERR_ABORTED":
            may_pass = not any(part in error for part in _PERMANENT_ERRORS)
            call.failure = Failure(f"failed with {error}", may_pass)

    def frame_left(self, frame: str, now: float) -> None:
        """It was removed, or moved to a process whose requests the tab does not report."""
        for request_id, call in list(self._open.items()):
            if call.frame == frame:
                self.ended(request_id, now)

    def forget(self, now: float) -> None:
        """Count each endpoint from zero again, to wait for what an action causes."""
        self._latest.clear()
        self.progressed = now


def name_of(url: str) -> str:
    return printable(shorten(without_queries(url), 150))


def without_queries(text: str) -> str:
    """Take queries and passwords, which may be secrets, out of the URLs in a message."""
    return _RELATIVE_QUERY.sub("", _URL.sub(r"://\1", text))
