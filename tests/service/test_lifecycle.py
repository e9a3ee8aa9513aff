"""Starting, guarding, killing and stopping the service."""

import signal
import socket
import subprocess
import sys

import httpx
import pytest
import trio

from tests.browsers import eventually
from tests.service.serving import serving
from trawl._config.settings import Address
from trawl._service import connections, middleware
from trawl._service import service as service_module
from trawl._service.service import open_service
from trawl._service.settings import ServiceSettings
from trawl.testing._server import Reply

OVER_HTTP = ("--backend", "http", "--allow-private")


class Held:
    """A page that answers once it is released."""

    def __init__(self):
        self._released = trio.Event()
        self.release = self._released.set

    async def __call__(self, _):
        await self._released.wait()
        return Reply("<p>Released")


async def test_by_default_it_reaches_nothing_private(installed_trawl, tmp_path, site):
    from firecrawl.v2.utils.error_handler import UnauthorizedError

    with serving(installed_trawl, tmp_path, "--backend", "http", TRAWL_API_KEY="k3y") as service:
        assert service.url.startswith("http://127.0.0.1:")
        with pytest.raises(UnauthorizedError):
            await service.client("wrong").scrape(site.base)
        replies = [await service.ask("GET", path) for path in ("/healthz", "/metrics")]
        assert [reply.status_code for reply in replies] == [200, 401]
        client, by_name = service.client("k3y"), site.base.replace("127.0.0.1", "localhost")
        for call, target in [
            (client.scrape, site.base),
            (client.map, by_name),
            (client.start_crawl, site.base),
            (client.start_batch_scrape, [by_name]),
        ]:
            with pytest.raises(Exception, match="--allow-private") as refusal:
                await call(target)
            assert refusal.value.status_code == 403
    assert site.log == []


async def test_a_crawl_resumes_after_a_kill_unless_it_has_secrets(installed_trawl, tmp_path, site):
    for start in ("/open/", "/member/"):
        site.add(start, "<a href=held>Held</a> <a href=unwanted>Unwanted</a>")
        site.add(f"{start}held", held := site.pages.get("/open/held") or Held())
    with serving(installed_trawl, tmp_path, *OVER_HTTP) as service:
        start = service.client().start_crawl
        plain = await start(f"{site.base}/open/", exclude_paths=["unwanted"])
        member = site.base.replace("//", "//ada:hunter2@") + "/member/"
        secret = await start(member, headers={"X-Token": "hunter3"}, limit=2)
        for job in (plain, secret):
            await service.job(job.id, lambda job: job["completed"] == 1)
        assert site.hits("/member/")[0].headers["x-token"] == "hunter3"
    assert b"hunter" not in service.stored() and b"YWRhOmh1" not in service.stored()
    held.release()
    with serving(installed_trawl, tmp_path, *OVER_HTTP) as service:
        resumed, failed = await service.job(plain.id), await service.job(secret.id)
    assert (resumed["status"], resumed["total"], len(resumed["data"])) == ("completed", 2, 2)
    assert (len(site.hits("/open/")), site.hits("/open/unwanted")) == (1, [])
    assert (failed["status"], len(failed["data"])) == ("failed", 1)
    assert "never stored" in failed["error"]


async def test_its_limits_expiry_and_drain(installed_trawl, tmp_path, site):
    limits = ("--max-queue", "1", "--max-jobs", "1", "--expire-after", "0.5")
    url, replies = site.add("/held", held := Held()), []

    async def scrape():
        replies.append(await service.post("scrape", url=url))

    with serving(installed_trawl, tmp_path, *OVER_HTTP, *limits) as service:
        ended = (await service.post("crawl", url=site.base)).json()["id"]
        await eventually(lambda: not list(tmp_path.rglob(f"{ended}*")))
        assert (await service.ask("GET", f"/v2/crawl/{ended}")).status_code == 404
        await service.post("batch/scrape", urls=[url])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(scrape)
            await eventually(lambda: len(site.hits("/held")) == 2)
            for path in ("scrape", "crawl"):
                refusal = await service.post(path, url=url)
                assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
            service.process.send_signal(signal.SIGTERM)
            await eventually(lambda: "Stopping" in service.log)
            held.release()
        assert replies[0].json()["data"]["markdown"] == "Released"
        assert await trio.to_thread.run_sync(service.process.wait) == 0


def test_what_keeps_it_from_starting_is_named(installed_trawl, tmp_path):
    without_extra = "import sys, trawl._cli as c; sys.modules['hypercorn'] = None; c.main()"
    serve = (installed_trawl, "serve")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        expected = {
            (*serve, "--port", str(taken.getsockname()[1])): "Address already in use",
            (*serve, "--host", "0.0.0.0"): "Set TRAWL_API_KEY",
            (*serve, "--port", "0", "--browser", "missing"): "--browser",
            (sys.executable, "-c", without_extra, "serve"): "pip install 'trawl[serve]'",
        }
        for command, message in expected.items():
            ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert (ended.returncode, message in ended.stderr) == (2, True), ended.stderr
    assert list(tmp_path.iterdir()) == []


async def test_closed_connections_and_late_requests_end(tmp_path, site, monkeypatch, nursery):
    monkeypatch.setattr(connections, "CLIENT_TIMEOUT", 600)
    monkeypatch.setattr(service_module, "DRAIN_TIMEOUT", 0)
    settings = ServiceSettings(port=0, jobs=tmp_path, allow_private=True)

    async def stop_once_it_is_asked(_):
        service.stop()
        await trio.sleep_forever()

    async def scrape(url):
        async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
            reply = await http.post(f"http://{service.address}/v2/scrape", json={"url": url})
        return reply.status_code

    async with open_service(settings, {"backend": "http"}) as service:
        nursery.start_soon(service.run)
        assert await scrape(site.base) == 200
        await eventually(lambda: not service._connections._open)
        assert await scrape(site.add("/", stop_once_it_is_asked)) == 503


async def test_slow_and_broken_clients_are_dropped(tmp_path, site, monkeypatch, nursery):
    for module in (connections, middleware):
        monkeypatch.setattr(module, "CLIENT_TIMEOUT", 1)
    large = site.add("/", Reply("a" * 2**24, content_type="text/plain"))
    body = f'{{"url": "{large}"}}'
    head = "POST /v2/scrape HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    settings = ServiceSettings(port=0, jobs=tmp_path, allow_private=True)

    async def send(address: Address, text):
        stream = await trio.open_tcp_stream(*address)
        await stream.send_all(text.encode())
        return stream

    async with open_service(settings, {"backend": "http"}) as service:
        nursery.start_soon(service.run)
        streams = [
            await send(service.address, text)
            for text in (
                f"{head}Content-Length: 9\r\n\r\n{{",
                head,
                "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\nno frames follow",
                f"{head}Content-Length: {len(body)}\r\n\r\n{body}",
            )
        ]
        assert (await streams[0].receive_some()).startswith(b"HTTP/1.1 408")
        await eventually(lambda: site.hits("/") and not service._connections._open)
        for stream in streams:
            await stream.aclose()
        nursery.cancel_scope.cancel()
