"""A React and Bootstrap shop from npm. A page has 48 cards, 12 images and one API call."""

import itertools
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
    bases: list[str]
    kind: str
    selector = "#proof"

    @property
    def base(self):
        return self.bases[0]

    def pages(self, count):
        """Each URL, with words that only its own script, given its own data, puts in the page."""
        sites = enumerate(itertools.islice(itertools.cycle(self.bases), count), 1)
        urls = {page: f"{base}/{self.kind}/{page}" for page, base in sites}
        return {url: f"Rendered {CARDS} of page {page} at {url}." for page, url in urls.items()}


@contextmanager
def open_react_shop(kind="catalogue", sites=1):
    """Serve from a process of its own, so that a benchmark does not count the server's work.

    The other kinds of page: `slow` waits 5 s for its data, `frames` is Vue and needs animation
    frames, and `static` has no script.
    """
    if not (shutil.which("node") and shutil.which("npm")):
        raise RuntimeError("The React shop needs node and npm. Run tests/setup.sh.")
    recipe = b"".join(path.read_bytes() for path in [Path(__file__), *sorted(SOURCE.glob("*.*"))])
    command = ["node", cached("react-shop", recipe, _build) / "server.mjs", str(sites)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        if not (bases := server.stdout.readline().decode().split()):
            raise RuntimeError("The React shop's server did not start; its error is above.")
        yield ReactShop(bases, kind)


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
