"""Whether a cheaper method gives the same page as a full load. No I/O.

A site's URLs are grouped into patterns, by their shape. A pattern's record says whether a method
is worth trying. The pages that come back are grouped into templates, by their scripts. A
template's record says whether such a page can be trusted without a full load.
"""

import math
import re
from collections.abc import Iterator

import attrs
from cachetools import LRUCache

from trawl._backends import lacks_its_selector
from trawl._content import traps, tree
from trawl._content.document import REFRESH, Element
from trawl._content.urls import host_of
from trawl._model.page import Page
from trawl._model.request import Request

_DIGITS = re.compile(r"\d+")
_LITERAL = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|\d+""")
_EXECUTABLE_TYPE = re.compile(r"|module|.*(?:java|ecma)script.*|text/babel", re.IGNORECASE)
_AUTOMATIC_EVENTS = ("onload", "onerror", "onpageshow", "onfocus", "ontoggle", "onanimationstart")
_SIGNS_OF_SCRIPT = ("<script", "http-equiv", "frame", "<object", *_AUTOMATIC_EVENTS)
_HAS_HANDLER = ",".join(f"[{name}]" for name in _AUTOMATIC_EVENTS)
_LEAVES = "body *:not(:has(*), script, style, br, hr, img, input, svg *, pre *)"
_PLACEHOLDER = re.compile(r">(?:[^\w<]*+|\s*(?:loading|please wait|\{\{)[^<]{0,40})<[^<]*\Z", re.I)
_DATA_ATTRIBUTE = re.compile(r"src|srcset|href|alt|title|content|value|datetime|poster|data-.*")
_DATA_HOLDERS = "head meta, body *:not(script, style, link)"

SAMPLES = 3  # that must match in a row, before a template is trusted
MOST_SAMPLES = 96
FIRST_GAP, LONGEST_GAP = 10, 50  # pages between two checks
# A page with no scripts differs only if its server treats browsers differently.
LONGEST_GAP_WITHOUT_SCRIPTS = 500
STALE_AFTER = 600.0
MOST_PLACEHOLDERS = 200
NAMED_FOLDERS = 8  # at one depth of a site; further folder names count as `*`
MISSES = 3  # in a row, before a pattern skips a method
BLOCKS = 3  # in a row, before a site goes straight to the managed API
FIRST_PROBE, LONGEST_PROBE = 60.0, 900.0  # seconds between tries of a site that blocks
PATTERNS_KEPT, TEMPLATES_KEPT = 10_000, 2_000

_MOST_FOLDER_LEVELS = 6
_TYPED_SEGMENT = re.compile(r"\{\w+\}(?:\.\w+)?")


@attrs.frozen
class PageFingerprint:
    """How a page is built, as far as its source tells."""

    scripts: frozenset[int]
    placeholders: frozenset[int]  # elements that are empty or say "Loading"
    length: int  # of its text
    is_incomplete: bool  # it lacks its text, its selector or an extracted field


@attrs.define
class Template:
    """Samples of pages with the same scripts. It trusts only pages that resemble those samples."""

    matches: int = 0
    _needed: int = SAMPLES
    _harmless: frozenset[int] = frozenset()  # placeholders that stayed empty in the browser
    _suspect: frozenset[int] = frozenset()
    _shortest: float = math.inf
    _gap: int = FIRST_GAP
    _unchecked: int = 0
    _checked_at: float = -math.inf

    @property
    def is_trusted(self) -> bool:
        return self.matches >= self._needed

    def trusts(self, fingerprint: PageFingerprint, now: float) -> bool:
        """Whether this page may skip the full load. If so, it brings the next sample closer."""
        if not self.is_trusted or not self._resembles_samples(fingerprint):
            return False
        if self._unchecked >= self._gap or now - self._checked_at >= STALE_AFTER:
            # Reset here, or every page would be sampled until this sample ends.
            self._unchecked, self._checked_at = 0, now
            longest = LONGEST_GAP if fingerprint.scripts else LONGEST_GAP_WITHOUT_SCRIPTS
            self._gap = min(2 * self._gap, longest)
            return False
        self._unchecked += 1
        return True

    def record(self, fingerprint: PageFingerprint, *, matched: bool, now: float) -> None:
        if matched:
            self.matches += 1
            self._checked_at = now
            self._shortest = min(self._shortest, fingerprint.length)
            if len(self._harmless | fingerprint.placeholders) <= MOST_PLACEHOLDERS:
                self._harmless |= fingerprint.placeholders - self._suspect
        elif self.matches and not self._resembles_samples(fingerprint):
            # This page was unlike the samples, so its mismatch says nothing about them.
            suspect = self._suspect | (fingerprint.placeholders - self._harmless)
            if len(suspect) <= MOST_PLACEHOLDERS:
                self._suspect = suspect
        else:
            if self.matches or self._needed == SAMPLES:  # its pages may only sometimes differ
                self._needed = min(4 * self._needed, MOST_SAMPLES)
            self.matches, self._gap, self._unchecked = 0, FIRST_GAP, 0
            self._harmless, self._shortest = frozenset(), math.inf

    def _resembles_samples(self, fingerprint: PageFingerprint) -> bool:
        is_full = 4 * fingerprint.length >= self._shortest
        return (
            is_full and not fingerprint.is_incomplete and fingerprint.placeholders <= self._harmless
        )


@attrs.define
class UrlPatternStats:
    """How one method has done on one URL pattern. After misses, it is tried ever more rarely."""

    _misses: int = 0
    _to_skip: int = 0

    def should_try(self) -> bool:
        """Whether to try the method on this page. Each call counts as one page."""
        if self._to_skip:
            self._to_skip -= 1
            return False
        self._back_off()
        return True

    def record(self, *, success: bool) -> None:
        self._misses, self._to_skip = 0 if success else self._misses + 1, 0
        self._back_off()

    def record_timeout(self) -> None:
        """Skip the method for a while: some sites answer only browsers, and let others hang."""
        self._to_skip = FIRST_GAP

    def _back_off(self) -> None:
        if self._misses >= MISSES:
            self._to_skip = min(2 << min(self._misses - MISSES, 8), LONGEST_GAP)


@attrs.define
class SiteStats:
    """One site's folder names, its Retry-After, and whether it keeps blocking us."""

    paused_until: float = -math.inf
    _blocks: int = 0
    _probe_gap: float = FIRST_PROBE
    _probe_at: float = -math.inf
    _folders: dict[int, set[int]] = attrs.Factory(dict)  # by depth

    def pattern_of(self, url: str) -> str:
        """The URL's shape, with `*` for the words that would give each page its own pattern."""
        path, _, keys = traps.shape(url).partition("?")
        host, *segments = path.rstrip("/").split("/")
        names = [
            self._folder(depth, name)
            for depth, name in enumerate(segments[:-1][:_MOST_FOLDER_LEVELS])
        ]
        names += [last if _TYPED_SEGMENT.fullmatch(last) else "*" for last in segments[-1:]]
        return f"{'/'.join([host, *names])}?{keys}".removesuffix("?")

    def keeps_blocking(self, now: float) -> bool:
        """Now and then it is false for one page, which finds out whether the block has ended."""
        if self._blocks < BLOCKS:
            return False
        if now < self._probe_at:
            return True
        self._probe_gap = min(2 * self._probe_gap, LONGEST_PROBE)
        self._probe_at = now + self._probe_gap
        return False

    def record(self, *, blocked: bool, now: float) -> None:
        self._blocks = self._blocks + 1 if blocked else 0
        if self._blocks == BLOCKS:
            self._probe_gap, self._probe_at = FIRST_PROBE, now + FIRST_PROBE

    def _folder(self, depth: int, name: str) -> str:
        named = self._folders.setdefault(depth, set())
        if len(named) < NAMED_FOLDERS:
            named.add(hash(name))
        return name if hash(name) in named else "*"


