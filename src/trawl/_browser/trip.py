"""One request's way through a tab: from the first navigation to the Page."""

import math
from collections.abc import Callable

import trio

from trawl._browser.errors import network_error
from trawl._browser.interception import Paused, is_attachment, is_for_the_renderer
from trawl._browser.navigation import Document, Fetch, Navigation, Response
from trawl._browser.reader import Reader, Snapshot
from trawl._browser.traffic import Traffic
from trawl._cdp.connection import Attachment, Json, Listener
from trawl._cdp.errors import Gone, ProtocolError
from trawl._content import media, urls
from trawl._content.challenge import is_challenge
from trawl._model.errors import Reason, RenderError, too_large
from trawl._model.page import Page
from trawl._model.renderer import Gate
from trawl._model.request import Request, WaitUntil
from trawl._model.scopes import open_background
from trawl._model.settings import RendererSettings

HELD_UP = "the page before it would not unload"
SETTLE_CAP = 5.0
SETTLE_CAP_WHILE_BLANK = 15.0

_REDIRECTS = (301, 302, 303, 307, 308)
_NO_CONTENT = (204, 205)
_EVENTS = frozenset(
    {
        "Fetch.requestPaused",
        "Network.dataReceived",
        "Network.loadingFailed",
        "Network.loadingFinished",
        "Network.requestWillBeSent",
        "Network.responseReceived",
        "Page.domContentEventFired",
        "Page.frameNavigated",
        "Page.frameRequestedNavigation",
        "Page.frameScheduledNavigation",
        "Page.frameStoppedLoading",
        "Page.javascriptDialogOpening",
        "Page.loadEventFired",
    }
)


