"""Which URLs belong to the crawl that a seed starts."""

import enum
import functools
import re
from typing import TYPE_CHECKING

from trawl._content.urls import host_of

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList

_PORT = re.compile(r":\d+\Z")
_ADDRESS = re.compile(r"\[.*|[\d.]+")
_PATH_END = re.compile("[?#]")


class Follow(enum.StrEnum):
    PREFIX = "prefix"
    HOST = "host"
    SITE = "site"


def within(follow: Follow | str, seed: str, url: str) -> bool:
    """Both URLs are normalised. The scheme and a leading `www.` make no difference."""
    if follow == Follow.SITE:
        return _site(host_of(url)) == _site(host_of(seed))
    if _plain_host(host_of(url)) != _plain_host(host_of(seed)):
        return False
    return follow == Follow.HOST or f"{_path(url)}/".startswith(_folder(seed))


@functools.lru_cache(maxsize=4096)
def _plain_host(host: str) -> str:
    host = host.replace(".:", ":").removesuffix(".")
    return host.removeprefix("www.") if host.count(".") > 1 else host


@functools.lru_cache(maxsize=4096)
def _site(host: str) -> str:
    name = _plain_host(_PORT.sub("", host))
    return name if _ADDRESS.fullmatch(name) else _suffixes().privatesuffix(name) or name


@functools.cache
def _suffixes() -> "PublicSuffixList":
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


@functools.lru_cache(maxsize=4096)
def _folder(seed: str) -> str:
    path = _path(seed)
    parent, _, last = path.rpartition("/")
    return f"{parent}/" if "." in last or not last else f"{path}/"


def _path(url: str) -> str:
    return "/" + _PATH_END.split(url.split("/", 3)[3], maxsplit=1)[0]
