"""URLs as a browser reads them."""

import re
from urllib.parse import unquote

import ada_url

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|$))", re.IGNORECASE)
_BARE_HOST = re.compile(
    r"(?:localhost|\[[0-9a-f:.]+\]|(?:[^\s/?#@:.,;<>\"']+[.\u3002])+[^\s/?#@:.,;<>\"'\d][^\s/?#@:.,;<>\"']+\.?"
    r"|\d{1,3}(?:\.\d{1,3}){3}|[\w-]+(?=:\d))(?::\d+)?(?:[/?#]|$)",
    re.IGNORECASE,
)
_USERINFO = re.compile(r"(?<=//)[^/\s]*@")


class InvalidURL(ValueError):
    """The text names nothing that trawl can fetch. The message says why."""


def normalize(url: str, base: str | None = None) -> str:
    """Parse by the WHATWG rules, and drop the fragment unless it is a route."""
    try:
        href = ada_url.normalize_url(url) if base is None else ada_url.join_url(base, url)
    except ValueError:
        raise InvalidURL("it is not a URL") from None
    if not href.startswith(("http://", "https://")):
        raise InvalidURL("only http and https URLs are fetched")
    document, _, fragment = href.partition("#")
    return href if fragment.startswith(("/", "!")) else document


def normalize_typed(text: str) -> str:
    """Like `normalize`, for what a person wrote: a bare host means https."""
    text = text.strip()
    if not _SCHEME.match(text):
        text = text.removeprefix("//")
        if not _BARE_HOST.match(text):
            raise InvalidURL("it is not a URL")
        text = f"https://{text}"
    return normalize(text)


def split_credentials(url: str) -> tuple[str, str | None]:
    """Take `user:password` out of a normalised URL."""
    scheme, _, authority, rest = url.split("/", 3)
    userinfo, _, host = authority.rpartition("@")
    if not userinfo:
        return url, None
    user, _, password = userinfo.partition(":")
    return f"{scheme}//{host}/{rest}", f"{unquote(user)}:{unquote(password)}"


def without_credentials(text: str) -> str:
    """Drop whatever looks like `user:password@`, also from text that is no valid URL."""
    return _USERINFO.sub("", text)


def host_of(url: str) -> str:
    """The host of a normalised URL, with its port unless that is the default."""
    return url.split("/", 3)[2].rpartition("@")[2]


def origin_of(url: str) -> str:
    """The scheme and host of a normalised URL."""
    return f"{url.partition(':')[0]}://{host_of(url)}"
