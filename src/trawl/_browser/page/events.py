"""Handling the events of a tab, and answering the requests that it pauses."""

import functools
import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import trio

from trawl._browser.page import timeline
from trawl._browser.page.completeness import LostResources, TruncationCheck
from trawl._browser.page.drawing import Drawing
from trawl._browser.page.interception import (
    PausedRequest,
    ResourceRecorder,
    is_attachment,
    is_renderable,
)
from trawl._browser.page.navigation import (
    DocumentRequest,
    DocumentResponse,
    LoadedDocument,
    Navigation,
    next_url,
)
from trawl._browser.page.readiness import Lessons, Readiness
from trawl._browser.page.traffic import Traffic
from trawl._browser.process.contexts import BrowserContext
from trawl._cdp import Attachment, CdpError, EventListener, Gone, Json
from trawl._config.network import Blocklist
from trawl._content import media, urls
from trawl._content.limits import FORMATTING
from trawl._model.errors import RenderError, too_large, too_much_to_parse
from trawl._model.page import Page
from trawl._model.renderer import Gate
from trawl._model.request import Request, is_still_posted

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
        "Page.frameAttached",
        "Page.frameDetached",
        "Page.frameNavigated",
        "Page.frameRequestedNavigation",
        "Page.frameScheduledNavigation",
        "Page.frameStoppedLoading",
        "Page.javascriptDialogOpening",
        "Page.loadEventFired",
    }
)
_PARSER_CHECK_INTERVAL = 1.0
_MAX_COPIES = 50_000
_FORMATTING = f":is({','.join(sorted(FORMATTING))})"
_NESTED = ">".join([_FORMATTING] * 8)  # no page that closes its tags nests these so deep
_COUNT_NESTED = f"document.querySelectorAll({_NESTED!r}).length"


