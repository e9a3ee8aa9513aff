"""A crawler framework on trio. The public names are those in `__all__`."""

import importlib
import logging
from typing import TYPE_CHECKING, Any

from trawl._model.version import VERSION as __version__  # noqa: F401

if TYPE_CHECKING:
    from trawl import aio as aio
    from trawl._public import *  # noqa: F403

logging.getLogger("trawl").addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name == "aio":
        return importlib.import_module("trawl.aio")
    # Loaded on first use, so that `trawl --help` does not wait for the engine.
    if name == "__all__" or not name.startswith("_"):
        public = importlib.import_module("trawl._public")
        if name == "__all__" or name in public.__all__:
            return getattr(public, name)
    raise AttributeError(f"module 'trawl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__", "aio"]
