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
AIMS = 8  # at an element that keeps moving
LAST_CALL = 1.0  # for a list that has stopped growing
SLOWEST_BATCH = 10.0


def failed(message: str) -> RenderError:
    return RenderError(Reason.ACTION_FAILED, message)


class ActionRunner:
    def __init__(self, follower: TabEvents) -> None:
        self._follower = follower
        self._attachment = follower.attachment
        self.doing: str | None = None  # what to blame if the deadline passes now
        self.left_marks = False  # such as a user gesture, which lets a page steer the tab

    async def do(self, action: Action) -> Any:
        """Act, then let the page settle. Only Evaluate gives a value."""
        value = None
        self._attachment.post("Emulation.setFocusEmulationEnabled", enabled=True)
        await self._start_afresh()
        match action:
            case Click():
                if not await self._click(action):
                    return None
            case Fill():
                await self._fill(action)
            case Press():
                await self._ask("prepare")
                await self._press(action.key)
            case Wait(until=str(selector)):
                await self._ask_until_found(f"Nothing matched {selector!r}.", "find", selector)
            case Wait(until=seconds):
                self.doing = f"The wait of {seconds} s did not end."
                await trio.sleep(float(seconds))
            case Scroll():
                with trio.move_on_at(read.well_before_the_deadline()):
                    await self._scroll(action.limit)
            case Evaluate():
                value = await self._evaluate(action.script)
        self.doing = None
        await read.settle_wherever_it_leads(self._follower)
        return value

    async def _start_afresh(self) -> None:
        """What an action causes is news, however often the page has done the like before."""
        self._follower.traffic.forget(trio.current_time())
        self._follower.navigation.forgive_hops()
        await read.staying(self._follower)
        self._attachment.post("Runtime.evaluate", expression=scripts.FORGET_CHANGES)

    async def _ask(self, verb: str, *arguments: object) -> Any:
        while True:
            reader = await read.staying(self._follower)
            try:
                answer = await reader.run("hands", verb, *arguments)
            except CdpError:
                await trio.sleep(POLL)
                continue
            if answer.get("badSelector"):
                raise bad_selector(str(arguments[0]))
            return answer

    async def _ask_until_found(self, lack: str, verb: str, *arguments: object) -> Any:
        self.doing = lack
        while not (answer := await self._ask(verb, *arguments)):  # noqa: ASYNC110  (no event tells)
            await trio.sleep(POLL)
        self.doing = None
        return answer

    async def _click(self, click: Click) -> bool:
        lack = f"Nothing visible and enabled matched {click.selector!r}, to click."
        pointer = None
        for _ in range(AIMS):
            if click.optional:
                target = await self._ask("aim", click.selector)
            else:
                target = await self._ask_until_found(lack, "aim", click.selector)
            if not target:
                return False
            self.left_marks = True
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
            return bool(await self._ask("click", click.selector))
        return bool(await self._ask_until_found(lack, "click", click.selector))

    async def _fill(self, fill: Fill) -> None:
        self.left_marks = True
        lack, text = f"Nothing visible matched {fill.selector!r}, to fill.", well_formed(fill.text)
        field = await self._ask_until_found(lack, "fill", fill.selector, text)
        if why := field.get("unfillable"):
            raise failed(f"{fill.selector!r} cannot be filled: {why}.")
        if field.get("selected"):
            await (self._input("insertText", text=text) if text else self._press("Delete"))

    async def _press(self, chord: str) -> None:
        self.left_marks = True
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
        follower = self._follower
        if not (await read.staying(follower)).scripts_run:
            return
        most = await self._ask("measure")

        async def has_grown() -> bool:
            await read.settle_wherever_it_leads(follower)
            now = await self._ask("measure")
            grown = {name: size for name, size in now.items() if size > most[name]}
            most.update(grown)
            return bool(grown)

        for _ in range(limit):
            await self._start_afresh()
            await self._ask("scroll", 1)
            if await has_grown():
                continue
            if not most["height"]:
                return
            # What asks for more may lie above a tall footer, or take its time.
            await self._ask("scroll", 8)
            if await has_grown():
                continue
            await trio.sleep(LAST_CALL)
            patience = trio.current_time() + SLOWEST_BATCH
            await follower.until(lambda: not follower.traffic.unanswered, patience)
            if not await has_grown():
                return

    async def _evaluate(self, script: str) -> Any:
        self.left_marks = True
        self.doing = f"The script {shorten(script, 60)!r} did not finish."
        reader = await read.staying(self._follower)
        limit = self._follower.settings.max_body_size
        try:
            answer = await reader.run_as_the_page("evaluate", script, limit)
        except CdpError:
            return None  # it made the page leave, so it must not run again
        if "thrown" in answer:
            raise failed(f"The script threw {shorten(printable(str(answer['thrown'])), 200)}")
        if "json" not in answer:
            raise too_large(limit)
        try:
            # There and back again, to mend half a surrogate pair.
            value = json.loads(answer["json"])
            return json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
        except (TypeError, ValueError, RecursionError):
            raise failed("The script's value cannot be read as JSON.") from None
