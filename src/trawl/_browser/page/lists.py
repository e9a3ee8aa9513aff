"""Getting a whole list: scrolling, turning pages and opening panels, and keeping what goes by."""

import functools
import itertools
import math
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import attrs
import trio

from trawl._browser.page import timeline, waiting
from trawl._browser.page.controls import POLL, PageControls, failed
from trawl._browser.page.events import TabEvents
from trawl._browser.page.read import DocumentReader
from trawl._content.merging.clicked import merge_opened
from trawl._content.merging.collection import Collection, Merge
from trawl._content.merging.scrolled import merge_scrolled
from trawl._model.errors import Reason, RenderError
from trawl._model.page import (
    NOT_FOUND_STATUSES,
    Page,
    WarningKind,
    base_of,
    exceeded_limit,
    is_a_challenge,
    layout_of,
    with_warning,
)
from trawl._model.page_options import ClickAll, Paginate, Scroll
from trawl._model.renderer import DEFAULT_TIMEOUT, extend_deadline

LIST_TIMEOUT = 300.0  # for all steps together, unless the user has set a timeout
_MOST_TIME_TO_READ = 20.0
GRACE = 1.0  # the last wait for a list that seems to have ended
_LONGEST_TIMER = 5.0  # that is waited for, after a click or scroll that brought nothing
_FEW = 1  # a text that goes or comes alone is a spinner or a clock, and no row
_LONG_LIST = 32  # pages


class _Cut(Exception):
    """A limit ends the list early. The message finishes the sentence "The list was cut ..."."""


class _Turnover(NamedTuple):
    """How many texts and images have gone and come since the last look."""

    gone: int
    come: int
    unseen: int  # those that have come, and say what nothing said before

    @property
    def is_any(self) -> bool:
        return bool(self.gone or self.come)

    @property
    def is_growth(self) -> bool:
        """Whether rows were added, and no more than a counter was rewritten."""
        return self.gone <= 3 and self.unseen > 2 * self.gone


def _missing_page(number: int, how: str, *, may_pass: bool) -> RenderError:
    error = RenderError(Reason.INCOMPLETE, f"Page {number} of the list {how}.")
    error.transient = may_pass
    return error


def _time_left() -> float:
    return trio.current_effective_deadline() - trio.current_time()


