"""Driving a page: from the first navigation, through waits and actions, to the Page."""

import functools
from typing import Any

import attrs
import trio

from trawl._browser.page import read
from trawl._browser.page.actions import ActionRunner, failed
from trawl._browser.page.events import TabEvents
from trawl._browser.page.navigation import network_error, next_url
from trawl._browser.page.read import Reader, Snapshot
from trawl._cdp import CdpError, Gone
from trawl._content.challenge import is_challenge
from trawl._model.page import Page
from trawl._model.page_options import Action, Evaluate, WaitUntil
from trawl._model.request import Request

HELD_UP = "the page before it would not unload"
IMAGES_CAP = 10.0


def needs_images(request: Request) -> bool:
    return request.screenshot or request.pdf or request.archive


class PageLoad:
    """A `live` trip leaves its page as it is, for more actions and snapshots."""

    def __init__(self, follower: TabEvents, *, live: bool) -> None:
        self.follower = follower
        self._live = live
        self._request = follower.request
        self._hands = ActionRunner(follower)
        # Reading a page also retires it, unless something more is to be done with it.
        self._retires = not live and not needs_images(self._request)
        self._evaluated: list[Any] = []
        self._answered = False
        self._doing: str | None = None

    @property
    def is_held_up(self) -> bool:
        """Whether a response is there, and yet the tab has not let go of its previous page."""
        return self._answered and self.follower.navigation.document is None

    @property
    def doing(self) -> str | None:
        """What to blame if the deadline passes now."""
        return self._hands.doing or self._doing

    @property
    def left_marks(self) -> bool:
        """Whether the next page could tell this tab from a new one."""
        return self._hands.left_marks or not self._retires or self.follower.shows_error_page

    async def load(self, patience: float) -> Page:
        page = None
        with self.follower.attended():
            await self._navigate(patience)
            if self._request.actions:
                await self._perform_actions()
            wait = None if self._request.actions else self._wait
            page = await self._read(wait, self._request.wait_for)
            await self.follower.lost_resources.check(
                self.follower.attachment, self.follower.frame_id
            )
            await self.follower.until(lambda: not self.follower.checks)
            # The follower outlasts the gate's turn, but a question that it asked in it must not.
            await self.follower.until(lambda: not (self._live and self.follower.questions))
        self.follower.is_loading = False
        return self._completed(page)

    async def act(self, action: Action) -> Any:
        if isinstance(self.follower.ending, Page):
            raise failed("The tab holds a file, and no HTML page to act on.")
        self._doing = self._hands.doing = None
        with self.follower.attended():
            return await self._hands.do(action)
        return None

    async def snapshot(self) -> Page:
        page = self._doing = self._hands.doing = None
        with self.follower.attended():
            page = await self._read(None, None)
        return self._completed(page)

    @property
    def _wait(self) -> WaitUntil:
        return self._request.wait or WaitUntil.SETTLED

    async def _navigate(self, patience: float) -> None:
        follower = self.follower
        try:
            reply = await follower.attachment.call("Page.navigate", url=self._request.url)
        except CdpError as error:
            if "invalid URL" not in str(error):
                raise
            raise network_error("net::ERR_INVALID_URL") from None
        follower.catch_up()
        if code := reply.get("errorText"):
            await trio.lowlevel.checkpoint_if_cancelled()
            follower.on_failure(reply.get("loaderId", ""), code)
            await trio.lowlevel.checkpoint()
            raise network_error(code)
        self._answered = True
        await follower.until(lambda: follower.navigation.document, trio.current_time() + patience)
        if self.is_held_up:
            raise Gone(HELD_UP)

    async def _perform_actions(self) -> None:
        """An error page or a dead end stops them: it is the result."""

        async def judge(reader: Reader, wait: WaitUntil | None = None) -> bool:
            await self._await(wait, reader)
            return reader.succeeded and not self._is_dead_end(
                reader, await reader.read(retire=False)
            )

        good = await read.on_one_document(self.follower, functools.partial(judge, wait=self._wait))
        judged = self.follower.navigation.document
        for action in self._request.actions:
            if self.follower.navigation.document is not judged:
                good = await read.on_one_document(self.follower, judge)
                judged = self.follower.navigation.document
            if not good:
                return
            value = await self._hands.do(action)
            if isinstance(action, Evaluate):
                self._evaluated.append(value)

    async def _await(self, wait: WaitUntil | None, reader: Reader) -> None:
        follower, document = self.follower, reader.document
        if wait is WaitUntil.LOAD:
            await follower.until(lambda: document.loaded or follower.readable() is not document)
        elif wait is WaitUntil.SETTLED:
            await read.settle(follower, reader)

    async def _read(self, wait: WaitUntil | None, selector: str | None) -> Page:
        async def step(reader: Reader) -> Page | None:
            if selector is not None and reader.succeeded:
                self._doing = f"Nothing matched {selector!r} (--wait-for)."
                # A dead end will never grow the selector, so look at the page now and then.
                snapshot = await reader.read(selector, retire=self._retires)
                if not snapshot.matched and not self._is_dead_end(reader, snapshot):
                    return None
                self._doing = None
            else:
                await self._await(wait, reader)
                if self.follower.readable() is not reader.document:
                    return None
                snapshot = await reader.read(retire=self._retires)
            self.follower.showing = snapshot.url
            page = self._rendered(reader, snapshot)
            return await self._illustrated(page, reader) if needs_images(self._request) else page

        return await read.on_one_document(self.follower, step)

    async def _illustrated(self, page: Page, reader: Reader) -> Page:
        follower, request = self.follower, self._request
        with trio.move_on_at(
            min(trio.current_time() + IMAGES_CAP, read.well_before_the_deadline())
        ):
            await self._await(WaitUntil.LOAD, reader)
            if reader.scripts_run:
                await reader.run("hands", "loadImages")
        self._doing = "The screenshot or the PDF could not be made."
        limit, screenshot, pdf = follower.settings.max_body_size, None, None
        if request.screenshot:
            density = read.density(follower.settings)
            screenshot = await read.screenshot(follower.attachment, density, limit)
        if request.pdf:
            pdf = await read.pdf(follower.attachment, limit)
        return attrs.evolve(page, screenshot=screenshot, pdf=pdf)

    def _is_dead_end(self, reader: Reader, snapshot: Snapshot) -> bool:
        response, judge = reader.document.response, self._request.is_dead_end
        if is_challenge(response.status, response.headers, snapshot.html):
            return True
        return judge is not None and judge(self._rendered(reader, snapshot))

    def _rendered(self, reader: Reader, snapshot: Snapshot) -> Page:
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
        )

    def _completed(self, page: Page | None) -> Page:
        if isinstance(self.follower.ending, Page):
            page = self.follower.ending
        assert page is not None
        captured, resources = self.follower.recorder.results()
        if not (captured or resources or self._evaluated):
            return page
        evaluated = tuple(self._evaluated)
        return attrs.evolve(page, captured=captured, resources=resources, evaluated=evaluated)
