"""Finding a browser, and installing one from the system's packages or from Chrome for Testing."""

import os
import platform
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import httpx

from trawl._content.text import printable, shorten
from trawl._content.urls import without_credentials
from trawl._model.errors import BrowserError, ConfigError

SHELL = "chrome-headless-shell"
_SHELL_COMMANDS = ("chromium-headless-shell", SHELL)
# chromium-browser is last: on Ubuntu it is only a stub that asks for a snap.
_FULL_COMMANDS = ("chromium", "google-chrome", "google-chrome-stable", "chromium-browser")

Say = Callable[[str], None]

_VERSIONS = "https://googlechromelabs.github.io/chrome-for-testing"
_ARCHIVES = "https://storage.googleapis.com/chrome-for-testing-public"
_BUILDS = {
    ("linux", "x86_64"): "linux64",
    ("linux", "aarch64"): "linux-arm64",
    ("darwin", "x86_64"): "mac-x64",
    ("darwin", "arm64"): "mac-arm64",
    ("win32", "amd64"): "win64",
    ("win32", "x86"): "win32",
}
_APT = "--yes --quiet --no-install-recommends --no-remove -o DPkg::Lock::Timeout=60"
# chromium-sandbox is for users other than root, where the kernel gives them no namespaces.
_PACKAGES = {
    "apt-get": f"install {_APT} chromium-headless-shell chromium-sandbox fonts-liberation",
    "dnf": "install --assumeyes chromium liberation-sans-fonts",
    "apk": "add --no-cache chromium font-liberation",
    "pacman": "--sync --needed --noconfirm chromium ttf-liberation",
}
_BY_HAND = "install Chromium or Chrome yourself"


def find_browser(explicit: Path | None) -> Path:
    """The browser to launch. The headless shell comes first: a page costs it half the CPU."""
    if explicit is not None:
        return _named(explicit)
    for candidate in _candidates():
        if found := shutil.which(candidate):
            return Path(found).absolute()
    raise BrowserError(
        "No Chromium or Chrome was found. Run `trawl install-browser`, "
        "or name yours with --browser PATH."
    )


def find_headed_browser(explicit: Path | None) -> Path:
    """A browser that can open a window, which the headless shell cannot."""
    if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
        raise ConfigError(
            "--headed needs a screen, and DISPLAY is not set. Use --screenshot to see the page."
        )
    for candidate in [_named(explicit)] if explicit else _full_candidates():
        if (found := shutil.which(candidate)) and "headless-shell" not in Path(found).name:
            return Path(found).absolute()
    raise ConfigError(
        "--headed needs a full Chromium or Chrome, as the headless shell has no window. "
        "Install one, or name it with --browser PATH."
    )


def install_browser(*, mirror: str | None, say: Say) -> None:
    """Make sure that `find_browser` finds something. `say` is told each step."""
    if mirror is not None and not re.fullmatch(r"https?://[^\s/]\S*", mirror):
        raise ConfigError("--mirror must be an http:// or https:// URL.")
    if browser := _installed():
        say(f"A browser is already installed: {browser}")
        return
    if not (_install_package(say) and _installed()):
        _download_shell(mirror and mirror.rstrip("/"), say)
    say(f"Installed {find_browser(None)}")


def download_folder() -> Path:
    """Where a downloaded headless shell lives."""
    usual = {"darwin": "Library/Caches", "win32": "AppData/Local"}.get(sys.platform, ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or _home() / usual) / "trawl" / SHELL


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
    raise ConfigError(
        f"The browser {path} {cause}. Give --browser the path of Chromium's executable, "
        "or leave it out and run `trawl install-browser`."
    )


def _candidates() -> Iterator[str | Path]:
    yield from _SHELL_COMMANDS
    yield download_folder() / (f"{SHELL}.exe" if sys.platform == "win32" else SHELL)
    yield from _full_candidates()


def _full_candidates() -> Iterator[str | Path]:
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


def _home() -> Path:
    # Path.home() raises for a container's user who has no entry in /etc/passwd.
    return Path(os.path.expanduser("~"))  # noqa: PTH111


def _installed() -> Path | None:
    with suppress(BrowserError):
        return find_browser(None)
    return None


def _install_package(say: Say) -> bool:
    manager = next(filter(shutil.which, _PACKAGES), None)
    if manager is None or _is_ubuntu():
        return False
    return _run_manager(manager, _PACKAGES[manager].split(), say)


def _is_ubuntu() -> bool:
    """Ubuntu has apt, but Chromium only as a snap."""
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        return "ubuntu" in (release.get("ID"), *release.get("ID_LIKE", "").split())
    return False


def _run_manager(manager: str, arguments: list[str], say: Say) -> bool:
    as_root = _as_root(manager, say)
    if as_root is None:
        say(f"{manager} needs root or sudo; going on without it.")
        return False

    def run(*words: str) -> bool:
        say(f"Running {manager} {' '.join(words)}")
        command = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", manager, *words]
        return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=2).returncode == 0

    if manager == "apt-get":
        # A new machine's lists are empty, and old ones name a Chromium that has been withdrawn.
        run("update", "--quiet")
    if not (succeeded := run(*arguments)):
        say(f"{manager} failed; going on without it.")
    return succeeded