class Verifier:
    """The records of all methods, each kept apart. The least recently used are forgotten."""

    def __init__(self) -> None:
        # By hash, since a key can be as long as a URL.
        self._patterns = LRUCache[int, UrlPatternStats](PATTERNS_KEPT)
        self._templates = LRUCache[int, Template](TEMPLATES_KEPT)

    def pattern_stats(self, method: str, pattern: str) -> UrlPatternStats:
        return self._patterns.setdefault(hash((method, pattern)), UrlPatternStats())

    def template(
        self, method: str, pattern: str, page: Page, scripts: frozenset[int], request: Request
    ) -> Template:
        # With no script, only the server can treat a browser differently, and it does so site-wide.
        scope = pattern if scripts else host_of(page.final_url)
        options = (request.wait, request.wait_for, request.extract)
        key = hash((method, scope, page.status, scripts, options))
        return self._templates.setdefault(key, Template())


def difference_of(page: Page, full: Page, request: Request) -> str | None:
    """The first thing that a user would find different in the full load, if there is any."""
    for view in ("status", "final_url", "content_type", "title", "links", "meta"):
        if getattr(page, view) != getattr(full, view):
            return view
    # On most pages, a style sheet turns some spaces into line breaks.
    if (page.text or "").split() != (full.text or "").split():
        return "text"
    if _data_attributes(page) != _data_attributes(full):
        return "attributes"
    if lacks_its_selector(page, request):
        return "match for --wait-for"
    if request.extract is not None and request.extract(page) != request.extract(full):
        return "extracted items"
    return None


