"""Crawler traps: URL spaces that have no end. Every function takes a normalised URL.

No URL is a trap by itself, however odd. It is judged against the page that links to it.
"""

import collections
import functools
import re
from typing import NamedTuple
from urllib.parse import unquote

from trawl._content.urls import host_of

_SESSION_IN_PATH = re.compile(
    r";(?:jsessionid|phpsessid|sessionid|sid)=[^/;]*"
    r"|/\((?:[a-z]\([\w-]{16,}\))+\)(?=/)|/\([a-z0-5]{24}\)(?=/)",  # ASP.NET without cookies
    re.IGNORECASE,
)
_SESSION_PARAMETER = re.compile(
    r"(?:phpsessid|jsessionid|aspsessionid\w*|oscsid|zenid|cfid|cftoken)=.*"
    # Under these names a short value, a number or a UUID may well name content.
    r"|(?:sid|sess|sessid|session|session[_-]?(?:id|key))=(?=.*\d)(?=.*[a-z])[a-z0-9]{16,}"
    r"|s=[0-9a-f]{32}",
    re.IGNORECASE,
)
_ESCAPED_AGAIN = re.compile(r"%((?:25)++)|((?:amp(?:;|%3B))++)", re.IGNORECASE)

_MONTH, _DAY = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_SURE_YEAR = re.compile(
    rf"(?<![\w.-])(\d{{4}})([-/]){_MONTH}\2{_DAY}(?!\d)"
    rf"|[?&](?:\w*[_\[-])?(?:year|yr)\]?=(-?\d{{1,6}})(?!\d)"
    rf"|[?&](?:\w*[_\[-])?(?:date|day|week|month)\]?=(\d{{4}})(?:[-/]\d|-w|{_MONTH}{_DAY}?(?!\d))"
    rf"|[?&](?:date|day)=\d\d?[-/.]\d\d?[-/.](\d{{4}})(?!\d)"
    rf"|/(?:archives?|events?|agenda|schedule|booking)/(\d{{4}})[-/]{_MONTH}(?!\w)"
)
_POSSIBLE_YEAR = re.compile(rf"[/=](\d{{4}})[-/]{_MONTH}(?![\w-])")
_CALENDAR = re.compile(r"[ck]alend[ae]r|calendrier|\bi?cal\b")
_CALENDAR_YEAR = re.compile(
    rf"/(\d{{4}})[-/](?:{_MONTH}|[1-9]|w\d\d?)(?!\w)|calendar/(\d{{4}})/?$|[?&]y=(\d{{4}})(?!\d)"
)
_CALENDAR_PAST, _CALENDAR_FUTURE = 30, 3  # years
_OLDEST_ARCHIVE, _FUTURE = 1800, 10
_STILL_A_YEAR = 100  # `/3051/10` may be a product, so it is a date only this near the usual years
_OTHER_ERAS = (range(1350, 1500), range(2500, 2600))  # Persian and Islamic; Buddhist

_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{1,4}\Z", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")
_KINDS = {
    "{n}": re.compile(r"\d+"),
    "{date}": re.compile(r"\d{4}-\d\d?(?:-\d\d?)?"),
    "{id}": re.compile(
        r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|(?=[a-z]*\d+[a-z])[a-z0-9]{7,}",
        re.IGNORECASE,
    ),
    "{slug}": re.compile(r".*[%+].*|(?:[^_-]*+[_-]){2}.*|(?=.*\d)(?=.*[_-]).*"),
}


class _Size(NamedTuple):
    """The ways in which a URL can grow with each link."""

    characters: int
    segments: int
    repeated_segments: int
    parameters: int
    same_keys: int
    same_parameters: int
    own_paths: int  # in its query
    escapes: int  # of one character
    amps: int  # in a row


_LARGEST = _Size(4096, 24, 3, 50, 12, 2, 1, 3, 2)


