"""The real `trawl serve` command, and clients for it."""

import functools
import os
import re
import subprocess
import time
from contextlib import contextmanager

import attrs
import httpx
import trio


class InThread:
    """The unmodified client blocks, and the test's sites run on trio."""

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        async def call(*arguments, **options):
            method = functools.partial(getattr(self._client, name), *arguments, **options)
            return await trio.to_thread.run_sync(method, abandon_on_cancel=True)

        return call


@attrs.frozen
class Served:
    process: subprocess.Popen
    url: str
    folder: object

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def client(self, key="unused"):
        from firecrawl import Firecrawl

        return InThread(Firecrawl(api_url=self.url, api_key=key))

    async def ask(self, method, path, json=None, **options):
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=60) as http:
            return await http.request(method, self.url + path, json=json, **options)

    async def post(self, path, **body):
        return await self.ask("POST", f"/v2/{path}", body)

    async def job(self, id, until=lambda job: job["status"] != "scraping"):
        with trio.fail_after(60):
            while not until(job := (await self.ask("GET", f"/v2/crawl/{id}")).json()):
                await trio.sleep(0.05)
        return job

    async def metric(self, name):
        text = (await self.ask("GET", "/metrics")).text
        return float(re.search(rf"^{re.escape(name)} (\S+)", text, re.M)[1])

    def stored(self):
        return b"".join(f.read_bytes() for f in self.folder.rglob("*") if f.is_file())


@contextmanager
def serving(trawl, folder, *flags, **variables):
    # Without PYTHONPATH, so that it is the installed trawl that runs.
    ours = ("TRAWL_", "PYTHONPATH")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    log = folder / "log"
    with log.open("w") as file:
        command = [trawl, "serve", "--port", "0", *flags]
        process = subprocess.Popen(command, cwd=folder, env=env | variables, stderr=file)
    try:
        while not (found := re.search(r"Serving at (\S+)\n", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.02)
        yield Served(process, found[1], folder)
        assert "Traceback" not in log.read_text() and "unexpected" not in log.read_text()
    finally:
        process.kill()
        process.wait()
