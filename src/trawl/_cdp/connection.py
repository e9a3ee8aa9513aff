"""One link to a browser, shared by flat attachments.

The reader only files messages away. It runs nobody's code, so nobody can hold it up.
"""

import collections
import itertools
import json
import math
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import attrs
import msgspec
import trio

from trawl._cdp.errors import Gone, ProtocolError
from trawl._cdp.transports import Transport
from trawl._content.text import well_formed
from trawl._model.scopes import open_background

Json = dict[str, Any]

MAX_BACKLOG = 50_000


class Listener:
    """The events of one attachment, in order. One that falls too far behind fails, alone."""

    def __init__(self, methods: Collection[str]) -> None:
        self.methods = methods
        self._backlog: collections.deque[tuple[str, Json]] = collections.deque()
        self._arrival = trio.Event()
        self._gone: str | None = None

    async def wait(self) -> None:
        """Return once there is something to drain."""
        while not self._backlog:
            if self._gone is not None:
                raise Gone(self._gone)
            self._arrival = trio.Event()
            await self._arrival.wait()

    def drain(self) -> Iterator[tuple[str, Json]]:
        """What has arrived. After a call returns, that is every event sent before its reply."""
        while self._backlog:
            yield self._backlog.popleft()

    def put(self, method: str, params: Json) -> None:
        if len(self._backlog) >= MAX_BACKLOG:
            self.fail("the page sent more events than could be read")
        elif self._gone is None:
            self._backlog.append((method, params))
            self._arrival.set()

    def fail(self, why: str) -> None:
        self._gone = self._gone or why
        self._arrival.set()


@attrs.define
class _Call:
    done: trio.Event = attrs.Factory(trio.Event)
    reply: Json | None = None


class Attachment:
    """The browser itself, or one of its targets. CDP calls this a session."""

    def __init__(self, send: Callable[[str, Json], int]) -> None:
        self._send = send
        self._calls: dict[int, _Call] = {}
        self._listeners: list[Listener] = []
        self.gone: str | None = None

    async def call(self, method: str, /, **params: object) -> Json:
        await trio.lowlevel.checkpoint_if_cancelled()
        call = _Call()
        if self.gone is None:
            number = self._send(method, params)
            self._calls[number] = call
            try:
                await call.done.wait()
            finally:
                del self._calls[number]
        if call.reply is None:
            raise Gone(self.gone)
        if "error" in call.reply:
            raise ProtocolError(f"{method}: {call.reply['error'].get('message')}")
        result: Json = call.reply["result"]
        return result

    def post(self, method: str, /, **params: object) -> None:
        """Send a command whose answer does not matter."""
        if self.gone is None:
            self._send(method, params)

    @contextmanager
    def listen(self, methods: Collection[str]) -> Iterator[Listener]:
        listener = Listener(methods)
        if self.gone is not None:
            listener.fail(self.gone)
        self._listeners.append(listener)
        try:
            yield listener
        finally:
            self._listeners.remove(listener)

    def deliver(self, message: Json) -> None:
        if "id" not in message:
            for listener in self._listeners:
                if message["method"] in listener.methods:
                    listener.put(message["method"], message.get("params", {}))
        elif call := self._calls.get(message["id"]):
            call.reply = message
            call.done.set()

    def fail(self, why: str) -> None:
        self.gone = self.gone or why
        for call in self._calls.values():
            call.done.set()
        for listener in self._listeners:
            listener.fail(why)


class Connection:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._numbers = itertools.count(1)
        # Callers bound this queue: each waits for a reply, or answers an event.
        self._outbox, self._unsent = trio.open_memory_channel[bytes](math.inf)
        self._attachments: dict[str | None, Attachment] = {}
        self.dropped = trio.Event()
        self.browser = self._add(None)

    async def attach(self, target_id: str) -> Attachment:
        reply = await self.browser.call("Target.attachToTarget", targetId=target_id, flatten=True)
        attachment = self._add(reply["sessionId"])
        if self.browser.gone is not None:
            attachment.fail(self.browser.gone)
        return attachment

    def drop(self, why: str) -> None:
        """Fail everything that waits on this link, now and later."""
        for attachment in self._attachments.values():
            attachment.fail(why)
        self.dropped.set()

    def _add(self, session_id: str | None) -> Attachment:
        address = {} if session_id is None else {"sessionId": session_id}

        def send(method: str, params: Json) -> int:
            number = next(self._numbers)
            message = {"id": number, "method": method, "params": params, **address}
            self._outbox.send_nowait(msgspec.json.encode(message))
            return number

        self._attachments[session_id] = Attachment(send)
        return self._attachments[session_id]

    async def _write(self) -> None:
        # One task writes, so that no caller's deadline can leave half a message on the wire.
        try:
            async for message in self._unsent:
                await self._transport.send(message)
        except Gone as why:
            self.drop(str(why))

    async def _read(self) -> None:
        try:
            while True:
                self._route(_decode(await self._transport.receive()))
        except Gone as why:
            self.drop(str(why))

    def _route(self, message: Json) -> None:
        method = message.get("method")
        if method == "Target.detachedFromTarget":
            closed = self._attachments.pop(message["params"]["sessionId"], None)
            if closed is not None:
                # Chromium never answers the calls that were pending.
                closed.fail("the tab was closed")
        if attachment := self._attachments.get(message.get("sessionId")):
            attachment.deliver(message)
            if method == "Inspector.targetCrashed":
                attachment.fail("the renderer died")


def _decode(data: bytes) -> Json:
    try:
        return msgspec.json.decode(data, type=Json)
    except ValueError:
        pass
    # A page's text can hold half a surrogate pair, which only the slower parser accepts.
    try:
        mended = well_formed(
            json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False)
        )
        return msgspec.json.decode(mended, type=Json)
    except ValueError:
        raise Gone("the other end does not speak the DevTools protocol") from None


@asynccontextmanager
async def open_connection(transport: Transport) -> AsyncIterator[Connection]:
    connection = Connection(transport)
    try:
        async with open_background() as nursery:
            nursery.start_soon(connection._read)
            nursery.start_soon(connection._write)
            yield connection
    finally:
        connection.drop("the connection was closed")
