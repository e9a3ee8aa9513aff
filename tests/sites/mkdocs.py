"""A small manual, built by the real MkDocs with its Material theme."""

import subprocess
import sys
from pathlib import Path

from tests.sites.cache import cached

SOURCE = Path(__file__).with_name("mkdocs_material")


def build_material_site():
    """The folder of its pages."""
    recipe = b"".join(file.read_bytes() for file in sorted(SOURCE.rglob("*.*")))
    return cached("mkdocs-material", recipe, _build) / "site"


def _build(folder):
    command = [sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", folder / "site"]
    subprocess.run(command, cwd=SOURCE, check=True)