class ListCollector:
    """Runs the actions that bring rows, and puts all the rows in the Page that is read after them.

    While a page only grows, it holds everything itself, and nothing is collected.
    """

    def __init__(
        self,
        events: TabEvents,
        controls: PageControls,
        read_page: Callable[[DocumentReader], Awaitable[Page]],
    ) -> None:
        self._events = events
        self._controls = controls
        self._read_page = read_page
        self._latest_deadline = math.inf
        self._time_to_read = 0.0
        self._has_clock = False  # whether timers run by themselves, and so say nothing
        self._forget()

    def _forget(self) -> None:
        self._collection: Collection | None = None
        self._first_page: Page | None = None  # of those that were turned
        self._each_page: list[Scroll | ClickAll] = []
        self._control: str | None = None  # the selector of what is being clicked
        self._grows = False  # whether scrolling has loaded rows
        self._is_past_the_end = False  # whether the last click led to "not found"
        self._cuts: dict[str, None] = {}

    @property
    def is_collecting(self) -> bool:
        return self._collection is not None

    async def do(self, action: Scroll | ClickAll | Paginate) -> None:
        self._latest_deadline = min(self._latest_deadline, trio.current_time() + LIST_TIMEOUT)
        self._time_to_read = min(0.3 * _time_left(), _MOST_TIME_TO_READ)
        self._has_clock = self._events.readiness.activity.has_timers
        try:
            if isinstance(action, Paginate):
                await self._paginate(action)
            else:
                self._each_page.append(action)
                await self._reveal(action)
        except _Cut as cut:
            self._cuts[str(cut)] = None

    async def forget_if_replaced(self) -> None:
        """Call it after any other action, which may have sorted or left the list."""
        if self.is_collecting and not (await self._run("showsLastRows"))["answer"]:
            self._forget()

    async def complete(self, page: Page) -> Page:
        """The page that was just read, with all that it has shown, and with what cut it short."""
        if (collection := self._collection) is not None:
            if not self._is_past_the_end:
                await self._keep(await self._look())
            first = self._first_page or page
            has_left = first.final_url != page.final_url or self._is_past_the_end
            html = functools.partial(collection.html, frame=0 if has_left else -1)
            page = first if has_left else page
            page = attrs.evolve(page, _layout=await trio.to_thread.run_sync(html))
        for cut in self._cuts:
            page = with_warning(page, WarningKind.LIMIT, f"The list was cut {cut}.")
        self._forget()
        return page

    async def _reveal(self, action: Scroll | ClickAll) -> None:
        if isinstance(action, ClickAll):
            await self._click_all(action)
        else:
            await self._scroll(action.limit, with_window=True)

    async def _scroll(self, limit: int, *, with_window: bool) -> None:
        if not (await waiting.wait_for_document(self._events)).scripts_run:
            return
        await self._run("choosePanes", with_window)
        most = await self._run("measure")
        if not (most["height"] or most["width"]):
            return
        is_virtual = False

        async def has_grown() -> bool:
            now = await self._run("measure")
            grown = {name: size for name, size in now.items() if size > most[name]}
            most.update(grown)
            # A virtual list may drop a row for each that it loads.
            return (await self._walk() or "height" in grown) if is_virtual else bool(grown)

        for turn in range(limit):
            self._grows |= turn > 0
            is_virtual = is_virtual or await self._scroll_to_end()
            if await has_grown():
                continue
            if self._first_page is not None and not self._grows:
                return  # the first page did not load more either
            # The element that loads more may lie above a tall footer, or be slow.
            await self._step("scrollToEnd", 8)
            if await has_grown():
                continue
            await self._wait_a_little()
            if not await has_grown():
                return
        raise _Cut(f"after {limit} scrolls; use the action Scroll with a higher limit")

    async def _scroll_to_end(self) -> bool:
        """Hurry to the end. If that loses rows, the list is virtual: start again, and keep them."""
        await self._compare()
        height = (await self._run("measure"))["height"]
        before = await self._look()
        await self._step("scrollToEnd", 1)
        gone, come, _ = await self._compare()
        is_filling = come > _FEW and height == (await self._run("measure"))["height"]
        if gone <= _FEW and not is_filling:
            return False
        # An endless list may have dropped its first rows for good.
        await self._keep(before, merge_scrolled)
        await self._move("scrollToStart")  # even past a limit, so that a cut list has no gap
        await self._compare()
        await self._keep(await self._look())
        await self._walk()
        return True

    async def _walk(self) -> bool:
        """Go on to what is now the end, and keep each screen. Returns whether it moved."""
        has_moved = False
        await self._run("noteEnds")
        while True:
            if has_changed := (await self._compare()).is_any:
                await self._keep(await self._look())
            if not (await self._step("scrollOn", has_changed))["moved"]:
                return has_moved
            has_moved = True

    async def _click_all(self, action: ClickAll) -> None:
        document, selector = self._events.navigation.document, action.selector

        async def click() -> None:
            """It may close what an earlier click opened, so look first."""
            before = await self._look(selector)
            await self._click()
            if self._events.navigation.document is not document:
                raise failed(f"A match of {selector!r} leads to another page; narrow the selector.")
            if (await self._compare(only_shown=True)).gone:
                await self._keep(before, merge_opened)

        await self._run("forgetMatches")
        await self._compare(only_shown=True)
        for clicks in itertools.count():
            if not (await self._run("chooseMatch", selector))["found"]:
                break
            if clicks == action.limit:
                raise _Cut(f"after {clicks} clicks; use the action ClickAll with a higher limit")
            await click()
            if (await self._run("hasClosed", selector))["answer"]:
                await click()
        if clicks and self.is_collecting:
            await self._keep(await self._look(selector), merge_opened)

    async def _paginate(self, action: Paginate) -> None:
        self._control = action.selector
        await self._scroll_grids()
        if not (await self._run("chooseNext", action.selector))["found"]:
            return
        first_page = await self._look()
        await self._compare()
        await self._keep(first_page)
        self._first_page = self._first_page or first_page
        for pages in itertools.count(1):
            if not await self._finds_next(action.selector):
                timeline.logger.debug("The list ends at page %d: no control is enabled.", pages)
                return
            if pages == action.limit:
                raise _Cut(f"after {pages} pages; use the action Paginate with a higher limit")
            clicked = trio.current_time()
            is_new, look = await self._turn_to(pages + 1), self._events.readiness.look
            if not is_new or (look and (look.placeholder or look.apology)):
                self._check_calls(pages + 1, since=clicked)
            if not is_new:
                timeline.logger.debug("The list ends at page %d: the next has nothing new.", pages)
                return

    def _check_calls(self, number: int, *, since: float) -> None:
        """A click that brought no rows is not the end of the list if its call failed."""
        for call in self._events.traffic.failed:
            if call.failure and call.is_own and call.is_lost and call.started >= since:
                raise _missing_page(number, call.failure.how, may_pass=call.failure.may_pass)

    async def _turn_to(self, number: int) -> bool:
        """Click the control, and keep what that brings. Returns whether any of it is new."""
        collection, document = self._collection, self._events.navigation.document
        assert collection is not None
        await trio.to_thread.run_sync(collection.turn_page)
        await self._click()
        if self._events.navigation.document is not document and not await self._is_a_page(number):
            return False
        await self._reveal_page()
        change = await self._compare()
        # To read all of a growing list after each click would take quadratic time.
        if change.is_growth and number > _LONG_LIST and number.bit_count() > 1:
            return True
        await self._keep(await self._look())
        if await trio.to_thread.run_sync(collection.page_is_new):
            return True
        await self._wait_for_late_rows()
        return await trio.to_thread.run_sync(collection.page_is_new)

    async def _reveal_page(self) -> None:
        for action in self._each_page:
            await self._reveal(action)
        await self._scroll_grids()

    async def _wait_for_late_rows(self) -> None:
        await self._wait_a_little()
        if (await self._compare()).is_any:
            await self._reveal_page()
            await self._compare()
            await self._keep(await self._look())

    async def _scroll_grids(self) -> None:
        """A grid may render only a part of its page, so it is scrolled even if nobody asked."""
        if not any(isinstance(action, Scroll) for action in self._each_page):
            await self._scroll(Scroll().limit, with_window=False)

    async def _finds_next(self, selector: str) -> bool:
        if (await self._run("chooseNext", selector))["found"]:
            return True
        await self._wait_for_late_rows()  # a control is often disabled while its rows load
        return bool((await self._run("chooseNext", selector))["found"])

    async def _is_a_page(self, number: int) -> bool:
        """False if the list has ended in "not found". Any other error fails the whole of it."""
        reader = await waiting.wait_for_document(self._events)
        status, judge = reader.document.response.status, self._events.request.is_dead_end
        self._is_past_the_end = status in NOT_FOUND_STATUSES
        if self._is_past_the_end:
            return False
        page = await self._look()
        if not reader.succeeded or is_a_challenge(page) or (judge and judge(page)):
            answer = "a challenge or a login page" if reader.succeeded else f"status {status}"
            raise _missing_page(number, f"gave {answer}", may_pass=status == 429 or status >= 500)
        return True

    async def _click(self) -> None:
        self._check_limits()
        await self._controls.reset_counts()
        await self._controls.run("prepare")
        await self._controls.click(None, optional=True)
        await waiting.settle_across_navigations(self._events)

    async def _step(self, step: str, *arguments: object) -> Any:
        self._check_limits()
        return await self._move(step, *arguments)

    async def _move(self, step: str, *arguments: object) -> Any:
        """Scroll, and wait for what that loads."""
        await self._controls.reset_counts()
        answer = await self._run(step, *arguments)
        if answer.get("moved", True):
            await waiting.settle_across_navigations(self._events)
        return answer

    async def _wait_a_little(self) -> None:
        self._check_limits()
        await trio.sleep(GRACE)
        await waiting.settle_across_navigations(self._events)
        await self._wait_for_timers()

    @property
    def _has_started_timers(self) -> bool:
        return self._events.readiness.activity.has_timers and not self._has_clock

    async def _wait_for_timers(self) -> None:
        """A page that shows content settles without them, though they may bring the next rows."""
        until = trio.current_time() + _LONGEST_TIMER
        while self._has_started_timers:
            self._check_limits()
            await trio.sleep(POLL)
            await waiting.settle_across_navigations(self._events)
            self._has_clock = trio.current_time() > until

    def _check_limits(self) -> None:
        """Call it before each step. Unless the user has set a timeout, each gets the default."""
        if self._events.settings.timeout is None:
            extend_deadline(min(trio.current_time() + DEFAULT_TIMEOUT, self._latest_deadline))
        if _time_left() < self._time_to_read:
            raise _Cut("when time ran short; raise --timeout")
        if self._collection is not None and self._collection.is_full:
            raise _Cut("at the size limit of a page; raise --max-body-size")

    async def _run(self, step: str, *arguments: object) -> Any:
        return await self._controls.run(step, *arguments, script="lists")

    async def _compare(self, *, only_shown: bool = False) -> _Turnover:
        """If nothing has come, the timers that the last step started get their time first."""
        change = _Turnover(**await self._run("compare", only_shown))
        if change.come or not self._has_started_timers:
            return change
        await self._wait_for_timers()
        late = _Turnover(**await self._run("compare", only_shown))
        return late._replace(gone=change.gone + late.gone)

    async def _look(self, control: str | None = None) -> Page:
        """The page as it is now, with the marks that merging needs."""

        async def step(reader: DocumentReader) -> Page:
            await reader.run("lists", "mark", control or self._control)
            return await self._read_page(reader)

        return await waiting.on_one_document(self._events, step)

    async def _keep(self, page: Page, merge: Merge | None = None) -> None:
        def add() -> None:
            if limit := exceeded_limit(page):
                raise RenderError(Reason.TOO_LARGE, f"The list's page has {limit}.")
            base = base_of(page)
            if self._collection is None:
                self._collection = Collection(base, self._events.settings.max_body_size)
            self._collection.add(layout_of(page), base, merge)

        await trio.to_thread.run_sync(add)
