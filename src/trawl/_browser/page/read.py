"""Reading one document and its frames: their HTML, and what they show."""

import re
from contextlib import suppress
from typing import Any

import attrs
import msgspec
import trio

from trawl._browser.page import scripts
from trawl._browser.page.appearance import Activity, Look
from trawl._browser.page.events import TabEvents
from trawl._browser.page.frames import Frame
from trawl._browser.page.navigation import LoadedDocument
from trawl._cdp import CdpError, Gone, Json
from trawl._content import layout
from trawl._model.errors import ConfigError, too_large
from trawl._model.shortcuts import Shortcut

_SELECTOR_WAIT = 2.0
_SELECTOR_WAIT_WITH_FRAMES = 0.2  # frames are searched only after it
_DEEPEST_FRAME = 4
_LARGEST_LAYOUT = 4  # with its marks and frames, as a multiple of the limit on a body
_SITE_CONTENT = ("http", "about:", "data:", "blob:")  # and not the browser's error page
_FRAME_PLACE = re.compile(r"<!--trawl-frame (\d+)-->")  # see layout.js
_CLOSED_ROOT = "shadowrootmode=.?closed"
_SANDBOXED = re.compile(r"(?:^|[;,])\s*sandbox\b(?![^;,]*allow-scripts)", re.IGNORECASE)


@attrs.frozen
class Snapshot:
    url: str
    html: str
    layout: str | None  # None if it would say no more than `html`
    matched: bool
    encoding: str
    has_frames: bool


class DocumentReader:
    """Runs trawl's scripts in one document. Its calls raise CdpError if that goes away."""

    def __init__(
        self, events: TabEvents, document: LoadedDocument, frame: Frame | None = None
    ) -> None:
        self._events = events
        self._max_size = events.settings.max_body_size
        self.frame = frame or Frame(events.connection, events.attachment, events.frame_id)
        self.document = document
        response = document.response
        self.succeeded = document.succeeded
        # In a sandboxed document not even our own timers fire.
        self.scripts_run = not _SANDBOXED.search(
            response.headers.get("content-security-policy", "")
        )

    async def wait_for_quiet(self) -> Activity:
        """Wait up to a second for the page to stop changing."""
        reply = await self._events.attachment.call(
            "Runtime.evaluate",
            expression=scripts.WAIT_FOR_QUIET,
            awaitPromise=True,
            returnByValue=True,
        )
        # The script runs among the page's own, which may have replaced any built-in.
        with suppress(msgspec.ValidationError):
            return msgspec.convert(reply["result"].get("value"), Activity)
        return Activity()

    async def look(self, frame: Frame | None = None, depth: int = 0) -> Look:
        frame = frame or self.frame
        try:
            found = await frame.evaluate(scripts.call("look"))
        except CdpError:  # it has gone, or a form's fields hide the properties of the same name
            return Look(is_blank=False)
        look = Look(**found["look"])
        for index in range(found["frames"] if depth < _DEEPEST_FRAME else 0):
            with suppress(CdpError, Gone):  # a frame may go at any time
                async with frame.child(f"shownFrames[{index}]") as child:
                    look = look.with_frame(await self.look(child, depth + 1))
        return look

    async def run(self, script: str, *arguments: object) -> Any:
        return await self.frame.evaluate(scripts.call(script, *arguments))

    async def run_in_main_world(self, script: str, *arguments: object) -> Any:
        return await self.frame.evaluate_in_main_world(scripts.call(script, *arguments))

    async def read(
        self, selector: str | None = None, *, freeze: bool, waits: bool = False
    ) -> Snapshot:
        """If it `waits`, it reads as soon as the selector matches, or else after a short time."""
        longest = _SELECTOR_WAIT_WITH_FRAMES if self._events.has_frames else _SELECTOR_WAIT
        wait = longest if waits else 0
        if await self._declares_closed_roots():
            await self.frame.expose_closed_roots()
        snapshot = await self._read(self.frame, selector, wait * self.scripts_run, freeze, depth=0)
        if not snapshot.matched and not self.scripts_run:
            await trio.sleep(wait)
        return snapshot

    async def _read(
        self, frame: Frame, selector: str | None, wait: float, freeze: bool, depth: int
    ) -> Snapshot:
        is_settled = self._events.readiness.look is not None
        keeps_app = Shortcut.KEEP_APP in self._events.request._shortcuts
        rules = {
            **layout.RULES,
            "isFrame": depth > 0,
            "isSettled": is_settled,
            "keepsApp": keeps_app,
        }
        script = scripts.call("read", selector, wait * 1000, self._max_size, freeze, rules)
        found = await frame.evaluate(script)
        if found.get("badSelector"):
            raise bad_selector(selector)
        if found.get("tooLarge"):
            raise too_large(self._max_size)
        html, shown = [await _whole_text(frame, found, index) for index in range(2)]
        if len(html) * 3 > self._max_size < len(html.encode()):
            raise too_large(self._max_size)
        matched, layouts, size = found["matched"], {}, len(shown)
        for index in range(found["frames"] if depth < _DEEPEST_FRAME else 0):
            with suppress(CdpError, Gone):  # a frame may go at any time
                async with frame.child(f"shownFrames[{index}]") as child:
                    inner = await self._read(child, selector, 0, False, depth + 1)
                if inner.url.startswith(_SITE_CONTENT):
                    layouts[str(index)] = inner.layout or ""
                    size += len(inner.layout or "")
                    matched |= inner.matched
            if size > _LARGEST_LAYOUT * self._max_size:
                raise too_large(self._max_size)
        if found["frames"]:
            shown = _FRAME_PLACE.sub(lambda place: layouts.pop(place[1], ""), shown)
        if freeze and matched and found["frames"]:
            await frame.evaluate("freeze(), true")
        return Snapshot(
            found["url"],
            html,
            shown or None,
            matched,
            found["encoding"].lower(),
            found["frames"] > 0,
        )

    async def _declares_closed_roots(self) -> bool:
        with suppress(CdpError):  # its source was too large to be kept
            found = await self._events.attachment.call(
                "Network.searchInResponseBody",
                requestId=self.document.loader,
                query=_CLOSED_ROOT,
                isRegex=True,
            )
            return bool(found["result"])
        return False


async def _whole_text(frame: Frame, found: Json, index: int) -> str:
    parts = range(1, found["counts"][index])
    rest = [await frame.evaluate(f"texts[{index}][{part}]") for part in parts]
    return "".join([found["starts"][index], *rest])


def bad_selector(selector: str | None) -> ConfigError:
    return ConfigError(f"Chromium does not accept the selector {selector!r}; correct it.")
