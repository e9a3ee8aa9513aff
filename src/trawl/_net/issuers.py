"""Fetching the certificates that a server's own certificate points to (AIA, RFC 5280)."""

import functools
import logging
from contextlib import aclosing

import trio

from trawl._content import urls
from trawl._model.errors import RenderError
from trawl._net import tls
from trawl._net.connection import Connection
from trawl._net.dialler import Dialler
from trawl._net.guard import Guard

LARGEST = 2**16
MOST_REDIRECTS = 3
TIMEOUT = 10.0
_KEPT = 256

logger = logging.getLogger("trawl")


class Issuers:
    """What has been fetched, by URL. None of it is trusted: it can only complete a chain."""

    def __init__(self, guard: Guard, user_agent: str) -> None:
        self._guard = guard
        self._headers = {"user-agent": user_agent, "accept": "*/*"}
        self._kept: dict[str, frozenset[bytes]] = {}

    async def fetch(self, url: str, *, dialler: Dialler, trusted: bool) -> frozenset[bytes]:
        """Nothing, if they cannot be had. `trusted` is the guard's word on the server."""
        if url in self._kept:
            return self._kept[url]
        file = b""
        try:
            with trio.move_on_after(TIMEOUT):
                file = await self._download(url, dialler, trusted)
        except (RenderError, urls.InvalidURL) as error:
            logger.info("A missing certificate could not be fetched: %s", error)
        if found := tls.intermediates_in(file):
            self._kept[url] = found
            if len(self._kept) > _KEPT:
                del self._kept[next(iter(self._kept))]
        return found

    async def _download(self, location: str, dialler: Dialler, trusted: bool) -> bytes:
        url = None
        for _ in range(1 + MOST_REDIRECTS):
            url, _password = urls.split_credentials(urls.normalize(location, url))
            trusted = await self._guard.admit_hop(url, trusted=trusted)
            dial = functools.partial(dialler.dial, trusted=trusted, http=url.startswith("http:"))
            async with (
                aclosing(Connection(urls.origin_of(url), dial)) as connection,
                connection.send(url, self._headers) as reply,
            ):
                if (onward := reply.location) is None:
                    return await reply.read(LARGEST) if reply.status == 200 else b""
            location = onward
        return b""
