"""trawl as a user installs it. Only its dependencies come from the test environment."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
ALONE = ("--no-deps", "--no-build-isolation", "--no-index")


def run(*command, cwd):
    ended = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout + ended.stderr


def as_wheel(folder):
    run(*PIP, "wheel", *ALONE, CHECKOUT, cwd=folder)
    return next(folder.glob("trawl-*.whl"))


def as_git_url(folder):
    """A repository of the working tree, so that what is tested need not be committed yet."""
    repository = folder / "repository"
    shutil.copytree(CHECKOUT, repository, ignore=shutil.ignore_patterns(".*", "tests"))
    shutil.copy(CHECKOUT / ".gitignore", repository)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Everything"]):
        run(*git, *step, cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
@pytest.mark.slow
def test_the_demo_runs_when_installed_outside_the_checkout(tmp_path, package):
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    # A folder named thus comes last on the path, and its own .pth files are not read.
    [packages] = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run(python, *PIP[1:], "install", *ALONE, "--ignore-installed", package(tmp_path), cwd=tmp_path)
    assert str(packages) in run(python, "-c", "import trawl; print(trawl.__file__)", cwd=tmp_path)
    assert "The first of the 30 records" in run(home / "bin" / "trawl", "demo", cwd=tmp_path)
