"""Telling a consent form that stands in for a page from a banner that lies over one."""

from __future__ import annotations

import itertools
import re
from typing import TYPE_CHECKING

from trawl._content.outline import (
    Fetched,
    PageOutline,
    Part,
    PartKind,
    ancestors,
    attribute,
    plain,
    prose_length,
    title_parts,
)
from trawl._content.text import has_more_than

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_MOST_LINKS = 40  # a page with more is parsed only if its title or a redirect speaks of consent
_MOST_TEXT = 5000
_MOST_OTHER_TEXT = 400  # on a page that calls itself a consent form
_MOST_OTHER_LINKS = 5
_LONGEST_LABEL = 60
_MOST_LEVELS = 12  # between a button and its text
_BANNER_WRAPPERS = 2

_CONTENT = (PartKind.TEXT, PartKind.FIELD)
_HINTS = (
    *("cookie", "consent", "privacy", "personal data", "tracking", "datenschutz", "einwillig"),
    *("zustimm", "traceurs", "eväste", "kakor", "informasjonskaps", "toestemming"),
)
# Recipes, parcels and manuals have these words too, but do not say that the site uses them.
_COMMON_TOPIC = re.compile(r"\bcookie|privacy|personal (?:data|information)|tracking")
_USE = re.compile(
    r"\bus(?:e[sd]?|ing|an?|amos)?\b|accept|agree|allow|process|stor(?:e|ing)|\bsets?\b|need|requir"
    r"|cho(?:ose|ice)|utili[sz]|verwend|nutz|setz|gebruik|använd|bru[gk]|używ|použív|использ|使用"
)
_CLEAR_TOPIC = re.compile(
    r"consent|personali[sz]ed|our partners|before you continue|datenschutz|einwillig|zustimm"
    r"|werbung|traceurs|données personnelles|vie privée|privacidad|eväste|kakor|informasjonskaps"
    r"|toestemming"
)
_TOPIC = re.compile(f"{_COMMON_TOPIC.pattern}|{_CLEAR_TOPIC.pattern}")
_FORM_WORDS = re.compile(
    rf"{_TOPIC.pattern}|accept|agree|reject|\bcho(?:ose|ice)|options|settings|preferences"
    r"|your mind|withdraw|continu|\bads\b|advertis"
)
_ACCEPT = re.compile(
    r"\W*(?:(?:yes|ja|oui|sí|ok),? )?(?:(?:i|ich|alles?|tout) |j')?(?:cookies )?"
    r"(?:accept(?:e|er|eren|era)?|agree|allow|consent|akzeptieren?|zustimmen|stimme zu|zulassen"
    r"|einverstanden|annehmen|acept(?:ar|o)|accett[ao]|aceit(?:ar|o)|akkoord|godkänn|godta"
    r"|hyväksyn?|akceptuję?|zgadzam się|souhlasím|принять|同意\w*|continue$|got it"
    r"|(?:save|confirm) (?:my )?(?:choices|preferences))\b(?!-)"
)
_ACCEPT_ALONE = re.compile(rf"{_ACCEPT.pattern}(?: all| and continue| & continue| cookies)*\W*")
_CONSENTS = re.compile("cookie|consent|gdpr")
_HEADLINE = re.compile(
    r"before you continue|bevor (?:sie|du) .{0,30}(?:weiter|fortf)|avant de continuer"
    r"|avant d'accéder|antes de (?:continuar|ir a)|prima di continuare|voordat je verdergaat"
    r"|ennen kuin jatkat|^(?:we (?:value|respect|care about) )?your privacy(?: choices| matters)?$"
    r"|^(?:we use |this site uses )?cookies\W*$|^(?:cookie |privacy )?consent(?: required)?$"
    r"|^we need your consent|^cookies on \w|^cookie ?(?:wall|notice)$"
    r"|^(?:cookie|privacy) (?:settings|choices|preferences)$"
)
_NAME = re.compile(r"cookie|consent|gdpr|privacy|\bcmp|onetrust|didomi|sp_message|usercentrics")
_WALL_NAME = re.compile(r"wall|gate\b|interstitial")
_URL = re.compile(
    r"//(?:consent|guce|myprivacy|cookiewall)\.|/(?:collect|cookie|privacy)?[-_]?consent\b(?!-)"
    r"|/(?:cookie|privacy)[-_]?(?:wall|gate)\b"
)
_POLICY_URL = re.compile(
    r"/(?:cookies?|privacy|datenschutz)(?:[-_]?(?:policy|settings|preferences|notice|choices))?"
    r"(?:\.\w+|/)?$"
)


