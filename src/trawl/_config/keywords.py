"""The settings as the library's keywords. A test holds these types in step with the settings."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ipaddress import IPv4Network, IPv6Network
from typing import TypedDict

from trawl._model.credentials import StorageState
from trawl._model.errors import ConfigError

_Path = str | os.PathLike[str]
_Size = int | str  # bytes, or such as "50MB"
_Texts = str | Iterable[str]  # one or several
_Paths = _Path | Iterable[_Path]

# A command in backticks, which is left as it is, or a flag and perhaps one of its choices.
_FLAG = re.compile(
    r"`[^`]*`|(?<![^\s(])--(?P<name>[a-z-]+)(?: (?P<choice>local|managed|http|auto|host)\b)?"
)


class RendererOptions(TypedDict, total=False):
    """The keywords of `open_renderer`, besides `backend`."""

    wait: str | None
    wait_for: str | None
    header: Mapping[str, str] | Sequence[str] | None
    timeout: float | None
    click: _Texts
    scroll: bool
    click_all: _Texts
    paginate: str | None
    pause: float
    capture: _Texts
    screenshot: bool
    pdf: bool
    storage_state: StorageState | _Path | None
    replay: _Path | None
    concurrency: int | None
    max_managed: int | None
    overflow_after: float | None
    managed_rate: float
    country: str | None
    send_cookies: bool
    device: str | None
    viewport: str | tuple[int, int] | None
    locale: str | None
    timezone: str | None
    block: _Paths
    user_agent: str | None
    images: bool
    insecure: bool
    proxy: _Paths | None
    public_only: bool
    deny_net: str | Iterable[str | IPv4Network | IPv6Network]
    browser: _Path | None
    headed: bool
    cdp: str | None
    max_session_age: float
    max_session_uses: int
    max_memory: _Size | None
    max_body_size: _Size
    max_redirects: int


class CrawlOptions(RendererOptions, total=False):
    """The keywords of `crawl` and `open_crawl`."""

    backend: str
    job: _Path | None
    bodies: _Path | None
    follow: str | None
    sitemap: bool
    depth: int | None
    include: _Texts
    exclude: _Texts
    ignore_param: _Texts
    max_pages: int | None
    max_pages_per_host: int | None
    plugin: _Paths
    extract: _Texts
    each: str | None
    select: str | None
    main_content: bool
    changed_only: bool
    recrawl: bool
    changed_since: _Path | None
    per_host: int
    delay: float
    ignore_robots: bool
    retries: int
    max_outage: float
    handler_timeout: float
    max_time: float | None
    claim_timeout: int
    max_url_length: int
    max_robots_size: _Size


@contextmanager
def errors_with_keywords() -> Iterator[None]:
    """The core names options as flags. Respell those in a ConfigError for a library's caller."""
    try:
        yield
    except ConfigError as error:
        error.args = (as_keywords(str(error)),)
        raise


def as_keywords(message: str) -> str:
    return _FLAG.sub(_as_keyword, message)


def _as_keyword(flag: re.Match[str]) -> str:
    name = (flag["name"] or "").replace("-", "_")
    if name not in CrawlOptions.__optional_keys__:
        return flag[0]
    return f'{name}="{flag["choice"]}"' if flag["choice"] else name
