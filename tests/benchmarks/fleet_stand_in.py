"""The simulation's backend. It reaches no network: a page is a sleep."""

import gc
import mmap
import os
import random
from contextlib import asynccontextmanager
from pathlib import Path

import trio

import trawl

SECONDS_PER_PAGE = (2.5, 7.5)  # spread, or pages would end in waves and batch themselves
ROBOTS = b"User-agent: *\nDisallow: /cart\n"
BODY = "<!doctype html><title>{url}</title><h1>A page</h1>" + "<p>Some of its text.</p>" * 20


class StandIn:
    capabilities = frozenset({trawl.Capability.SCRIPTS, trawl.Capability.PLAIN})

    def __init__(self, concurrency, busy, index):
        self.concurrency = concurrency
        self._sessions = trio.Semaphore(concurrency)
        self._busy, self._index = busy, index

    async def render(self, request, gate=trawl.OPEN_GATE):
        if request.plain:
            async with gate.fetch(request.url):
                return _page(request, "text/plain", ROBOTS)
        async with self._sessions, gate.fetch(request.url):
            self._busy[self._index] += 1
            try:
                await trio.sleep(random.uniform(*SECONDS_PER_PAGE))
            finally:
                self._busy[self._index] -= 1
        return _page(request, "text/html; charset=utf-8", BODY.format(url=request.url).encode())

    def lease(self):
        raise trawl.SetupError("The stand-in has no tabs.")

    def statistics(self):
        return trawl.RendererStatistics()


def _page(request, content_type, body):
    headers = {"content-type": content_type}
    return trawl.Page(url=request.url, headers=headers, body=body, backend="stand-in")


def busy_sessions(path):
    """A number for each worker, in memory that they share with the benchmark."""
    with Path(path).open("r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("i")


@asynccontextmanager
async def open_stand_in(concurrency):
    if concurrency >= 1000:
        # No real worker has so many pages alive, and the collector would walk them over and over.
        gc.set_threshold(100_000, 50, 100)
    busy = busy_sessions(os.environ["STAND_IN_FILE"])
    yield StandIn(concurrency, busy, int(os.environ["STAND_IN_INDEX"]))