def without_session_id(url: str) -> str:
    """The URL without what names a visitor instead of a page. All else stays as it is."""
    document, hash_, fragment = url.partition("#")
    path, mark, query = document.partition("?")
    parameters = query.split("&")
    kept = [parameter for parameter in parameters if not _SESSION_PARAMETER.fullmatch(parameter)]
    return (
        _SESSION_IN_PATH.sub("", path) + (mark if kept else "") + "&".join(kept) + hash_ + fragment
    )


def is_large(url: str) -> bool:
    """Whether a link from this URL can be one that `keeps_growing`."""
    return any(2 * own > most for own, most in zip(_size(url), _LARGEST, strict=True))


def keeps_growing(url: str, link: str) -> bool:
    """Whether a link grows past a limit, from a URL that was over half way there."""
    sizes = zip(_size(url), _size(link), _LARGEST, strict=True)
    return any(after > max(before, most) and 2 * before > most for before, after, most in sizes)


def years_out(url: str, now: int) -> int:
    """How far a URL's date lies after the usual years or, if negative, before them. Else 0."""
    text = "?".join(_split_and_unquote(url)).removesuffix("?").lower()
    years = _years(_SURE_YEAR, text)
    if _CALENDAR.search(text):
        years += _years(_CALENDAR_YEAR, text)
        first, last = now - _CALENDAR_PAST, now + _CALENDAR_FUTURE
    else:
        first, last = _OLDEST_ARCHIVE, now + _FUTURE
    near = range(first - _STILL_A_YEAR, last + _STILL_A_YEAR)
    years += [year for year in _years(_POSSIBLE_YEAR, text) if year in near]
    ours = (year for year in years if not any(year in era for era in _OTHER_ERAS))
    return max((year - min(max(year, first), last) for year in ours), key=abs, default=0)


def shape(url: str) -> str:
    """What the URLs of one template have in common, such as `shop.example/p/{n}?colour&size`."""
    path, query = _split(url)
    keys = {_DIGITS.sub("{n}", part.partition("=")[0]) for part in query.split("&") if part}
    segments = "/".join(map(_segment_shape, path.split("/")))
    return host_of(url) + segments + ("?" if keys else "") + "&".join(sorted(keys))


def _split(url: str) -> tuple[str, str]:
    """Path and query, each with any route that follows it in a fragment."""
    path, _, query = url.split("/", 3)[3].partition("?")
    return f"/{path}", query


def _split_and_unquote(url: str) -> tuple[str, str]:
    path, query = _split(url)
    return path, unquote(unquote(unquote(query)))


@functools.lru_cache(maxsize=16)  # a page's own is wanted for each of its links
def _size(url: str) -> _Size:
    path, query = _split_and_unquote(url)
    parameters = [part for part in re.split("[?&]", query) if part]
    keys = collections.Counter(parameter.partition("=")[0] for parameter in parameters)
    again = _ESCAPED_AGAIN.findall(url)
    return _Size(
        characters=len(url),
        segments=path.count("/"),
        repeated_segments=max(map(_repeated_segments, [path, *parameters])),
        parameters=len(parameters),
        same_keys=max(keys.values(), default=0),
        same_parameters=max(collections.Counter(parameters).values(), default=0),
        own_paths=query.count(f"{unquote(path)}?"),
        escapes=max((len(escapes) // 2 for escapes, _ in again), default=0),
        amps=max((amps.lower().count("amp") for _, amps in again), default=0),
    )


def _repeated_segments(path: str) -> int:
    # Numbers repeat in dates and map tiles.
    names = [segment for segment in path.split("/") if segment and not segment.isdigit()]
    return len(names) - len(set(names))


def _years(pattern: re.Pattern[str], text: str) -> list[int]:
    return [int(next(filter(None, found.groups()))) for found in pattern.finditer(text)]


def _segment_shape(segment: str) -> str:
    stem = _EXTENSION.sub("", segment)
    for kind, pattern in _KINDS.items():
        if pattern.fullmatch(stem):
            return kind + segment[len(stem) :]
    return _DIGITS.sub("{n}", stem) + segment[len(stem) :]
