"""Asking a document whether it is ready, and what it holds."""

import re
from typing import Any

import attrs
import trio

from trawl._browser import scripts
from trawl._browser.navigation import Document
from trawl._cdp.connection import Attachment
from trawl._cdp.errors import ProtocolError
from trawl._model.errors import SetupError, too_large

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
        self, attachment: Attachment, frame_id: str, document: Document, max_size: int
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
            raise ProtocolError(reply["result"].get("description", "the read gave nothing"))
        return reply["result"]["value"]
