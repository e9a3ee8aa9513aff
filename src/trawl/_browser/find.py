"""Where the browser is."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from trawl._model.errors import SetupError

SHELL = "chrome-headless-shell"
_SHELL_COMMANDS = ("chromium-headless-shell", SHELL)
# chromium-browser is last: on Ubuntu it is only a stub that asks for a snap.
_FULL_COMMANDS = ("chromium", "google-chrome", "google-chrome-stable", "chromium-browser")


def find_browser(explicit: Path | None) -> Path:
    """The browser to launch. The headless shell comes first: a page costs it half the CPU."""
    if explicit is not None:
        return _named(explicit)
    for candidate in _candidates():
        if found := shutil.which(candidate):
            return Path(found).absolute()
    raise SetupError(
        "No Chromium or Chrome was found. Run `trawl install-browser`, "
        "or name yours with --browser PATH."
    )


def download_folder() -> Path:
    """Where a downloaded headless shell lives."""
    return _user_cache() / "trawl" / SHELL


def _named(path: Path) -> Path:
    if found := shutil.which(path.absolute()) or shutil.which(path):
        return Path(found).absolute()
    # Unlike Path's, these never raise for a folder that may not be entered.
    if os.path.isdir(path):  # noqa: PTH112
        cause = "is a folder"
    elif os.path.exists(path):  # noqa: PTH110
        cause = "is not executable"
    else:
        cause = "does not exist"
    raise SetupError(
        f"The browser {path} {cause}. Give --browser the path of Chromium's executable, "
        "or leave it out and run `trawl install-browser`."
    )


def _candidates() -> Iterator[str | Path]:
    yield from _SHELL_COMMANDS
    yield download_folder() / (f"{SHELL}.exe" if sys.platform == "win32" else SHELL)
    yield from _FULL_COMMANDS
    if sys.platform == "darwin":
        for app in ("Chromium", "Google Chrome"):
            for root in (Path("/"), _home()):
                yield root / "Applications" / f"{app}.app" / "Contents" / "MacOS" / app
    elif sys.platform == "win32":
        for app in ("Chromium", "Google/Chrome"):
            for variable in ("PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA"):
                if folder := os.environ.get(variable):
                    yield Path(folder, app, "Application", "chrome.exe")


def _user_cache() -> Path:
    if chosen := os.environ.get("XDG_CACHE_HOME"):
        return Path(chosen)
    usual = {"darwin": "Library/Caches", "win32": "AppData/Local"}
    return _home() / usual.get(sys.platform, ".cache")


def _home() -> Path:
    # Path.home() raises for a container's user who has no entry in /etc/passwd.
    return Path(os.path.expanduser("~"))  # noqa: PTH111
