"""Whether a cheaper method gives the same page as a full load. No I/O."""

import collections
import math
import re
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, TypeVar

import attrs

from trawl._backends.checks import lacks_its_selector
from trawl._content import traps, tree
from trawl._content.document import REFRESH, Element
from trawl._model.page import Page
from trawl._model.request import Request

# SECTION: What `auto` reads off a page, to tell whether a browser adds anything to it. No I/O.

_DIGITS = re.compile(r"\d+")
_LITERAL = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|\d+""")
_RUNS = re.compile(r"|module|.*(?:java|ecma)script.*|text/babel", re.IGNORECASE)
_UNASKED = ("onload", "onerror", "onpageshow", "onfocus", "ontoggle", "onanimationstart")
_SIGNS_OF_SCRIPT = ("<script", "http-equiv", *_UNASKED)
_HAS_HANDLER = ",".join(f"[{name}]" for name in _UNASKED)
_LEAVES = "body *:not(:has(*), script, style, br, hr, img, input, svg *, pre *)"
_PLACEHOLDER = re.compile(r">(?:[^\w<]*+|\s*(?:loading|please wait|\{\{)[^<]{0,40})<[^<]*\Z", re.I)
_CARRIES_DATA = re.compile(r"src|srcset|href|alt|title|content|value|datetime|poster|data-.*")
_DATA_HOLDERS = "head meta, body *:not(script, style, link)"


@attrs.frozen
class PageFingerprint:
    """How a page is built, as far as its source tells."""

    scripts: frozenset[int]
    slots: frozenset[int]  # elements that wait to be filled
    length: int  # of its text
    is_wanting: bool  # it plainly lacks something, whatever other pages were like


def look_of(page: Page, request: Request) -> PageFingerprint:
    scripts = frozenset(map(hash, _scripts(page)))
    is_wanting = lacks_its_selector(page, request)
    if not scripts:
        return PageFingerprint(scripts, frozenset(), 0, is_wanting)
    length = _text_length(page.html or "")
    is_wanting = is_wanting or not length or _lacks_a_field(page, request)
    return PageFingerprint(scripts, frozenset(map(hash, _slots(page))), length, is_wanting)


def are_alike(sent: Page, rendered: Page, request: Request) -> bool:
    """Whether the user would get the same from both."""
    views = ("status", "final_url", "content_type", "title", "text", "links", "meta")
    return (
        all(getattr(sent, view) == getattr(rendered, view) for view in views)
        and _data(sent) == _data(rendered)
        and not lacks_its_selector(sent, request)
        and (request.extract is None or request.extract(sent) == request.extract(rendered))
    )


def _scripts(page: Page) -> Iterator[str]:
    """Without the literals, in which one template's pages differ."""
    source = (page.html or "").lower()
    if "refresh" not in page.headers and not any(sign in source for sign in _SIGNS_OF_SCRIPT):
        return  # and nothing has been parsed
    for script in page.css("script"):
        attributes = script.attrs
        if not _RUNS.fullmatch(attributes.get("type", "").strip()):
            continue
        if "src" in attributes:
            yield _DIGITS.sub("0", (script.url("src") or "").partition("?")[0])
        else:
            yield _LITERAL.sub("0", script.html.partition(">")[2])
    for element in page.css(_HAS_HANDLER):
        yield from (_LITERAL.sub("0", element.attrs.get(name, "")) for name in _UNASKED)
    if "refresh" in page.headers or page.first(REFRESH) is not None:
        yield "refresh"


def _text_length(html: str) -> int:
    """Roughly: `Page.text` walks the tree in Python, which is dear on every page."""
    root = tree.parse(html)
    root.strip_tags(["head", "script", "style", "noscript", "template"])
    return len(root.text(strip=True))


def _slots(page: Page) -> Iterator[str]:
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


def _data(page: Page) -> list[tuple[str, str, str]]:
    """The attributes that a handler is likely to read. Classes and styles change on most pages."""
    return [
        (element.tag, name, value)
        for element in page.css(_DATA_HOLDERS)
        for name, value in element.attrs.items()
        if _CARRIES_DATA.fullmatch(name)
    ]


# SECTION: What `auto` has learned of each site. No I/O.
#
# A site's URLs fall into families, by their shape. A family says whether plain HTTP is worth a try.
# Its pages fall into templates, by their scripts. A template says whether that try may be trusted.

SAMPLES = 3  # that agree in a row, before a template is trusted
MOST_SAMPLES = 96
FIRST_GAP, LONGEST_GAP = 10, 50  # pages between two checks
# Such a page differs only if its server tells browsers apart. A new script is seen at once.
LONGEST_GAP_WITHOUT_SCRIPTS = 500
STALE_AFTER = 600.0
MOST_SLOTS = 200
NAMED_FOLDERS = 8  # at one depth of a site; any more are taken for names of things
MISSES = 3
STRIKES = 3
FIRST_PROBE, LONGEST_PROBE = 60.0, 900.0

