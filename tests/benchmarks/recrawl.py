"""Nightly passes over a static site of which 1% changes each night: bytes, verdicts and size."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trio

from tests.sites.changing import ChangingSite
from trawl._model.nurseries import open_background
from trawl.testing._server import serve

WORDS = [f"{random.Random(n).getrandbits(28):x}" for n in range(5000)]
LINKS = 10


def put_page(site, number, pages, edition=0):
    words = random.Random(number).choices(WORDS, k=2400)
    paragraphs = [" ".join(words[at : at + 60]) for at in range(0, len(words), 60)]
    paragraphs[7] += f" Edition {edition}."
    children = range(LINKS * number + 1, min(pages, LINKS * number + LINKS + 1))
    site.put(f"/{number}", "</p><p>".join(paragraphs), *(f"/{child}" for child in children))


class ByteCounter:
    """A TCP relay that counts all that the site sends, with its headers."""

    def __init__(self, port):
        self.port, self.count = port, 0

    async def relay(self, client):
        async def copy(source, sink):
            try:
                async for data in source:
                    self.count += len(data) * (source is server)
                    await sink.send_all(data)
            except trio.BrokenResourceError:
                pass
            nursery.cancel_scope.cancel()

        server = await trio.open_tcp_stream("127.0.0.1", self.port)
        async with server, trio.open_nursery() as nursery:
            nursery.start_soon(copy, client, server)
            nursery.start_soon(copy, server, client)


async def measure(pages, passes, backend, folder):
    site, job, output = ChangingSite(), folder / "site.trawl", folder / "changes.jsonl"
    for number in range(pages):
        put_page(site, number, pages)
    async with serve(site.answer) as origin, open_background() as nursery:
        counter = ByteCounter(int(origin.rpartition(":")[2]))
        [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
        nursery.start_soon(trio.serve_listeners, counter.relay, [listener])
        base = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
        command = [sys.executable, "-m", "trawl", "crawl", f"{base}/0", "--follow", "host"]
        command += ["--backend", backend, "--per-host", "16", "--job", job, "--recrawl"]
        command += ["--changed-only", "--fields", "url,change,diff", "-o", output]
        print("| Pass | Time | Downloaded | Of the first | Reported | Job | Of the first |")
        for night in range(1, passes + 1):
            edited = random.Random(night).sample(range(pages), pages // 100 * (night > 1))
            for number in edited:
                put_page(site, number, pages, night)
            counter.count, began = 0, time.monotonic()
            await trio.run_process(command, stderr=subprocess.DEVNULL)
            seconds, size = time.monotonic() - began, job.stat().st_size
            records = [json.loads(line) for line in output.read_text().splitlines()]
            reported = {record["url"]: record["change"] for record in records}
            if night == 1:
                first_bytes, first_size = counter.count, size
                assert reported == {f"{base}/{number}": "new" for number in range(pages)}
            else:
                assert reported == {f"{base}/{number}": "changed" for number in edited}
            print(
                f"| {night} | {seconds:.1f} s | {counter.count / 1e6:.1f} MB "
                f"| {counter.count / first_bytes:.2%} | {len(reported):,} "
                f"| {size / 1e6:.1f} MB | {size / first_size:.3f} |"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=10_000)
    parser.add_argument("--passes", type=int, default=10)
    parser.add_argument("--backend", default="http")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trio.run(measure, given.pages, given.passes, given.backend, Path(folder))


if __name__ == "__main__":
    main()
