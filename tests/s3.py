"""A private S3 server: SeaweedFS, on loopback, with its telemetry off."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from tests.sites.cache import ROOT

WEED = shutil.which("weed") or shutil.which(ROOT / ".cache/seaweedfs/bin/weed")
BUCKET = "pages"
_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def _free_ports():
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
        return dict(zip(_PORTS, (probe.getsockname()[1] for probe in probes), strict=True))


@contextmanager
def open_s3(folder):
    """Yields the variables by which a client finds it. It has one bucket."""
    ports = _free_ports()
    environ = {
        "AWS_ACCESS_KEY_ID": "trawl",
        "AWS_SECRET_ACCESS_KEY": "s3cret-of-the-bucket",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
    }
    options = ports | {
        "dir": ".",
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 16,
        "volume.max": 20,
        "volume.minFreeSpace": 0,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [WEED, "server", *(f"-{name}={value}" for name, value in options.items())],
            cwd=folder,
            env=environ | {"HOME": str(folder), "PATH": os.environ["PATH"]},
            stdout=log,
            stderr=log,
        )
    try:
        deadline = time.monotonic() + 120
        with httpx.Client(trust_env=False, timeout=60) as client:
            while True:
                with suppress(httpx.ConnectError):
                    client.get(environ["AWS_ENDPOINT_URL"])
                    break
                is_starting = server.poll() is None and time.monotonic() < deadline
                assert is_starting, (folder / "log").read_text()
                time.sleep(0.1)
            filer = f"http://127.0.0.1:{ports['filer.port']}"
            client.post(f"{filer}/buckets/{BUCKET}/").raise_for_status()
        for connection in psutil.Process(server.pid).net_connections():
            assert all(end.ip == "127.0.0.1" for end in (connection.laddr, connection.raddr) if end)
        yield environ
    finally:
        server.kill()
        server.wait()
        for name, port in ports.items():  # it puts these where it likes
            Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(
                missing_ok=True
            )
