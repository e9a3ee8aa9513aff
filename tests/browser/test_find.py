import sys
from pathlib import Path

import pytest

from trawl._browser.process.install import download_folder, find_browser
from trawl._model.errors import SetupError


def program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("#!/bin/sh\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """The only folder on PATH, on a machine with nothing in its cache."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "platform", "linux")
    return tmp_path / "bin"


def test_the_headless_shell_is_preferred(commands):
    worst_first = [
        commands / "chromium-browser",
        commands / "google-chrome",
        commands / "chromium",
        download_folder() / "chrome-headless-shell",
        commands / "chromium-headless-shell",
    ]
    for path in worst_first:
        assert program(path) == find_browser(None)


def test_chrome_is_found_among_the_applications_of_macos(commands, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setenv("HOME", str(tmp_path))
    program(tmp_path / "Applications/Chromium.app/Contents/MacOS/Chromium")
    assert find_browser(None).match("Applications/Chromium.app/Contents/MacOS/Chromium")


def test_no_browser_names_both_remedies(commands):
    with pytest.raises(SetupError, match=r"trawl install-browser.*--browser PATH"):
        find_browser(None)


def test_a_named_browser_may_be_a_path_or_a_command(commands, tmp_path, monkeypatch):
    program(commands / "chromium-headless-shell")
    monkeypatch.chdir(tmp_path)
    assert program(commands / "brave") == find_browser(Path("brave"))
    assert program(tmp_path / "mine") == find_browser(Path("./mine"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "does not exist"), ("bin", "is a folder"), ("notes", "is not executable")],
)
def test_a_wrong_name_is_never_replaced_by_another_browser(commands, tmp_path, name, cause):
    program(commands / "chromium")
    (tmp_path / "notes").touch()
    with pytest.raises(SetupError, match=f"{name} {cause}.*--browser"):
        find_browser(tmp_path / name)
