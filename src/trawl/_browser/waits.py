"""Waiting for a page that may leave at any moment."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from trawl._browser.follower import Follower
from trawl._browser.navigation import Document
from trawl._browser.reader import Reader
from trawl._cdp.errors import ProtocolError

_T = TypeVar("_T")

SETTLE_CAP = 5.0
SETTLE_CAP_WHILE_BLANK = 15.0


def well_before_the_deadline() -> float:
    """When to give up on what may never end, so that the page is read while there is time."""
    now = trio.current_time()
    return now + (trio.current_effective_deadline() - now) * 0.7


async def staying(follower: Follower) -> Reader:
    """Wait for a document that is parsed, and not on its way out."""
    await trio.lowlevel.checkpoint_if_cancelled()
    while (document := follower.readable()) is None:
        await follower.until(follower.readable)
    return _reader(follower, document)


def _reader(follower: Follower, document: Document) -> Reader:
    return Reader(follower.attachment, follower.frame_id, document, follower.settings.max_body_size)


async def on_one_document(follower: Follower, step: Callable[[Reader], Awaitable[_T | None]]) -> _T:
    """Repeat `step` until it gives a result, and the document that it saw is still there."""
    while True:
        reader = await staying(follower)
        try:
            result = await step(reader)
        except ProtocolError:
            # The document went away under the call. The events say where to.
            result = None
            await trio.sleep(0.01)
        follower.catch_up()
        if result is not None and follower.readable() is reader.document:
            return result


async def settle(follower: Follower, reader: Reader) -> None:
    if not reader.scripts_run:
        return
    began, latest = trio.current_time(), well_before_the_deadline()
    with trio.move_on_at(min(began + SETTLE_CAP, latest)) as cap:
        while True:
            while trio.current_time() < follower.traffic.busy_until:
                await follower.next_change(follower.traffic.busy_until)
            changes = follower.traffic.changes
            blank = await reader.wait_for_quiet()
            follower.catch_up()
            if blank and follower.traffic.unanswered:
                cap.deadline = min(began + SETTLE_CAP_WHILE_BLANK, latest)
                await follower.until(lambda: not follower.traffic.unanswered)
            elif follower.traffic.changes == changes:
                return


async def settle_wherever_it_leads(follower: Follower) -> None:
    async def step(reader: Reader) -> bool:
        if not reader.scripts_run:
            await trio.sleep(0.05)  # for a link or a form to say that it is leaving
        await settle(follower, reader)
        return True

    await on_one_document(follower, step)
