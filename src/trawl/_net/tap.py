"""Reading along with the browser, as one plain HTTP response passes through the relay.

Chromium takes a compressed stream that stops short for a whole one, and does not say how a body
that it hands over as bytes has ended.
"""

from contextlib import suppress

import trio

from trawl._model.errors import Reason, RenderError
from trawl._net.connection import Response
from trawl._net.http11 import Http11, ProtocolError

_GRACE = 0.2  # for the rest of a body whose compressed stream has ended


class Tap:
    """Finds out whether the response to a request for `url` is cut short."""

    def __init__(self, url: str, limit: int) -> None:
        self.url = url
        self._limit = limit
        self._target = b"/" + url.partition("#")[0].split("/", 3)[3].encode()
        self._reading = trio.Lock()
        self._is_cut = False

    def is_for(self, sent: bytes) -> bool:
        return sent.startswith((b"GET %b " % self._target, b"POST %b " % self._target))

    async def was_cut_short(self) -> bool:
        """Ask once the browser has all of the body that it will get."""
        async with self._reading:
            return self._is_cut

    async def pass_on(self, first: bytes, site: trio.abc.Stream, browser: trio.abc.Stream) -> bool:
        """Relay the response that begins with `first`. False if the connection is to be closed."""
        tee, stays_open = _Tee(first, site, browser), True
        async with self._reading:
            with suppress(ProtocolError):
                stays_open = await self._read(tee)
        if tee.failure is not None:
            raise tee.failure
        return stays_open

    async def _read(self, tee: "_Tee") -> bool:
        link = Http11(tee)
        response = Response(link, "", *await link.request(b"GET", b"/", [], b""))
        length = response.headers.get("content-length")
        if length and not link.is_chunked and "content-encoding" not in response.headers:
            return True  # a cut in this one is plain to see
        try:
            body = await response.read(self._limit)
        except RenderError as error:
            self._is_cut = error.reason is Reason.CONNECT and not tee.browser_left
            return True
        if length != str(len(body)):
            return True
        # The size before compression was announced, so the browser waits for more, or for a close.
        with trio.move_on_after(_GRACE) as waiting:
            await link.receive()
        return not waiting.cancelled_caught


class _Tee(trio.abc.Stream):
    """What is read from it has gone to the browser too. The browser does the sending."""

    def __init__(self, first: bytes, site: trio.abc.Stream, browser: trio.abc.Stream) -> None:
        self._first = first
        self._site = site
        self._browser = browser
        self.browser_left = False
        self.failure: Exception | None = None

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        data, self._first = self._first, b""
        try:
            data = data or bytes(await self._site.receive_some(max_bytes))
            await self._browser.send_all(data)
        except Exception as error:
            self.failure, self.browser_left = error, bool(data)
            raise ProtocolError("broke the connection") from None
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await trio.lowlevel.checkpoint()

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()
