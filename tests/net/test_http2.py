import logging
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import trustme

import trawl

pytestmark = pytest.mark.filterwarnings("error:Async generator")


@contextmanager
def open_server(folder, speaks):
    pem = folder / "server.pem"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    command = ["node", Path(__file__).with_name("http2_server.mjs"), pem, speaks]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield f"https://127.0.0.1:{int(server.stdout.readline())}/"


@pytest.mark.parametrize(("speaks", "version"), [("both", "1.1"), ("only", "2.0")])
@pytest.mark.slow
async def test_http2_is_for_servers_that_insist(tmp_path, caplog, speaks, version):
    caplog.set_level(logging.DEBUG)
    with open_server(tmp_path, speaks) as url:
        async with trawl.open_renderer("http", insecure=True) as renderer:
            request = trawl.Request(url, headers={"X-Key": "hush"})
            assert [(await renderer.render(request)).title for _ in range(3)] == [version] * 3
            post = trawl.Request(url, method="POST", body="a=1")
            assert (await renderer.render(post)).title == "2.0"
            assert len((await renderer.render(trawl.Request(url, truncate=9))).body) == 9
    assert "hush" not in caplog.text
