"""Telling a "not found" page that has a status of success, which is called a soft 404."""

import html as entities
import itertools
import re
from collections.abc import Iterator

from trawl._content.outline import Fetched, PageOutline, PartKind, plain, prose_length, title_parts
from trawl._content.text import shorten

_MOST_TEXT = 1000  # more is an article about errors
_SMALL_PAGE = 8192  # characters; all of one is searched, and of others the title and headings
_HEADINGS = 4

_THING = (
    r"(?:page|file|url|product|item|article|post|content|document|resource|listing|category|user"
    r"|profile|video|job|recipe|event|topic|thread|link)"
)
_SORRY = r"(?:(?:[wo]h?o+ps|uh[ -]oh|oh no|(?:we're |we are )?sorry|error|hmm+)\W+(?:but )?)*"
_CODE = r"(?:(?:http )?(?:error )?404(?: error)?)"
_WANTED = r"(?: (?:that )?you(?:'re| are| were)? (?:looking for|requested|asked for))?"
_PHRASE = (
    rf"(?:(?:the|this|that) )?(?:requested )?{_THING}{_WANTED} (?:(?:was |is )?not found"
    r"|(?:could ?n[o']t|can ?n[o']t|can't) be found|does ?n[o']t exist|no longer exists)"
    r"|(?:the|this) page is no longer available"
    rf"|not found|nothing found|no such {_THING}"
    r"|(?:we )?(?:could ?n[o']t|can ?not|can't) (?:seem to )?find (?:the|this|that) "
    rf"{_THING}{_WANTED}"
    r"|(?:seite )?nicht gefunden|page (?:introuvable|non trouvée)|página no encontrada"
    r"|página não encontrada|pagina non trovata|pagina niet gevonden|sivua ei löy(?:dy|tynyt)"
    r"|sidan (?:hittades inte|kunde inte hittas)|siden (?:ble|blev) ikke fun[dn]et"
    r"|nie znaleziono strony|stránka nenalezena|страница не найдена"
    r"|ページが見つかりません(?:でした)?|页面(?:不存在|未找到)|找不到页面|페이지를 찾을 수 없습니다"
)
_SAYS_SO = re.compile(rf"\W*{_SORRY}(?:{_CODE}|(?:{_CODE}\W+)?(?:{_PHRASE})(?:\W+{_CODE})?)\W*")
_HINTS = ("404", "found", "exist", "find", "no such", "no longer")
_HEADING = re.compile(r"<[hH][12]\b[^<>]{0,500}+>(.{0,400}?)</[hH][12]", re.DOTALL)
_TAG = re.compile(r"<[^<>]*+>")
_SENTENCE_END = re.compile(r"(?<=\w{4})\. ")
_ERROR_PATH = re.compile(
    r"(?:(?:/(?:[a-z]{2}(?:-[a-z]{2})?|errors?|pages?|#!?))*/(?:error[-_]?)?404(?:[-_]?error)?"
    r"|.*/(?:404[-_])?(?:page[-_]?)?not[-_]?found)(?:\.\w+|/)?"
)
_ERROR_QUERY = re.compile(r"/errors?(?:\.\w+|/)?\?(?:\w+=)?404(?:&.*)?")


def sign_of_not_found(page: Fetched) -> str | None:
    """What shows that a page is missing."""
    url, final_url, html, title = page.url, page.final_url, page.html, page.title
    asked = _path(url)
    # `/page/404` may be the 404th page, if the URL that led there has that number too.
    is_at_error = _ERROR_PATH.fullmatch(_path(final_url)) or _ERROR_QUERY.match(_target(final_url))
    if is_at_error and not re.search("404|found", _target(url)):
        return f"it redirects to {shorten(final_url, 200)}"

    def says_so(text: str) -> bool:
        is_its_number = text == "404" and "404" in asked and not _ERROR_PATH.fullmatch(asked)
        first = _SENTENCE_END.split(text[:200])[0]
        return not is_its_number and bool(_SAYS_SO.fullmatch(first))

    is_titled = any(map(says_so, title_parts(title)))
    is_hinted = len(html) < _SMALL_PAGE and any(map(html.lower().__contains__, _HINTS))
    if not (is_titled or is_hinted or any(map(says_so, _headings(html)))):
        return None
    content = PageOutline(page.parse()).content
    if prose_length(content) > _MOST_TEXT:
        return None
    if is_titled:
        return f"its title is {title!r:.100}"
    lines = [part for part in content if part.is_prose]
    # A site's name may come first, but not a heading with text of its own.
    for n, line in enumerate(lines[:2]):
        if says_so(line.text) and (n == 0 or line.kind is PartKind.HEADING or len(lines) == 2):
            return f"it says {line.text!r:.100}"
    return None


def _target(url: str) -> str:
    """All that follows the host, a hash route included."""
    return "/" + "".join(url.split("/", 3)[3:]).lower()


def _path(url: str) -> str:
    return _target(url).partition("?")[0]


def _headings(html: str) -> Iterator[str]:
    for heading in itertools.islice(_HEADING.finditer(html), _HEADINGS):
        yield plain(entities.unescape(_TAG.sub(" ", heading[1])))
