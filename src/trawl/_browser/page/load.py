"""Driving a page: from the first navigation, through waits and actions, to the Page."""

import functools
from contextlib import suppress
from typing import Any

import attrs
import trio

from trawl._browser.page import diagnosis, timeline, waiting
from trawl._browser.page.actions import ActionRunner
from trawl._browser.page.appearance import Activity
from trawl._browser.page.controls import PageControls, failed
from trawl._browser.page.events import TabEvents
from trawl._browser.page.in_app import Doubt, RunningApp
from trawl._browser.page.leftovers import AppSites
from trawl._browser.page.lists import ListCollector
from trawl._browser.page.navigation import DocumentResponse, network_error, next_url
from trawl._browser.page.pictures import pdf_of, with_pictures, with_screenshot
from trawl._browser.page.read import DocumentReader, Snapshot
from trawl._cdp import CdpError, Gone
from trawl._model.errors import RenderError
from trawl._model.page import LoadReport, Page, WarningKind, is_a_challenge, with_warning
from trawl._model.page_options import Action, Evaluate, TakeCopy, WaitUntil
from trawl._model.request import Request
from trawl._model.shortcuts import Shortcut

UNLOAD_STUCK = "the previous page would not unload"
EVIDENCE_TIMEOUT = 1.5


def needs_images(request: Request) -> bool:
    copies = (action.form for action in request.actions if isinstance(action, TakeCopy))
    is_pictured = any(form != "html" for form in copies)
    return request.screenshot or request.pdf or request.archive or is_pictured


