"""URLs: normalising them as a browser does, matching them against globs, and a crawl's scope."""

import enum
import fnmatch
import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote

import ada_url

from trawl._content.media import encode
from trawl._content.text import well_formed

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList


_SCHEME = re.compile(
    r"(?:tel|sms|javascript):|[a-z][a-z0-9+.-]*+:(?!\d+(?:[/?#]|$))", re.IGNORECASE
)
_LABEL = r"[^\s/\\?#@:.\u3002]++"
_BARE_HOST = re.compile(
    rf"""(?: localhost | \[[0-9a-f:.]+\] | \d{{1,3}}(?:\.\d{{1,3}}){{3}}
           | (?:{_LABEL}[.\u3002]){{1,126}} (?=[^\W\d_][^\s/?#:.]) {_LABEL} \.?
           | [a-z][\w-]*+(?=:\d)  # a name without a dot needs a port
         ) (?::\d+)? (?:[/?#]|$)""",
    re.IGNORECASE | re.VERBOSE,
)
# WHATWG parsing lets punctuation such as `,` and `"` into a host; no real one has any.
_REAL_HOST = re.compile(r"https?://(?:[^/@]*+@)?[\w.:\[\]-]++/", re.ASCII)
_USERINFO = re.compile(
    r"""( // | \bhttps?:[/\\]*+ | ^(?!mailto:)(?=[^\s/:@]++:[^\s/\\]) )
        (?: [^\s/?#:\[]{0,256}+ :(?!\d*[/?#\s]|\d+[,.;)]\s) [^@\n]{0,1024}+ @  # any password
            (?:[^\s/?#]{0,1024}@)?
          | [^\s/?#]{0,4096}@ )""",
    re.IGNORECASE | re.VERBOSE,
)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_LEFT_IN_QUERY = "!$%&()*+,/:;=?@[\\]^`{|}"
_CHARACTER_REFERENCE = re.compile(r"&%23(\d+);")
# A URL may hold commas, but one at its end closes the entry.
_SRCSET_IMAGE = re.compile(r"([^\s,]\S*+)((?<!,)[^,]*+)?", re.ASCII)

_PORT = re.compile(r":\d+\Z")
_ADDRESS = re.compile(r"\[.*|[\d.]+")
_PATH_END = re.compile("[?#]")
_INDEX_FILE = re.compile(
    r"([^?#]*/)(?:index|default)\.(?:[sx]?html?|php|aspx?|jsp)(?=[?#]|\Z)", re.I
)
_TRACKING = r"""
        utm_(?!(?:zone|x|y|easting|northing)\Z)\w+  # those are coordinates on a map
      | (?:g|d|fb|y|ys|tw|tt)clid | msclkid | gclsrc | [gw]braid | gad_(?:source|campaignid)
      | srsltid | _ga | _gl | igsh(?:id)? | li_fat_id | mc_[ce]id | mkt_tok | _openstat
      | _hs(?:enc|mi) | __hs(?:tc|sc|fp) | hsctatracking | oly_(?:anon|enc)_id | vero_(?:id|conv)
      | (?:mtm|pk)_(?:campaign|source|medium|content|keyword|kwd|cid)"""


class InvalidURL(ValueError):
    """The text names nothing that trawl can fetch. The message says why."""


def normalize(url: str, base: str | None = None) -> str:
    """Parse by the WHATWG rules, and drop the fragment unless it is a route."""
    url = well_formed(url)
    try:
        href = ada_url.normalize_url(url) if base is None else ada_url.join_url(base, url)
    except ValueError:
        raise InvalidURL("it is not a URL") from None
    if not href.startswith(("http://", "https://")):
        raise InvalidURL("only http and https URLs are fetched")
    document, _, fragment = href.partition("#")
    return href if fragment.startswith(("/", "!")) else document


def resolve(reference: str, base: str) -> str | None:
    """An absolute URL of any scheme, with its fragment but no password. None if there is none."""
    try:
        url = ada_url.join_url(base, well_formed(reference))
    except ValueError:
        return None
    return split_credentials(url)[0] if url.startswith(("http://", "https://")) else url


