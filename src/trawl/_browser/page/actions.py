"""Carrying out actions on a page."""

import json
from typing import Any

import trio

from trawl._browser.page import waiting
from trawl._browser.page.controls import PageControls, failed
from trawl._browser.page.events import TabEvents
from trawl._browser.page.lists import ListCollector
from trawl._cdp import CdpError
from trawl._content.text import printable, shorten, well_formed
from trawl._model.errors import too_large
from trawl._model.page_options import (
    Action,
    Click,
    ClickAll,
    Evaluate,
    Fill,
    Paginate,
    Press,
    Scroll,
    TypeText,
    Wait,
)


class ActionRunner:
    """Runs actions in a tab, and waits for the page to settle after each."""

    def __init__(self, events: TabEvents, controls: PageControls, lists: ListCollector) -> None:
        self._events = events
        self._controls = controls
        self._lists = lists

    async def do(self, action: Action) -> Any:
        """Only Evaluate returns a value."""
        value, controls = None, self._controls
        self._events.attachment.post("Emulation.setFocusEmulationEnabled", enabled=True)
        await controls.reset_counts()
        match action:
            case Scroll() | ClickAll() | Paginate():
                await self._lists.do(action)
                return None
            case Click():
                if not await controls.click(action.selector, optional=action.optional):
                    return None
            case TypeText():
                await controls.type(action.text)
            case Fill():
                await controls.fill(action)
            case Press():
                await controls.run("prepare")
                await controls.press(action.key)
            case Wait(until=str(selector)):
                await controls.poll(f"Nothing matched {selector!r}.", "find", selector)
            case Wait(until=seconds):
                controls.timeout_hint = f"The wait of {seconds} s did not end."
                await trio.sleep(float(seconds))
            case Evaluate():
                value = await self._evaluate(action.script)
                await controls.run("notePasswords")
        controls.timeout_hint = None
        await waiting.settle_across_navigations(self._events)
        if not isinstance(action, Wait):
            await self._lists.forget_if_replaced()
        return value

    async def _evaluate(self, script: str) -> Any:
        self._controls.taints_tab = True
        self._controls.timeout_hint = f"The script {shorten(script, 60)!r} did not finish."
        reader = await waiting.wait_for_document(self._events)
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
