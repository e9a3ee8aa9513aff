"""The CPU that a page costs httpx over HTTP/1.1 and HTTP/2, with four pages in flight."""

import tempfile
import time
from pathlib import Path
from statistics import median

import httpx
import trio

from tests.net.test_http2 import open_server

PAGES, AT_ONCE, ROUNDS = 1000, 4, 5


async def cpu_ms_a_page(url, http2):
    async def fetch_some():
        for _ in range(PAGES // AT_ONCE):
            response = await client.get(url)
            assert (response.http_version == "HTTP/2") == http2

    began = time.process_time()
    async with (
        httpx.AsyncClient(http2=http2, verify=False, trust_env=False) as client,
        trio.open_nursery() as nursery,
    ):
        for _ in range(AT_ONCE):
            nursery.start_soon(fetch_some)
    return 1000 * (time.process_time() - began) / PAGES


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, open_server(Path(folder), "both") as url:
        rounds = [[trio.run(cpu_ms_a_page, url, v2) for v2 in (False, True)] for _ in range(ROUNDS)]
    for name, costs in zip(("HTTP/1.1", "HTTP/2"), zip(*rounds, strict=True), strict=True):
        print(f"{name}: {median(costs):.2f} ms a page ({min(costs):.2f} to {max(costs):.2f})")
