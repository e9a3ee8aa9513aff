"""The client's side of HTTP/1.1, as lenient as Chromium.

h11, and llhttp with all of httptools' leniencies, refuse a head with a line that has no colon.
Browsers accept it.
Leniency ends where the body would be in doubt: two different lengths, a bad chunk, an early close.
"""

import re
from contextlib import suppress

import trio

from trawl._net import tls

Fields = list[tuple[bytes, bytes]]

LONGEST_HEAD = 2**18  # Chromium's limit

_BLANKS = b" \t"
_START = re.compile(rb".{0,4}?(?=http)", re.IGNORECASE | re.DOTALL)
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_END_OF_LINE = re.compile(rb"\n")
_STATUS_LINE = re.compile(rb"http(?:/([0-9])\.([0-9]))?[^ ]* *([0-9]{0,9})", re.IGNORECASE)
_FIELD = re.compile(rb"[\r\n]([\w!#$%&'*+.^`|~-]++)[ \t]*+:([^\r\n]*+(?:[\r\n]++[ \t][^\r\n]*+)*+)")
_FOLD = re.compile(rb"[\r\n]++[ \t]*+")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]+) *(?:;.*)?\r?\n")


class ProtocolError(Exception):
    """The message finishes a sentence that begins with the host's name."""


def _closed_early() -> ProtocolError:
    return ProtocolError("closed the connection early")


def parse_head(head: bytes) -> tuple[bool, int, Fields]:
    """Whether it is HTTP/1.1 or later, its status, and its fields, with names in lower case."""
    first = _STATUS_LINE.match(head.splitlines()[0]) if head else None
    if first is None or b"\0" in head:
        raise ProtocolError("did not answer in HTTP")
    fields = [
        (name.lower(), _FOLD.sub(b" ", value).strip(_BLANKS))
        for name, value in _FIELD.findall(head)
    ]
    return first.groups(b"0")[:2] >= (b"1", b"1"), int(first[3] or 200), fields


def _tokens(fields: Fields, name: bytes) -> set[bytes]:
    values = (value for own, value in fields if own == name)
    return {token.strip(_BLANKS) for value in values for token in value.lower().split(b",")}


class Http11:
    """One stream, for one exchange at a time. Raises ProtocolError, and the stream's own errors."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._buffer = bytearray()
        self._keep_alive = False
        self._chunked = False  # and the last chunk is still to come
        self._is_first_chunk = True
        self._left: int | None = 0  # of the body or the chunk; None if it ends with the stream

    @property
    def is_idle(self) -> bool:
        """Whether the last response has been read, and another may follow."""
        return self._keep_alive and self._left == 0 and not self._chunked and not self._buffer

    @property
    def is_reusable(self) -> bool:
        """False if anything has arrived since the last response: it would be read as the next."""
        return self.is_idle and not tls.is_readable(self._stream)

    @property
    def is_chunked(self) -> bool:
        return self._chunked

    async def request(
        self, method: bytes, target: bytes, fields: Fields, body: bytes
    ) -> tuple[int, Fields]:
        self._keep_alive = False
        lines = b"".join(b"%b: %b\r\n" % (name.title(), value) for name, value in fields)
        # A server that stops listening may have answered all the same.
        with suppress(trio.BrokenResourceError):
            await self._stream.send_all(
                b"%b %b HTTP/1.1\r\n%b\r\n%b" % (method, target, lines, body)
            )
        is_http11, status, fields = await self._receive_head()
        while 100 <= status < 200:
            is_http11, status, fields = await self._receive_head()
        self._frame(is_http11, status, fields)
        return status, fields

    async def receive(self) -> bytes:
        """The next piece of the body, or nothing at its end."""
        if self._chunked and not self._left:
            await self._start_chunk()
        if self._left == 0:
            return b""
        if not self._buffer and not await self._fill() and self._left is not None:
            raise _closed_early()
        data = self._take(self._left or len(self._buffer))
        if self._left is not None:
            self._left -= len(data)
        return data

    async def receive_surplus(self) -> bytes:
        """What follows a body whose announced length was too short."""
        self._keep_alive = False
        if not self._buffer:
            await self._fill()
        return self._take(len(self._buffer))

    async def aclose(self) -> None:
        await trio.aclose_forcefully(self._stream)

    async def _receive_head(self) -> tuple[bool, int, Fields]:
        while not (start := _START.match(self._buffer)):
            if len(self._buffer) >= 8:
                raise ProtocolError("did not answer in HTTP")
            if not await self._fill():
                raise _closed_early()
        del self._buffer[: start.end()]
        return parse_head(await self._receive_through(_END_OF_HEAD))

    def _frame(self, is_http11: bool, status: int, fields: Fields) -> None:
        """Find out how the body ends (RFC 9112, section 6.3)."""
        lengths = _tokens(fields, b"content-length")
        options = _tokens(fields, b"connection") | _tokens(fields, b"proxy-connection")
        self._keep_alive = b"close" not in options and (is_http11 or b"keep-alive" in options)
        self._left, self._is_first_chunk = 0, True
        if status in (204, 205, 304):
            self._keep_alive &= lengths <= {b"0"} and not _tokens(fields, b"transfer-encoding")
        elif is_http11 and b"chunked" in _tokens(fields, b"transfer-encoding"):
            self._chunked = True
        elif len(lengths) > 1:
            raise ProtocolError("announced two different lengths for one body")
        else:
            length = lengths.pop() if lengths else b""
            self._left = int(length) if length.isdigit() and len(length) < 100 else None

    async def _start_chunk(self) -> None:
        if not self._is_first_chunk and (await self._receive_through(_END_OF_LINE)).strip(b"\r\n"):
            raise ProtocolError("sent a malformed chunk")
        self._is_first_chunk = False
        if not (size := _CHUNK_SIZE.fullmatch(await self._receive_through(_END_OF_LINE))):
            raise ProtocolError("sent a malformed chunk")
        self._left = int(size[1], 16)
        if not self._left:
            while (await self._receive_through(_END_OF_LINE)).strip(b"\r\n"):
                pass  # a trailer, which browsers ignore
            self._chunked = False

    async def _receive_through(self, end: re.Pattern[bytes]) -> bytes:
        searched = 0
        while not (found := end.search(self._buffer, searched, LONGEST_HEAD)):
            if len(self._buffer) >= LONGEST_HEAD:
                raise ProtocolError(f"sent more than {LONGEST_HEAD >> 10} kB of headers")
            searched = max(0, len(self._buffer) - 2)
            if not await self._fill():
                raise _closed_early()
        return self._take(found.end())

    async def _fill(self) -> bool:
        data = await self._stream.receive_some()
        self._buffer += data
        return bool(data)

    def _take(self, most: int) -> bytes:
        data = bytes(self._buffer[:most])
        del self._buffer[:most]
        return data
