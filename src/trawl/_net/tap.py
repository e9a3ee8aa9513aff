"""Reading along with the browser, as one plain HTTP response passes through the relay.

Chromium takes a compressed stream that stops short for a whole one, and does not say how a body
that it hands over as bytes has ended.
"""

from contextlib import suppress

import trio

from trawl._model.errors import RenderError
from trawl._net.body import Body, Full
from trawl._net.http11 import Http11, ProtocolError

_GRACE = 0.2  # for bytes on which the announced length and the compressed stream disagree
_WITHOUT_BODY = (204, 205, 301, 302, 303, 304, 307, 308)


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
            with suppress(
                ProtocolError, RenderError, Full
            ):  # the browser will refuse these by itself
                stays_open = await self._read(Http11(tee))
        if tee.failure is not None:
            raise tee.failure
        return stays_open

    async def _read(self, link: Http11) -> bool:
        status, fields = await link.request(b"GET", b"/", [], b"")
        head = dict(fields)
        coding, length = head.get(b"content-encoding", b""), head.get(b"content-length", b"")
        announced = int(length[:18]) if length.isdigit() and not link.is_chunked else None
        if status in _WITHOUT_BODY or announced == 0 or (announced and not coding):
            return True  # a cut in the last kind is plain to see
        body = Body(coding.decode("latin-1"), self._limit)
        try:
            is_empty = link.is_chunked or status != 200  # only then may it rightly be
            while data := await link.receive():
                is_empty = False
                body.feed(data)
                if _has_inflated_to(body, announced):
                    # The browser waits for as many bytes on the wire, or else for a close.
                    with trio.move_on_after(_GRACE) as waiting:
                        await link.receive()
                    return not waiting.cancelled_caught
            self._is_cut = not (body.is_whole or is_empty)
            if self._is_cut and announced:
                # A small page grows by compression. The browser may hang up before the rest comes.
                with trio.move_on_after(_GRACE, shield=True):
                    while not body.is_whole and (data := await link.receive_surplus()):
                        body.feed(data)
                self._is_cut = not _has_inflated_to(body, announced)
        except ProtocolError:
            self._is_cut = not body.has_ended(announced)
        except RenderError:
            self._is_cut = True
        return not self._is_cut


def _has_inflated_to(body: Body, announced: int | None) -> bool:
    """Some servers announce the size before compression."""
    return announced is not None and body.is_whole and len(body) == announced


class _Tee(trio.abc.Stream):
    """What is read from it has gone to the browser too. The browser does the sending."""

    def __init__(self, first: bytes, site: trio.abc.Stream, browser: trio.abc.Stream) -> None:
        self._first = first
        self._site = site
        self._browser = browser
        self.failure: Exception | None = None

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        data, self._first = self._first, b""
        try:
            data = data or bytes(await self._site.receive_some(max_bytes))
        except Exception as error:
            self.failure = error
            raise ProtocolError("broke the connection") from None
        with suppress(trio.BrokenResourceError):  # the relay notices that the browser has left
            await self._browser.send_all(data)
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await trio.lowlevel.checkpoint()

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()
