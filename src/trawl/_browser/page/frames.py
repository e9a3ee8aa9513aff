"""Running trawl's scripts in a frame, and reaching the frames and shadow roots inside it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from trawl._cdp import Attachment, CdpConnection, CdpError, Json

_KEEP_ROOT = "function () { closedRoots.set(this.host, this) }"


class Frame:
    """One document of a tab's main frame or of a frame in it. Calls raise CdpError once it goes."""

    def __init__(self, connection: CdpConnection, attachment: Attachment, frame_id: str) -> None:
        self._connection = connection
        self._attachment = attachment
        self._id = frame_id
        self._world_id: int | None = None

    async def evaluate(self, expression: str) -> Any:
        """In an isolated world, where the page cannot have replaced built-ins."""
        return await self._value_of(expression, contextId=await self._world())

    async def evaluate_in_main_world(self, expression: str) -> Any:
        """For the main frame only."""
        return await self._value_of(expression)

    @asynccontextmanager
    async def child(self, element: str) -> AsyncIterator["Frame"]:
        """The frame of the `<iframe>` or `<frame>` that the expression `element` gives."""
        call = self._attachment.call
        found = await call("Runtime.evaluate", expression=element, contextId=await self._world())
        node = (await call("DOM.describeNode", objectId=found["result"].get("objectId")))["node"]
        if "frameId" not in node:
            raise CdpError("the frame has gone")
        if "contentDocument" in node:
            yield Frame(self._connection, self._attachment, node["frameId"])
            return
        # Full Chromium runs a frame from another site as a target of its own, once it is listed.
        await self._connection.browser.call("Target.getTargets")
        async with self._connection.attached(node["frameId"]) as attachment:
            yield Frame(self._connection, attachment, node["frameId"])

    async def expose_closed_roots(self) -> None:
        """Put the document's closed shadow roots in the isolated world's `closedRoots`, by host."""
        call = self._attachment.call
        await self.evaluate("globalThis.closedRoots = new Map(), true")
        await call("DOM.enable")
        try:
            nodes = (await call("DOM.getFlattenedDocument", depth=-1, pierce=True))["nodes"]
        finally:
            self._attachment.post("DOM.disable")
        for root in (root for node in nodes for root in node.get("shadowRoots", ())):
            if root["shadowRootType"] == "closed":
                where = {
                    "backendNodeId": root["backendNodeId"],
                    "executionContextId": self._world_id,
                }
                with suppress(CdpError):  # it was removed
                    handle = (await call("DOM.resolveNode", **where))["object"]["objectId"]
                    await call(
                        "Runtime.callFunctionOn", objectId=handle, functionDeclaration=_KEEP_ROOT
                    )

    async def _world(self) -> int:
        if self._world_id is None:
            world = await self._attachment.call(
                "Page.createIsolatedWorld", frameId=self._id, worldName="trawl"
            )
            self._world_id = world["executionContextId"]
        return self._world_id

    async def _value_of(self, expression: str, **where: object) -> Any:
        reply: Json = await self._attachment.call(
            "Runtime.evaluate",
            expression=expression,
            awaitPromise=True,
            returnByValue=True,
            **where,
        )
        if "exceptionDetails" in reply or "value" not in reply["result"]:
            raise CdpError(reply["result"].get("description", "the script gave nothing"))
        return reply["result"]["value"]
