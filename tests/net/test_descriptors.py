import errno
import json
import socket
import sys
from contextlib import AsyncExitStack

import pytest
import trio

import trawl
from tests.net.world import resolve
from trawl.testing._server import Reply, open_site


async def crawl_with(limit, urls, folder):
    (folder / "urls.txt").write_text("\n".join(urls))
    command = [sys.executable, "-m", "trawl", "crawl", "urls.txt", "--backend", "http"]
    limited = ["sh", "-c", f'ulimit -n {limit} && exec "$@"', "sh", *command, "-o", "out.jsonl"]
    return await trio.run_process(limited, cwd=folder, capture_stderr=True, check=False)


@pytest.mark.slow
async def test_a_crawl_fits_into_few_descriptors(tmp_path):
    async def slow(incoming):
        await trio.sleep(0.1)
        return Reply("ok")

    async with AsyncExitStack() as stack:
        urls = [(await stack.enter_async_context(open_site())).add("/", slow) for _ in range(80)]
        ended = await crawl_with(64, urls, tmp_path)
    assert ended.returncode == 0, ended.stderr.decode()
    records = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [(one["outcome"], one["attempts"]) for one in records] == [("ok", 1)] * 80


@pytest.mark.parametrize("limit", [12, 28])
@pytest.mark.slow
async def test_too_few_are_refused_with_the_remedy(site, tmp_path, limit):
    ended = await crawl_with(limit, [site.base], tmp_path)
    assert (ended.returncode, site.log) == (2, [])
    assert b"ulimit -n" in ended.stderr


@pytest.mark.parametrize("cause", ["address", "name", "proxy"])
async def test_running_out_is_not_the_sites_fault(closed_port, monkeypatch, cause):
    def exhausted(*args, **kwargs):
        raise OSError(errno.EMFILE, "Too many open files")

    resolve({})
    address = f"http://127.0.0.1:{closed_port}"
    async with trawl.open_renderer("http", proxy=[address] * (cause == "proxy")) as renderer:
        with monkeypatch.context() as patch, pytest.raises(trawl.SetupError, match="ulimit -n"):
            patch.setattr(socket.socket, "__init__", exhausted)
            await renderer.render(trawl.Request("http://shop.test" if cause == "name" else address))
