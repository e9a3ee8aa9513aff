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
from trawl._model.errors import SetupError, too_large

# SECTION: Asking a document whether it is ready, and what it holds.

_PATIENCE_MS = 2000
_SANDBOXED = re.compile(r"(?:^|[;,])\s*sandbox\b(?![^;,]*allow-scripts)", re.IGNORECASE)


@attrs.frozen
class Snapshot:
    url: str
    html: str
    matched: bool
    encoding: str


def bad_selector(selector: str | None) -> SetupError:
    return SetupError(f"Chromium does not accept the selector {selector!r}; correct it.")


class Reader:
    """Its calls raise ProtocolError if the document goes away."""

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
        """Call one of our scripts in a world where the page cannot have replaced what it uses."""
        if self._world is None:
            world = await self._attachment.call(
                "Page.createIsolatedWorld", frameId=self._frame_id, worldName="trawl"
            )
            self._world = world["executionContextId"]
        return await self._evaluate(scripts.call(script, *arguments), contextId=self._world)

    async def run_as_the_page(self, script: str, *arguments: object) -> Any:
        return await self._evaluate(scripts.call(script, *arguments))

    async def read(self, selector: str | None = None, *, retire: bool) -> Snapshot:
        """Read as soon as the selector matches, or after a short while all the same."""
        patience = _PATIENCE_MS if self.scripts_run else 0
        found = await self.run("read", selector, patience, self._max_size, retire)
        if found.get("badSelector"):
            raise bad_selector(selector)
        parts = [found.get("html", "")]
        for index in range(1, found.get("parts", 0)):
            parts.append(await self._evaluate(f"parts[{index}]", contextId=self._world))
        html = "".join(parts)
        if found.get("tooLarge") or (len(html) * 3 > self._max_size < len(html.encode())):
            raise too_large(self._max_size)
        if not found["matched"] and not patience:
            await trio.sleep(_PATIENCE_MS / 1000)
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


# SECTION: Waiting for a page that may leave at any moment.

_T = TypeVar("_T")

SETTLE_CAP = 5.0
SETTLE_CAP_WHILE_BLANK = 15.0


def well_before_the_deadline() -> float:
    """When to give up on what may never end, so that the page is read while there is time."""
    now = trio.current_time()
    return now + (trio.current_effective_deadline() - now) * 0.7


async def staying(follower: TabEvents) -> Reader:
    """Wait for a document that is parsed, and not on its way out."""
    await trio.lowlevel.checkpoint_if_cancelled()
    while (document := follower.readable()) is None:
        await follower.until(follower.readable)
    return _reader(follower, document)


def _reader(follower: TabEvents, document: LoadedDocument) -> Reader:
    return Reader(follower.attachment, follower.frame_id, document, follower.settings.max_body_size)


async def on_one_document(
    follower: TabEvents, step: Callable[[Reader], Awaitable[_T | None]]
) -> _T:
    """Repeat `step` until it gives a result, and the document that it saw is still there."""
    while True:
        reader = await staying(follower)
        try:
            result = await step(reader)
        except CdpError:
            # The document went away under the call. The events say where to.
            result = None
            await trio.sleep(0.01)
        follower.catch_up()
        if result is not None and follower.readable() is reader.document:
            return result


async def settle(follower: TabEvents, reader: Reader) -> None:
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


async def settle_wherever_it_leads(follower: TabEvents) -> None:
    async def step(reader: Reader) -> bool:
        if not reader.scripts_run:
            await trio.sleep(0.05)  # for a link or a form to say that it is leaving
        await settle(follower, reader)
        return True

    await on_one_document(follower, step)


# SECTION: Screenshots and PDFs.

MAX_WIDTH = 4096
MAX_HEIGHT = 16384  # the largest texture that Chromium draws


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
