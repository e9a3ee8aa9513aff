"""Browsers die, freeze, bloat and fail to start, and none is ever left behind."""

import functools
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import psutil
import pytest
import trio

import trawl
from tests.browsers import browser_elsewhere, descendants, eventually
from trawl import Request, SetupError
from trawl._browser.pool import limit
from trawl._browser.process import browser, contexts, resources, scratch
from trawl._browser.process.install import find_browser
from trawl._browser.process.launch import SandboxError
from trawl.testing._server import Reply

MB = 2**20


@pytest.fixture
def temp(monkeypatch):
    """Unlike tmp_path, any user can enter it, so root's browsers keep their profiles there too."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        monkeypatch.setattr(tempfile, "tempdir", folder)
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)


def script(folder, body):
    path = folder / "browser"
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("kind", ["renderer", "browser"])
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_fault_costs_no_page_and_no_retry(site, kind, fault):
    async def api(_):
        if len(site.hits("/api")) == 1:
            for process in descendants(kind):
                process.send_signal(fault)
        return Reply("")

    site.add("/api", api)
    html = "<body><script>fetch('/api').then(() => document.title = 'Done')</script>"
    urls = [site.add(f"/{n}", html) for n in range(4)]
    async with trawl.open_crawl(urls, concurrency=2, retries=0, wait_for="title") as crawl:
        results = [(result.page.title, result.attempts) async for result in crawl]
        assert crawl.statistics().retries
    assert results == [("Done", 1)] * 4
    assert not descendants()


async def test_a_browser_elsewhere_that_freezes_is_noticed(site, tmp_path, monkeypatch):
    monkeypatch.setattr(browser, "PING_TIMEOUT", 2)

    async def freeze(_):
        descendants("browser")[0].suspend()

    async with browser_elsewhere(tmp_path) as address, trawl.open_renderer(cdp=address) as renderer:
        with pytest.raises(trawl.RenderError, match="froze"):
            await renderer.render(Request(site.add("/", freeze)))


async def test_a_bloated_renderer_is_killed(site):
    bomb = "<script>window.kept = new Uint8Array(6e8).fill(1)</script>"
    async with trawl.open_renderer(max_memory=800 * MB) as renderer:
        with pytest.raises(trawl.RenderError) as caught:
            await renderer.render(Request(site.add("/bomb", bomb), wait_for="h1"))
        assert caught.value.reason == "crashed"
        assert (await renderer.render(Request(site.add("/a", "<title>A</title>")))).title == "A"


async def test_memory_pressure_sheds_sessions(site, monkeypatch):
    monkeypatch.setattr(limit.FixedLimit, "interval", 0.2)
    monkeypatch.setattr(browser, "process_limit", lambda _: 2**40)
    async with trawl.open_renderer(concurrency=4, max_memory=50 * MB) as renderer:
        async with trio.open_nursery() as nursery:
            for _ in range(8):
                nursery.start_soon(renderer.render, Request(site.add("/", "<p>a</p>")))
        await eventually(lambda: renderer.statistics().pool.live == 1)
        assert renderer.statistics().pool.ceiling == 1


def test_a_containers_limits_beat_the_machines(tmp_path):
    group = tmp_path / "sys/fs/cgroup/pod/app"
    group.mkdir(parents=True)
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/pod/app\n")
    (group / "memory.max").write_text("max\n")
    (group / "cpu.max").write_text("50000 100000\n")
    (group.parent / "memory.max").write_text(f"{600 * MB}\n")
    assert (resources.memory_limit(tmp_path), resources.cores(tmp_path)) == (600 * MB, 0.5)
    (group / "cpu.stat").write_text("usage_usec 2500000\nuser_usec 9\n")
    (group.parent / "cpu.stat").write_text("usage_usec 7000000\nuser_usec 9\n")
    assert resources.busy_seconds(tmp_path) == 2.5


async def test_without_a_concurrency_an_idle_machine_gets_more_sessions(site, monkeypatch):
    monkeypatch.setattr(resources, "cores", lambda: 0.3)
    monkeypatch.setattr(resources, "busy_seconds", lambda: 0.0)
    async with trawl.open_renderer() as renderer:
        assert renderer.concurrency == 1
        async with renderer.lease(), renderer.lease():
            assert renderer.concurrency >= 2


async def test_sessions_are_spread_over_browsers_and_made_on_demand(site, monkeypatch):
    monkeypatch.setattr(contexts, "SESSIONS_PER_BROWSER", 2)
    async with trawl.open_renderer(concurrency=50) as renderer:
        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(renderer.render, Request(site.add("/", "<p>a</p>")))
        assert (len(descendants("browser")), renderer.statistics().pool.created) == (3, 5)


async def test_nothing_is_left_and_no_port_is_open(site, temp):
    for _ in range(3):
        async with trawl.open_renderer() as renderer:
            await renderer.render(Request(site.add("/", "<p>a</p>")))
            family = descendants()
            [main] = descendants("browser")
            assert not [c for c in main.net_connections() if c.status == psutil.CONN_LISTEN]
            assert list(temp.iterdir())
        # A zombie still counts as running here.
        assert not [process for process in family if process.is_running()]
    assert not list(temp.iterdir())


async def test_even_a_frozen_browser_ends_with_a_killed_trawl(temp):
    program = (
        "import trawl, trio\nasync def main():\n async with trawl.open_renderer():\n"
        "  print(flush=True); await trio.sleep_forever()\ntrio.run(main)"
    )
    child = await trio.lowlevel.open_process([sys.executable, "-c", program], stdout=-1)
    await child.stdout.receive_some()
    family = descendants()
    descendants("browser")[0].suspend()
    child.kill()
    await child.wait()
    await eventually(lambda: not [p for p in family if p.is_running() and p.status() != "zombie"])
    assert not list(temp.iterdir())


def test_only_abandoned_profiles_are_swept(temp):
    abandoned = temp / "trawl-profile-old"
    abandoned.mkdir()
    (abandoned / "in-use").touch()
    with scratch.open_scratch("profile") as live, scratch.open_scratch("profile") as later:
        assert set(temp.iterdir()) == {live, later}


async def test_a_browser_that_will_not_start_is_quoted(tmp_path):
    with pytest.raises(SetupError, match=r"did not start.*libnss3\.so is missing"):
        async with trawl.open_renderer(browser=script(tmp_path, "echo libnss3.so is missing >&2")):
            pass
    with pytest.raises(SandboxError, match="chromium-sandbox"):
        async with trawl.open_renderer(browser=script(tmp_path, "echo 'No usable sandbox!' >&2")):
            pass
    assert not descendants()


async def test_a_browser_that_will_not_start_again_ends_the_crawl(site, tmp_path, monkeypatch):
    monkeypatch.setattr(contexts, "START_ATTEMPTS", 2)
    once = (
        f'mkdir {tmp_path}/ran || {{ echo Out of luck; exit 1; }}\nexec {find_browser(None)} "$@"'
    )

    async def kill(_):
        descendants("browser")[0].kill()

    urls = [site.add(f"/{n}", kill) for n in range(50)]
    with pytest.raises(SetupError, match="Out of luck"):
        async with trawl.open_crawl(urls, browser=script(tmp_path, once), concurrency=1) as crawl:
            async for result in crawl:
                pytest.fail(f"{result.url} was blamed")


async def test_browsers_that_die_on_every_page_end_the_crawl(site, tmp_path, monkeypatch):
    monkeypatch.setattr(contexts, "MOST_EARLY_DEATHS", 2)

    async def kill(_):
        descendants("browser")[0].kill()

    talkative = script(tmp_path, f'{find_browser(None)} "$@"; echo Out of luck')
    urls = [site.add(f"/{n}", kill) for n in range(50)]
    with pytest.raises(SetupError, match=r"keeps dying.*Out of luck"):
        async with trawl.open_crawl(urls, browser=talkative, concurrency=1) as crawl:
            async for result in crawl:
                pytest.fail(f"{result.url} was blamed")


async def test_a_page_is_not_blamed_when_every_renderer_dies(site, tmp_path):
    broken = f'exec {find_browser(None)} --renderer-cmd-prefix=/bin/false "$@"'
    async with trawl.open_renderer(browser=script(tmp_path, broken)) as renderer:
        request = Request(site.add("/", "<p>a</p>"))
        for _ in range(2):
            with pytest.raises(trawl.RenderError):
                await renderer.render(request)
        with pytest.raises(SetupError, match="keeps dying"):
            await renderer.render(request)


async def test_a_page_is_blamed_when_only_its_renderer_dies(site):
    async def kill(_):
        for renderer in descendants("renderer"):
            renderer.kill()

    request = Request(site.add("/", f"<script src={site.add('/kill', kill)}></script>"))
    async with trawl.open_renderer() as renderer:
        for _ in range(3):
            with pytest.raises(trawl.RenderError, match="renderer died"):
                await renderer.render(request)


async def test_a_low_limit_on_open_files_is_kept_to_or_named(site):
    async def crawl(limit):
        urls = " ".join(site.add(f"/{n}", "<p>a</p>") for n in range(6))
        line = f"ulimit -n {limit}; exec {sys.executable} -m trawl crawl -c 6 {urls}"
        return await trio.run_process(
            ["sh", "-c", line], capture_stdout=True, capture_stderr=True, check=False
        )

    refused, held = await crawl(64), await crawl(128)
    assert refused.returncode == 2
    assert b"open files is 64" in refused.stderr
    assert held.stdout.count(b'"outcome":"ok"') == 6
    assert b"holds the sessions to 1" in held.stderr


async def test_a_browser_elsewhere_is_left_running_and_clean(site, tmp_path):
    image = "<body><img src=/a.png onload=\"document.title = 'Loaded'\">"
    async with browser_elsewhere(tmp_path) as address, httpx.AsyncClient(trust_env=False) as client:
        before = (await client.get(f"{address}/json")).json()
        socket = (await client.get(f"{address}/json/version")).json()["webSocketDebuggerUrl"]
        for cdp in (address, socket):
            async with trawl.open_renderer(cdp=cdp) as renderer:
                page = await renderer.render(Request(site.add("/", image), wait_for="title"))
                assert page.title == "Loaded"
            assert (await client.get(f"{address}/json")).json() == before
    assert not site.hits("/a.png")


async def test_a_bad_devtools_address_is_explained_without_its_token(site):
    port = site.base.rpartition(":")[2]
    for address in (
        site.base,
        f"ws://127.0.0.1:{port}",
        f"ws://127.0.0.2:{port}",
        "http://[",
        "ws://127.0.0.1:x",
    ):
        with pytest.raises(SetupError, match="No browser can be reached") as caught:
            async with trawl.open_renderer(cdp=f"{address}/?token=hush"):
                pass
        assert "hush" not in str(caught.value)


async def test_descendants_are_followed_as_they_come_and_go():
    async with trio.open_nursery() as nursery:
        run = functools.partial(trio.run_process, stdin=subprocess.PIPE, check=False)
        shell = await nursery.start(run, ["sh", "-c", "read go; sh -c 'cat; :'; read stop"])
        assert resources.descendants(shell.pid) == []
        await shell.stdin.send_all(b"\n")
        await eventually(
            lambda: [p.name() for p in resources.descendants(shell.pid)] == ["sh", "cat"]
        )
        resources.descendants(shell.pid)[-1].kill()
        await eventually(lambda: not resources.descendants(shell.pid))
        await shell.stdin.aclose()