class Trip:
    _nursery: trio.Nursery
    _events: Listener
    _page: Page

    def __init__(
        self,
        attachment: Attachment,
        frame_id: str,
        request: Request,
        gate: Gate,
        settings: RendererSettings,
    ) -> None:
        self._attachment = attachment
        self._frame_id = frame_id
        self._request = request
        self._gate = gate
        self._settings = settings
        self._navigation = Navigation(settings.max_redirects)
        self._traffic = Traffic()
        self._changed = trio.Event()
        self.origins: set[str] = set()  # of every document and frame that the tab showed
        self.showing: str | None = None
        self.awaits_selector = False
        self._answered = False

    @property
    def is_held_up(self) -> bool:
        """Whether a response is there, and yet the tab has not let go of its previous page."""
        return self._answered and self._navigation.document is None

    async def run(self, patience: float) -> Page:
        with self._attachment.listen(_EVENTS) as self._events:
            async with open_background() as self._nursery:
                self._nursery.start_soon(self._follow_events)
                self._finish(await self._load_document(patience))
        return self._page

    def _finish(self, page: Page) -> None:
        if not self._nursery.cancel_scope.cancel_called:
            self._page = page
            self._nursery.cancel_scope.cancel()

    # Waiting for a document, and reading it

    async def _load_document(self, patience: float) -> Page:
        try:
            reply = await self._attachment.call("Page.navigate", url=self._request.url)
        except ProtocolError as error:
            if "invalid URL" not in str(error):
                raise
            raise network_error("net::ERR_INVALID_URL") from None
        self._catch_up()
        if code := reply.get("errorText"):
            self._on_failure(reply.get("loaderId", ""), code)
            await trio.lowlevel.checkpoint()
            raise network_error(code)
        self._answered = True
        await self._until(lambda: self._navigation.document, trio.current_time() + patience)
        if self.is_held_up:
            raise Gone(HELD_UP)
        while True:
            await self._until(self._readable)
            document = self._readable()
            assert document is not None
            try:
                snapshot = await self._read(document)
            except ProtocolError:
                # The document went away under the call. The events say where to.
                snapshot = None
                await trio.sleep(0.01)
            self._catch_up()
            if snapshot is not None and self._readable() is document:
                self.showing = snapshot.url
                return self._rendered(document, snapshot)

    def _readable(self) -> Document | None:
        return self._navigation.readable(trio.current_time())

    async def _read(self, document: Document) -> Snapshot | None:
        response, selector = document.response, self._request.wait_for
        reader = Reader(self._attachment, self._frame_id, response, self._settings.max_body_size)
        if selector is not None and 200 <= response.status < 300:
            self.awaits_selector = True
            # A challenge will never grow the selector, so look at the page now and then.
            snapshot = await reader.read_when(selector)
            done = snapshot.matched or is_challenge(
                response.status, response.headers, snapshot.html
            )
            return snapshot if done else None
        if self._request.wait is WaitUntil.LOAD:
            await self._until(lambda: document.loaded or self._readable() is not document)
        elif self._request.wait is not WaitUntil.DOMCONTENTLOADED and reader.scripts_run:
            await self._settle(reader)
        return await reader.read() if self._readable() is document else None

    async def _settle(self, reader: Reader) -> None:
        began, deadline = trio.current_time(), trio.current_effective_deadline()
        # A page that never falls idle is read while there is still time.
        latest = began + (deadline - began) * 0.7
        with trio.move_on_at(min(began + SETTLE_CAP, latest)) as cap:
            while True:
                while trio.current_time() < self._traffic.busy_until:
                    await self._next_change(self._traffic.busy_until)
                changes = self._traffic.changes
                blank = await reader.wait_for_quiet()
                self._catch_up()
                if blank and self._traffic.unanswered:
                    cap.deadline = min(began + SETTLE_CAP_WHILE_BLANK, latest)
                    await self._until(lambda: not self._traffic.unanswered)
                elif self._traffic.changes == changes:
                    return

    async def _until(self, condition: Callable[[], object], deadline: float = math.inf) -> bool:
        while not condition():
            now, leaving_until = trio.current_time(), self._navigation.leaving_until
            if now >= deadline:
                return False
            await self._next_change(
                min(deadline, leaving_until) if leaving_until > now else deadline
            )
        return True

    async def _next_change(self, deadline: float) -> None:
        self._changed = trio.Event()
        with trio.move_on_at(deadline):
            await self._changed.wait()

    # Following what the browser reports

    async def _follow_events(self) -> None:
        while True:
            await self._events.wait()
            self._catch_up()

    def _catch_up(self) -> None:
        for method, event in self._events.drain():
            self._on_event(method, event, trio.current_time())
            self._changed.set()

    def _on_event(self, method: str, event: Json, now: float) -> None:
        navigation, document = self._navigation, self._navigation.document
        in_main_frame = event.get("frameId") == self._frame_id
        match method:
            case "Fetch.requestPaused":
                self._on_paused(
                    Paused(self._attachment, event), event["resourceType"], in_main_frame
                )
            case "Network.requestWillBeSent" if document and event["loaderId"] == document.loader:
                url, kind = event["request"]["url"], event.get("type", "")
                self._traffic.started(event["requestId"], url, kind, now)
            case "Network.responseReceived":
                self._traffic.answered(event["requestId"], event["type"], now)
            case "Network.dataReceived" if document and event["requestId"] == document.loader:
                document.received += event["dataLength"]
                if document.received > self._settings.max_body_size:
                    raise too_large(self._settings.max_body_size)
            case "Network.loadingFinished":
                self._traffic.ended(event["requestId"], now)
            case "Network.loadingFailed":
                self._traffic.ended(event["requestId"], now)
                self._on_failure(event["requestId"], event["errorText"])
            case "Page.frameNavigated":
                self._on_commit(event["frame"])
            case "Page.domContentEventFired":
                navigation.progressed(loaded=False)
            case "Page.loadEventFired":
                navigation.progressed(loaded=True)
            case "Page.frameStoppedLoading" if in_main_frame:
                navigation.progressed(loaded=True)
            case "Page.frameRequestedNavigation" | "Page.frameScheduledNavigation" if in_main_frame:
                at_once = (
                    not event.get("delay")
                    and event.get("disposition", "currentTab") == "currentTab"
                )
                if at_once and event["url"].startswith("http") and "#" not in event["url"]:
                    navigation.announced_leaving(now)
            case "Page.javascriptDialogOpening":
                self._attachment.post("Page.handleJavaScriptDialog", accept=True)

    def _on_commit(self, frame: Json) -> None:
        if frame["url"].startswith("http"):
            self.origins.add(urls.origin_of(frame["url"]))
        if frame["id"] == self._frame_id:
            self._navigation.committed(frame["loaderId"], frame["url"])
            self._traffic = Traffic()
            self.showing = frame["url"]

    def _on_failure(self, loader: str, code: str) -> None:
        if fetch := self._navigation.failed(loader, code):
            # Full Chromium goes on to show an error page of its own, which spoils the tab.
            self.origins |= {"chrome-error:", urls.origin_of(fetch.url)}
            self._finish(self._unrendered(fetch, b""))

    def _on_paused(self, paused: Paused, kind: str, in_main_frame: bool) -> None:
        if kind == "Image" and not self._settings.images:
            paused.answer_with_a_pixel()
        elif kind != "Document" or not in_main_frame:
            paused.proceed(self._request)
        elif paused.is_request:
            if self._navigation.requested(paused.loader, paused.url).redirects:
                self._nursery.start_soon(self._ask_the_gate, paused)
            else:
                paused.proceed(self._request)
        elif paused.status is None:
            paused.proceed(self._request)
        else:
            self._on_response(paused, Response(paused.url, paused.status, paused.response_headers))

    def _on_response(self, paused: Paused, response: Response) -> None:
        fetch = self._navigation.responded(paused.loader, response)
        length = response.headers.get("content-length", "")
        stays = response.status in _NO_CONTENT or is_attachment(response.headers)
        if fetch is None or (stays and self._navigation.document):
            paused.abort()
        elif response.status in _REDIRECTS and "location" in response.headers:
            _next_url(response.headers["location"], response.url)
            paused.proceed(self._request)
        elif length.isdecimal() and int(length[:18]) > self._settings.max_body_size:
            raise too_large(self._settings.max_body_size)
        elif is_for_the_renderer(response.headers) and not stays and response.status != 304:
            paused.proceed(self._request)
        else:
            self._nursery.start_soon(self._take_file, paused, fetch)

    async def _ask_the_gate(self, paused: Paused) -> None:
        await self._gate.check(_next_url(paused.url))
        paused.proceed(self._request)

    async def _take_file(self, paused: Paused, fetch: Fetch) -> None:
        empty = paused.status in (*_NO_CONTENT, 304, *_REDIRECTS)
        body = b"" if empty else await paused.take_body(self._settings.max_body_size)
        page = self._unrendered(fetch, body)
        undeclared = media.declared_type(page.headers.get("content-type", "")) is None
        if undeclared and page.html is not None and not is_attachment(page.headers):
            paused.answer_as_html(body)
        else:
            paused.abort()
            self._finish(page)

    # The result

    def _rendered(self, document: Document, snapshot: Snapshot) -> Page:
        return Page(
            url=self._request.url,
            final_url=_next_url(snapshot.url),
            status=document.response.status,
            headers={"content-type": "text/html", **document.response.headers},
            body=snapshot.html.encode(),
            encoding="utf-8",
            redirects=document.redirects,
            backend="local",
        )

    def _unrendered(self, fetch: Fetch, body: bytes) -> Page:
        assert fetch.response is not None
        return Page(
            url=self._request.url,
            final_url=_next_url(fetch.url),
            status=fetch.response.status,
            headers=fetch.response.headers,
            body=body,
            redirects=fetch.redirects,
            backend="local",
        )


def _next_url(location: str, base: str | None = None) -> str:
    try:
        return urls.split_credentials(urls.normalize(location, base))[0]
    except urls.InvalidURL as why:
        raise RenderError(Reason.INVALID_URL, f"A redirect cannot be followed: {why}.") from None
