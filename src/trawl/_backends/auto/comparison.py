"""How a page differs from a full load, and what a page's source tells of how it is built."""

import functools
import hashlib
import re
import zlib
from collections.abc import Iterator

import attrs

from trawl._backends import lacks_its_selector
from trawl._content.document import REFRESH, Element
from trawl._model.page import Page, as_fetched
from trawl._model.page_use import WHOLE_PAGE, PageUse
from trawl._model.request import Request

_DIGITS = re.compile(r"\d+")
_LITERAL = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|\d+""")
_EXECUTABLE_TYPE = re.compile(r"|module|.*(?:java|ecma)script.*|text/babel", re.IGNORECASE)
_AUTOMATIC_EVENTS = ("onload", "onerror", "onpageshow", "onfocus", "ontoggle", "onanimationstart")
_SIGNS_OF_SCRIPT = ("<script", "http-equiv", "frame", "<object", *_AUTOMATIC_EVENTS)
_HAS_HANDLER = ",".join(f"[{name}]" for name in _AUTOMATIC_EVENTS)
_UNREAD = "head, body :is(script, style, noscript):not(noscript *)"
_LEAF = ":not(:has(*), script, style, br, hr, img, input, svg *, pre *)"
_PLACEHOLDER = re.compile(r">(?:[^\w<]*+|\s*(?:loading|please wait|\{\{)[^<]{0,40})<[^<]*\Z", re.I)
_CLASSES = re.compile(r"""class=("[^"]*|'[^']*|[\w-]+)""")
_CLASS_PREFIX = re.compile(r"[^-_]+[-_]")
_LONGEST_CLASS = 200
_HIDES = re.compile(r"hid|none|invisible|only|collaps", re.IGNORECASE)
_DATA_ATTRIBUTE = re.compile(r"src|srcset|href|alt|title|content|value|datetime|poster|data-.*")
_DATA_HOLDERS = "head meta, body *:not(script, style, link)"

Trait = tuple[int, int]
"""A class or a placeholder: the digests of its family, such as `tag-`, and of its name."""


@attrs.frozen
class PageFingerprint:
    """How a page is built. Scripts and style sheets find what they change by its `traits`."""

    scripts: frozenset[int] = frozenset()
    traits: frozenset[Trait] = frozenset()
    length: int = 0  # of its text
    is_incomplete: bool = False  # it lacks its text, its selector or an extracted field
    is_rendered: bool = False
    source: int | None = None  # the hash of a document with scripts


def digest(*parts: object) -> int:
    """Unlike `hash`, it is the same in every process, so a job can keep what is known by it."""
    text = repr(parts).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=7).digest())


def use_of(request: Request) -> PageUse:
    return request._use or WHOLE_PAGE


def difference_of(page: Page, full: Page, request: Request) -> str | None:
    """The first thing that the request's user would find different in the full load, if any."""
    use = use_of(request)
    for view in ("status", "final_url", "content_type"):
        if getattr(page, view) != getattr(full, view):
            return view
    for (view, own), (_, right) in zip(use.views(page), use.views(full), strict=True):
        if own != right:
            return view
    if use.is_whole and _data_attributes(page) != _data_attributes(full):
        return "attributes"
    return "match for --wait-for" if lacks_its_selector(page, request) else None


def fingerprint_of_source(page: Page, request: Request) -> PageFingerprint:
    read = use_of(request).elements(page)
    scripts, traits = frozenset(map(digest, _scripts(page))), _classes(page, read)
    is_incomplete = lacks_its_selector(page, request)
    if not scripts:
        return PageFingerprint(scripts, traits, 0, is_incomplete)
    length = _text_length(page)
    is_incomplete = is_incomplete or not length or _lacks_a_field(page, request)
    placeholders = _placeholders(_leaves(page, use_of(request), read))
    return PageFingerprint(
        scripts, traits.union(placeholders), length, is_incomplete, source=zlib.crc32(page.body)
    )


def fingerprint_of_rendered(page: Page, request: Request, pattern: str) -> PageFingerprint:
    """The browser checks each such page itself, so a site's patterns need no groups of their own.

    They are traits, with a family for each top folder.
    """
    top = "/".join(pattern.replace("/#", "").split("/")[:2])
    route = (digest(top), digest(pattern))
    return PageFingerprint(
        traits=_classes(page, use_of(request).elements(page)) | {route}, is_rendered=True
    )


def _classes(page: Page, read: list[Element] | None) -> frozenset[Trait]:
    html = page.html if read is None else "".join(element.html for element in read)
    lists = " ".join(set(_CLASSES.findall(html or "")))
    names = set(_DIGITS.sub("0", lists).replace('"', "").replace("'", "").split())
    return frozenset(_trait_of_class(name[:_LONGEST_CLASS]) for name in names)


@functools.lru_cache(maxsize=4096)
def _trait_of_class(name: str) -> Trait:
    prefix = None if _HIDES.search(name) else _CLASS_PREFIX.match(name)
    return digest(prefix[0] if prefix else name), digest(name)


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


def _text_length(page: Page) -> int:
    """An estimate: `Page.text` walks the tree in Python, which is too slow for every page."""
    root = as_fetched(page).parse()
    unread = sum(len(node.text(strip=True)) for node in root.css(_UNREAD))
    return max(0, len(root.text(strip=True)) - unread)


def _leaves(page: Page, use: PageUse, read: list[Element] | None) -> list[Element]:
    """Those where a script could put something that is read."""
    if read is None or (use.extraction and use.extraction.each):  # a list can start anywhere
        return page.css(f"body {_LEAF}")
    leaves = [leaf for element in read for leaf in element.css(_LEAF) or [element]]
    reads_links = use.follows_links or "links" in use.keys
    return leaves + (page.css(f"body :not(a, span)[id]{_LEAF}") if reads_links else [])


def _placeholders(leaves: list[Element]) -> Iterator[Trait]:
    """Elements that are empty or say "Loading". Those that differ only by id are a family."""
    return (_trait_of(leaf) for leaf in leaves if _PLACEHOLDER.search(leaf.html[-200:]))


def _trait_of(element: Element) -> Trait:
    attributes = element.attrs
    family = " ".join((f"<{element.tag}", attributes.get("class", ""), *sorted(attributes)))
    family, name = (_DIGITS.sub("0", text) for text in (family, attributes.get("id", "")))
    return digest(family), digest(family, name)


def _lacks_a_field(page: Page, request: Request) -> bool:
    extraction = use_of(request).extraction
    if extraction is None or not 200 <= page.status < 300:
        return False
    items = extraction.apply(page)[0]
    return not items or not all(value for item in items for value in item.values())


def _data_attributes(page: Page) -> list[tuple[str, str, str]]:
    """The attributes that a handler is likely to read. Classes and styles change on most pages."""
    return [
        (element.tag, name, value)
        for element in page.css(_DATA_HOLDERS)
        for name, value in element.attrs.items()
        if _DATA_ATTRIBUTE.fullmatch(name)
    ]
