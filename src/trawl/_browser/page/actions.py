"""Carrying out actions on a page."""

import json
from contextlib import suppress
from typing import Any

import trio

from trawl._browser.page import read, scripts
from trawl._browser.page.events import TabEvents
from trawl._browser.page.read import bad_selector
from trawl._cdp import CdpError
from trawl._content.text import printable, shorten, well_formed
from trawl._model import page_options
from trawl._model.errors import Reason, RenderError, too_large
from trawl._model.page_options import Action, Click, Evaluate, Fill, Press, Scroll, Wait

POLL = 0.05
CLICK_ATTEMPTS = 8  # for an element that keeps moving
SCROLL_GRACE = 1.0  # the last wait for a list that has stopped growing
SCROLL_REQUEST_TIMEOUT = 10.0


def failed(message: str) -> RenderError:
    return RenderError(Reason.ACTION_FAILED, message)


class ActionRunner:
    """Runs actions in a tab, and waits for the page to settle after each."""

    def __init__(self, events: TabEvents) -> None:
        self._events = events
        self._attachment = events.attachment
        self.timeout_hint: str | None = None  # what to say if the timeout expires now
        self.taints_tab = False  # such as a user gesture, which lets a page navigate the tab

    async def do(self, action: Action) -> Any:
        """Only Evaluate returns a value."""
        value = None
        self._attachment.post("Emulation.setFocusEmulationEnabled", enabled=True)
        await self._reset_counts()
        match action:
            case Click():
                if not await self._click(action):
                    return None
            case Fill():
                await self._fill(action)
            case Press():
                await self._run("prepare")
                await self._press(action.key)
            case Wait(until=str(selector)):
                await self._poll(f"Nothing matched {selector!r}.", "find", selector)
            case Wait(until=seconds):
                self.timeout_hint = f"The wait of {seconds} s did not end."
                await trio.sleep(float(seconds))
            case Scroll():
                with trio.move_on_at(read.soft_deadline()):
                    await self._scroll(action.limit)
            case Evaluate():
                value = await self._evaluate(action.script)
        self.timeout_hint = None
        await read.settle_across_navigations(self._events)
        return value

    async def _reset_counts(self) -> None:
        """Wait for what an action causes, even requests and changes that count as polling."""
        self._events.traffic.forget(trio.current_time())
        self._events.navigation.reset_redirect_count()
        await read.wait_for_document(self._events)
        self._attachment.post("Runtime.evaluate", expression=scripts.FORGET_CHANGES)

    async def _run(self, step: str, *arguments: object) -> Any:
        while True:
            reader = await read.wait_for_document(self._events)
            try:
                answer = await reader.run("actions", step, *arguments)
            except CdpError:
                await trio.sleep(POLL)
                continue
            if answer.get("badSelector"):
                raise bad_selector(str(arguments[0]))
            return answer

    async def _poll(self, hint: str, step: str, *arguments: object) -> Any:
        self.timeout_hint = hint
        while not (answer := await self._run(step, *arguments)):  # noqa: ASYNC110  (there is no event)
            await trio.sleep(POLL)
        self.timeout_hint = None
        return answer

    async def _click(self, click: Click) -> bool:
        hint = f"Nothing visible and enabled matched {click.selector!r}, to click."
        pointer = None
        for _ in range(CLICK_ATTEMPTS):
            if click.optional:
                target = await self._run("locate", click.selector)
            else:
                target = await self._poll(hint, "locate", click.selector)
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
        if click.optional:
            return bool(await self._run("click", click.selector))
        return bool(await self._poll(hint, "click", click.selector))

    async def _fill(self, fill: Fill) -> None:
        self.taints_tab = True
        hint, text = f"Nothing visible matched {fill.selector!r}, to fill.", well_formed(fill.text)
        field = await self._poll(hint, "fill", fill.selector, text)
        if why := field.get("unfillable"):
            raise failed(f"{fill.selector!r} cannot be filled: {why}.")
        if field.get("selected"):
            await (self._input("insertText", text=text) if text else self._press("Delete"))

    async def _press(self, chord: str) -> None:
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

    async def _scroll(self, limit: int) -> None:
        events = self._events
        if not (await read.wait_for_document(events)).scripts_run:
            return
        most = await self._run("measure")

        async def has_grown() -> bool:
            await read.settle_across_navigations(events)
            now = await self._run("measure")
            grown = {name: size for name, size in now.items() if size > most[name]}
            most.update(grown)
            return bool(grown)

        for _ in range(limit):
            await self._reset_counts()
            await self._run("scroll", 1)
            if await has_grown():
                continue
            if not most["height"]:
                return
            # The element that loads more may lie above a tall footer, or be slow.
            await self._run("scroll", 8)
            if await has_grown():
                continue
            await trio.sleep(SCROLL_GRACE)
            deadline = trio.current_time() + SCROLL_REQUEST_TIMEOUT
            await events.until(lambda: not events.traffic.unanswered, deadline)
            if not await has_grown():
                return

    async def _evaluate(self, script: str) -> Any:
        self.taints_tab = True
        self.timeout_hint = f"The script {shorten(script, 60)!r} did not finish."
        reader = await read.wait_for_document(self._events)
        limit = self._events.settings.max_body_size
        try:
            answer = await reader.run_in_main_world("evaluate", script, limit)
        except CdpError:
            return None  # it made the page leave, so it must not run again
        if "thrown" in answer:
            raise failed(f"The script threw {shorten(printable(str(answer['thrown'])), 200)}")
        if "json" not in answer:
            raise too_large(limit)
        try:
            # The round trip replaces lone surrogates.
            value = json.loads(answer["json"])
            return json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
        except (TypeError, ValueError, RecursionError):
            raise failed("The script's value cannot be read as JSON.") from None
