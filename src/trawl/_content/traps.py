"""URL spaces that have no end. Every function takes a normalised URL.

Losing a real page is worse than fetching some needless ones, so each rule lets a trap run for a
few turns before it calls it one.
"""

import collections
import re
from urllib.parse import unquote

from trawl._content.urls import host_of

_MAX_LENGTH = 4096
_MAX_SEGMENTS = 24
_MAX_REPEATED_SEGMENTS = 3
_MAX_PARAMETERS = 50
_MAX_SAME_KEY = 12
_MAX_SAME_PARAMETER = 2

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
_ENCODED_AGAIN = re.compile(r"%(?:25){4}|(?:amp(?:;|%3B)){3}", re.IGNORECASE)

_MONTH, _DAY = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_SURE_YEAR = re.compile(
    rf"(?<![\w.-])(\d{{4}})([-/]){_MONTH}\2{_DAY}(?!\d)"
    rf"|[?&](?:\w*[_\[-])?(?:year|yr)\]?=(\d{{4}})(?!\d)"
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


def without_session_id(url: str) -> str:
    """The URL without what names a visitor instead of a page. All else stays as it is."""
    document, hash_, fragment = url.partition("#")
    path, mark, query = document.partition("?")
    parameters = query.split("&")
    kept = [parameter for parameter in parameters if not _SESSION_PARAMETER.fullmatch(parameter)]
    return (
        _SESSION_IN_PATH.sub("", path) + (mark if kept else "") + "&".join(kept) + hash_ + fragment
    )


def is_endless(url: str, year_now: int) -> bool:
    """Whether a URL looks like a late step on a walk that never ends."""
    if len(url) > _MAX_LENGTH or _ENCODED_AGAIN.search(url):
        return True
    path, query = _split(url)
    query = unquote(unquote(unquote(query)))
    return (
        path.count("/") > _MAX_SEGMENTS
        or _goes_in_circles(path)
        or (bool(query) and _keeps_growing(path, query))
        or _has_far_year(f"{path}?{query}".removesuffix("?").lower(), year_now)
    )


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


def _goes_in_circles(path: str) -> bool:
    # Numbers repeat in dates and map tiles.
    names = [segment for segment in path.split("/") if segment and not segment.isdigit()]
    return len(names) - len(set(names)) > _MAX_REPEATED_SEGMENTS


def _keeps_growing(path: str, query: str) -> bool:
    parameters = [part for part in re.split("[?&]", query) if part]
    if len(parameters) > _MAX_PARAMETERS or query.count(f"{unquote(path)}?") > 1:
        return True
    keys = collections.Counter(parameter.partition("=")[0] for parameter in parameters)
    return (
        max(keys.values(), default=0) > _MAX_SAME_KEY
        or max(collections.Counter(parameters).values(), default=0) > _MAX_SAME_PARAMETER
        or any(map(_goes_in_circles, parameters))
    )


def _has_far_year(text: str, now: int) -> bool:
    years = _years(_SURE_YEAR, text)
    if _CALENDAR.search(text):
        years += _years(_CALENDAR_YEAR, text)
        first, last = now - _CALENDAR_PAST, now + _CALENDAR_FUTURE
    else:
        first, last = _OLDEST_ARCHIVE, now + _FUTURE
    if any(not first <= y <= last and not any(y in era for era in _OTHER_ERAS) for y in years):
        return True
    # `/3051/10` may be a product. A narrow band of years still stops a walk by months.
    return not {first - 2, first - 1, last + 1, last + 2}.isdisjoint(_years(_POSSIBLE_YEAR, text))


def _years(pattern: re.Pattern[str], text: str) -> list[int]:
    return [int(next(filter(None, found.groups()))) for found in pattern.finditer(text)]


def _segment_shape(segment: str) -> str:
    stem = _EXTENSION.sub("", segment)
    for kind, pattern in _KINDS.items():
        if pattern.fullmatch(stem):
            return kind + segment[len(stem) :]
    return _DIGITS.sub("{n}", stem) + segment[len(stem) :]
