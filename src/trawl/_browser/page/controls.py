"""The mouse, the keyboard and the fields of a page."""

from contextlib import suppress
from typing import Any

import trio

from trawl._browser.page import scripts, waiting
from trawl._browser.page.events import TabEvents
from trawl._browser.page.read import bad_selector
from trawl._cdp import CdpError
from trawl._content.text import well_formed
from trawl._model import page_options
from trawl._model.errors import Reason, RenderError
from trawl._model.page_options import Fill

POLL = 0.05
CLICK_ATTEMPTS = 8  # for an element that keeps moving


def failed(message: str) -> RenderError:
    return RenderError(Reason.ACTION_FAILED, message)


class PageControls:
    """Gives input to whichever document a tab shows. It does not wait for what that causes."""

    def __init__(self, events: TabEvents) -> None:
        self._events = events
        self._attachment = events.attachment
        self.timeout_hint: str | None = None  # what to say if the timeout expires now
        self.taints_tab = False  # such as a user gesture, which lets a page navigate the tab

    async def reset_counts(self) -> None:
        """Wait for what an action causes, even requests and changes that count as polling."""
        self._events.traffic.forget(trio.current_time())
        self._events.navigation.reset_redirect_count()
        await waiting.wait_for_document(self._events)
        self._attachment.post("Runtime.evaluate", expression=scripts.FORGET_CHANGES)

    async def run(self, step: str, *arguments: object, script: str = "actions") -> Any:
        while True:
            reader = await waiting.wait_for_document(self._events)
            try:
                answer = await reader.run(script, step, *arguments)
            except CdpError:
                await trio.sleep(POLL)
                continue
            if answer.get("badSelector"):
                raise bad_selector(str(arguments[0]))
            return answer

    async def poll(self, hint: str, step: str, *arguments: object) -> Any:
        self.timeout_hint = hint
        while not (answer := await self.run(step, *arguments)):  # noqa: ASYNC110  (there is no event)
            await trio.sleep(POLL)
        self.timeout_hint = None
        return answer

    async def click(self, selector: str | None, *, optional: bool) -> bool:
        """With no selector, it clicks the element that lists.js has chosen."""
        hint = f"Nothing visible and enabled matched {selector!r}, to click."
        pointer = None
        for _ in range(CLICK_ATTEMPTS):
            if optional:
                target = await self.run("locate", selector)
            else:
                target = await self.poll(hint, "locate", selector)
            if not target:
                return False
            self.taints_tab = True
            if target.get("covered"):
                break
            # Hovering and animations move things, so look again once the pointer is there.
            if target == pointer:
                for kind, buttons in (("mousePressed", 1), ("mouseReleased", 0)):
                    details = {"button": "left", "buttons": buttons, "clickCount": 1, **target}
                    await self._input("dispatchMouseEvent", type=kind, **details)
                return True
            pointer = target
            await self._input("dispatchMouseEvent", type="mouseMoved", **pointer)
        if optional:
            return bool(await self.run("click", selector))
        return bool(await self.poll(hint, "click", selector))

    async def fill(self, fill: Fill) -> None:
        self.taints_tab = True
        hint, text = f"Nothing visible matched {fill.selector!r}, to fill.", well_formed(fill.text)
        field = await self.poll(hint, "fill", fill.selector, text)
        if why := field.get("unfillable"):
            raise failed(f"{fill.selector!r} cannot be filled: {why}.")
        if field.get("selected"):
            await (self._input("insertText", text=text) if text else self.press("Delete"))

    async def type(self, text: str) -> None:
        self.taints_tab = True
        if not await self.run("type", text := well_formed(text)):
            raise failed("No field for text has the focus. Click one first.")
        await self._input("insertText", text=text)

    async def press(self, chord: str) -> None:
        self.taints_tab = True
        key = page_options.key(chord)
        details = {
            "key": key.name,
            "code": key.code,
            "windowsVirtualKeyCode": key.number,
            "modifiers": key.modifiers,
        }
        down = "keyDown" if key.text else "rawKeyDown"
        await self._input("dispatchKeyEvent", type=down, text=key.text, **details)
        await self._input("dispatchKeyEvent", type="keyUp", **details)

    async def _input(self, method: str, **details: object) -> None:
        # An event that makes the page leave may get an error for its answer.
        with suppress(CdpError):
            await self._attachment.call(f"Input.{method}", **details)
