"""Waiting until a page can be read: for its document, and then for its content."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from trawl._browser.page import timeline
from trawl._browser.page.events import TabEvents
from trawl._browser.page.read import DocumentReader
from trawl._cdp import CdpError

_T = TypeVar("_T")

_LOOK_INTERVAL = 0.25
_LONGEST_WITHOUT_A_LOOK = 1.0
_TIME_TO_READ = 3.0


def soft_deadline() -> float:
    """When to stop a wait that may never end, so that there is time left to read the page."""
    now = trio.current_time()
    return now + (trio.current_effective_deadline() - now) * 0.7


def last_moment_to_read() -> float:
    """Like `soft_deadline`, where only the reading is left to do."""
    return max(soft_deadline(), trio.current_effective_deadline() - _TIME_TO_READ)


async def wait_for_document(events: TabEvents) -> DocumentReader:
    """Wait for a document that is parsed, and not about to navigate."""
    await trio.lowlevel.checkpoint_if_cancelled()
    while (document := events.readable()) is None:
        await events.until(events.readable)
    return DocumentReader(events, document)


async def on_one_document(
    events: TabEvents, step: Callable[[DocumentReader], Awaitable[_T | None]]
) -> _T:
    """Repeat `step` until it gives a result, and the document that it saw is still there."""
    while True:
        reader = await wait_for_document(events)
        try:
            result = await step(reader)
        except CdpError:
            # The document went away under the call. The events say where to.
            result = None
            await trio.sleep(0.01)
        events.catch_up()
        if result is not None and events.readable() is reader.document:
            return result


async def settle(events: TabEvents, reader: DocumentReader) -> None:
    """Wait until nothing is likely to bring more content, or until time runs short."""
    if not reader.scripts_run:
        return
    traffic, readiness, request = events.traffic, events.readiness, events.request
    has_more_to_do = request.actions or request.screenshot or request.pdf or request.archive
    latest = soft_deadline() if has_more_to_do else last_moment_to_read()
    readiness.begin(trio.current_time())
    looked, logged = trio.current_time(), None
    while events.navigation.document is reader.document:
        next_look = min(looked + _LONGEST_WITHOUT_A_LOOK, latest)
        while trio.current_time() < (until := min(readiness.calls_hold_until(), next_look)):
            await events.next_change(until)
        changes, activity = traffic.changes, readiness.activity
        with trio.move_on_at(latest):
            activity = await reader.wait_for_quiet()
        events.catch_up()
        if activity.needs_drawing and events.drawing.is_hidden:
            await events.drawing.catch_up()
            continue
        if traffic.changes != changes and trio.current_time() < next_look:
            continue  # a look costs CPU, and could not end the wait
        look = await reader.look()
        events.catch_up()
        now = looked = trio.current_time()
        readiness.see(look, activity, now)
        pending = readiness.hold(now)
        if now >= latest or (pending is None and traffic.changes == changes):
            readiness.finish(now)
            why = "time is short" if now >= latest else "nothing more is likely to come"
            timeline.logger.debug("The wait ends, as %s. The page shows %s.", why, look.summary)
            return
        if pending is not None:
            await events.drawing.catch_up()  # what it lacks may need a frame
            if logged != (pending.name, look.summary):
                logged = (pending.name, look.summary)
                timeline.logger.debug("Waiting for %s. The page shows %s.", *logged)
            await events.next_change(min(now + _LOOK_INTERVAL, latest))


async def settle_across_navigations(events: TabEvents) -> None:
    async def step(reader: DocumentReader) -> bool:
        if not reader.scripts_run:
            await trio.sleep(0.05)  # for a link or a form to say that it is leaving
        await settle(events, reader)
        return True

    await on_one_document(events, step)