class Base(NamedTuple):
    """What a document's references are read against: its base URL, and its encoding."""

    url: str
    encoding: str = "utf-8"
    ignored_params: tuple[str, ...] = ()

    def link(self, reference: str) -> str:
        return without_tracking(self.normalize(reference), self.ignored_params)

    def normalize(self, reference: str) -> str:
        return normalize(self._with_encoded_query(reference), self.url)

    def resolve(self, reference: str) -> str | None:
        return resolve(self._with_encoded_query(reference), self.url)

    def resolve_srcset(self, srcset: str) -> str:
        """A list of images with each URL made absolute. Those that cannot be parsed are dropped."""
        images = (
            (self.resolve(url.rstrip(",")), descriptor.split())
            for url, descriptor in _SRCSET_IMAGE.findall(srcset)
        )
        return ", ".join(" ".join([url, *descriptor]) for url, descriptor in images if url)

    def _with_encoded_query(self, reference: str) -> str:
        """A query goes in the document's encoding. All else goes in UTF-8, as ada writes it."""
        if reference.isascii() or self.encoding == "utf-8":
            return reference
        if not (resolve(reference, self.url) or "").startswith(("http:", "https:", "ftp:")):
            return reference
        document, hash_, fragment = well_formed(reference).partition("#")
        path, mark, query = document.partition("?")
        return path + mark + _NOT_ASCII.sub(self._escaped, query) + hash_ + fragment

    def _escaped(self, run: re.Match[str]) -> str:
        escaped = quote(encode(run[0], self.encoding), _LEFT_IN_QUERY)
        return _CHARACTER_REFERENCE.sub(r"%26%23\1%3B", escaped)


def normalize_typed(text: str) -> str:
    """Like `normalize`, for what a person wrote: a bare host means https."""
    text = text.strip()
    if not text.startswith(("https://", "http://")) and not _SCHEME.match(text):
        text = text.removeprefix("//")
        if not _BARE_HOST.match(text):
            raise InvalidURL("it is not a URL")
        text = f"https://{text}"
    url = normalize(text)
    if not _REAL_HOST.match(url):
        raise InvalidURL("its host is not a host name")
    return url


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
    return _USERINFO.sub(r"\1", text) if "@" in text else text


def without_tracking(url: str, also: Sequence[str] = ()) -> str:
    """Drop the well-known tracking parameters, and those that match a glob in `also`."""
    if "?" not in url:
        return url
    document, hash_, fragment = url.partition("#")
    path, _, query = document.partition("?")
    given = query.split("&")
    is_ignored = _ignored_names(tuple(also)).fullmatch
    kept = [each for each in given if not is_ignored(unquote(each.partition("=")[0]))]
    if len(kept) == len(given):
        return url
    return path + "?" * any(kept) + "&".join(filter(None, kept)) + hash_ + fragment


@functools.lru_cache
def _ignored_names(globs: tuple[str, ...]) -> re.Pattern[str]:
    patterns = (fnmatch.translate(_for_fnmatch(glob)) for glob in globs)
    return re.compile("|".join([f"(?ix:{_TRACKING})", *patterns]))


def without_index(url: str) -> str:
    """`/a/index.html` gives `/a/`."""
    found = _INDEX_FILE.match(url)
    return found[1] + url[found.end() :] if found else url


def without_route_query(url: str) -> str:
    """`/#/fees?id=mooring` gives `/#/fees`, and `/#/` gives `/`."""
    document, _, route = url.partition("#")
    path = route.partition("?")[0]
    return f"{document}#{path}" if path.strip("!/") else document


def loose_form(url: str) -> str:
    """A normalised URL without its scheme, a leading `www.` and the slash that ends its path."""
    path, rest = _path(url), "/" + url.split("/", 3)[3]
    return _plain_host(host_of(url)) + path.removesuffix("/") + rest.removeprefix(path)


def host_of(url: str) -> str:
    """The host of a normalised URL, with its port unless that is the default."""
    return url.split("/", 3)[2].rpartition("@")[2]


def origin_of(url: str) -> str:
    """The scheme and host of a normalised URL."""
    return f"{url.partition(':')[0]}://{host_of(url)}"


def matches_glob(pattern: str, url: str) -> bool:
    """Match a normalised URL: as a whole if the pattern has a scheme, else by its path.

    `*` stands for anything, slashes too, and every other character for itself. The URL may match
    with its query or without.
    """
    target = url if "://" in pattern else "/" + url.split("/", 3)[3]
    glob = _for_fnmatch(pattern)
    return fnmatch.fnmatchcase(target, glob) or fnmatch.fnmatchcase(target.partition("?")[0], glob)


def _for_fnmatch(glob: str) -> str:
    return glob.replace("[", "[[]").replace("?", "[?]")


class Follow(enum.StrEnum):
    """Which URLs belong to the crawl that a seed starts."""

    PREFIX = "prefix"
    HOST = "host"
    SITE = "site"


def is_in_scope(follow: Follow | str, seed: str, url: str) -> bool:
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