def _as_root(manager: str, say: Say) -> list[str] | None:
    """What to put before a command so that root runs it."""
    if sys.platform == "win32" or os.geteuid() == 0:
        return []
    if not shutil.which("sudo"):
        return None
    if subprocess.run(["sudo", "-n", "true"], capture_output=True).returncode == 0:
        return ["sudo", "-n"]
    if sys.stdin is not None and sys.stdin.isatty():
        say(f"sudo asks for your password, to run {manager}.")
        if subprocess.run(["sudo", "-v"]).returncode == 0:
            return ["sudo"]
    return None


def _download_shell(mirror: str | None, say: Say) -> None:
    build = _BUILDS.get((sys.platform, platform.machine().lower()))
    if build is None:
        raise BrowserError(
            f"Chrome for Testing has no build for {sys.platform} on {platform.machine()}; "
            f"{_BY_HAND}, and name it with --browser PATH if it is not on PATH."
        )
    name, folder = f"{SHELL}-{build}", download_folder()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Beside its final place, so that one rename makes the whole browser appear.
        with tempfile.TemporaryDirectory(prefix="partial-", dir=folder.parent) as temporary:
            staging = Path(temporary)
            version = _stable_version(mirror or _VERSIONS, staging / "version")
            say(f"Downloading Chrome for Testing's headless shell {version}")
            _fetch(f"{mirror or _ARCHIVES}/{version}/{build}/{name}.zip", staging / "archive")
            _unpack(staging / "archive", staging / "unpacked")
            _make_runnable(staging / "unpacked" / name, say)
            if not _installed():  # another installation may have finished meanwhile
                shutil.rmtree(folder, ignore_errors=True)
                (staging / "unpacked" / name).rename(folder)
    except OSError as error:
        raise BrowserError(
            f"The browser cannot be stored in {folder.parent} ({error.strerror}). "
            "Set XDG_CACHE_HOME to a folder with room that you may write to."
        ) from None


def _stable_version(base: str, file: Path) -> str:
    _fetch(f"{base}/LATEST_RELEASE_STABLE", file)
    version = file.read_text("ascii", "replace").strip()
    if not re.fullmatch(r"[0-9]+(\.[0-9]+){3}", version):
        raise _download_failed("LATEST_RELEASE_STABLE holds no version number")
    return version


def _fetch(url: str, file: Path) -> None:
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response:
            if response.status_code != 200:
                raise _download_failed(
                    f"{without_credentials(url)} answered {response.status_code}"
                )
            with file.open("wb") as sink:
                sink.writelines(response.iter_bytes())
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        why = str(error).rstrip(".") or type(error).__name__
        raise _download_failed(f"{without_credentials(url)}: {why}") from None


def _unpack(file: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                # extract() makes no links, so a name is all that could lead outside.
                if not (folder / member.filename).resolve().is_relative_to(folder.resolve()):
                    raise _download_failed("the archive names a file outside its own folder")
                path = Path(archive.extract(member, folder))
                if (member.external_attr >> 16) & stat.S_IXUSR:
                    path.chmod(0o755)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise _download_failed("the archive is damaged") from None


def _make_runnable(folder: Path, say: Say) -> None:
    shell = folder / (f"{SHELL}.exe" if sys.platform == "win32" else SHELL)
    if not shell.is_file():
        raise _download_failed(f"the archive holds no {shell.name}")
    error, libraries = _run_error(shell), folder / "deb.deps"
    if error and libraries.is_file() and shutil.which("apt-get"):
        needs = ", ".join(libraries.read_text("ascii", "replace").strip().splitlines())
        _run_manager("apt-get", ["satisfy", *_APT.split(), "--", needs], say)
        error = _run_error(shell)
    if error:
        raise BrowserError(
            f"The downloaded browser does not run here ({shorten(printable(error), 300)}). "
            f"Install the libraries that it needs and try again, or {_BY_HAND}."
        )


def _run_error(shell: Path) -> str | None:
    """Why the shell does not run, if it does not. On Linux it needs the system's libraries."""
    if sys.platform != "linux":
        return None
    try:
        tried = subprocess.run([shell, "--version"], capture_output=True, timeout=60)
    except OSError as error:
        return error.strerror
    except subprocess.TimeoutExpired:
        return "it does not answer"
    words = tried.stderr.decode(errors="replace").replace(f"{shell}: ", "").strip()
    return (words or f"exit status {tried.returncode}") if tried.returncode else None


def _download_failed(cause: str) -> BrowserError:
    return BrowserError(
        f"The browser could not be downloaded ({printable(cause)}). "
        f"Try again, give another --mirror, or {_BY_HAND}."
    )
