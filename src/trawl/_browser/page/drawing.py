"""Hiding a tab, so that Chromium neither lays its page out nor paints it."""

from contextlib import suppress

import trio

from trawl._browser.page import scripts
from trawl._cdp import Attachment, CdpError

_FRAME_TIMEOUT = 1.0  # no frame comes while a style sheet is missing
_FAST = 1000  # times the speed of CSS animations, each of whose frames costs a layout and a paint


class Drawing:
    """Whether a tab gets frames. A hidden page is drawn after all once it may need them.

    Only a tab that `can_hide` has undrawn.js in its pages.
    """

    def __init__(self, attachment: Attachment, *, can_hide: bool) -> None:
        self._attachment = attachment
        self.can_hide = can_hide
        self.is_hidden = can_hide
        self._is_fast = False
        if can_hide:
            # A page that has been frozen stays hidden, unless its focus is emulated.
            attachment.post("Page.setWebLifecycleState", state="frozen")
            attachment.post("Page.setWebLifecycleState", state="active")

    def set(self, *, hidden: bool) -> None:
        if self._is_fast:
            self._is_fast = False
            self._attachment.post("Animation.setPlaybackRate", playbackRate=1)
        if self.can_hide and hidden != self.is_hidden:
            self.is_hidden = hidden
            self._attachment.post("Emulation.setFocusEmulationEnabled", enabled=not hidden)

    async def catch_up(self) -> None:
        """Draw a hidden page from now on. Its observers report, and its animations end at once."""
        if self.is_hidden:
            self.set(hidden=False)
            self._is_fast = True
            self._attachment.post("Animation.setPlaybackRate", playbackRate=_FAST)
            with trio.move_on_after(_FRAME_TIMEOUT), suppress(CdpError):  # the document went away
                await self._attachment.call(
                    "Runtime.evaluate", expression=scripts.NEXT_FRAME, awaitPromise=True
                )