class TabEvents:
    """The state of a tab during one request, and wherever the page goes from there.

    Events are handled in order, without blocking. The first error, or a file in place of a
    document, becomes the `outcome`, which stops the handling and interrupts the caller.
    """

    _nursery: trio.Nursery
    _listener: EventListener

    def __init__(
        self,
        context: BrowserContext,
        attachment: Attachment,
        frame_id: str,
        request: Request,
        gate: Gate,
        lessons: Lessons,
        drawing: Drawing,
    ) -> None:
        settings, relay = context.settings, context.relay
        self.connection = context.browser.connection
        self.attachment = attachment
        self.frame_id = frame_id
        self.request = request
        self.gate = gate
        self.drawing = drawing
        self.settings = settings
        self.navigation = Navigation(settings.max_redirects)
        self.traffic = Traffic(request.url, trio.current_time())
        self.readiness = Readiness(self.traffic, lessons, succeeded=False)
        self.recorder = ResourceRecorder(request, settings.max_body_size)
        self.outcome: Page | Exception | None = None  # a Page is a file, which no tab shows
        self.origins: set[str] = set()  # of every document and frame that the tab showed
        self.top_origins: set[str] = set()
        self.shown_url: str | None = None
        self.shows_error_page = False
        self.has_frames = False
        self.gate_checks = 0  # redirects that the gate has yet to allow
        self.truncation_checks = 0  # still under way
        self.is_loading = True  # until the first Page; a live tab goes on after that
        self.lost_resources = LostResources("about:blank", request, relay, settings)
        # A response that is the running app's own document is aborted, and the app stays.
        self.is_app_document: (
            Callable[[PausedRequest, DocumentResponse], Awaitable[bool]] | None
        ) = None
        self.aborted_response: DocumentResponse | None = None
        self._truncation = TruncationCheck(attachment, relay, gate, settings)
        self._unchecked: PausedRequest | None = None  # the response of the latest document
        self._recording: set[str] = set()  # the requests whose bodies are being taken
        self._relay = relay
        self._lessons = lessons
        self._blocklist = Blocklist.of(settings.block)
        self._changed = trio.Event()
        self._running = trio.CancelScope()
        self._interruptible = trio.CancelScope()
        self._stopped = trio.Event()

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        try:
            with self._running, self.attachment.listen(_EVENTS) as self._listener:
                async with trio.open_nursery() as self._nursery:
                    self._spawn(self._follow_events)
                    self._spawn(self._watch_parser)
                    if timeline.is_wanted():
                        await self._nursery.start(timeline.follow, self.attachment)
                    task_status.started()
        finally:
            self.end(Gone("the tab was closed"))
            self._stopped.set()

    def end(self, outcome: Page | Exception) -> None:
        if self.outcome is None:
            self.outcome = outcome
            self._running.cancel()
            self._interruptible.cancel()

    async def stop(self) -> None:
        self._running.cancel()
        with trio.CancelScope(shield=True):
            await self._stopped.wait()

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """A block that is cancelled once there is an `outcome`. An error is then raised."""
        with trio.CancelScope() as self._interruptible:
            if self.outcome is not None:
                self._interruptible.cancel()
            yield
        if isinstance(self.outcome, Exception):
            raise self.outcome

    def readable(self) -> LoadedDocument | None:
        return self.navigation.readable(trio.current_time())

    async def until(self, condition: Callable[[], object], deadline: float = math.inf) -> None:
        while not condition() and (now := trio.current_time()) < deadline:
            leaving_until = self.navigation.leaving_until
            await self.next_change(
                min(deadline, leaving_until if leaving_until > now else math.inf)
            )

    async def next_change(self, deadline: float) -> None:
        self._changed = trio.Event()
        with trio.move_on_at(deadline):
            await self._changed.wait()

    def catch_up(self) -> None:
        """Handle the events that have arrived, so that the state is as new as the last reply."""
        try:
            for method, event in self._listener.drain():
                if self.outcome is None:
                    self._on_event(method, event, trio.current_time())
                    self._changed.set()
        except Exception as error:
            self.end(error)

    def adopt(self, document: LoadedDocument) -> None:
        """Follow the document that the tab shows already, as if it had just loaded."""
        self.navigation.document = document
        self._start_page(self.request.url, trio.current_time())

    def on_failure(self, loader: str, code: str) -> None:
        if fetch := self.navigation.failed(loader, code):
            self.shows_error_page = True  # full Chromium goes on to show one of its own
            self.end(self._file(fetch, b""))

    def _spawn(self, work: Callable[..., Awaitable[None]], *arguments: object) -> None:
        async def guarded() -> None:
            try:
                await work(*arguments)
            except Exception as error:
                self.end(error)

        self._nursery.start_soon(guarded)

    async def _follow_events(self) -> None:
        while self.outcome is None:
            await self._listener.wait()
            self.catch_up()

    async def _watch_parser(self) -> None:
        """Chromium copies each unclosed `<font>` into every later block, which can take minutes."""
        while True:
            await trio.sleep(_PARSER_CHECK_INTERVAL)
            if (document := self.navigation.document) is None or document.parsed:
                continue
            with suppress(CdpError):  # the document went away
                reply = await self.attachment.call("Runtime.evaluate", expression=_COUNT_NESTED)
                if reply["result"].get("value", 0) > _MAX_COPIES:
                    raise too_much_to_parse(f"more than {_MAX_COPIES:,} copies of unclosed tags")

    def _on_event(self, method: str, event: Json, now: float) -> None:
        navigation, document = self.navigation, self.navigation.document
        in_main_frame = event.get("frameId") == self.frame_id
        match method:
            case "Fetch.requestPaused" if in_main_frame and event["resourceType"] == "Document":
                self._on_document(PausedRequest(self.attachment, event))
            case "Fetch.requestPaused":
                self._on_subresource(PausedRequest(self.attachment, event))
            case "Network.requestWillBeSent" if document:
                self._on_request(event, document, now)
            case "Network.responseReceived":
                status, media_type = event["response"]["status"], event["response"]["mimeType"]
                self.traffic.answered(event["requestId"], status, media_type, now)
                if document and document.response.status < 400:  # an error page is judged as one
                    self.lost_resources.answered(event["requestId"], status)
            case "Network.dataReceived" if document and event["requestId"] == document.loader:
                document.received += event["dataLength"]
                if document.received > self.settings.max_body_size:
                    raise too_large(self.settings.max_body_size)
            case "Network.loadingFinished":
                self.traffic.ended(event["requestId"], now)
                self.lost_resources.ended(event["requestId"])
                if document and event["requestId"] == document.loader:
                    self._on_document_loaded(document)
            case "Network.loadingFailed":
                self.traffic.ended(event["requestId"], now, event["errorText"])
                self._recording.discard(event["requestId"])
                self._on_resource_failure(event["requestId"], event["errorText"])
                self.on_failure(event["requestId"], event["errorText"])
            case "Page.frameAttached":
                self.has_frames = True
            case "Page.frameDetached":
                self.traffic.frame_left(event["frameId"], now)
            case "Page.frameNavigated":
                self._on_commit(event["frame"], now)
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
                self.attachment.post("Page.handleJavaScriptDialog", accept=True)

    def _on_request(self, event: Json, document: LoadedDocument, now: float) -> None:
        request_id, sent, kind = event["requestId"], event["request"], event.get("type", "")
        frame, is_ours = event.get("frameId", ""), event["loaderId"] == document.loader
        # A worker's script has no loader, and its end is reported to the worker alone.
        if is_ours or (event["loaderId"] and frame != self.frame_id):
            self.traffic.started(request_id, sent["method"], sent["url"], kind, frame, now)
        if is_ours:
            self.lost_resources.started(request_id, sent, kind)

    def _on_commit(self, frame: Json, now: float) -> None:
        origins = {urls.origin_of(frame["url"])} if frame["url"].startswith("http") else set()
        self.origins |= origins
        if frame["id"] == self.frame_id:
            self.navigation.committed(frame["loaderId"], frame["url"])
            self._start_page(frame["url"], now)
            self.top_origins |= origins

    def _start_page(self, url: str, now: float) -> None:
        if document := self.navigation.document:
            self.traffic = Traffic(url, now)
            self.readiness = Readiness(self.traffic, self._lessons, succeeded=document.succeeded)
        self.lost_resources = LostResources(url, self.request, self._relay, self.settings)
        self._recording.clear()
        self.shown_url = url

    def _on_resource_failure(self, request_id: str, code: str) -> None:
        if (failure := self.lost_resources.ended(request_id, code)) and self.is_loading:
            raise failure

    def _on_document_loaded(self, document: LoadedDocument) -> None:
        async def check(paused: PausedRequest) -> None:
            await self._truncation.check_document(paused, document.received)
            self.truncation_checks -= 1
            self._changed.set()

        if self._unchecked is not None and self._unchecked.loader == document.loader:
            self.truncation_checks += 1
            self._spawn(check, self._unchecked)

    def _on_subresource(self, paused: PausedRequest) -> None:
        if paused.is_request and self._blocklist.blocks(paused.url, paused.kind):
            paused.abort("BlockedByClient")
        elif paused.kind == "Image" and not self.settings.images:
            paused.answer_with_pixel()
        elif paused.is_request and not self.navigation.is_on_origin_of(paused.url):
            # Another site's page must not borrow the credentials that are meant for this one.
            paused.proceed_unchanged()
        else:
            self._record_or_proceed(paused)

    def _on_document(self, paused: PausedRequest) -> None:
        if paused.is_request:
            fetch = self.navigation.requested(paused.loader, paused.url)
            self._truncation.expect(paused.url)
            posted = is_still_posted(self.request, fetch.redirects) and not self.shown_url
            if fetch.redirects:
                self.gate_checks += 1
                self._spawn(self._check_redirect, paused, posted)
            else:
                paused.proceed(self.request, posted=posted)
        elif paused.status is None:
            paused.proceed(self.request)
        else:
            headers, cookies = paused.response_headers, paused.readable_cookies
            self._on_response(paused, DocumentResponse(paused.url, paused.status, headers, cookies))

    def _on_response(self, paused: PausedRequest, response: DocumentResponse) -> None:
        fetch = self.navigation.responded(paused.loader, response)
        stays = response.status in _NO_CONTENT or is_attachment(response.headers)
        if fetch is None or (stays and self.navigation.document):
            paused.abort()
        elif response.status in _REDIRECTS and "location" in response.headers:
            next_url(response.headers["location"], response.url)
            self._record_or_proceed(paused)
        elif paused.announced_length > self.settings.max_body_size:
            raise too_large(self.settings.max_body_size)
        elif not is_renderable(response.headers) or stays or response.status == 304:
            self._spawn(self._take_file, paused, fetch)
        elif self.is_app_document is not None and not fetch.redirects:
            self._spawn(self._render_unless_app_document, paused, response)
        else:
            self._render(paused)

    async def _render_unless_app_document(
        self, paused: PausedRequest, response: DocumentResponse
    ) -> None:
        assert self.is_app_document is not None
        if await self.is_app_document(paused, response):
            self.navigation.fetch, self.aborted_response = None, response
            paused.abort()
        else:
            self._render(paused)

    def _render(self, paused: PausedRequest) -> None:
        self._unchecked = paused
        if self.request.archive:
            self._spawn(
                functools.partial(self.recorder.keep_and_pass_on, ignore_limit=True), paused
            )
        else:
            paused.proceed(self.request)

    def _record_or_proceed(self, paused: PausedRequest) -> None:
        if self.recorder.wants(paused):
            self._recording.add(paused.loader)
            self._spawn(self._record, paused)
        else:
            paused.proceed(self.request)

    async def _record(self, paused: PausedRequest) -> None:
        try:
            await self.recorder.record(paused)
        except RenderError:
            self.catch_up()
            if paused.loader not in self._recording or self.navigation.fetch is not None:
                return  # the page aborted it, or is leaving
            if self.recorder.captures(paused):
                raise
            self._on_resource_failure(paused.loader, "net::ERR_CONNECTION_CLOSED")
        finally:
            self._recording.discard(paused.loader)

    async def _check_redirect(self, paused: PausedRequest, posted: bool) -> None:
        url = next_url(paused.url)
        await self.gate.check(url)
        if self._relay is not None:
            await self._relay.admit_hop(url)
        paused.proceed(self.request, posted=posted)
        self.gate_checks -= 1
        self._changed.set()

    async def _take_file(self, paused: PausedRequest, fetch: DocumentRequest) -> None:
        body = b""
        if paused.has_body:
            body = await paused.take_body(self.settings.max_body_size)
            body = await self._truncation.complete_file(paused, body)
        self.recorder.keep(paused, body, ignore_limit=True)
        page = self._file(fetch, body)
        undeclared = media.declared_type(page.headers.get("content-type", "")) is None
        if undeclared and page.html is not None and not is_attachment(page.headers):
            paused.answer_as_html(body)
        else:
            paused.abort()
            self.end(page)

    def _file(self, fetch: DocumentRequest, body: bytes) -> Page:
        assert fetch.response is not None
        return Page(
            url=self.request.url,
            final_url=next_url(fetch.url),
            status=fetch.response.status,
            headers=fetch.response.headers,
            body=body,
            redirects=fetch.redirects,
            backend="local",
        )