_DEEPEST = 6
_KIND = re.compile(r"\{\w+\}(?:\.\w+)?")

_V = TypeVar("_V")


class Recent(Generic[_V]):
    """Makes what it lacks, and forgets what was longest unused."""

    def __init__(self, make: Callable[[], _V], size: int) -> None:
        self._make = make
        self._size = size
        self._values: collections.OrderedDict[int, _V] = collections.OrderedDict()

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, key: Hashable) -> _V:
        short = hash(key)  # a key can be as long as a URL
        if short not in self._values:
            self._values[short] = self._make()
            if len(self._values) > self._size:
                self._values.popitem(last=False)
        self._values.move_to_end(short)
        return self._values[short]


@attrs.define
class Template:
    _agreed: int = 0
    _needed: int = SAMPLES
    _harmless: frozenset[int] = frozenset()  # slots that stayed empty in the browser
    _suspect: frozenset[int] = frozenset()
    _shortest: float = math.inf
    _gap: int = FIRST_GAP
    _unchecked: int = 0
    _checked_at: float = -math.inf

    def vouch_for(self, look: PageFingerprint, now: float) -> bool:
        """Whether this page may go to the user unrendered. If so, it counts towards a check."""
        if self._agreed < self._needed or not self._knows(look):
            return False
        if self._unchecked >= self._gap or now - self._checked_at >= STALE_AFTER:
            # Once, and not for each page that comes while the check is under way.
            self._unchecked, self._checked_at = 0, now
            longest = LONGEST_GAP if look.scripts else LONGEST_GAP_WITHOUT_SCRIPTS
            self._gap = min(2 * self._gap, longest)
            return False
        self._unchecked += 1
        return True

    def learn(self, look: PageFingerprint, *, alike: bool, now: float) -> None:
        if alike:
            self._agreed += 1
            self._checked_at = now
            self._shortest = min(self._shortest, look.length)
            if len(self._harmless | look.slots) <= MOST_SLOTS:
                self._harmless |= look.slots - self._suspect
        elif self._agreed and not self._knows(look):
            # It stood out, and so tells nothing of those that do not.
            suspect = self._suspect | (look.slots - self._harmless)
            if len(suspect) <= MOST_SLOTS:
                self._suspect = suspect
        else:
            if self._agreed or self._needed == SAMPLES:  # its pages may only sometimes differ
                self._needed = min(4 * self._needed, MOST_SAMPLES)
            self._agreed, self._gap, self._unchecked = 0, FIRST_GAP, 0
            self._harmless, self._shortest = frozenset(), math.inf

    def _knows(self, look: PageFingerprint) -> bool:
        is_full = 4 * look.length >= self._shortest
        return is_full and not look.is_wanting and look.slots <= self._harmless


@attrs.define
class UrlPatternStats:
    _misses: int = 0
    _to_skip: int = 0

    def take_try(self) -> bool:
        """Whether to fetch this page over plain HTTP first."""
        if self._to_skip:
            self._to_skip -= 1
            return False
        self._back_off()
        return True

    def learn(self, *, sufficed: bool) -> None:
        self._misses, self._to_skip = 0 if sufficed else self._misses + 1, 0
        self._back_off()

    def rest(self) -> None:
        """After a timeout: the site may be one that leaves all but browsers hanging."""
        self._to_skip = FIRST_GAP

    def _back_off(self) -> None:
        if self._misses >= MISSES:
            self._to_skip = min(2 << min(self._misses - MISSES, 8), LONGEST_GAP)


@attrs.define
class SiteStats:
    paused_until: float = -math.inf
    _strikes: int = 0
    _probe_gap: float = FIRST_PROBE
    _probe_at: float = -math.inf
    _folders: dict[int, set[int]] = attrs.Factory(dict)  # by depth

    def family_of(self, url: str) -> str:
        """Its shape, with `*` for the words that would give each page a shape of its own."""
        path, _, keys = traps.shape(url).partition("?")
        host, *segments = path.rstrip("/").split("/")
        names = [self._folder(depth, name) for depth, name in enumerate(segments[:-1][:_DEEPEST])]
        names += [last if _KIND.fullmatch(last) else "*" for last in segments[-1:]]
        return f"{'/'.join([host, *names])}?{keys}"

    def keeps_blocking(self, now: float) -> bool:
        """False also for the one page that is to find out whether it still does."""
        if self._strikes < STRIKES:
            return False
        if now < self._probe_at:
            return True
        self._probe_gap = min(2 * self._probe_gap, LONGEST_PROBE)
        self._probe_at = now + self._probe_gap
        return False

    def learn(self, *, blocked: bool, now: float) -> None:
        self._strikes = self._strikes + 1 if blocked else 0
        if self._strikes == STRIKES:
            self._probe_gap, self._probe_at = FIRST_PROBE, now + FIRST_PROBE

    def _folder(self, depth: int, name: str) -> str:
        named = self._folders.setdefault(depth, set())
        if len(named) < NAMED_FOLDERS:
            named.add(hash(name))
        return name if hash(name) in named else "*"