class PageLoad:
    """One request in one tab: it navigates, waits, runs the actions and reads the Page.

    A `live` load leaves its page running, for more actions and snapshots.
    """

    def __init__(
        self, events: TabEvents, sites: AppSites, app: RunningApp | None, *, live: bool
    ) -> None:
        self.events = events
        self.app: RunningApp | None = None  # that this load leaves running
        self._sites = sites
        self._app_to_move = app
        self._live = live
        self._request = events.request
        self._controls = PageControls(events)
        self._lists = ListCollector(events, self._controls, self._read_as_it_is)
        self._actions = ActionRunner(events, self._controls, self._lists)
        # Reading a page also stops its layout and navigation, unless it is needed afterwards.
        self._freezes = not (live or needs_images(self._request) or events.settings.headed)
        self._evaluated: list[Any] = []
        self._answered = False
        self._has_matched = False  # `wait_for`, which says that the page is there
        self._timeout_hint: str | None = None

    @property
    def is_unload_stuck(self) -> bool:
        """Whether the response has come, but the previous page has not unloaded."""
        return self._answered and self.events.navigation.document is None

    @property
    def timeout_hint(self) -> str | None:
        """What to tell the user if the timeout expires now."""
        return self._controls.timeout_hint or self._timeout_hint

    @property
    def taints_tab(self) -> bool:
        """Whether the next page could tell this tab from a new one."""
        return self._controls.taints_tab or not self._freezes or self.events.shows_error_page

    async def load(self, commit_timeout: float) -> Page:
        page = None
        # A load that could not be in-app is the reference for later ones, and leaves nothing out.
        is_undrawn = self._request._shortcuts == Shortcut.UNDRAWN and self.events.drawing.can_hide
        with self.events.interruptible():
            if self._app_to_move is None:
                self.events.drawing.set(hidden=is_undrawn)
            else:  # it is hidden or drawn once its document has told which load this is
                await self._app_to_move.leave(self.events)
            await self._navigate(commit_timeout)
            if self.events.aborted_response is not None:
                return await self._move_app(self.events.aborted_response)
            self.events.drawing.set(hidden=is_undrawn)
            await self._wait_for_parser()
            if self._request.actions:
                await self._perform_actions()
                self._freezes &= not self._lists.is_collecting
            page = await self._read(
                self._request.wait_for, is_waited_for=self._request.actions != ()
            )
            await self._check_whole(page)
            await self.events.until(lambda: not self.events.truncation_checks)
            # A live tab's events outlast `gate.fetch`, but the checks begun inside it must not.
            await self.events.until(lambda: not (self._live and self.events.gate_checks))
        self.events.is_loading = False
        page = self._completed(page)
        if is_undrawn and page.html is not None:
            return attrs.evolve(page, _load=LoadReport(taken=Shortcut.UNDRAWN))
        if self._app_to_move is not None:
            doubt = "its document is not the one that the app came from"
            return attrs.evolve(page, _load=LoadReport(doubt=doubt))
        return page

    async def act(self, action: Action) -> Any:
        if isinstance(self.events.outcome, Page):
            raise failed("The tab holds a file, and no HTML page to act on.")
        self._timeout_hint = self._controls.timeout_hint = None
        with self.events.interruptible():
            return await self._actions.do(action)
        return None

    async def snapshot(self) -> Page:
        page = self._timeout_hint = self._controls.timeout_hint = None
        with self.events.interruptible():
            page = await self._read(None, is_waited_for=True)
        return self._completed(page)

    @property
    def _wait(self) -> WaitUntil:
        return self._request.wait or WaitUntil.SETTLED

    async def _navigate(self, commit_timeout: float) -> None:
        events = self.events
        try:
            reply = await events.attachment.call("Page.navigate", url=self._request.url)
        except CdpError as error:
            if "invalid URL" not in str(error):
                raise
            raise network_error("net::ERR_INVALID_URL") from None
        events.catch_up()
        if events.aborted_response is not None:
            return
        if code := reply.get("errorText"):
            await trio.lowlevel.checkpoint_if_cancelled()
            events.on_failure(reply.get("loaderId", ""), code)
            await trio.lowlevel.checkpoint()
            raise network_error(code)
        self._answered = True
        await events.until(lambda: events.navigation.document, trio.current_time() + commit_timeout)
        if self.is_unload_stuck:
            raise Gone(UNLOAD_STUCK)

    async def _move_app(self, response: DocumentResponse) -> Page:
        app = self._app_to_move
        assert app is not None
        self.events.drawing.set(hidden=Shortcut.UNDRAWN in self._request._shortcuts)
        snapshot = await app.move(self.events, response)
        report = LoadReport(taken=self._request._shortcuts, app=app.number)
        page = attrs.evolve(self._rendered(app.reader, snapshot), _load=report)
        if doubt := await app.doubt_of(self.events, snapshot):
            raise Doubt(doubt, page)
        self.app = app
        return page

    async def _wait_for_parser(self) -> None:
        """Raises RenderError if a script or style sheet that never comes keeps the page empty."""
        events = self.events
        await events.until(events.readable, waiting.last_moment_to_read())
        if events.readable() or not (document := events.navigation.document):
            return
        if late := next((call for call in events.traffic.open if call.is_asset), None):
            self._timeout_hint = f"The page was still waiting for {late.name}."
            look = await DocumentReader(events, document).look()
            events.readiness.see(look, Activity(), trio.current_time())
            if failure := self._incompleteness():
                failure.page = await self.evidence()
                raise failure
            await events.until(events.readable)
            self._timeout_hint = None

    async def _perform_actions(self) -> None:
        """They stop at an error page, a challenge or a login page, which is then the result."""

        async def is_usable(reader: DocumentReader, wait: WaitUntil | None = None) -> bool:
            await self._wait_until(wait, reader)
            return reader.succeeded and not self._is_hopeless(
                reader, await reader.read(freeze=False)
            )

        good = await waiting.on_one_document(
            self.events, functools.partial(is_usable, wait=self._wait)
        )
        judged = self.events.navigation.document
        for action in self._request.actions:
            if self.events.navigation.document is not judged:
                good = await waiting.on_one_document(self.events, is_usable)
                judged = self.events.navigation.document
            if not good:
                return
            timeline.logger.debug("Running the action %s.", type(action).__name__)
            if isinstance(action, TakeCopy):
                copy = functools.partial(self._take_copy, action)
                self._evaluated += await waiting.on_one_document(self.events, copy)
                continue
            value = await self._actions.do(action)
            if isinstance(action, Evaluate):
                self._evaluated.append(value)

    async def _take_copy(self, action: TakeCopy, reader: DocumentReader) -> list[object]:
        if action.form == "pdf":
            return [await pdf_of(self.events)]
        page = await self._read_as_it_is(reader)
        if action.form == "html":
            return [{"url": page.final_url, "html": page.html or ""}]
        return [(await with_screenshot(page, self.events, action.form)).screenshot]

    async def _wait_until(self, wait: WaitUntil | None, reader: DocumentReader) -> None:
        events, document = self.events, reader.document
        if wait is WaitUntil.LOAD:
            await events.until(lambda: document.loaded or events.readable() is not document)
        elif wait is WaitUntil.SETTLED:
            await waiting.settle(events, reader)

    async def _read(self, selector: str | None, *, is_waited_for: bool) -> Page:
        async def step(reader: DocumentReader) -> Page | None:
            await self._wait_until(None if is_waited_for else self._wait, reader)
            if self.events.readable() is not reader.document:
                return None
            if (snapshot := await self._read_with(selector, reader)) is None:
                return None
            timeline.logger.debug("The page is read.")
            self.events.shown_url = snapshot.url
            warnings = diagnosis.warnings_of(self.events.readiness, self.events.traffic)
            page = await self._lists.complete(self._rendered(reader, snapshot))
            if warnings and reader.succeeded:
                page = attrs.evolve(page, warnings=(*warnings, *page.warnings))
            if Shortcut.KEEP_APP in self._request._shortcuts:
                self.app = await RunningApp.keep(self.events, reader, snapshot, self._sites)
            if not needs_images(self._request):
                return page
            self._timeout_hint = "The screenshot or the PDF could not be made."
            return await with_pictures(page, self.events, reader)

        return await waiting.on_one_document(self.events, step)

    async def _read_with(self, selector: str | None, reader: DocumentReader) -> Snapshot | None:
        """Read once the selector matches. None if the document leaves first."""
        if selector is None or not reader.succeeded:
            return await reader.read(freeze=self._freezes)
        self._timeout_hint = f"Nothing matched {selector!r} (--wait-for)."
        settles = self._wait is WaitUntil.SETTLED
        snapshot = await reader.read(selector, freeze=self._freezes, waits=not settles)
        if is_late := not snapshot.matched:
            timeline.logger.debug("Waiting for %r to match.", selector)
            await self.events.drawing.catch_up()
        while not (snapshot.matched or self._is_hopeless(reader, snapshot)):
            if self.events.readable() is not reader.document:
                return None
            snapshot = await reader.read(selector, freeze=self._freezes and not settles, waits=True)
        self._timeout_hint, self._has_matched = None, snapshot.matched
        if settles and is_late and snapshot.matched:
            await self._controls.reset_counts()
            await waiting.settle(self.events, reader)
            return await reader.read(freeze=self._freezes)
        return snapshot

    async def _check_whole(self, page: Page) -> None:
        """Raises RenderError if the page is incomplete, or if another attempt may give more."""
        events = self.events
        failure = None if self._has_matched else self._incompleteness()
        if failure and self._is_dead_end(page):
            failure = None
        try:
            await events.lost_resources.check(events.attachment, events.frame_id)
        except RenderError as loss:
            if failure is None or loss.unreachable:
                failure = loss
            failure.transient = True
        if failure is not None:
            failure.page = page
            raise failure

    def _incompleteness(self, *, is_final: bool = True) -> RenderError | None:
        """A live tab's user sees the warnings, and decides."""
        events = self.events
        if self._live:
            return None
        return diagnosis.incompleteness(events.readiness, events.traffic, is_final=is_final)

    async def evidence(self) -> Page | None:
        """What a page that has failed shows, if it can be read in time."""
        if (document := self.events.navigation.document) is None:
            return None
        page, reader = None, DocumentReader(self.events, document)
        with trio.move_on_after(EVIDENCE_TIMEOUT) as limit, suppress(CdpError, Gone, RenderError):
            page = await self._read_as_it_is(reader)
            warnings = diagnosis.warnings_of(self.events.readiness, self.events.traffic)
            page = attrs.evolve(page, warnings=warnings)
            if self._request.screenshot:
                limit.deadline += 2 * EVIDENCE_TIMEOUT
                page = await with_screenshot(page, self.events)
        return page

    async def _read_as_it_is(self, reader: DocumentReader) -> Page:
        return self._rendered(reader, await reader.read(freeze=False))

    def _is_hopeless(self, reader: DocumentReader, snapshot: Snapshot) -> bool:
        """Whether no action can succeed, and no selector match."""
        is_broken = self._incompleteness(is_final=False) is not None
        return is_broken or self._is_dead_end(self._rendered(reader, snapshot))

    def _is_dead_end(self, page: Page) -> bool:
        judge = self._request.is_dead_end
        return is_a_challenge(page) or (judge is not None and judge(page))

    def _rendered(self, reader: DocumentReader, snapshot: Snapshot) -> Page:
        response = reader.document.response
        return Page(
            url=self._request.url,
            final_url=next_url(snapshot.url),
            status=response.status,
            headers={"content-type": "text/html", **response.headers},
            body=snapshot.html.encode(),
            encoding="utf-8",
            # For ASCII that declares nothing, Chromium's windows-1252 is only a default.
            source_encoding=None if snapshot.html.isascii() else snapshot.encoding,
            redirects=reader.document.redirects,
            backend="local",
            _layout=snapshot.layout,
        )

    def _completed(self, page: Page | None) -> Page:
        if isinstance(self.events.outcome, Page):
            page = self.events.outcome
        assert page is not None
        captured, resources = self.events.recorder.results()
        if cut := self.events.recorder.cut:
            page = with_warning(page, WarningKind.LIMIT, cut)
        if not (captured or resources or self._evaluated):
            return page
        evaluated = tuple(self._evaluated)
        return attrs.evolve(page, captured=captured, resources=resources, evaluated=evaluated)
