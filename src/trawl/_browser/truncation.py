"""Noticing a document or a file that is cut short, where Chromium does not tell.

Over plain HTTP the relay reads along, and knows. Under TLS it cannot, so a body that does not show
that it is whole is fetched a second time, by trawl's own client.
"""

import functools
import re
from contextlib import aclosing, suppress

import trio

from trawl._browser.errors import broke_off
from trawl._browser.interception import Paused
from trawl._cdp.connection import Attachment
from trawl._cdp.errors import ProtocolError
from trawl._content import urls
from trawl._model.errors import Reason, RenderError
from trawl._model.renderer import DEFAULT_TIMEOUT, Gate
from trawl._model.settings import RendererSettings
from trawl._net.connection import Connection
from trawl._net.relay import Relay
from trawl._net.tap import Tap

_END_OF_HTML = "</(?:body|html)>"
_SPELLS_OUT_TAGS = re.compile(r"</head>|<body\b", re.IGNORECASE)
_ROOT_OF_XML = re.compile(rb"<([A-Za-z_][\w:.-]*)")
_ENDS_OF_FILES = (b"%%EOF", b"IEND\xaeB`\x82")  # PDF and PNG


class TruncationCheck:
    """For the main frame of one page load. Its checks raise RenderError for a cut body."""

    def __init__(
        self, attachment: Attachment, relay: Relay | None, gate: Gate, settings: RendererSettings
    ) -> None:
        self._attachment = attachment
        self._relay = relay
        self._gate = gate
        self._settings = settings
        self._taps: dict[str, Tap] = {}
        self._began: float | None = None

    def expect(self, url: str) -> None:
        """Call it before the request goes out."""
        self._began = self._began or trio.current_time()
        if self._relay is not None and url.startswith("http:"):
            self._relay.tap = self._taps[url] = Tap(url, self._settings.max_body_size)

    async def check_document(self, paused: Paused, size: int) -> None:
        """Once it has loaded. Chromium itself reports a cut in the framing."""
        if tap := self._taps.get(paused.url):
            if await tap.was_cut_short():
                raise await self._cut_short()
        elif paused.is_compressed and await self._lacks_its_end(paused, size):
            again = await self._fetch_again(paused) or b""
            if len(again) > size and (
                not size or re.search(_END_OF_HTML.encode(), again, re.IGNORECASE)
            ):
                raise await self._cut_short()

    async def whole_file(self, paused: Paused, body: bytes) -> bytes:
        if tap := self._taps.get(paused.url):
            if await tap.was_cut_short():
                raise await self._cut_short()
        elif not _is_plainly_whole(paused, body):
            return await self._fetch_again(paused) or body
        return body

    async def _cut_short(self) -> RenderError:
        # Chromium may have cached it, and would show it to the retry.
        await self._attachment.call("Network.clearBrowserCache")
        return broke_off()

    async def _lacks_its_end(self, paused: Paused, size: int) -> bool:
        """Minified HTML may leave out its closing tags, but then those of its head too."""
        if not size:
            return True
        call = functools.partial(self._attachment.call, requestId=paused.loader)
        with suppress(ProtocolError):  # it was too large to be kept
            found = await call("Network.searchInResponseBody", query=_END_OF_HTML, isRegex=True)
            if not found["result"]:
                source = (await call("Network.getResponseBody"))["body"]
                return not source.rstrip().endswith(">") or bool(_SPELLS_OUT_TAGS.search(source))
        return False

    async def _fetch_again(self, paused: Paused) -> bytes | None:
        """The whole body, or None if the site will not give the same answer in good time."""
        relay, settings = self._relay, self._settings
        if relay is None or self._began is None or paused.method != "GET":
            return None
        left = self._began + 0.8 * (settings.timeout or DEFAULT_TIMEOUT) - trio.current_time()
        dial = functools.partial(relay.dialler.dial, trusted=relay.trusted, http=False)
        connection = Connection(urls.origin_of(paused.url), dial, insecure=settings.insecure)
        is_same = False
        try:
            await self._gate.check(paused.url)
            with trio.move_on_after(max(0, left)):
                async with (
                    aclosing(connection),
                    connection.send(paused.url, paused.request_headers) as reply,
                ):
                    kinds = {
                        h.get("content-type") for h in (reply.headers, paused.response_headers)
                    }
                    if is_same := reply.status == paused.status and len(kinds) == 1:
                        return await reply.read(settings.max_body_size)
        except RenderError as error:
            if error.reason is Reason.CONNECT and (is_same or error.unreachable):
                raise await self._cut_short() from None
        return None


def _is_plainly_whole(paused: Paused, body: bytes) -> bool:
    headers = paused.response_headers
    kind, end = headers.get("content-type", ""), body[-256:].rstrip()
    if headers.get("content-length") == "0" or (
        paused.announced_length and not paused.is_compressed
    ):
        return True
    if "xml" in kind and (root := _ROOT_OF_XML.search(body, 0, 4096)):
        return end.endswith(b"</%b>" % root[1])
    # `Paused.take_body` has refused JSON that is cut.
    return ("json" in kind and end.endswith((b"}", b"]"))) or end.endswith(_ENDS_OF_FILES)
