"""A loopback site whose pages a test sets, and which logs what it is asked."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import attrs

from trawl.testing._server import Handler, Incoming, Reply, serve


@attrs.define
class Site:
    base: str = ""
    pages: dict[str, str | Reply | Handler] = attrs.Factory(dict)
    log: list[Incoming] = attrs.Factory(list)

    def add(self, path: str, page: str | Reply | Handler) -> str:
        """Serve `page` at `path`, whatever the query. Returns its URL."""
        self.pages[path] = page
        return self.base + path

    def hits(self, path: str) -> list[Incoming]:
        return [incoming for incoming in self.log if incoming.path == path]

    async def answer(self, incoming: Incoming) -> Reply | None:
        self.log.append(incoming)
        page = self.pages.get(incoming.path, Reply("<title>Not found</title>", 404))
        if isinstance(page, str):
            return Reply(page)
        return page if isinstance(page, Reply) else await page(incoming)


def redirect(location: str, status: int = 302) -> Reply:
    return Reply(status=status, headers={"location": location})


@asynccontextmanager
async def open_site(
    *, host: str = "127.0.0.1", tls: ssl.SSLContext | None = None
) -> AsyncIterator[Site]:
    site = Site()
    async with serve(site.answer, host=host, tls=tls) as site.base:
        yield site
