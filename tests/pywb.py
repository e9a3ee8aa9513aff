"""The real pywb, in an environment of its own because it pins old packages.

`python -m tests.pywb` installs it ahead of the tests.
"""

import os
import subprocess
import sys
import venv
from contextlib import asynccontextmanager

import trio

from tests.sites.cache import cached

REQUIREMENT = "pywb==2.10.0"
INSTALLS_HERE = sys.version_info < (3, 15)

# Its command cannot say which port it took. And it must reach no other host, as its tldextract
# would for the public suffix list.
_SERVE = """
from gevent import monkey; monkey.patch_all()
import sys

def stay_on_loopback(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host not in ("localhost", "127.0.0.1", "::1"):
            raise OSError(f"{host} is not on loopback")

sys.addaudithook(stay_on_loopback)

from gevent.pywsgi import WSGIServer
from pywb.apps.frontendapp import FrontEndApp
from pywb.manager.manager import main
from pywb.utils.geventserver import RequestURIWSGIHandler

main(["init", "crawl"])
main(["add", "crawl", sys.argv[1]])
server = WSGIServer(("127.0.0.1", 0), FrontEndApp(), handler_class=RequestURIWSGIHandler)
server.start()
print(server.server_port, flush=True)
server.serve_forever()
"""


def install():
    def build(folder):
        venv.create(folder, symlinks=True, with_pip=True)
        pip = [folder / "bin" / "pip", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", REQUIREMENT], check=True)

    return cached("pywb", REQUIREMENT.encode(), build) / "bin" / "python"


@asynccontextmanager
async def open_pywb(warc):
    """Replay one file. Yields the collection's URL."""
    folder = warc.with_name(f"{warc.name}.pywb")
    folder.mkdir()
    # Otherwise a page is shown in a frame, where a test cannot read it.
    (folder / "config.yaml").write_text("framed_replay: false")
    with (folder / "log").open("w") as log:
        process = await trio.lowlevel.open_process(
            [install(), "-I", "-c", _SERVE, warc.resolve()],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": str(folder.resolve())},
            stdout=subprocess.PIPE,
            stderr=log,
        )
    try:
        port = (await process.stdout.receive_some()).decode().strip()
        assert port.isdecimal(), port + (folder / "log").read_text()
        yield f"http://127.0.0.1:{port}/crawl"
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdout.aclose()


if __name__ == "__main__" and INSTALLS_HERE:
    install()
