"""Which user a browser runs as, and whether it has its sandbox.

Chromium has no sandbox for root, so root runs it as another user. That user cannot enter root's
folders, and gets copies of what a browser needs from them.
"""

import enum
import os
import re
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from trawl._net.relay import BROWSER_UID

# CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_KILL, CAP_SETGID and CAP_SETUID
_NEEDED_CAPABILITIES = sum(1 << bit for bit in (0, 1, 5, 6, 7))
_CERTIFICATES = (".pki", ".local/share/pki")
_FONTS = (".fonts", ".fonts.conf", ".local/share/fonts", ".config/fontconfig")


class Isolation(enum.Enum):
    """What stands between a hostile page and the machine."""

    SANDBOX = enum.auto()
    SANDBOX_AND_OWN_USER = enum.auto()
    OWN_USER = enum.auto()
    NONE = enum.auto()

    @property
    def has_sandbox(self) -> bool:
        return self in (Isolation.SANDBOX, Isolation.SANDBOX_AND_OWN_USER)

    @property
    def has_own_user(self) -> bool:
        return self in (Isolation.OWN_USER, Isolation.SANDBOX_AND_OWN_USER)


def is_root() -> bool:
    return os.name == "posix" and os.geteuid() == 0


def best_isolation() -> Isolation:
    if not is_root():
        return Isolation.SANDBOX
    return Isolation.SANDBOX_AND_OWN_USER if _can_manage_another_user() else Isolation.NONE


def _can_manage_another_user() -> bool:
    """A container's root may lack the right to start, kill or clean up after one."""
    if sys.platform != "linux":
        return True
    with suppress(OSError):
        if held := re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text()):
            return int(held[1], 16) & _NEEDED_CAPABILITIES == _NEEDED_CAPABILITIES
    return False


def public_temp_folder() -> Path:
    chosen = Path(tempfile.gettempdir())
    return chosen if _is_public(chosen) else Path("/tmp")


def hand_over(scratch: Path, profile: Path, executable: Path) -> Path:
    """Give the browser's user its profile, which is also its home. Returns what it can run."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111  (Path.home() can raise)
    for name in (*_CERTIFICATES, *_FONTS):
        with suppress(OSError):
            _copy(home / name, profile / name, link=name in _FONTS)
    for path in (profile, *profile.rglob("*")):
        if path.is_dir() or path.stat().st_nlink == 1:  # a link is still root's own file
            os.chown(path, BROWSER_UID, BROWSER_UID)
    if not _is_public(executable):
        executable = _copy_browser(executable.resolve(), scratch / "browser")
    os.chown(scratch, -1, BROWSER_UID)
    scratch.chmod(0o710)
    return executable


def _is_public(path: Path) -> bool:
    """Whether any user can enter this folder, or run this file."""
    steps = {path, *path.parents, *path.resolve().parents}
    return all(step.stat().st_mode & stat.S_IXOTH for step in steps)


def _copy_browser(executable: Path, folder: Path) -> Path:
    if _is_public(executable):  # only a link to it was private
        return executable
    if (executable.parent / "icudtl.dat").exists():  # Chromium, among the files that it reads
        _copy(executable.parent, folder, link=True)
    else:
        _copy(executable, folder / executable.name, link=True)
    folder.chmod(0o755)
    return folder / executable.name


def _copy(source: Path, target: Path, *, link: bool) -> None:
    """Copy a file or a tree, for anyone to read. With `link`, share the files that allow it."""
    mode = source.stat().st_mode
    readable = 0o755 if mode & stat.S_IXUSR else 0o644
    target.parent.mkdir(parents=True, exist_ok=True)
    if stat.S_ISDIR(mode):
        target.mkdir()
        target.chmod(0o755)
        for child in filter(Path.exists, source.iterdir()):
            _copy(child, target / child.name, link=link)
        return
    if link and mode & stat.S_IRWXO == readable & stat.S_IRWXO:
        with suppress(OSError):  # on another file system
            target.hardlink_to(source.resolve())
            return
    shutil.copyfile(source, target)
    target.chmod(readable)
