"""A tiny parent for Chromium, run as a script: keeper.py FOLDER UID READ_FD WRITE_FD COMMAND...

When its standard input closes, as it does however trawl ends, it kills the browser, reaps every
descendant and removes the folder. Chromium alone would outlive trawl if it were frozen, and
would leave zombies where no init reaps them. Only the standard library is at hand here.

With a UID, the browser runs as that user. The keeper stays root, out of the browser's reach.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36


def _adopt_orphans() -> None:
    with suppress(ImportError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _reap_orphans() -> None:
    with suppress(ChildProcessError):
        while True:
            for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
                with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
                    if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                        os.kill(int(pid), signal.SIGKILL)
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _place_pipe(ends: list[int]) -> tuple[int, ...]:
    """Chromium reads commands from descriptor 3 and writes to 4."""
    import fcntl

    out_of_the_way = [fcntl.fcntl(end, fcntl.F_DUPFD, 5) for end in ends]
    for end in ends:
        os.close(end)
    for place, end in enumerate(out_of_the_way, 3):
        os.dup2(end, place)
        os.close(end)
    return (3, 4)


def _kill(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def main(folder: str, uid: str, read_fd: str, write_fd: str, *command: str) -> None:
    if sys.platform == "linux":
        _adopt_orphans()
    pipe = _place_pipe([int(read_fd), int(write_fd)]) if read_fd else ()
    user = int(uid) if uid else None
    try:
        browser = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            pass_fds=pipe,
            start_new_session=True,
            user=user,
            group=user,
            extra_groups=[] if uid else None,
            cwd=folder if uid else None,
        )
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")
    for end in pipe:
        os.close(end)

    def kill_when_abandoned() -> None:
        os.read(0, 1)
        _kill(browser.pid)

    threading.Thread(target=kill_when_abandoned, daemon=True).start()
    # A service manager signals every process. trawl needs its browsers while it drains.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    import shutil

    browser.wait()
    _kill(browser.pid)
    if sys.platform == "linux":
        _reap_orphans()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
