"""Getting a page for less than a full load, and learning afterwards whether it was right."""

import enum
from typing import Any, Protocol, runtime_checkable


class Shortcut(enum.Flag):
    """What a browser may leave out of a load, if it sees no reason for doubt."""

    NONE = 0
    KEEP_APP = enum.auto()  # leave the page running, so that a later one can be IN_APP
    IN_APP = enum.auto()  # move the tab's app to the URL, through its own router
    UNDRAWN = enum.auto()  # no layout or paint


@runtime_checkable
class Learner(Protocol):
    """A backend that learns which shortcuts work on which pages. A job keeps that for it."""

    def learned(self) -> object:
        """As something that JSON can hold. It may change once another task runs."""

    def recall(self, learned: Any) -> None:
        """Take in what an earlier run had learned, except where this one knows better."""


class PendingCheck(Protocol):
    """A page that was not loaded in full waits for the next sample of its kind."""

    def hurry(self) -> None:
        """No later page will bring that sample soon, so make one of those that wait the sample."""

    async def wait(self) -> None:
        """Until a sample has ended, or this page is to be the sample. It fetches nothing."""

    async def passes(self) -> bool:
        """Call it after `wait`. If it is False, the page must be loaded in full."""
