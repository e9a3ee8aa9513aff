"""Loading plugins, and saying where one went wrong."""

import hashlib
import importlib.util
import inspect
import logging
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from trawl._content.text import shorten, well_formed
from trawl._content.urls import without_credentials
from trawl._model.errors import ConfigError
from trawl._plugin.plugin import Plugin

_LIBRARY_PATHS = (str(Path(__file__).parents[1]) + "/", sysconfig.get_path("stdlib"), "<")
_SIGNS_OF_ASYNCIO = re.compile(r"no (?:running|current) event loop|unrecognized yield message")
_ASYNCIO_HINT = (
    " This code needs asyncio, but plugins run on trio. Use trio's own functions, such as "
    "trio.sleep, or a library that supports trio, such as httpx. Or start the crawl with "
    "trawl.aio.open_crawl, which runs them on asyncio."
)
_SIGNS_OF_TRIO = re.compile(r"must be called from async context|Task got bad yield")
_TRIO_HINT = (
    " This code needs trio, but trawl.aio runs plugins on asyncio. Use asyncio's own functions, "
    "such as asyncio.sleep."
)

logger = logging.getLogger("trawl")


def load_plugins(wanted: Iterable[Plugin | str | os.PathLike[str]]) -> list[Plugin]:
    plugins: dict[str, Plugin] = {}
    for each in wanted:
        for plugin in [each] if isinstance(each, Plugin) else _load(os.fspath(each)):
            if plugins.setdefault(plugin.name, plugin) is not plugin:
                raise ConfigError(f"Two plugins are named {plugin.name}; rename one.")
    return list(plugins.values())


def entry_point_names(group: str) -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=group).names)


def load_entry_point(group: str, name: str) -> Any:
    """None if nothing installed has that name."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=group, name=name):
        try:
            return entry.load()
        except (Exception, SystemExit) as error:
            raise ConfigError(f"{name} will not load. {report(error, None)}") from error
    return None


def describe(error: BaseException, file: str | None) -> str:
    """The error, and the last line of `file` that it passed through."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    what = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
        what = error.msg
    in_plugin = [place for place in places if place[0] == file] or [
        place for place in places if not place[0].startswith(_LIBRARY_PATHS)
    ]
    where = "{}:{}: ".format(*in_plugin[-1]) if in_plugin else ""
    what = shorten(without_credentials(well_formed(what)), 500).rstrip(".")
    hint = _ASYNCIO_HINT if _SIGNS_OF_ASYNCIO.search(what) else ""
    hint += _TRIO_HINT if _SIGNS_OF_TRIO.search(what) else ""
    return f"{where}{type(error).__name__}{what and ': '}{what}.{hint}"


def report(error: BaseException, file: str | None) -> str:
    """`describe` a plugin's error, and log its traceback for -v."""
    logger.info("A plugin raised this error:", exc_info=error)
    return describe(error, file)


def source_of(function: object) -> str | None:
    code = getattr(inspect.unwrap(function) if callable(function) else None, "__code__", None)
    return None if code is None else str(code.co_filename)


def _load(name: str) -> list[Plugin]:
    found = (
        _run_file(Path(name)) if name.endswith(".py") else load_entry_point("trawl.plugins", name)
    )
    if found is None:
        installed = ", ".join(entry_point_names("trawl.plugins")) or "none"
        raise ConfigError(f"No plugin is named {name}. Name a .py file, or one of: {installed}.")
    candidates = vars(found).values() if isinstance(found, ModuleType) else [found]
    plugins = [value for value in candidates if isinstance(value, Plugin)]
    if not plugins:
        raise ConfigError(f'{name} holds no plugin; add one, as in shop = trawl.Plugin("shop").')
    return plugins


def _run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise ConfigError(f"There is no plugin file {path}; check its name.")
    path = path.resolve()
    # A name of its own, so that a plugin called json.py hides nothing.
    name = f"trawl_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # as a script can, it may import its neighbours
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise ConfigError(f"The plugin will not load. {report(error, str(path))}") from error
    return module
