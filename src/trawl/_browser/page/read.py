"""Waiting for a page, and reading it: its HTML, screenshot and PDF."""

import base64
import math
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import attrs
import trio

from trawl._browser.page import scripts
from trawl._browser.page.events import TabEvents
from trawl._browser.page.interception import read_stream
from trawl._browser.page.navigation import LoadedDocument
from trawl._cdp import Attachment, CdpError
from trawl._config.settings import RendererSettings
from trawl._model.errors import ConfigError, too_large

_SELECTOR_WAIT_MS = 2000
_SANDBOXED = re.compile(r"(?:^|[;,])\s*sandbox\b(?![^;,]*allow-scripts)", re.IGNORECASE)

_T = TypeVar("_T")

SETTLE_CAP = 5.0
SETTLE_CAP_WHILE_BLANK = 15.0

MAX_WIDTH = 4096
MAX_HEIGHT = 16384  # the largest texture that Chromium draws


@attrs.frozen
class Snapshot:
    url: str
    html: str
    matched: bool
    encoding: str


class DocumentReader:
    """Runs trawl's scripts in one document. Its calls raise CdpError if that goes away."""

    def __init__(
        self, attachment: Attachment, frame_id: str, document: LoadedDocument, max_size: int
    ) -> None:
        self._attachment = attachment
        self._frame_id = frame_id
        self._max_size = max_size
        self._world: int | None = None
        self.document = document
        response = document.response
        self.succeeded = 200 <= response.status < 300
        # In a sandboxed document not even our own timers fire.
        self.scripts_run = not _SANDBOXED.search(
            response.headers.get("content-security-policy", "")
        )

    async def wait_for_quiet(self) -> bool:
        """Wait until the page has stopped changing. Returns whether it is still blank."""
        reply = await self._attachment.call(
            "Runtime.evaluate", expression=scripts.WAIT_FOR_QUIET, awaitPromise=True
        )
        return reply["result"].get("value") is True

    async def run(self, script: str, *arguments: object) -> Any:
        """Call a script in an isolated world, where the page cannot have replaced built-ins."""
        if self._world is None:
            world = await self._attachment.call(
                "Page.createIsolatedWorld", frameId=self._frame_id, worldName="trawl"
            )
            self._world = world["executionContextId"]
        return await self._evaluate(scripts.call(script, *arguments), contextId=self._world)

    async def run_in_main_world(self, script: str, *arguments: object) -> Any:
        return await self._evaluate(scripts.call(script, *arguments))

    async def read(self, selector: str | None = None, *, freeze: bool) -> Snapshot:
        """Read as soon as the selector matches, or after a short wait if it does not."""
        wait_ms = _SELECTOR_WAIT_MS if self.scripts_run else 0
        found = await self.run("read", selector, wait_ms, self._max_size, freeze)
        if found.get("badSelector"):
            raise bad_selector(selector)
        parts = [found.get("html", "")]
        for index in range(1, found.get("parts", 0)):
            parts.append(await self._evaluate(f"parts[{index}]", contextId=self._world))
        html = "".join(parts)
        if found.get("tooLarge") or (len(html) * 3 > self._max_size < len(html.encode())):
            raise too_large(self._max_size)
        if not found["matched"] and not wait_ms:
            await trio.sleep(_SELECTOR_WAIT_MS / 1000)
        return Snapshot(found["url"], html, found["matched"], found["encoding"].lower())

    async def _evaluate(self, expression: str, **where: object) -> Any:
        reply = await self._attachment.call(
            "Runtime.evaluate",
            expression=expression,
            awaitPromise=True,
            returnByValue=True,
            **where,
        )
        if "exceptionDetails" in reply or "value" not in reply["result"]:
            raise CdpError(reply["result"].get("description", "the read gave nothing"))
        return reply["result"]["value"]


def bad_selector(selector: str | None) -> ConfigError:
    return ConfigError(f"Chromium does not accept the selector {selector!r}; correct it.")


def soft_deadline() -> float:
    """When to stop a wait that may never end, so that there is time left to read the page."""
    now = trio.current_time()
    return now + (trio.current_effective_deadline() - now) * 0.7


async def wait_for_document(events: TabEvents) -> DocumentReader:
    """Wait for a document that is parsed, and not about to navigate."""
    await trio.lowlevel.checkpoint_if_cancelled()
    while (document := events.readable()) is None:
        await events.until(events.readable)
    return DocumentReader(
        events.attachment, events.frame_id, document, events.settings.max_body_size
    )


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
    """Wait until requests and DOM changes have stopped, or until a time limit."""
    if not reader.scripts_run:
        return
    began, latest = trio.current_time(), soft_deadline()
    with trio.move_on_at(min(began + SETTLE_CAP, latest)) as cap:
        while True:
            while trio.current_time() < events.traffic.busy_until:
                await events.next_change(events.traffic.busy_until)
            changes = events.traffic.changes
            blank = await reader.wait_for_quiet()
            events.catch_up()
            if blank and events.traffic.unanswered:
                cap.deadline = min(began + SETTLE_CAP_WHILE_BLANK, latest)
                await events.until(lambda: not events.traffic.unanswered)
            elif events.traffic.changes == changes:
                return


async def settle_across_navigations(events: TabEvents) -> None:
    async def step(reader: DocumentReader) -> bool:
        if not reader.scripts_run:
            await trio.sleep(0.05)  # for a link or a form to say that it is leaving
        await settle(events, reader)
        return True

    await on_one_document(events, step)


async def screenshot(attachment: Attachment, density: float, limit: int) -> bytes:
    """A PNG of the whole page, with one pixel to a CSS pixel."""
    size = (await attachment.call("Page.getLayoutMetrics"))["cssContentSize"]
    clip = {
        "x": size["x"],
        "y": size["y"],
        "width": min(max(1, math.ceil(size["width"])), MAX_WIDTH),
        "height": min(max(1, math.ceil(size["height"])), MAX_HEIGHT),
        "scale": 1 / density,
    }
    reply = await attachment.call(
        "Page.captureScreenshot", clip=clip, captureBeyondViewport=True, optimizeForSpeed=True
    )
    picture = base64.b64decode(reply["data"])
    if len(picture) > limit:
        raise too_large(limit)
    return picture


async def pdf(attachment: Attachment, limit: int) -> bytes:
    reply = await attachment.call(
        "Page.printToPDF",
        printBackground=True,
        preferCSSPageSize=True,
        transferMode="ReturnAsStream",
    )
    return await read_stream(attachment, reply["stream"], limit)


def density(settings: RendererSettings) -> int:
    return 2 if settings.device and settings.device.is_handheld else 1
