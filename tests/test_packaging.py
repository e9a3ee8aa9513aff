"""trawl as a user installs it."""

import shutil

import pytest

from tests.installing import CHECKOUT, install, run

DEMO_RAN = "The first of the 30 records"


def as_git_url(folder):
    """A repository of the working tree, so that what is tested need not be committed yet."""
    repository = folder / "repository"
    shutil.copytree(CHECKOUT, repository, ignore=shutil.ignore_patterns(".*", "tests"))
    shutil.copy(CHECKOUT / ".gitignore", repository)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Everything"]):
        run(*git, *step, cwd=repository)
    return f"git+{repository.as_uri()}"


def test_the_demo_runs_when_installed_from_a_wheel(installed_trawl, tmp_path):
    assert DEMO_RAN in run(installed_trawl, "demo", cwd=tmp_path)


@pytest.mark.slow
def test_the_demo_runs_when_installed_from_git(tmp_path):
    assert DEMO_RAN in run(install(as_git_url(tmp_path), tmp_path), "demo", cwd=tmp_path)
