"""What `auto` reads off a page, to tell whether a browser adds anything to it. No I/O."""

import re
from collections.abc import Iterator

import attrs

from trawl._backends.documents import lacks_its_selector
from trawl._content import tree
from trawl._content.element import Element
from trawl._content.refresh import REFRESH
from trawl._model.page import Page
from trawl._model.request import Request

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
class Look:
    """How a page is built, as far as its source tells."""

    scripts: frozenset[int]
    slots: frozenset[int]  # elements that wait to be filled
    length: int  # of its text
    is_wanting: bool  # it plainly lacks something, whatever other pages were like


def look_of(page: Page, request: Request) -> Look:
    scripts = frozenset(map(hash, _scripts(page)))
    is_wanting = lacks_its_selector(page, request)
    if not scripts:
        return Look(scripts, frozenset(), 0, is_wanting)
    length = _text_length(page.html or "")
    is_wanting = is_wanting or not length or _lacks_a_field(page, request)
    return Look(scripts, frozenset(map(hash, _slots(page))), length, is_wanting)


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