def is_consent_page(page: Fetched) -> bool:
    """Whether a consent form came in place of the page."""
    url, final_url, html, title = page.url, page.final_url, page.html, page.title
    asked = url.partition("?")[0].lower()
    if _URL.search(asked) or _POLICY_URL.search(asked):
        return False
    is_named = bool(_URL.search(final_url.partition("?")[0].lower())) or any(
        map(_HEADLINE.search, title_parts(title))
    )
    if not is_named and (has_more_than(_MOST_LINKS, "<a ", html) or not _has_a_hint(html.lower())):
        return False
    outline = PageOutline(page.parse())
    button = next(filter(_accepts, outline.parts), None)
    if button is None or not any(map(_is_on_topic if is_named else _asks, outline.parts)):
        return False
    box = _box_of(button, outline)
    span = range(len(outline.parts)) if box is None else outline.span_of(box)
    inside = [outline.parts[n] for n in span if box or not outline.parts[n].in_margin]
    outside = outline.parts[: span.start] + outline.parts[span.stop :]
    beside = [part for part in outside if not part.in_margin]
    is_banner = box is not None and _is_banner(box)
    # A banner's text is all its own. Any other element may hold the page's content too.
    unknown = beside if is_banner else beside + inside
    if prose_length(outside + inside) > _MOST_TEXT or prose_length(outside) > _MOST_OTHER_TEXT * 2:
        return False
    if is_named or (not is_banner and _opens_with_a_headline(beside)):
        return prose_length(_unrelated(unknown)) < _MOST_OTHER_TEXT
    if _has_pictures_or_links(unknown) or any(part.kind in _CONTENT for part in beside):
        return False
    if box is not None and is_banner:
        # A banner over a header and a footer may be waiting for the content.
        others = beside if _is_wall(box, inside) else outside
        return all(part.kind is PartKind.MEDIA for part in _unrelated(others))
    return _is_only_the_form(inside, button)


def is_consent_link(url: str, text: str) -> bool:
    """Whether to follow it would be to agree."""
    return bool(_CONSENTS.search(url.lower()) and _ACCEPT_ALONE.fullmatch(plain(text[:200])))


def _has_a_hint(lowered: str) -> bool:
    return any(hint in lowered for hint in _HINTS)


def _accepts(part: Part) -> bool:
    is_control = part.kind in (PartKind.BUTTON, PartKind.LINK)
    return is_control and len(part.text) <= _LONGEST_LABEL and bool(_ACCEPT.match(part.text))


def _is_on_topic(part: Part) -> bool:
    return part.is_prose and bool(_TOPIC.search(part.text))


def _asks(part: Part) -> bool:
    """Whether it speaks of consent as only a consent form does."""
    if part.is_prose and (_HEADLINE.search(part.text) or _CLEAR_TOPIC.search(part.text)):
        return True
    return bool(_COMMON_TOPIC.search(part.text) and _USE.search(part.text))


def _unrelated(parts: list[Part]) -> list[Part]:
    return [part for part in parts if not _FORM_WORDS.search(part.text)]


def _box_of(button: Part, outline: PageOutline) -> LexborNode | None:
    """The smallest element around a button that also has the text that it answers."""
    for node in itertools.islice(ancestors(button.node), _MOST_LEVELS):
        parts = (outline.parts[n] for n in outline.span_of(node))
        if any(part.kind is PartKind.TEXT and _is_on_topic(part) for part in parts):
            return node
    return None


def _is_banner(box: LexborNode) -> bool:
    return any(
        node.tag in ("dialog", "iframe", "aside", "footer")
        or "dialog" in attribute(node, "role")
        or "fixed" in attribute(node, "style")
        or _NAME.search(attribute(node, "id", "class", "aria-label"))
        for node in (box, *itertools.islice(ancestors(box), _BANNER_WRAPPERS))
    )


def _is_wall(banner: LexborNode, parts: list[Part]) -> bool:
    """Whether a banner stands where the content would, between the site's header and footer."""
    return _opens_with_a_headline(parts) or any(
        node.tag in ("main", "form") or _WALL_NAME.search(attribute(node, "id", "class"))
        for node in (banner, *ancestors(banner))
    )


def _opens_with_a_headline(parts: list[Part]) -> bool:
    heading = next((part for part in parts if part.kind is PartKind.HEADING), None)
    return heading is not None and bool(_HEADLINE.search(heading.text))


def _has_pictures_or_links(parts: list[Part]) -> bool:
    """More than a logo, and the links to a site's terms."""
    links = [part for part in _unrelated(parts) if part.kind is PartKind.LINK]
    return len(links) > _MOST_OTHER_LINKS or any(
        part.kind is PartKind.MEDIA and "logo" not in attribute(part.node, "src", "alt", "class")
        for part in parts
    )


def _is_only_the_form(parts: list[Part], button: Part) -> bool:
    """A heading before it may be the site's name, and one after it starts the content."""
    after = itertools.dropwhile(lambda part: part is not button, parts)
    if any(part.kind is PartKind.HEADING for part in after):
        return False
    other = [part for part in _unrelated(parts) if part.kind is PartKind.TEXT]
    return not other or (_opens_with_a_headline(parts) and prose_length(other) < _MOST_OTHER_TEXT)