def fingerprint_of(page: Page, request: Request) -> PageFingerprint:
    scripts = frozenset(map(hash, _scripts(page)))
    is_incomplete = lacks_its_selector(page, request)
    if not scripts:
        return PageFingerprint(scripts, frozenset(), 0, is_incomplete)
    length = _text_length(page.html or "")
    is_incomplete = is_incomplete or not length or _lacks_a_field(page, request)
    return PageFingerprint(
        scripts, frozenset(map(hash, _placeholders(page))), length, is_incomplete
    )


def _scripts(page: Page) -> Iterator[str]:
    """The page's scripts, without the literals that vary between the pages of one template."""
    source = (page.html or "").lower()
    if "refresh" not in page.headers and not any(sign in source for sign in _SIGNS_OF_SCRIPT):
        return  # without parsing the page
    for script in page.css("script"):
        attributes = script.attrs
        if not _EXECUTABLE_TYPE.fullmatch(attributes.get("type", "").strip()):
            continue
        if "src" in attributes:
            yield _DIGITS.sub("0", (script.url("src") or "").partition("?")[0])
        else:
            yield _LITERAL.sub("0", script.html.partition(">")[2])
    for element in page.css(_HAS_HANDLER):
        yield from (_LITERAL.sub("0", element.attrs.get(name, "")) for name in _AUTOMATIC_EVENTS)
    if "refresh" in page.headers or page.first(REFRESH) is not None:
        yield "refresh"
    if page.first("iframe, frame, object") is not None:  # only a browser loads its content
        yield "frame"


def _text_length(html: str) -> int:
    """An estimate: `Page.text` walks the tree in Python, which is too slow for every page."""
    root = tree.parse(html)
    root.strip_tags(["head", "script", "style", "noscript", "template"])
    return len(root.text(strip=True))


def _placeholders(page: Page) -> Iterator[str]:
    for leaf in page.css(_LEAVES):
        if _PLACEHOLDER.search(leaf.html[-200:]):
            yield _name_of(leaf)


def _name_of(element: Element) -> str:
    attributes = element.attrs
    marks = (attributes.get("id", ""), attributes.get("class", ""), *sorted(attributes))
    return _DIGITS.sub("0", " ".join((element.tag, *marks)))


def _lacks_a_field(page: Page, request: Request) -> bool:
    if request.extract is None or not 200 <= page.status < 300:
        return False
    items = request.extract(page)
    return not items or not all(value for item in items for value in item.values())


def _data_attributes(page: Page) -> list[tuple[str, str, str]]:
    """The attributes that a handler is likely to read. Classes and styles change on most pages."""
    return [
        (element.tag, name, value)
        for element in page.css(_DATA_HOLDERS)
        for name, value in element.attrs.items()
        if _DATA_ATTRIBUTE.fullmatch(name)
    ]
