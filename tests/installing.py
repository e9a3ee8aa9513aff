"""Installing trawl as a user does. Only its dependencies come from the test environment."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
PIP = ("-m", "pip", "--disable-pip-version-check")
ALONE = ("--no-deps", "--no-build-isolation", "--no-index")


def run(*command, cwd):
    ended = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout + ended.stderr


def build_wheel(folder):
    run(sys.executable, *PIP, "wheel", *ALONE, CHECKOUT, cwd=folder)
    return next(folder.glob("trawl-*.whl"))


def install(package, folder):
    """Into a new environment. Returns the path of the command."""
    home = folder / "venv"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    # A folder named thus comes last on the path, and its own .pth files are not read.
    [packages] = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run(python, "-E", *PIP, "install", *ALONE, "--ignore-installed", package, cwd=folder)
    where = run(python, "-E", "-c", "import trawl; print(trawl.__file__)", cwd=folder)
    assert str(packages) in where
    return home / "bin" / "trawl"
