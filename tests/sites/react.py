"""A React and Bootstrap shop from npm. A page has 48 cards, 12 images and one API call."""

import shutil
import struct
import subprocess
import zlib
from contextlib import contextmanager
from pathlib import Path

import attrs

from tests.sites.cache import cached

SOURCE = Path(__file__).with_name("react_shop")
CARDS = 48


@attrs.frozen
class ReactShop:
    base: str
    selector = "#proof"

    def pages(self, count):
        """Each URL, with words that only its own script, given its own data, puts in the page."""
        urls = {page: f"{self.base}/catalogue/{page}" for page in range(1, count + 1)}
        return {url: f"Rendered {CARDS} of page {page} at {url}." for page, url in urls.items()}


@contextmanager
def open_react_shop():
    """Serve from a process of its own, so that a benchmark does not count the server's work."""
    if not (shutil.which("node") and shutil.which("npm")):
        raise RuntimeError("The React shop needs node and npm. Run tests/setup.sh.")
    recipe = b"".join(path.read_bytes() for path in [Path(__file__), *sorted(SOURCE.glob("*.*"))])
    command = ["node", cached("react-shop", recipe, _build) / "server.mjs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        if not (base := server.stdout.readline().decode().strip()):
            raise RuntimeError("The React shop's server did not start; its error is above.")
        yield ReactShop(base)


def _build(folder):
    shutil.copytree(SOURCE, folder, dirs_exist_ok=True)
    for step in ("install --no-package-lock --no-audit --no-fund --ignore-scripts", "run build"):
        subprocess.run(["npm", "--loglevel=error", *step.split()], cwd=folder, stdout=2, check=True)
    (folder / "dist" / "photo.png").write_bytes(_gradient(240, 160))


def _gradient(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = (b"\0" + b"".join(bytes([x, y, 160]) for x in range(width)) for y in range(height))
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
        + chunk(b"IDAT" + zlib.compress(b"".join(rows)))
        + chunk(b"IEND")
    )
