"""Things that are built once, into the git-ignored `.cache/`."""

import fcntl
import hashlib
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


def cached(name, recipe, build):
    """The folder that `build(folder)` has filled. It is built again when `recipe` changes."""
    folder = ROOT / ".cache" / name
    stamp, digest = folder / ".built", hashlib.sha256(recipe).hexdigest()
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # tests run in several processes
        if not stamp.exists() or stamp.read_text() != digest:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            stamp.write_text(digest)
    return folder
